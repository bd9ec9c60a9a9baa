"""`summary.csv`: a row for each run."""

import csv
import io
from typing import Any

from flsuite.experiments.report import absences, text
from flsuite.experiments.store import Entry, Results
from flsuite.records import Guarantee, run_folder
from flsuite.resolve import flatten
from flsuite.spreadsheet import as_text

IDENTITY = ("run", "arm", "seed", "site", "model", "mode", "engine")
FIGURES = (
    *("status", "rows_train", "rows_test", "rounds"),
    *("accuracy", "precision", "recall", "f1", "auc"),
    *("precision_macro", "recall_macro", "f1_macro", "auc_macro"),
    *("epsilon", "epsilon_excludes", "epsilon_nominal", "encrypted", "attack_auc", "epsilon_lower"),
    *("train_cpu_s", "eval_cpu_s", "wall_s", "peak_rss_mb", "bytes_sent", "bytes_received"),
    "model_path",
)
EXTRAS = (
    *("error", "data", "strategy", "loss", "aggregate_cpu_s"),
    *("model_bytes", "model_file_bytes", "inference_us"),
    *("delta", "mechanism", "epsilon_unit", "epsilon_trusted", "epsilon_caveat"),
    *("attack_tpr", "absences", "warning"),
)


def summary_rows(results: Results) -> list[dict[str, Any]]:
    """The rows of `summary.csv` as Python values; `None` where a figure was not measured."""
    swept = _swept_columns(results)
    columns = dict.fromkeys((*IDENTITY, *swept, *FIGURES, *EXTRAS))
    rows = (_values(entry, results, swept) for entry in results.entries)
    return [{column: row.get(column) for column in columns} for row in rows]


def summary_csv(results: Results) -> str:
    rows = summary_rows(results)
    table = io.StringIO()
    writer = csv.writer(table)
    writer.writerow(rows[0] if rows else (*IDENTITY, *FIGURES, *EXTRAS))
    writer.writerows(map(_cell, row.values()) for row in rows)
    return table.getvalue()


def _swept_columns(results: Results) -> dict[str, str]:
    """Each swept key, by its column. `rounds` is taken: it counts those that aggregated."""
    keys = (key for entry in results.entries for key in entry.label.sweep)
    return {f"settings.{key}" if key in FIGURES else key: key for key in keys}


def _values(entry: Entry, results: Results, swept: dict[str, str]) -> dict[str, Any]:
    record, settings = entry.record, flatten(entry.record.settings)
    values = {key: settings.get(key) for key in ("seed", "site", "mode", "engine", "strategy")}
    values |= {column: (settings | entry.label.sweep).get(key) for column, key in swept.items()}
    values |= {
        "run": record.run,
        "arm": entry.label.arm,
        "model": settings["model.name"],
        "status": record.status,
        "rounds": len(record.rounds),
        "encrypted": record.encrypted,
        "error": record.error,
        "warning": record.warning,
        "data": record.data.name if record.data else settings.get("data.name"),
        "absences": absences.by_site(record) or None,
    }
    if record.privacy:  # a failed run has spent its budget too
        values |= _guarantee(record.privacy)
    if record.audit:
        values |= dict(record.audit)
    if record.scores and record.totals and record.model_file:
        model = run_folder(results.folder, record.run) / record.model_file
        values |= dict(record.scores) | dict(record.totals)
        for name in ("bytes_sent", "bytes_received"):  # a median of counts may end in a half
            if (median := values[name]) is not None:
                values[name] = round(median)
        values["model_path"] = model.relative_to(results.folder).as_posix()
    return values


def _guarantee(given: Guarantee) -> dict[str, Any]:
    return {
        "mechanism": given.mechanism,
        "epsilon": given.epsilon,
        "delta": given.delta,
        "epsilon_nominal": given.epsilon_nominal,
        "epsilon_excludes": given.caveat if given.epsilon is None else "; ".join(given.excludes),
        "epsilon_unit": given.unit,
        "epsilon_trusted": given.trusted,
        "epsilon_caveat": given.caveat,
    }


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        return as_text(value)
    return text.setting(value)

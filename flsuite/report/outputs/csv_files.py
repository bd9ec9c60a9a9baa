"""The CSV files: a row for each run, verdict, pair of arms, scored round and trial."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from flsuite.report.statistics.arms import Arm, arms_of
from flsuite.report.statistics.comparisons import paired
from flsuite.report.statistics.gains import Decision, SiteGain, decisions
from flsuite.report.statistics.unseen import UnseenSite, unseen_of
from flsuite.report.wording import absences, formatting
from flsuite.resolve import flatten
from flsuite.store.records import Guarantee, Scores, run_folder
from flsuite.store.results import LabelledRun, Results
from flsuite.store.succession import kept_aside
from flsuite.system.files.csv_output import as_text
from flsuite.system.user_code import shown

_OF_OTHER_OUTCOMES = ("rmse", "mae", "r2", "c_index")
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
    *("sensitivity", "specificity", "brier", "f1_majority", "held_out"),
    *("accuracy_tuned", "f1_tuned", "auc_tuned"),
    *("accuracy_start", "f1_start", "auc_start", "epsilon_run"),
    *("score_low", "score_high"),
    *("threshold", "threshold_rows", "kept_aside"),
    *_OF_OTHER_OUTCOMES,
    *("balanced_accuracy", "simulated_s", "attack_success"),
)
_OF_CLASSES = (
    *("accuracy", "precision", "recall", "f1", "auc"),
    *("precision_macro", "recall_macro", "f1_macro", "auc_macro", "loss", "brier"),
)
ROUND_SCORES = (*_OF_CLASSES, *_OF_OTHER_OUTCOMES, "balanced_accuracy")
_OF_ROUNDS = ("sent_bytes", "simulated_s", "attack_success")
# The swept keys stand between these two.
_OF_SITES = (
    *("arm", "site", "metric", "alone", "joined", "gain", "gain_low", "gain_high", "verdict"),
    *("trivial", "seeds", "held_out", "local_arm", "personalised"),
)
_OF_SITES_LAST = ("rows_to_tell", "unseen", "unseen_low", "unseen_high", "unseen_rows")


def summary_rows(results: Results) -> list[dict[str, Any]]:
    """The rows of `summary.csv` as Python values; `None` where a figure was not measured."""
    swept = _swept_columns(results)
    own, bounds = _own_columns(results, swept), _bounds(results)
    columns = dict.fromkeys((*IDENTITY, *swept, *FIGURES, *EXTRAS, *own))
    rows = (
        _values(entry, results, swept)
        | bounds.get(entry.record.run, {})
        | _own_values(entry.record.scores, own)
        for entry in results.entries
    )
    return [{column: row.get(column) for column in columns} for row in rows]


def summary_csv(results: Results) -> str:
    rows = summary_rows(results)
    return csv_text(rows[0] if rows else (*IDENTITY, *FIGURES, *EXTRAS), rows)


def sites_csv(results: Results) -> str | None:
    """None for a study that sets no federated arm beside a local one, and leaves no site out."""
    arms, swept = arms_of(results), _swept_columns(results)
    found: defaultdict[tuple[Arm, str], dict[str, Any]] = defaultdict(dict)
    for decision in decisions(arms):
        for site in decision.sites:
            found[decision.arm, site.site] |= _verdict(decision, site)
    for unseen in unseen_of(results, arms):
        for own in unseen.sites:
            found[unseen.arm, own.site] |= _unseen(own)
    head, rows = dict.fromkeys((*_OF_SITES, *swept, *_OF_SITES_LAST)), []
    for (arm, name), figures in found.items():
        row = {column: _shared(arm, key) for column, key in swept.items()}
        row |= {"arm": arm.name, "site": name, "metric": arm.metric.key} | figures
        rows.append({column: row.get(column) for column in head})
    return csv_text(head, rows) if rows else None


def _shared(arm: Arm, key: str) -> Any:
    """Nothing, where the seeds have chosen different values."""
    first, *others = [arm.sweep[key]] if key in arm.sweep else arm.values_of(key)
    return shown(first) if all(first == other for other in others) else None


def _verdict(decision: Decision, site: SiteGain) -> dict[str, Any]:
    low, high = site.ends or (None, None)
    return vars(site) | {
        "metric": site.metric.key,
        "gain": site.gain.mean if site.gain else None,
        "gain_low": low,
        "gain_high": high,
        "held_out": _held_out(decision.arm.settings),
        "local_arm": decision.local.title,
        "personalised": decision.tuned,
    }


def _unseen(own: UnseenSite) -> dict[str, Any]:
    found: dict[str, Any] = {"unseen": own.score and own.score.mean, "unseen_rows": own.rows}
    if own.score and own.score.margin is not None:
        found["unseen_low"], found["unseen_high"] = own.score.ends
    return found


def comparisons_csv(results: Results) -> str | None:
    """None for a study with no two arms on the same splits."""
    rows = []
    for pair in paired(arms_of(results)):
        low, high = (None, None) if pair.difference.margin is None else pair.difference.ends
        row = {"arm": pair.arm.title, "other": pair.other.title, "metric": pair.arm.metric.key}
        figures = {"difference": pair.difference.mean, "low": low, "high": high}
        rows.append({**row, **figures, "verdict": pair.verdict, "seeds": pair.seeds})
    return csv_text(rows[0], rows) if rows else None


def rounds_csv(results: Results) -> str:
    swept, rows = _swept_columns(results), []
    first = ("run", "arm", "seed", "round", *_OF_CLASSES, "rows_test", "held_out", "site", "status")
    own = _own_columns(results, swept)
    last = (*_OF_OTHER_OUTCOMES, "balanced_accuracy", *_OF_ROUNDS, *own)
    head = dict.fromkeys((*first, *swept, *last))
    for entry in results.entries:
        run = _values(entry, results, swept)
        for each in entry.record.rounds:
            if each.scores:
                row = run | {name: getattr(each.scores, name) for name in ROUND_SCORES}
                row |= {name: getattr(each, name) for name in ("round", *_OF_ROUNDS)}
                row |= {"rows_test": each.scores.rows} | _own_values(each.scores, own)
                rows.append({column: row[column] for column in head})
    return csv_text(head, rows)


def tuning_csv(results: Results) -> str | None:
    """None for a study that tunes nothing."""
    trials = [(arm, trial) for arm in arms_of(results) for trial in arm.trials]
    keys = dict.fromkeys(key for _, trial in trials for key in trial.values)
    rows = [
        {"arm": arm.title, "seeds": trial.seeds}
        | {key: shown(trial.values.get(key)) for key in keys}
        | trial.model_dump(include={"metric", "score", "chosen", "error"})
        for arm, trial in trials
    ]
    return csv_text(rows[0], rows) if rows else None


# By name, beside summary.csv.
OF_SCORES = {
    "sites": sites_csv,
    "comparisons": comparisons_csv,
    "rounds": rounds_csv,
    "tuning": tuning_csv,
}


def csv_text(head: Iterable[str], rows: list[dict[str, Any]]) -> str:
    table = io.StringIO()
    writer = csv.writer(table)
    writer.writerow(head)
    writer.writerows(map(_cell, row.values()) for row in rows)
    return table.getvalue()


def _held_out(settings: dict[str, Any]) -> str:
    return "validation" if settings.get("data.validation") else "test"


def _bounds(results: Results) -> dict[str, dict[str, float]]:
    """By run: the interval of its headline, if that is a noisy score."""
    return {
        run.run: {"score_low": ends[0], "score_high": ends[1]}
        for arm in arms_of(results)
        for run in arm.complete
        if run.intervals and (ends := run.intervals.get(arm.metric.key))
    }


def _swept_columns(results: Results) -> dict[str, str]:
    """Each swept or tuned key, by its column. `rounds` is taken by those that aggregated."""
    labels = [entry.label for entry in results.entries]
    keys = [key for label in labels for key in label.sweep]
    keys += (key for label in labels for trial in label.trials for key in trial.values)
    return {f"settings.{key}" if key in FIGURES else key: key for key in keys}


def _own_columns(results: Results, swept: Iterable[str]) -> dict[str, str]:
    """The name of each user's metric, by its column."""
    taken = {*IDENTITY, *swept, *FIGURES, *EXTRAS, *_OF_ROUNDS, "round"}
    scored = (each.scores for entry in results.entries for each in entry.record.rounds)
    names = (name for scores in scored if scores for name in scores.own)
    return {f"own.{name}" if name in taken else name: name for name in names}


def _own_values(scores: Scores | None, columns: dict[str, str]) -> dict[str, float | None]:
    return {column: scores.own.get(name) if scores else None for column, name in columns.items()}


def _values(entry: LabelledRun, results: Results, swept: dict[str, str]) -> dict[str, Any]:
    record, settings = entry.record, flatten(entry.record.settings)
    values = {key: settings.get(key) for key in ("seed", "site", "mode", "engine", "strategy")}
    values |= {column: (settings | entry.label.sweep).get(key) for column, key in swept.items()}
    values |= {column: shown(values[column]) for column in ("strategy", *swept)}
    values |= {
        "run": record.run,
        "arm": entry.label.arm,
        "model": settings["model.name"],
        "status": record.status,
        "rounds": len(record.rounds),
        "threshold": record.threshold,
        "threshold_rows": record.threshold_rows,
        "encrypted": record.encrypted,
        "error": record.error,
        "warning": record.warning,
        "kept_aside": kept_aside(record),
        "data": record.data.name if record.data else settings.get("data.name"),
        "absences": absences.by_site(record) or None,
        "held_out": _held_out(settings),
    }
    if record.privacy:  # a failed run has spent its budget too
        values |= _guarantee(record.privacy)
    if record.audit:
        values |= dict(record.audit)
    if record.totals and record.status == "complete":
        values |= dict(record.totals)
        values["rows_train"] = record.totals.rows_train or None  # withheld, and with no estimate
        for name in ("bytes_sent", "bytes_received"):  # a median of counts may end in a half
            if (median := values[name]) is not None:
                values[name] = round(median)
    if record.analyses_only:  # which holds no row out
        values |= dict.fromkeys(("rows_test", "held_out"))
    if record.scores and record.totals and record.model_file:
        model = run_folder(results.folder, record.run) / record.model_file
        values |= dict(record.scores)
        values |= {name: getattr(record.rounds[-1], name) for name in _OF_ROUNDS}
        if tuned := record.rounds[-1].tuned:
            values |= {f"{name}_tuned": score for name, score in tuned}
        if start := record.rounds[-1].start:
            values |= {f"{name}_start": score for name, score in start}
        if record.data:
            outcome = record.data.outcome
            values["f1_majority"] = outcome.baseline(record.scores).get("f1")
            values |= {key: outcome.value(record.scores, key) for key in outcome.metrics}
        values["model_path"] = model.relative_to(results.folder).as_posix()
    return values


def _guarantee(given: Guarantee) -> dict[str, Any]:
    return {
        "mechanism": given.mechanism,
        "epsilon": given.epsilon,
        "delta": given.delta,
        "epsilon_run": given.epsilon_run,
        "epsilon_nominal": given.epsilon_nominal,
        "epsilon_excludes": given.caveat if given.epsilon is None else "; ".join(given.excludes),
        "epsilon_unit": given.unit,
        "epsilon_trusted": given.trusted,
        "epsilon_caveat": given.caveat,
    }


def _cell(value: Any) -> Any:
    if value is None or type(value) in (int, float):  # which `csv` writes itself
        return value
    return as_text(value) if isinstance(value, str) else formatting.setting(value)

"""The CSV files: a row for each run, round, and pair of arms in each metric."""

from typing import Any

from flsuite.report.apps.study import FIGURES, IDENTITY, Run, Study
from flsuite.report.outputs.csv_files import csv_text


def summary_rows(study: Study) -> list[dict[str, Any]]:
    rows = []
    for run in study.runs:
        found, final = run.measured, run.measured.final if run.measured.meters else {}
        row = _identity(study, run) | {"status": run.record.status, "rounds": found.last_round}
        row |= {column: final.get(key) for column, key in study.metrics.items()}
        row |= dict.fromkeys(FIGURES) | dict(found.meters or {}) | {"error": run.record.error}
        warnings = (str(own).partition("\n")[0] for own in found.failures if found.meters)
        rows.append(row | {"warning": "; ".join(warnings) or None})
    return rows


def summary_csv(study: Study) -> str:
    rows = summary_rows(study)
    return csv_text(rows[0], rows)


def rounds_csv(study: Study) -> str:
    head = [*IDENTITY, *study.swept, "status", "round", *study.metrics, "sent_bytes", "wall_s"]
    rows = [
        _identity(study, run)
        | {"status": run.record.status, "round": own.round}
        | {col: own.metrics.get(key[0], {}).get(key[1]) for col, key in study.metrics.items()}
        | {"sent_bytes": own.sent_bytes, "wall_s": own.wall_s}
        for run in study.runs
        for own in run.measured.rounds
    ]
    return csv_text(dict.fromkeys(head), rows)


def comparisons_csv(study: Study) -> str | None:
    rows = []
    for own in study.differences():
        low, high = (None, None) if own.estimate.margin is None else own.estimate.ends
        row = {"arm": own.arm.title, "other": own.other.title, "metric": own.metric}
        figures = {"difference": own.estimate.mean, "low": low, "high": high, "seeds": own.seeds}
        rows.append({**row, **figures})
    return csv_text(rows[0], rows) if rows else None


FILES = {"summary": summary_csv, "rounds": rounds_csv, "comparisons": comparisons_csv}


def _identity(study: Study, run: Run) -> dict[str, Any]:
    settings = run.record.settings
    flat = {f"app_config.{key}": value for key, value in settings["app_config"].items()}
    flat |= settings | {"run": run.record.run, "arm": run.label.arm}
    flat |= dict.fromkeys(("clients", "data.clients"), settings["data"]["clients"])
    flat |= run.label.sweep
    return {column: flat.get(column) for column in (*IDENTITY, *study.swept)}

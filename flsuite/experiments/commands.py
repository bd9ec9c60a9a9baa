"""What each command does. Results go to standard output; progress and notes to standard error."""

import csv
import io
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from rich import progress as bars
from rich.console import Console

from flclassificationdata.errors import InputError

if TYPE_CHECKING:
    from flsuite.experiments.store import Results

DEMO = Path(__file__).with_name("demo.toml")


def demo(out: Path | None, cores: int | None) -> int:
    return run(DEMO, [], False, out, cores)


def run(
    study: Path, overrides: list[str], dry_run: bool, out: Path | None, cores: int | None
) -> int:
    from flsuite import metering, records
    from flsuite.experiments import runner
    from flsuite.experiments.study import parse_override, read_study

    plan = read_study(study, dict(map(parse_override, overrides)))
    out = out or Path("flsuite-results", study.stem)
    if cores is not None and cores < 1:
        raise InputError("--cores must be at least 1")
    if dry_run:
        for name, planned in zip(runner.name_runs(plan), plan, strict=True):
            state = "complete" if records.is_done(records.run_folder(out, name)) else "to do"
            print(f"{state:<9} {name}  {runner.caption(planned)}")
        return 0
    with _progress(bars.MofNCompleteColumn(), bars.TimeElapsedColumn()) as progress:
        results = runner.carry_out(plan, study.stem, out, cores or metering.cores(), progress)
    return _close(results)


def report(folder: Path) -> int:
    from flsuite.experiments import store
    from flsuite.experiments.report import write_report

    results = store.load_results(folder)
    with store.exclusive(folder):
        write_report(results)
    return _close(results)


def predict(model: Path, inputs: list[Path]) -> int:
    from flsuite import models
    from flsuite.experiments.spreadsheet import as_text

    loaded = models.load(model)
    predictions = [row for path in inputs for row in loaded.classify(path, _note)]
    _utf8_output()
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["source", "label", "confidence"])
    for row in predictions:
        writer.writerow([as_text(row.source), as_text(row.label), f"{row.confidence:.6f}"])
    return 0


def fetch(name: str) -> int:
    from flclassificationdata.fetch import fetch as download

    with _progress(bars.DownloadColumn(), bars.TransferSpeedColumn()) as progress:
        tasks: dict[str, bars.TaskID] = {}

        def advance(file: str, done: int, total: int | None) -> None:
            if file not in tasks:
                tasks[file] = progress.add_task(file)
            progress.update(tasks[file], completed=done, total=total)

        paths = download(name, advance)
    for path in paths:
        print(path)
    _note(f"{name} is ready")
    return 0


def show(path: Path) -> int:
    from flclassificationdata import inputs

    for item in inputs.show(path, _note):
        print(json.dumps(item, allow_nan=False))
    return 0


def _close(results: "Results") -> int:
    from flsuite.experiments.report import closing_table

    Console().print(closing_table(results))
    print(f"Report: {results.folder / 'report.html'}")
    return 0 if results.complete else 1


def _progress(*columns: bars.ProgressColumn) -> bars.Progress:
    return bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        *columns,
        console=Console(stderr=True, markup=False, highlight=False, emoji=False),
        transient=True,
    )


def _note(text: str) -> None:
    print(text, file=sys.stderr)


def _utf8_output() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")

"""What each command does. Results go to standard output; progress and notes to standard error."""

import io
import json
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich import progress as bars
from rich.console import Console

import flsuite
from flclassificationdata.errors import InputError
from flsuite.experiments import engines, store
from flsuite.experiments.study import Planned, parse_override, read_study
from flsuite.records import is_done, run_folder
from flsuite.spreadsheet import write_predictions

DEMO = Path(__file__).with_name("demo.toml")


def demo(out: Path | None, cores: int | None) -> int:
    return run(DEMO, out, cores)


def run(
    study: Path,
    out: Path | None,
    cores: int | None,
    overrides: Sequence[str] = (),
    dry_run: bool = False,
    quick: bool = False,
) -> int:
    plan = read_study(study, dict(map(parse_override, overrides)), quick=quick)
    title, out = _place(study, out, quick)
    if not dry_run:
        status = _close(run_plan(plan, title, out, cores))
        if quick:
            print("This was a quick trial. Its scores say nothing of those of the whole study.")
        return status

    from flsuite.experiments import runner

    for name, planned in zip(runner.name_runs(plan), plan, strict=True):
        state = "complete" if is_done(run_folder(out, name)) else "to do"
        print(f"{state:<9} {name}  {runner.caption(planned)}")
        if planned.settings.mode == "federated":
            print(f"    {engines.plain_command(planned.settings, out)}")
    return 0


def compare(path: Path, out: Path | None, cores: int | None, **choices: Any) -> int:
    from flsuite.experiments.compare import write_study

    out = out or Path("flsuite-results", path.resolve().stem)
    status = run(write_study(path, out, _note, **choices), out, cores)
    for entry in store.load_results(out).entries:
        settings = entry.record.settings
        if (settings["mode"], settings["seed"]) == ("federated", 0) and entry.record.model_file:
            model = shlex.quote(str(run_folder(out, entry.label.run)))
            print(f"Use the {entry.label.arm} model: flsuite predict {model} INPUT")
    return status


def run_plan(plan: list[Planned], title: str, out: Path, cores: int | None) -> store.Results:
    from joblib import cpu_count  # it heeds a container's quota

    from flsuite.experiments import runner

    if cores is not None and cores < 1:
        raise InputError("--cores must be at least 1")
    with _progress(bars.MofNCompleteColumn(), bars.TimeElapsedColumn()) as progress:
        return runner.carry_out(plan, title, out, cores or cpu_count(), progress)


def report(folder: Path) -> int:
    from flsuite.experiments.report import write_report

    results = store.load_results(folder)
    with store.exclusive(folder):
        write_report(results)
    return _close(results)


def predict(model: Path, inputs: list[Path]) -> int:
    if not inputs and engines.predict_at_sites(model):
        _note("The predictions are with the label holder, in its state/predictions.csv")
        return 0
    predictions = flsuite.predict(model, *inputs)
    _utf8_output()
    write_predictions(predictions, sys.stdout)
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


def _place(study: Path, out: Path | None, quick: bool) -> tuple[str, Path]:
    """The title and the results folder. A study that lies among its results goes on there."""
    home = study.resolve().parent
    if study.name == store.STUDY and not quick:
        if out is None and (home / store.INDEX).exists():
            out = study.parent
        if out and out.resolve() == home:
            return home.name, out
    title = study.stem + "-quick" * quick
    return title, out or Path("flsuite-results", title)


def _close(results: store.Results) -> int:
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

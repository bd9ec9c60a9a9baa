"""The commands that run a study, or report on one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.console import Console

from flclassificationdata.errors import InputError
from flsuite.cli.output import note
from flsuite.experiments.study import parse_override
from flsuite.store.app_runs import is_done
from flsuite.store.records import run_folder
from flsuite.store.results import INDEX, STUDY, Results, exclusive, load_results


def demo(out: Path | None, cores: int | None) -> int:
    from flsuite.experiments import demo_data
    from flsuite.experiments.given_arrays import saved
    from flsuite.experiments.starter_study import run_comparison

    note(demo_data.STORY)
    out = out or Path("flsuite-results", "demo")
    with saved(demo_data.table(), out, "made-up.csv") as path:
        status = _close(run_comparison([path], out, demo_data.KEYS, cores, lambda line: None))
    print("On your own data: flsuite compare TABLE.csv --label COLUMN --site COLUMN")
    return status


def run(
    study: Path,
    out: Path | None,
    cores: int | None,
    overrides: Sequence[str] = (),
    dry_run: bool = False,
    quick: bool = False,
) -> int:
    from flsuite.experiments import launch, runner, tuning
    from flsuite.experiments.planning import plan_study
    from flsuite.experiments.schedule import caption

    title, out = _place(study, out, quick)
    plan = plan_study(study, dict(map(parse_override, overrides)), note, quick=quick)
    if not dry_run:
        status = _close(runner.run_plan(plan, title, out, cores))
        if quick:
            print("This was a quick trial. Its scores say nothing of those of the whole study.")
        return status

    trials = []
    if any(run.tune for run in plan) and (trials := tuning.trials_of(plan)):
        plan, out = trials, out / tuning.FOLDER
        print("These are the trials on validation rows. The study's own runs follow from them.")
    for name, planned in zip(runner.name_runs(plan), plan, strict=True):
        state = "complete" if is_done(run_folder(out, name)) else "to do"
        if planned.settings.data.remote:  # its name ends in a digest of what the sites will say
            state, name = "to ask", f"{name.rpartition('-')[0]}-*"
        print(f"{state:<9} {name}  {caption(planned)}")
        if planned.settings.mode == "federated" and not trials:
            print(f"    {launch.plain_command(planned.settings, out)}")
    return 0


def compare(
    paths: list[Path], out: Path | None, cores: int | None, overrides: Sequence[str], **flags: Any
) -> int:
    from flsuite.experiments.starter_study import run_comparison

    first = paths[0].resolve()
    out = out or Path("flsuite-results", first.stem if len(paths) == 1 else first.parent.name)
    keys = dict(map(parse_override, overrides))
    return _close(run_comparison(paths, out, keys, cores, note, **flags))


def report(folder: Path, paper: bool = False, sd: bool = False, tensorboard: bool = False) -> int:
    from flsuite.report import write_paper, write_report
    from flsuite.report.analyses import record_of
    from flsuite.report.apps import is_of_apps
    from flsuite.report.outputs import event_files

    if tensorboard:
        event_files.check_installed()
    results, extras = load_results(folder), []
    if sd and record_of(results):
        raise InputError("--sd is the standard deviation over seeds, and analyses have no seeds")
    if tensorboard and is_of_apps(results):
        raise InputError("--tensorboard does not take an app's metrics: rounds.csv has them")
    with exclusive(folder):
        write_report(results)
        if paper or sd:
            from flsuite.report.outputs.paper import FIGURES, TABLE

            write_paper(results, sd=sd)
            extras.append(f"For a paper: {folder / TABLE} and {folder / FIGURES}")
        if tensorboard:
            event_files.write_events(results)
            extras.append(f"For TensorBoard: {folder / event_files.FOLDER}")
    status = _close(results)
    for line in extras:
        print(line)
    return status


def _place(study: Path, out: Path | None, quick: bool) -> tuple[str, Path]:
    """The title and the results folder. A study that lies among its results goes on there."""
    home = study.resolve().parent
    if study.name == STUDY and not quick:
        if out is None and (home / INDEX).exists():
            out = study.parent
        if out and out.resolve() == home:
            return home.name, out
    title = study.stem + "-quick" * quick
    return title, out or Path("flsuite-results", title)


def _close(results: Results) -> int:
    from flsuite.report import closing_table

    Console().print(closing_table(results), crop=False)
    print(f"Report: {results.folder / 'report.html'}")
    return 0 if results.complete else 1

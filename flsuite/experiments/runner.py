"""Carry out the runs of a study that are missing, and report on all."""

from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from rich.progress import Progress

from flclassificationdata.errors import InputError
from flclassificationdata.prepared import vertical
from flclassificationdata.resolve import data_digest
from flsuite.classifier import family
from flsuite.data.loading import at_server
from flsuite.experiments import launch
from flsuite.experiments.data_checks import Teller, everything
from flsuite.experiments.pool import workers
from flsuite.experiments.progress import progress_bars
from flsuite.experiments.proposals import proposed
from flsuite.experiments.schedule import schedule
from flsuite.experiments.study import StudyRun
from flsuite.experiments.tuning import chosen
from flsuite.privacy.plan import Plan
from flsuite.protocol.proposals import edition_of
from flsuite.server.analysing import check_rows
from flsuite.server.warm_start import first_state
from flsuite.settings import Settings
from flsuite.store import app_runs, latest, records
from flsuite.store.identity import run_name
from flsuite.store.results import Index, Label, Results, exclusive, load_results, write_index
from flsuite.store.start import read_start

_STAND = "stand, since the sites that answered have no new rows"


def name_runs(plan: list[StudyRun]) -> list[str]:
    """Each run's name. This reads the data's files, so it also finds out what they lack."""
    if apps := [run.app for run in plan if run.app]:
        return list(map(app_runs.run_name, apps))
    digests: dict[str, str] = {}
    for run in plan:
        data, is_vertical = run.settings.data, family(run.settings.model.name).vertical
        if (key := data.model_dump_json()) not in digests:
            # Resolving the settings has checked any other table, but not the parties'.
            digests[key] = vertical.describe(data).digest if is_vertical else data_digest(data)
    rows = (
        digests[run.settings.data.model_dump_json()] + edition_of(run.marks or {}) for run in plan
    )
    return list(map(run_name, (run.settings for run in plan), rows))


def check_cores(cores: int | None) -> None:
    if cores is not None and cores < 1:
        raise InputError("--cores must be at least 1")


def run_plan(
    plan: list[StudyRun],
    title: str,
    out: Path,
    cores: int | None,
    tell: Teller = everything,
    *,
    trials: bool = False,
) -> Results:
    """Do what is missing, then write the report. `tell` has what to say of the data first.

    Of `trials`, only the records are wanted.
    """
    check_cores(cores)
    if any(run.tune for run in plan):
        with workers():  # those of the trials go on to the chosen runs
            tried = partial(run_plan, cores=cores, tell=lambda _: [], trials=True)
            return run_plan(chosen(plan, out, tried), title, out, cores, tell)
    if any(run.app and out.resolve() == Path(run.app.app) for run in plan):
        raise InputError(f"{out} is the app's own folder: put the results in another")
    cores, names = cores or _all_cores(), name_runs(plan)
    with exclusive(out), proposed(plan, title, out) as approved:
        if at_sites := approved is not plan:
            plan, names = approved, name_runs(approved)
        runs = {records.run_folder(out, name): run for name, run in zip(names, plan, strict=True)}
        with workers() as pool, progress_bars() as progress:
            say = partial(progress.console.print, soft_wrap=True)
            missing = _missing(runs, say)
            wanted = [run.settings for run in missing.values()]
            if any(own.engine == "inprocess" for own in wanted):
                pool.warm_up(pytorch=all(run.needs_pytorch for run in missing.values()))
            _prepare([run.settings for run in missing.values() if not run.app], cores, progress)
            for line in tell(plan):
                say(line)
            write_index(out, _index(title, names, plan))
            if (done := len(runs) - len(missing)) and not trials:
                say(f"{done} of {len(runs)} runs {_STAND if at_sites else 'are complete already'}")
            schedule(missing, cores, pool, progress, trials=trials)
        results = load_results(out)
        if not trials:
            from flsuite.experiments.reasons import store_reasons
            from flsuite.report import write_report

            store_reasons(results, runs)
            latest.publish(results)
            write_report(results)
    return results


def _all_cores() -> int:
    from joblib import cpu_count  # it heeds a container's quota

    return int(cpu_count())


def _missing(runs: dict[Path, StudyRun], say: Callable[[str], None]) -> dict[Path, StudyRun]:
    """The runs to do. An engine that cannot do them here is refused."""

    def redo(damage: str) -> None:
        say(f"{damage}, so its run is done again")

    missing = {folder: run for folder, run in runs.items() if not app_runs.is_done(folder, redo)}
    wanted = (run.settings for run in missing.values())
    for need in {(own.engine, own.model.name, own.ray.address) for own in wanted}:
        launch.check(*need)
    return missing


def _index(title: str, names: list[str], plan: list[StudyRun]) -> Index:
    index = Index(title=title, runs=[])
    for name, run in zip(names, plan, strict=True):
        label = Label(run=name, arm=run.arm, sweep=run.sweep, metric=run.settings.metric)
        label.trials, label.untuned = list(run.trials), list(run.untuned)
        if run.settings.unseen_site:
            index.left_out.append(label)
        else:
            (index.final_fits if run.settings.final_fit else index.runs).append(label)
    return index


def _prepare(runs: list[Settings], cores: int, progress: Progress) -> None:
    """Fill the cache first, so that bad data stops the study early and no run pays for it."""
    runs = [run for run in runs if run.start_from or run.analyses_only or not run.data.remote]
    distinct = {_rows_of(run): run for run in runs}
    task = progress.add_task("Preparing the data", total=len(distinct))

    def prepare(settings: Settings) -> None:
        data = at_server(settings, None, lambda step: progress.update(task, description=step))
        if settings.analyses_only:
            check_rows(Plan.of(settings, data), data)
        elif start := read_start(settings):
            kind = family(settings.model.name)
            first_state(kind.build(settings, data.schema, data.trainers), data, start)
        progress.advance(task)

    pool = ThreadPoolExecutor(cores)
    try:
        list(pool.map(prepare, distinct.values()))
    finally:
        pool.shutdown(cancel_futures=True)
        progress.remove_task(task)


def _rows_of(settings: Settings) -> Hashable:
    """Most models read the same rows."""
    kind, keys = family(settings.model.name), {"data", "seed", "start_from", "leave_site_out"}
    keys |= {"model"} if kind.refine or settings.start_from else set()
    return (
        settings.model_dump_json(include=keys),
        kind.sequences,
        settings.model.has_analysis(settings),
    )

"""The server's side of a run: meet the sites, run the loop, store the model and the record."""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from flclassificationdata.dataset import Dataset
from flclassificationdata.errors import InputError
from flsuite import identity, metering, models
from flsuite.classifier import family
from flsuite.history import History
from flsuite.loop import federate
from flsuite.overview import overview
from flsuite.plan import Plan
from flsuite.privacy.guarantee import guarantee
from flsuite.protocol import POOLED, Exchange, RunError
from flsuite.records import RunRecord
from flsuite.settings import Settings
from flsuite.site import contributors, load_dataset

PROGRESS_FILE = "progress"  # "rounds done, rounds in all", for whoever watches the run's folder


def new_record(settings: Settings, folder: Path) -> RunRecord:
    """The record of a run that has achieved nothing yet."""
    return RunRecord(
        run=folder.name,
        status="failed",
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        settings=settings.model_dump(),
        versions=identity.versions(settings.model.name),
        hardware=metering.hardware(),
        methods=metering.methods(settings.engine),
    )


def conduct(
    settings: Settings, exchange: Exchange, folder: Path, log: Callable[[str], None]
) -> RunRecord:
    """Carry out one run. Its record is stored whether it ends well or raises."""
    record = new_record(settings, folder)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        _train(settings, exchange, folder, record, log)
        record.status = "complete"
    except BaseException as error:
        record.error = _describe(error)
        raise
    finally:
        record.save(folder)
        (folder / PROGRESS_FILE).unlink(missing_ok=True)
    return record


def _describe(error: BaseException) -> str:
    """One line on a failure. The suite's own messages need no class name in front."""
    own = isinstance(error, RunError | InputError)
    return str(error) if own else f"{type(error).__name__}: {error}"


def _train(
    settings: Settings,
    exchange: Exchange,
    folder: Path,
    record: RunRecord,
    log: Callable[[str], None],
) -> None:
    dataset = load_dataset(settings, log)
    plan = Plan(family(settings.model.name).build(settings, dataset.schema))
    record.data = overview(settings, dataset)
    record.privacy = guarantee(plan, dataset)
    record.encrypted = settings.secagg
    # The largest site goes first, so that sites which share cores finish close together.
    by_size = sorted(record.data.sites, key=lambda site: -site.rows_train)
    trainers = [POOLED] if settings.mode == "central" else [s.name for s in by_size if s.trains]
    record.hardware["device"] = _meet(exchange, dataset, trainers, record.versions["flsuite"])

    def on_round(number: int) -> None:
        (folder / PROGRESS_FILE).write_text(f"{number} {plan.classifier.rounds}")
        log(f"round {number} of {plan.classifier.rounds} took {record.rounds[-1].wall_s:.2f} s")

    history = History(record, on_round)
    start = time.perf_counter()
    state = federate(plan, exchange, trainers, dataset.sites, history)
    wall_s = time.perf_counter() - start

    path = folder / models.FILE_NAME
    models.save(path, settings.model, dataset.schema, dataset.encoder, state.model)
    model_bytes = sum(array.nbytes for array in state.model.values())
    record.totals = history.totals(record.data, wall_s, model_bytes, path.stat().st_size)
    record.model_file = path.name
    if settings.audit:
        from flsuite.audit.attack import audit

        record.audit = audit(plan, state.model, dataset, contributors(settings, dataset))


def _meet(exchange: Exchange, dataset: Dataset, trainers: list[str], code: str) -> str:
    """Make sure that the sites run the server's code on the server's data. Gives their devices."""
    greetings = exchange.greet([*dataset.sites, *trainers])
    for greeting in greetings:
        names = ", ".join(greeting.sites)
        if greeting.code != code:
            raise RunError(f"{names} runs flsuite {greeting.code}, and the server runs {code}")
        if greeting.data_digest != dataset.digest:
            raise RunError(f"{names} holds another copy of {dataset.name} than the server")
    return ", ".join(sorted({greeting.device for greeting in greetings}))

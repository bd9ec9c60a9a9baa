"""The server's side of a run: meet the sites, run the loop, store the model and the record."""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from flclassificationdata.dataset import Dataset
from flclassificationdata.errors import InputError
from flclassificationdata.seeds import stream
from flsuite import identity, metering, models
from flsuite.classifier import family
from flsuite.history import History
from flsuite.loop import federate
from flsuite.protocol import POOLED, Exchange, RunError
from flsuite.records import Data, Round, RunRecord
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
        record.error = describe(error)
        raise
    finally:
        record.save(folder)
        (folder / PROGRESS_FILE).unlink(missing_ok=True)
    return record


def describe(error: BaseException) -> str:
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
    classifier = family(settings.model.name).build(settings, dataset.schema)
    trainers = [POOLED] if settings.mode == "central" else contributors(settings, dataset)
    record.data = _meet(exchange, dataset, trainers, record)

    def on_round(rounds: list[Round]) -> None:
        record.rounds = rounds
        (folder / PROGRESS_FILE).write_text(f"{len(rounds)} {classifier.rounds}")
        log(f"round {len(rounds)} of {classifier.rounds} took {rounds[-1].wall_s:.2f} s")

    history = History(networked=settings.mode == "federated", on_round=on_round)
    # The largest site goes first, so that sites which share cores finish close together.
    rows = {site.name: site.rows_train for site in record.data.sites}
    trainers = sorted(trainers, key=lambda site: -rows.get(site, 0))
    start = time.perf_counter()
    state = classifier.start(stream(settings.seed, "start"))
    state = federate(classifier, state, exchange, trainers, dataset.sites, history)
    wall_s = time.perf_counter() - start

    path = folder / models.FILE_NAME
    models.save(path, settings.model, dataset.schema, dataset.encoder, state.model)
    model_bytes = sum(array.nbytes for array in state.model.values())
    record.totals = history.totals(record.data, wall_s, model_bytes, path.stat().st_size)
    record.model_file = path.name


def _meet(exchange: Exchange, dataset: Dataset, trainers: list[str], record: RunRecord) -> Data:
    """Greet the sites, and make sure that they run the server's code on the server's data."""
    greetings = exchange.greet([*dataset.sites, *trainers])
    for greeting in greetings:
        names = ", ".join(site.name for site in greeting.sites)
        if greeting.code != (own := record.versions["flsuite"]):
            raise RunError(f"{names} runs flsuite {greeting.code}, and the server runs {own}")
        if greeting.data_digest != dataset.digest:
            raise RunError(f"{names} holds another copy of {dataset.name} than the server")
    record.hardware["device"] = ", ".join(sorted({greeting.device for greeting in greetings}))
    sites = {site.name: site for greeting in greetings for site in greeting.sites}
    return Data(
        name=dataset.name,
        digest=dataset.digest,
        credit=dataset.credit,
        notes=dataset.notes,
        dropped=dataset.dropped,
        classes=list(dataset.schema.classes),
        sites=[sites[name] for name in dataset.sites],
    )

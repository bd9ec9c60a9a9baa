"""The server's side of a run: meet the sites, run the loop, store the model and the record."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from flclassificationdata.dataset import Dataset, Description
from flclassificationdata.errors import InputError
from flsuite import checkpoint, identity, metering, models
from flsuite.classifier import family
from flsuite.history import History
from flsuite.holdings import at_server, contributors
from flsuite.loop import federate
from flsuite.overview import count_held_out, overview
from flsuite.plan import Plan
from flsuite.privacy.guarantee import guarantee
from flsuite.protocol import POOLED, Exchange, Greeting, RunError
from flsuite.records import RunRecord
from flsuite.settings import Settings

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
    settings: Settings,
    exchange: Exchange,
    folder: Path,
    log: Callable[[str], None],
    shard: Path | None = None,
) -> RunRecord:
    """Carry out one run, or the rest of it. Its record is stored whether it ends well or raises.

    A rehearsed deployment gives the server a `shard` of the data, which holds no rows.
    """
    record = new_record(settings, folder)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        data = at_server(settings, shard, log)
        train = _train_vertically if family(settings.model.name).vertical else _train
        train(settings, data, exchange, folder, record, log)
        record.status = "complete"
    except BaseException as error:
        record.error = _describe(error)
        raise
    finally:
        (folder / PROGRESS_FILE).unlink(missing_ok=True)
        record.save(folder)
    (folder / checkpoint.FILE_NAME).unlink()
    return record


def _describe(error: BaseException) -> str:
    """One line on a failure. The suite's own messages need no class name in front."""
    own = isinstance(error, RunError | InputError)
    return str(error) if own else f"{type(error).__name__}: {error}"


def _train(
    settings: Settings,
    data: Description,
    exchange: Exchange,
    folder: Path,
    record: RunRecord,
    log: Callable[[str], None],
) -> None:
    plan = Plan(family(settings.model.name).build(settings, data.schema))
    record.privacy = guarantee(plan, data)
    record.encrypted = settings.secagg
    trainers = [POOLED] if settings.mode == "central" else contributors(settings, data)
    greetings = _meet(exchange, data, trainers, record.versions["flsuite"])
    record.hardware["device"] = ", ".join(sorted({greeting.device for greeting in greetings}))
    record.data = overview(settings, data, greetings)
    digests = {site.name: site.digest or data.digest for site in record.data.sites}

    # The largest site goes first, so that sites which share cores finish close together.
    rows = {site.name: site.rows_train for site in record.data.sites}
    trainers = sorted(trainers, key=lambda site: -rows.get(site, 0))
    history = _history(record, plan.classifier.rounds, folder, log)
    with checkpoint.Checkpoint(folder, digests, durable=bool(plan.releases)) as saved:
        state = federate(plan, exchange, trainers, data.sites, history, saved)

    count_held_out(record.data, record.rounds)
    path = folder / models.FILE_NAME
    models.save(path, settings.model, data.schema, data.encoder, state.model)
    model_bytes = sum(array.nbytes for array in state.model.values())
    record.totals = history.totals(record.data, model_bytes, path.stat().st_size)
    record.model_file = path.name
    if settings.audit and isinstance(data, Dataset):
        from flsuite.audit.attack import audit

        record.audit = audit(plan, state.model, data, contributors(settings, data))


def _train_vertically(
    settings: Settings,
    data: Description,
    exchange: Exchange,
    folder: Path,
    record: RunRecord,
    log: Callable[[str], None],
) -> None:
    from flsuite.vertical.server import train

    greetings = _meet(exchange, data, [], record.versions["flsuite"])
    history = _history(record, settings.rounds or 0, folder, log)
    train(settings, data, exchange, greetings, folder, history, record)


def _history(record: RunRecord, rounds: int, folder: Path, log: Callable[[str], None]) -> History:
    def on_round(number: int) -> None:
        (folder / PROGRESS_FILE).write_text(f"{number} {rounds}")
        log(f"round {number} of {rounds} took {record.rounds[-1].wall_s:.2f} s")

    return History(record, on_round)


def _meet(exchange: Exchange, data: Description, trainers: list[str], code: str) -> list[Greeting]:
    """Make sure that the sites run the server's code, on the data that the server expects."""
    greetings = exchange.greet([*data.sites, *trainers])
    for greeting in greetings:
        names = ", ".join(greeting.sites)
        if greeting.code != code:
            raise RunError(f"{names} runs flsuite {greeting.code}, and the server runs {code}")
        if greeting.data_digest not in (None, data.digest):
            what = "the word vectors" if greeting.holding else data.name
            raise RunError(f"{names} holds another copy of {what} than the server")
    return greetings

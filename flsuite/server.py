"""The server's side of a run: meet the sites, run the loop, store the model and the record."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from flclassificationdata.dataset import Dataset
from flclassificationdata.errors import InputError
from flsuite import checkpoint, identity, metering, models
from flsuite.classifier import family
from flsuite.holdings import at_server, contributors
from flsuite.job import PROGRESS_FILE, Job
from flsuite.loop import federate
from flsuite.overview import count_held_out, overview
from flsuite.plan import Plan
from flsuite.privacy.guarantee import guarantee
from flsuite.protocol import POOLED, Exchange, RunError
from flsuite.records import RunRecord
from flsuite.settings import Settings
from flsuite.vertical import server as vertical


def new_record(settings: Settings, folder: Path) -> RunRecord:
    """The record of a run that has achieved nothing yet."""
    return RunRecord(
        run=folder.name,
        status="failed",
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        settings=settings.model_dump(),
        versions=identity.versions(settings.model.name),
        hardware=metering.hardware(),
        methods=metering.methods(settings.engine, vertical=family(settings.model.name).vertical),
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
        job = Job(settings, at_server(settings, shard, log), exchange, folder, record, log)
        (vertical.train if family(settings.model.name).vertical else _train)(job)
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


def _train(job: Job) -> None:
    settings, data, folder, record = job.settings, job.data, job.folder, job.record
    plan = Plan(family(settings.model.name).build(settings, data.schema))
    record.privacy = guarantee(plan, data)
    record.encrypted = settings.secagg
    trainers = [POOLED] if settings.mode == "central" else contributors(settings, data)
    record.data = overview(settings, data, job.meet(trainers))
    digests = {site.name: site.digest or data.digest for site in record.data.sites}

    # The largest site goes first, so that sites which share cores finish close together.
    rows = {site.name: site.rows_train for site in record.data.sites}
    trainers = sorted(trainers, key=lambda site: -rows.get(site, 0))
    history = job.history(plan.classifier.rounds)
    with checkpoint.Checkpoint(folder, digests, durable=bool(plan.releases)) as saved:
        state = federate(plan, job.exchange, trainers, data.sites, history, saved)

    count_held_out(record.data, record.rounds)
    path = folder / models.FILE_NAME
    models.save(path, settings.model, data.schema, data.encoder, state.model)
    model_bytes = sum(array.nbytes for array in state.model.values())
    record.totals = history.totals(record.data, model_bytes, path.stat().st_size)
    record.model_file = path.name
    if settings.audit and isinstance(data, Dataset):
        from flsuite.audit.attack import audit

        record.audit = audit(plan, state.model, data, contributors(settings, data))

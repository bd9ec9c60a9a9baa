"""One run at the server: what horizontal and vertical training share."""

import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from flclassificationdata.errors import InputError, RunError
from flclassificationdata.names import listed
from flclassificationdata.prepared.dataset import Description
from flsuite.classifier import family
from flsuite.data.loading import at_server
from flsuite.outcomes.kinds import outcome_of
from flsuite.protocol.messages import PROTOCOL, Exchange, Greeting
from flsuite.protocol.releases import release_fault
from flsuite.resolve.code import named_code
from flsuite.server import checkpoint
from flsuite.server.history import History
from flsuite.settings import Settings
from flsuite.store import identity
from flsuite.store.records import RunRecord
from flsuite.store.start import Start, read_start
from flsuite.system.processes import metering
from flsuite.system.user_code import with_traceback

PROGRESS_FILE = "progress"  # "rounds done, rounds in all", for whoever watches the run's folder
WAITING_FILE = "waiting"  # likewise: the sites that it waits for, while it does
CODE_FOLDER = "code"  # the study's Python files, as they were for this run
_PROGRESS_S = 0.1


def check_code(greetings: Sequence[Greeting], model_name: str) -> None:
    code, revision = identity.code_version(model_name), family(model_name).revision
    for greeting in greetings:
        if fault := release_fault(greeting, code, revision):
            raise RunError(fault)


@dataclass(frozen=True)
class Job:
    settings: Settings
    data: Description
    exchange: Exchange
    folder: Path
    record: RunRecord  # filled in as the run goes
    log: Callable[[str], None]
    start: Start | None = None

    def meet(self, others: Sequence[str] = ()) -> list[Greeting]:
        """Make sure that the sites run the server's revision, on the data that it expects."""
        greetings = self.exchange.greet([*self.data.sites, *others])
        check_code(greetings, self.settings.model.name)
        for greeting in greetings:
            names = ", ".join(greeting.sites)
            if greeting.data_digest not in (None, self.data.digest):
                what = "the word vectors" if self.settings.data.remote else self.data.name
                raise RunError(f"{names} holds another copy of {what} than the server")
        self.record.hardware["device"] = ", ".join(sorted({each.device for each in greetings}))
        return greetings

    def tell_waiting(self, gone: Collection[str]) -> None:
        if not gone:
            (self.folder / WAITING_FILE).unlink(missing_ok=True)
            return
        text = f"waiting for {listed(sorted(gone))} to connect again, at no cost in budget"
        (self.folder / WAITING_FILE).write_text(text, "utf-8")
        self.log(text)

    def history(self, rounds: int, *, crowd: bool = False) -> History:
        """`rounds` is 0 for a model that stops when it has learned enough."""
        show, of_all = progress_in(self.folder, rounds), f" of {rounds}" if rounds else ""

        def on_round(number: int) -> None:
            show(number)
            self.log(f"round {number}{of_all} took {self.record.rounds[-1].wall_s:.2f} s")

        outcome = outcome_of(self.data.schema.outcome, self.data.schema.classes)
        return History(self.record, outcome, on_round, crowd=crowd)


def new_record(settings: Settings, folder: Path) -> RunRecord:
    versions = identity.versions(settings.model.name) | {"protocol": str(PROTOCOL)}
    methods = metering.methods(settings.engine, vertical=family(settings.model.name).vertical)
    return RunRecord.begun(folder, settings.model_dump(), versions, methods)


def conduct(
    settings: Settings,
    train: Callable[[Job], None],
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
        _keep_code(settings, folder / CODE_FOLDER)
        data = at_server(settings, shard, log, results=folder.parents[1])
        start = read_start(settings, shard)
        train(Job(settings, data, exchange, folder, record, log, start))
        if record.totals and not metering.peak_is_own():
            record.totals.peak_rss_mb = None
        record.status = "complete"
    except BaseException as error:
        record.error = _describe(error)
        raise
    finally:
        remove_progress(folder)
        record.save(folder)
    checkpoint.remove(folder, private=bool(settings.privacy.mechanism))
    return record


def progress_in(folder: Path, rounds: int = 0) -> Callable[[int], None]:
    """What to call with each round's number. `rounds` is 0 where nobody knows how many follow."""
    shown = time.monotonic()

    def show(number: int) -> None:
        nonlocal shown
        if time.monotonic() > shown + _PROGRESS_S:  # a small round takes less than the write
            (folder / PROGRESS_FILE).write_text(f"{number} {rounds}")
            shown = time.monotonic()

    return show


def remove_progress(folder: Path) -> None:
    with suppress(PermissionError):  # on Windows, while it is read; the reader then removes it
        for name in (PROGRESS_FILE, WAITING_FILE):
            (folder / name).unlink(missing_ok=True)


def _keep_code(settings: Settings, folder: Path) -> None:
    for code in reversed(named_code(settings)):  # of two with one name, the network's is kept
        folder.mkdir(exist_ok=True)
        (folder / code.path.name).write_bytes(code.source)


def _describe(error: BaseException) -> str:
    """One line on a failure, or a user's own traceback. The suite's messages need no class name."""
    if told := with_traceback(error):
        return told
    own = isinstance(error, RunError | InputError)
    return str(error) if own else f"{type(error).__name__}: {error}"

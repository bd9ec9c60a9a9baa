"""The server's side of a vertical run. It relays messages without interpreting them."""

import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from flclassificationdata.errors import RunError
from flclassificationdata.prepared.dataset import Description
from flclassificationdata.rows import Arrays
from flsuite.classifier import Question, State
from flsuite.data.summary import count_held_out
from flsuite.learning.threshold import Threshold
from flsuite.protocol.messages import Exchange, Replies, Request, StepName
from flsuite.server.assessment import assess
from flsuite.server.checkpoint import Checkpoint
from flsuite.server.clock import Speeds, bytes_in
from flsuite.server.run import Job, check_code
from flsuite.settings import Settings
from flsuite.store import saved_model
from flsuite.store.findings import RunFinding
from flsuite.store.records import Data, PartyData, SiteData
from flsuite.system.processes.metering import CpuTimer
from flsuite.vertical import model
from flsuite.vertical.party import Post, Task, as_array, bins_in, bundle, unbundle


@dataclass(frozen=True)
class Courier:
    exchange: Exchange
    names: Sequence[str]
    common: Arrays  # in every message
    # Of each exchange, and its time.
    tell: Callable[[Sequence[Request], Replies, float], None] = lambda *_: None

    def carry_out(self, task: int) -> Replies:
        """Carry its messages back and forth. Gives the exchange in which the label holder ended."""
        inbox: Post = {}
        while True:
            led = self._ask(task, {0: bundle(inbox)})
            if not (outbox := unbundle(led.replies[self.names[0]].answer or {})):
                return led
            replies = self._ask(task, outbox).replies
            inbox = {k: replies[self.names[k]].answer or {} for k in outbox}

    def _ask(self, task: int, post: Post) -> Replies:
        start = time.perf_counter()
        requests = [
            Request(self.names[k], StepName.VERTICAL, Question(task, arrays | self.common))
            for k, arrays in post.items()
        ]
        with CpuTimer() as carrying:
            outcome = self.exchange.ask(requests, {})
        outcome.server_cpu_s = carrying.seconds
        self.tell(requests, outcome, time.perf_counter() - start)
        if outcome.failures:  # nobody else has that party's columns
            raise RunError("; ".join(f"{name}: {why}" for name, why in outcome.failures.items()))
        return outcome


def predict(exchange: Exchange, settings: Settings) -> None:
    """Have real sites classify their new rows with their parts of a model."""
    names = settings.data.sites or []
    check_code(exchange.greet(names), settings.model.name)
    Courier(exchange, names, {}).carry_out(Task.PREDICT)


def train(job: Job) -> None:
    settings, data, folder, record = job.settings, job.data, job.folder, job.record
    told = {party.name: party for greeting in job.meet() for party in greeting.parties}
    if missing := [name for name in data.sites if name not in told]:
        raise RunError(
            f"a vertical run needs every party, and {', '.join(missing)} did not connect"
        )
    federated, rounds, holder = settings.mode == "federated", settings.rounds or 0, data.sites[0]
    record.encrypted = federated and getattr(settings.model, "encrypt", False)
    if federated and not record.encrypted:  # told also if the run fails
        record.findings = [plaintext := RunFinding(kind="plaintext")]
        record.warning = str(plaintext)
    history, speeds = job.history(rounds), Speeds(settings, data.sites)

    def on_exchange(requests: Sequence[Request], outcome: Replies, wall_s: float) -> None:
        if (task := requests[0].question.round) != Task.STORE or outcome.failures:
            history.add_exchange(task, outcome, outcome.server_cpu_s, wall_s, skipped=False)
            history.wait(_slowest(speeds, told, requests, outcome))

    digests = {name: party.digest for name, party in told.items()}
    with Checkpoint(folder, digests, durable=True) as checkpoint:
        fresh = State({}, {"token": as_array(secrets.token_hex(16))})
        done, state = checkpoint.restore(history) or (-1, fresh)
        relay = Courier(job.exchange, data.sites, {"token": state.memory["token"]}, on_exchange)
        for task in range(done + 1, rounds + 1):
            outcome = relay.carry_out(task)
            reply = outcome.replies[holder]
            state.memory.update(reply.answer or {})  # the counts of rows, or a threshold
            if task != Task.MATCH:
                if fault := history.outcome.fault_in(reply.tally, bins_in(settings, task)):
                    raise RunError(f"{holder}: {fault}")
                history.finish_round(task, None)
                history.add_scores(outcome)
            checkpoint.save(task, state, history)
        relay.carry_out(Task.STORE)
    history.stop()

    record.data = _overview(data, [told[n] for n in data.sites], state.memory["counts"].tolist())
    count_held_out(record.data, record.rounds)
    assess(record, history.tally, threshold=Threshold.of(state.memory))

    path = folder / saved_model.FILE_NAME
    model.save(path, settings, data, state.memory["token"].tobytes().decode(), state.memory)
    file_bytes = None
    if not (settings.deployed or settings.data.remote):
        file_bytes = sum(file.stat().st_size for file in (path, *model.collect(folder, settings)))
    record.totals = history.totals(record.data, None, file_bytes)
    record.model_file = path.name


def _slowest(
    speeds: Speeds, parties: Mapping[str, PartyData], requests: Sequence[Request], outcome: Replies
) -> float:
    """In simulated seconds. Each message takes a party one pass over its rows."""
    names = [own.site for own in requests]
    sent = {name: bytes_in(reply.answer or {}) for name, reply in outcome.replies.items()}
    carried = np.array([bytes_in(own.question.arrays) + sent.get(own.site, 0) for own in requests])
    return float(speeds.seconds(names, np.array([parties[n].rows for n in names]), carried).max())


def _overview(data: Description, parties: list[PartyData], counts: list[int]) -> Data:
    common, training, held_out = counts
    sizes = "; ".join(f"{p.name}: {p.rows:,} rows, {p.features:,} features" for p in parties)
    notes = [f"{common:,} ids are common to all parties ({sizes}).", *data.notes]
    own = SiteData(
        name=parties[0].name,
        trains=True,
        rows_train=training,
        rows_test=held_out,
        train_by_class=None,
        test_by_class=[],
        data_bytes=parties[0].data_bytes,
    )
    return Data(
        name=data.name,
        digest=data.digest,
        credit=data.credit,
        notes=notes,
        warnings=data.warnings,
        positive=data.positive,
        dropped={f"{p.name}: {why}": n for p in parties for why, n in p.dropped.items()}
        | {f"{p.name}: id not at every party": p.rows - common for p in parties if p.rows > common},
        classes=list(data.schema.classes),
        sites=[own],
        parties=parties,
    )

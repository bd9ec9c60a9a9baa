"""A node's side: the user's ClientApp answers with its own seed, and under the meters."""

import logging
import os
import pickle
import time
from copy import deepcopy
from functools import cache

from flwr.app import Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp

from flclassificationdata.errors import RunError
from flclassificationdata.seeds import stream
from flsuite.flower import internals
from flsuite.flower.hosting.envelopes import FIRST_NODE_ID, Envelope
from flsuite.flower.hosting.guest import Guest, guest_of
from flsuite.system.processes.metering import peak_rss_mb
from flsuite.system.seeding import seed_all

_log = logging.getLogger("flwr")


def answer(asked: Envelope, context: Context) -> Envelope:
    guest, partition = guest_of(context.run_config), int(context.node_config["partition-id"])
    try:
        client = _client(guest)
    except (Exception, SystemExit) as error:
        return Envelope(b"", {"error": guest.told(error)})
    if not asked.message:
        return Envelope(b"", {"partition": partition})
    message, settings = pickle.loads(asked.message), guest.settings
    config = {"partition-id": partition, "num-partitions": settings.nodes}
    # As under Flower, what a ClientApp did to its state before it raised is lost.
    state = deepcopy(context.state) if context.state else RecordDict()
    own = guest.context(context.run_id, FIRST_NODE_ID + partition, config, state)
    seed_all(int(stream(settings.seed, partition, asked.notes["turn"]).integers(2**32)))
    clock, cpu = time.perf_counter(), time.process_time()
    try:
        if not isinstance(reply := client(message, own), Message):
            raise RunError(f"it must return a Message, not {type(reply).__name__}")
        notes = {"cpu_s": time.process_time() - cpu, "wall_s": time.perf_counter() - clock}
        sealed = _sealed(reply, message, notes)  # which raises for what Flower could not send
        context.state = own.state
    except (Exception, SystemExit) as error:
        notes = {"cpu_s": time.process_time() - cpu, "wall_s": time.perf_counter() - clock}
        _log.error("partition-id %d: %s", partition, told := guest.told(error))
        sealed = _sealed(Message(Error(internals.RAISED, told), reply_to=message), message, notes)
    if settings.engine != "inprocess":
        sealed.notes.update(process=os.getpid(), peak_rss_mb=peak_rss_mb())
    return sealed


def _sealed(reply: Message, asked: Message, notes: dict[str, float]) -> Envelope:
    internals.set_id(reply, f"{asked.metadata.message_id[1:]}r")
    return Envelope(pickle.dumps(reply), notes | {"bytes": internals.size(reply)})


@cache
def _client(guest: Guest) -> ClientApp:
    seed_all(guest.settings.seed)
    return guest.load(guest.settings.clientapp, ClientApp)

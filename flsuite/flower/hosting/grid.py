"""The Grid that a user's ServerApp gets: any engine's, with a log of what passes."""

import pickle
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from flwr.app import Error, Message, MetricRecord
from flwr.serverapp import Grid

from flclassificationdata.errors import RunError
from flclassificationdata.names import counted
from flsuite.flower import internals
from flsuite.flower.engines.grid import BaseGrid
from flsuite.flower.engines.inprocess import InProcessGrid
from flsuite.flower.hosting.envelopes import FIRST_NODE_ID, Envelope
from flsuite.flower.hosting.node import answer
from flsuite.system import seeding

_Ask: TypeAlias = tuple[int, Envelope]  # with the engine's id of its node

_CONNECT_S = 600.0
_WAITING_S, _IDLE_SHARE = 3.0, 0.05  # asking for nodes so long, with so little CPU, is waiting


@dataclass(slots=True)
class Visit:
    """One message to a node, and its reply. Sizes are as the node sees them."""

    partition: int
    message_type: str
    group: str
    batch: int  # the same for messages that were sent together
    received: int
    sent: int = 0
    answered_at: float | None = None
    error: str | None = None
    meters: dict[str, float] = field(default_factory=dict)
    metrics: dict[str, Any] = field(default_factory=dict)


def too_few(nodes: int) -> RunError:
    return RunError(
        f"the ServerApp waits for more than the {counted(nodes, 'node')} that it has. "
        "Raise data.clients, or lower the least number of nodes in the app"
    )


class HostGrid(BaseGrid):
    """Before messages leave, `sending` hears how many have so far. Any thread may send."""

    def __init__(self, engine: Grid, sending: Callable[[int], None]) -> None:
        self.set_run(engine.run)
        self.visits: list[Visit] = []
        self.cpu_s = 0.0  # that the ServerApp's thread has spent in here
        self._engine, self._sending, self._nodes = engine, sending, list[int]()
        self.in_process = isinstance(engine, InProcessGrid)
        self._lock, self._server = threading.RLock(), threading.get_ident()
        self._turns = Counter[int]()
        self._open: dict[str, tuple[Message, Visit]] = {}  # by the envelope's id
        self._envelopes: dict[str, str] = {}  # their ids, by those of the user's messages
        self._arrived: dict[str, Message] = {}
        self._polls: list[tuple[float, float]] = []

    def greet(self, nodes: int) -> None:
        """Wait until each node has loaded the ClientApp, and told its `partition-id`."""
        last_call = time.monotonic() + _CONNECT_S
        while len(ids := list(self._engine.get_node_ids())) < nodes:
            if time.monotonic() > last_call:
                raise RunError(f"only {len(ids)} of {nodes} nodes have connected")
            time.sleep(0.1)
        with self._inside():
            answers = self._carried([(node, Envelope(b"", {})) for node in ids], None)
        self.cpu_s, found = 0.0, {}
        for node, own in zip(ids, answers, strict=True):
            notes = own.notes if isinstance(own, Envelope) else {"error": own and own.reason}
            if "error" in notes:
                raise RunError(f"The ClientApp cannot be loaded: {notes['error']}")
            found[notes["partition"]] = node
        self._nodes = [found[partition] for partition in range(nodes)]

    def get_node_ids(self) -> list[int]:
        """All have connected, so an app that waits for more would wait for ever."""
        if threading.get_ident() == self._server:
            self._polls.append((time.monotonic(), time.thread_time()))
            waited, worked = (b - a for a, b in zip(self._polls[0], self._polls[-1], strict=True))
            if worked > _IDLE_SHARE * max(waited, _WAITING_S):
                del self._polls[:-1]
            elif waited > _WAITING_S and len(self._polls) > 3:
                raise too_few(len(self._nodes))
        return list(range(FIRST_NODE_ID, FIRST_NODE_ID + len(self._nodes)))

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        """In process the nodes answer at once, as they share their generators with the server."""
        messages = list(messages)
        with self._inside():
            if self.in_process:
                replies = self._exchange(messages, None)
                self._arrived |= {own.metadata.reply_to_message_id: own for own in replies}
            else:
                asks, visits = self._enveloped(messages)
                keys = self._engine.push_messages(list(map(_packed, asks)))
                for key, message, visit in zip(keys, messages, visits, strict=True):
                    self._open[key] = message, visit
                    self._envelopes[message.metadata.message_id] = key
        return [message.metadata.message_id for message in messages]

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        wanted = list(message_ids)
        self._polls.clear()  # it waits for replies, and not for nodes
        with self._inside():
            keys = [key for own in wanted if (key := self._envelopes.get(own, "")) in self._open]
            for own in self._engine.pull_messages(keys) if keys else ():
                reply = _opened(_unpacked(own), *self._open.pop(own.metadata.reply_to_message_id))
                self._arrived[reply.metadata.reply_to_message_id] = reply
            return [self._arrived.pop(own) for own in wanted if own in self._arrived]

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> list[Message]:
        messages = list(messages)
        with self._inside():
            return self._exchange(messages, timeout)

    def _exchange(self, messages: list[Message], timeout: float | None) -> list[Message]:
        """The replies come in the order of the messages, so that sums round alike."""
        (asks, visits), replies = self._enveloped(messages), []
        for message, visit, found in zip(
            messages, visits, self._carried(asks, timeout), strict=True
        ):
            reply = _opened(found, message, visit) if found else None
            # In process no node can be given up on, so one that was late is left out afterwards.
            if reply and (timeout is None or visit.meters.get("wall_s", 0) <= timeout):
                replies.append(reply)
            else:
                visit.error = f"no reply within the app's timeout of {timeout} s"
        return replies

    def _carried(self, asks: list[_Ask], timeout: float | None) -> list[Envelope | Error | None]:
        """None for one that comes too late. In process, an envelope needs no message around it."""
        if isinstance(self._engine, InProcessGrid):
            return [answer(envelope, self._engine.context(node)) for node, envelope in asks]
        sent = list(map(_packed, asks))
        arrived = self._engine.send_and_receive(sent, timeout=timeout) if sent else []
        by_id = {own.metadata.reply_to_message_id: _unpacked(own) for own in arrived}
        return [by_id.get(own.metadata.message_id) for own in sent]

    def _enveloped(self, messages: list[Message]) -> tuple[list[_Ask], list[Visit]]:
        with self._lock:
            self._sending(len(self.visits))
            self._polls.clear()
            asks, batch = [], len(self.visits)
            for message in messages:
                about = message.metadata
                if not 0 <= (partition := about.dst_node_id - FIRST_NODE_ID) < len(self._nodes):
                    raise ValueError(f"{about.dst_node_id} is not among grid.get_node_ids()")
                internals.set_id(message, f"{len(self.visits):0{internals.ID_LENGTH}x}")
                self._turns[partition] += 1
                envelope = Envelope(pickle.dumps(message), {"turn": self._turns[partition]})
                asks.append((self._nodes[partition], envelope))
                size = internals.size(message)
                self.visits.append(
                    Visit(partition, about.message_type, about.group_id, batch, size)
                )
            return asks, self.visits[batch:]

    @contextmanager
    def _inside(self) -> Iterator[None]:
        start = time.thread_time()
        if self.in_process:  # where the nodes share the server's generators
            with self._lock, seeding.kept():
                yield
        else:
            yield
        if threading.get_ident() == self._server:
            self.cpu_s += time.thread_time() - start


def _packed(ask: _Ask) -> Message:
    return Message(ask[1].packed(), ask[0], "query")


def _unpacked(reply: Message) -> Envelope | Error:
    return reply.error if reply.has_error() else Envelope.of(reply.content)


def _opened(own: Envelope | Error, asked: Message, visit: Visit) -> Message:
    if isinstance(own, Error):  # the engine's own, as for a process that died
        reply = Message(own, reply_to=asked)
    elif own.message:
        reply, visit.sent = pickle.loads(own.message), own.notes.pop("bytes")
        visit.meters = own.notes
    else:
        raise RunError(own.notes["error"])
    visit.answered_at = time.perf_counter()
    if reply.has_error():
        visit.error = reply.error.reason or f"error {reply.error.code}"
    else:
        for record in (own for own in reply.content.values() if isinstance(own, MetricRecord)):
            visit.metrics |= record
    return reply

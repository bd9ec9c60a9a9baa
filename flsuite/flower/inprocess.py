"""The default engine: a Flower Grid whose nodes are threads of this process."""

import itertools
import secrets
import threading
from collections import deque
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress

from flwr.app import Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.common.constant import SUPERLINK_NODE_ID, ErrorCode
from flwr.common.secure_aggregation.secaggplus_constants import RECORD_KEY_CONFIGS
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.serverapp import Grid, ServerApp
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

_BRIEF_S = 0.02


def run_in_process(
    server: ServerApp, client: ClientApp, config: Mapping[str, str], nodes: int, threads: int
) -> None:
    """Run the apps to their end. PyTorch and NumPy release the GIL, so threads use all cores."""
    run_id = secrets.randbits(63)
    TaskIdentity.run_id, TaskIdentity.node_id, TaskIdentity.task_id = run_id, SUPERLINK_NODE_ID, 1
    contexts = [
        Context(
            run_id,
            SUPERLINK_NODE_ID + 1 + index,
            {"partition-id": index, "num-partitions": nodes},
            RecordDict(),
            dict(config),
        )
        for index in range(nodes)
    ]
    grid = InProcessGrid(Run.create_empty(run_id), client, contexts, threads)
    server(grid, Context(run_id, SUPERLINK_NODE_ID, {}, RecordDict(), dict(config)))


class InProcessGrid(Grid):
    def __init__(self, run: Run, client: ClientApp, contexts: list[Context], threads: int) -> None:
        self._run = run
        self._client = client
        self._contexts = {context.node_id: context for context in contexts}
        self._threads = threads
        self._queue: deque[tuple[Message, Future[Message]]] = deque()
        self._numbers = itertools.count()
        self._pending: dict[str, Future[Message]] = {}

    def set_run(self, run: Run) -> None:
        self._run = run

    @property
    def run(self) -> Run:
        return self._run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def get_node_ids(self) -> list[int]:
        return list(self._contexts)

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        ids = []
        for message in messages:
            ids.append(f"{next(self._numbers):064x}")  # as long as Flower's own ids
            message.metadata.__dict__["_message_id"] = ids[-1]
            self._pending[ids[-1]] = Future()
            self._queue.append((_own_copy(message), self._pending[ids[-1]]))
        self._start_threads(1)
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        ready = [key for key in message_ids if self._pending[key].done()]
        return [self._pending.pop(key).result() for key in ready]

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> list[Message]:
        ids = self.push_messages(messages)
        replies = [self._pending[key] for key in ids]
        # Brief work is faster in one thread than in several that fight over the GIL.
        if wait(replies, _BRIEF_S).not_done:
            self._start_threads(self._threads - 1)
            half = timeout and timeout / 2
            if wait(replies, half).not_done:  # a site that hangs must not hold up those behind it
                self._start_threads(len(self._queue))
                wait(replies, half)
        return self.pull_messages(ids)

    def _start_threads(self, count: int) -> None:
        """They end with the queue. As daemons, those that hang do not keep the process alive."""
        for _ in range(min(count, len(self._queue))):
            threading.Thread(target=self._work, daemon=True).start()

    def _work(self) -> None:
        with suppress(IndexError):  # the queue is empty
            while True:
                message, reply = self._queue.popleft()
                reply.set_result(self._deliver(message))

    def _deliver(self, message: Message) -> Message:
        try:
            return self._client(message, self._contexts[message.metadata.dst_node_id])
        except Exception as error:
            return Message(
                Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, repr(error)), reply_to=message
            )


def _own_copy(message: Message) -> Message:
    """SecAgg+ sends one record to all sites, and each takes fields out of it."""
    if RECORD_KEY_CONFIGS not in message.content:
        return message
    return message_from_proto(message_to_proto(message))

"""The default engine: a Flower Grid whose nodes are threads of this process."""

import itertools
import secrets
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from functools import partial

from flwr.app import Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp

from flsuite.flower import internals
from flsuite.flower.engines.grid import BaseGrid
from flsuite.flower.internals import SERVER_NODE_ID, Run
from flsuite.system.processes.threads import Threads


def run_in_process(
    server: ServerApp, client: ClientApp, config: Mapping[str, str], nodes: int | None, threads: int
) -> None:
    """Run the apps to their end. PyTorch and NumPy release the GIL, so threads use all cores.

    With no number of `nodes` there is one, which the server calls directly.
    """
    direct, nodes = nodes is None, nodes or 1
    run_id = secrets.randbits(63)
    internals.identify(run_id, SERVER_NODE_ID)
    contexts = [
        Context(
            run_id,
            SERVER_NODE_ID + 1 + index,
            {"partition-id": index, "num-partitions": nodes},
            RecordDict(),
            dict(config),
        )
        for index in range(nodes)
    ]
    grid = InProcessGrid(internals.empty_run(run_id), client, contexts, threads)
    grid.direct = direct
    server(grid, Context(run_id, SERVER_NODE_ID, {}, RecordDict(), dict(config)))


class InProcessGrid(BaseGrid):
    direct = False

    def __init__(self, run: Run, client: ClientApp, contexts: list[Context], threads: int) -> None:
        self.set_run(run)
        self._client = client
        self._contexts = {context.node_id: context for context in contexts}
        self.threads = Threads(threads)
        self._numbers = itertools.count()
        self._pending: dict[str, Future[Message]] = {}

    def get_node_ids(self) -> list[int]:
        return list(self._contexts)

    def context(self, node_id: int) -> Context:
        return self._contexts[node_id]

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        numbered = self._numbered(messages)
        self._pending.update(zip(numbered, self.threads.start(numbered.values()), strict=True))
        return list(numbered)

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        ready = [key for key in message_ids if self._pending[key].done()]
        return [self._pending.pop(key).result() for key in ready]

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> list[Message]:
        return list(filter(None, self.threads.results(self._numbered(messages).values(), timeout)))

    def _numbered(self, messages: Iterable[Message]) -> dict[str, Callable[[], Message]]:
        """The delivery of each message, by the id that it gets here."""
        deliveries: dict[str, Callable[[], Message]] = {}
        for message in messages:
            internals.set_id(message, key := f"{next(self._numbers):0{internals.ID_LENGTH}x}")
            deliveries[key] = partial(self._deliver, message)
        return deliveries

    def _deliver(self, message: Message) -> Message:
        try:
            return self._client(message, self._contexts[message.metadata.dst_node_id])
        except Exception as error:
            return Message(Error(internals.RAISED, repr(error)), reply_to=message)

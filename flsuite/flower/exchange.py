"""The exchange with the sites, over any Flower Grid."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from flwr.app import Message, MessageType, RecordDict
from flwr.serverapp import Grid

from flsuite.classifier import Part
from flsuite.flower import wire
from flsuite.protocol import Greeting, Outcome, RefusalError, Request, RunError, Traffic
from flsuite.settings import Settings

_ARRIVAL_S = 120.0  # how long the server waits for missing nodes
_PREPARATION_S = 3600.0
_POLL_S = 0.1


class GridExchange:
    def __init__(self, grid: Grid, settings: Settings) -> None:
        self.grid, self.settings = grid, settings
        # With one trainer there is nobody else to go on with.
        self.deadline = settings.deadline if settings.mode == "federated" else None
        self.nodes: dict[str, int] = {}  # by site
        self._digests: dict[str, str | None] = {}
        self._no_shows: list[str] = []  # why nodes did not answer at first contact

    def greet(self, sites: Sequence[str]) -> list[Greeting]:
        greetings: list[Greeting] = []
        asked: set[int] = set()
        last_call = time.monotonic() + min(_ARRIVAL_S, self.settings.deadline)
        # Each node that could not answer stands for a site that will not come.
        while len(set(sites) - set(self.nodes)) > len(self._no_shows):
            if new := [node for node in self.grid.get_node_ids() if node not in asked]:
                asked.update(new)
                greetings += self._welcome(new)
            elif time.monotonic() > last_call or (self._no_shows and not self.settings.deployed):
                break
            else:
                time.sleep(_POLL_S)
        if not self.nodes:
            raise RunError(f"no site came: {self._why_absent}")
        return greetings

    def ask(self, requests: Sequence[Request], layout: Mapping[str, Part]) -> Outcome:
        outcome = Outcome()
        requests = self.present(requests, outcome)
        contents = wire.pack_requests(requests)
        messages = {r.site: self._message(r, contents[r.site]) for r in requests}
        for site, reply in self.send(messages, outcome).items():
            try:
                outcome.replies[site] = wire.unpack_reply(reply.content)
            except wire.UNREADABLE:
                outcome.failures[site] = "sent a reply that cannot be read"
        return outcome

    def present(self, requests: Iterable[Request], outcome: Outcome) -> list[Request]:
        """The requests to the sites that were there when the run began. The others have failed."""
        requests = list(requests)
        for request in requests:
            if request.site not in self.nodes:
                outcome.failures[request.site] = f"was not there at the start: {self._why_absent}"
        there = (request for request in requests if request.site in self.nodes)
        return [replace(request, digest=self._digests.get(request.site)) for request in there]

    def send(self, messages: Mapping[str, Message], outcome: Outcome) -> dict[str, Message]:
        """The good replies, by site. Traffic and failures go into the outcome."""
        if not messages:
            return {}
        sizes = {site: wire.size(message) for site, message in messages.items()}
        arrived = self.grid.send_and_receive(list(messages.values()), timeout=self.deadline)
        # A node may serve several sites, so a reply is matched by the message that it answers.
        by_id = {reply.metadata.reply_to_message_id: reply for reply in arrived}
        replies = {}
        for site, message in messages.items():
            traffic = outcome.traffic.setdefault(site, Traffic())
            traffic.received += sizes[site]
            if (reply := by_id.get(message.metadata.message_id)) is None:
                outcome.failures[site] = f"gave no reply within {self.deadline:g} s"
                continue
            traffic.sent += wire.size(reply)
            if not reply.has_error():
                replies[site] = reply
            elif reply.error.code == wire.REFUSED:
                raise RefusalError(f"{site} refused: {reply.error.reason}")
            else:
                outcome.failures[site] = str(reply.error.reason)
        return replies

    def _message(self, request: Request, content: RecordDict) -> Message:
        kind = MessageType.TRAIN if request.train else MessageType.EVALUATE
        node, group = self.nodes[request.site], str(request.question.round)
        return Message(content, node, kind, group_id=group)

    def _welcome(self, nodes: list[int]) -> Iterator[Greeting]:
        messages = [Message(RecordDict(), node, MessageType.QUERY) for node in nodes]
        # A site prepares its data before it answers, which a short deadline does not allow for.
        patience = self.deadline and max(self.deadline, _PREPARATION_S)
        replies = list(self.grid.send_and_receive(messages, timeout=patience))
        self._no_shows += ["a node gave no reply"] * (len(nodes) - len(replies))
        for reply in replies:
            if reply.has_error():
                if reply.error.code == wire.REFUSED:
                    raise RefusalError(f"a node could not start: {reply.error.reason}")
                self._no_shows.append(f"a node could not start ({reply.error.reason})")
                continue
            try:
                greeting = wire.unpack_greeting(reply.content)
            except wire.UNREADABLE:
                self._no_shows.append("a node's greeting cannot be read")
                continue
            for held in filter(None, (greeting.holding, *greeting.parties)):
                self._digests[held.name] = held.digest
            for site in greeting.sites:
                if site in self.nodes:
                    raise RunError(f"two nodes claim to serve {site}")
                self.nodes[site] = reply.metadata.src_node_id
            if greeting.sites:
                yield greeting

    @property
    def _why_absent(self) -> str:
        return "; ".join(sorted(set(self._no_shows))) or "no node is connected"

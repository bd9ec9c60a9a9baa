"""The exchange with the sites, over any Flower Grid."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from flwr.app import Message, MessageType, RecordDict
from flwr.serverapp import Grid

from flclassificationdata.errors import RunError
from flsuite.classifier import Part
from flsuite.flower import chunks, internals, wire
from flsuite.protocol.messages import Greeting, Replies, Request, Traffic
from flsuite.protocol.proposals import Marks, edition_of
from flsuite.settings import Settings

ARRIVAL_S = 120.0  # how long the server waits for missing nodes
PREPARATION_S = 3600.0
POLL_S = 0.1
_RETURN_POLL_S = 2.0


class GridExchange:
    def __init__(self, grid: Grid, settings: Settings) -> None:
        self.grid, self.settings = grid, settings
        # With one trainer there is nobody else to go on with.
        self.deadline = settings.deadline if settings.mode == "federated" else None
        self.nodes: dict[str, int] = {}  # by site
        self._digests: dict[str, str | None] = {}
        self._no_shows: list[str] = []  # why nodes did not answer at first contact
        self._bystanders: set[int] = set()  # nodes that serve no site of the run
        self._marks: Marks | None = None
        self._edition = ""

    def expect(self, marks: Marks) -> None:
        """The real sites that are in this run, each with the rows that its mark stands for."""
        self._marks, self._edition = marks, edition_of(marks)

    def greet(self, sites: Sequence[str]) -> list[Greeting]:
        sites = [site for site in sites if self._marks is None or site in self._marks]
        greetings: list[Greeting] = []
        asked: set[int] = set()
        last_call = time.monotonic() + min(ARRIVAL_S, self.settings.deadline)
        # Each node that could not answer stands for a site that will not come.
        while len(set(sites) - set(self.nodes)) > len(self._no_shows):
            if new := [node for node in self.grid.get_node_ids() if node not in asked]:
                asked.update(new)
                greetings += self._welcome(new)
            elif time.monotonic() > last_call or (self._no_shows and not self.settings.deployed):
                break
            else:
                time.sleep(POLL_S)
        if not self.nodes:
            raise RunError(f"no site connected: {self._why_absent}")
        return greetings

    def await_return(self, gone: Collection[str], seconds: float) -> bool:
        known = self._bystanders | {node for site, node in self.nodes.items() if site not in gone}
        last_call = time.monotonic() + seconds
        while time.monotonic() < last_call:
            time.sleep(_RETURN_POLL_S)
            if (online := set(self.grid.get_node_ids())) - known:
                self.nodes.clear()
                list(self._welcome(sorted(online - self._bystanders)))
                return True
        return False

    def ask(self, requests: Sequence[Request], layout: Mapping[str, Part]) -> Replies:
        outcome = Replies()
        requests = self.present(requests, outcome)
        self.collect(requests, wire.pack_requests(requests), outcome)
        return outcome

    def collect(
        self, requests: Sequence[Request], contents: Mapping[str, RecordDict], outcome: Replies
    ) -> None:
        """Send each request as its site's content, and put the replies into the outcome."""
        messages = {r.site: wire.message(r, contents[r.site], self.nodes[r.site]) for r in requests}
        for site, reply in self.send(messages, outcome).items():
            try:
                outcome.replies[site] = wire.unpack_reply(reply.content)
            except wire.UNREADABLE:
                outcome.failures[site] = "sent a reply that cannot be read"

    def present(self, requests: Iterable[Request], outcome: Replies) -> list[Request]:
        """The requests to the sites that were there when the run began. The others have failed."""
        requests = list(requests)
        for request in requests:
            if request.site not in self.nodes:
                outcome.failures[request.site] = f"was not there at the start: {self._why_absent}"
                outcome.gone.add(request.site)
        there = (request for request in requests if request.site in self.nodes)
        if not (digests := self._marks or self._digests):
            return list(there)
        return [replace(own, digest=digests.get(own.site), edition=self._edition) for own in there]

    def send(self, messages: Mapping[str, Message], outcome: Replies) -> dict[str, Message]:
        """The replies that are no errors, by site. Traffic and failures go into the outcome."""
        if not messages:
            return {}
        sizes = {site: internals.size(message) for site, message in messages.items()}
        arrived = self.grid.send_and_receive(list(messages.values()), timeout=self.deadline)
        # A node may serve several sites, so a reply is matched by the message that it answers.
        by_id = {reply.metadata.reply_to_message_id: reply for reply in arrived}
        replies = {}
        for site, message in messages.items():
            traffic = outcome.traffic.setdefault(site, Traffic())
            traffic.received += sizes[site]
            if (reply := by_id.get(message.metadata.message_id)) is None:
                outcome.failures[site] = self.too_late
                continue
            if not chunks.unwrap(reply):
                outcome.failures[site] = "sent a reply that cannot be read"
                continue
            traffic.sent += internals.size(reply)
            if not reply.has_error():
                replies[site] = reply
            else:
                outcome.failures[site] = wire.reason_in(reply.error, site)
                if reply.error.code != internals.RAISED:  # it is the SuperLink that speaks
                    outcome.gone.add(site)
        return replies

    @property
    def too_late(self) -> str:
        return f"gave no reply within {self.deadline:g} s"

    def _welcome(self, nodes: list[int]) -> Iterator[Greeting]:
        messages = [
            Message(wire.pack_hello(self._edition), node, MessageType.QUERY) for node in nodes
        ]
        # A site prepares its data before it answers, which a short deadline does not allow for.
        patience = self.deadline and max(self.deadline, PREPARATION_S)
        replies = list(self.grid.send_and_receive(messages, timeout=patience))
        self._no_shows += ["a node gave no reply"] * (len(nodes) - len(replies))
        for reply in replies:
            if reply.has_error():
                reason = wire.reason_in(reply.error)
                self._no_shows.append(f"a node could not start ({reason})")
                continue
            try:
                greeting = self._read_greeting(reply.content)
            except wire.UNREADABLE:
                self._no_shows.append("a node's greeting cannot be read")
                continue
            if self._marks is not None:
                greeting.sites = [site for site in greeting.sites if site in self._marks]
            for held in filter(None, (greeting.holding, *greeting.parties)):
                self._digests[held.name] = held.digest
            for site in greeting.sites:
                if site in self.nodes:
                    raise RunError(f"two nodes claim to serve {site}")
                self.nodes[site] = reply.metadata.src_node_id
            if greeting.sites:
                yield greeting
            else:
                self._bystanders.add(reply.metadata.src_node_id)

    def _read_greeting(self, content: RecordDict) -> Greeting:
        return wire.unpack_greeting(content)

    @property
    def _why_absent(self) -> str:
        return "; ".join(sorted(set(self._no_shows))) or "no node is connected"

"""The exchange with the sites, over any Flower Grid."""

import time
from collections.abc import Mapping, Sequence

from flwr.app import Message, MessageType, RecordDict
from flwr.serverapp import Grid

from flsuite.classifier import Part
from flsuite.flower import wire
from flsuite.protocol import Greeting, Outcome, RefusalError, Request, RunError, Traffic
from flsuite.settings import Settings

_ARRIVAL_S = 120.0  # how long the server waits for missing nodes
_POLL_S = 0.1


class GridExchange:
    def __init__(self, grid: Grid, settings: Settings) -> None:
        self.grid, self.settings = grid, settings
        # With one trainer there is nobody else to go on with.
        self.deadline = settings.deadline if settings.mode == "federated" else None
        self.nodes: dict[str, int] = {}  # by site

    def greet(self, sites: Sequence[str]) -> list[Greeting]:
        greetings: dict[int, Greeting] = {}
        deadline = time.monotonic() + _ARRIVAL_S
        while missing := sorted(set(sites) - set(self.nodes)):
            if new := [node for node in self.grid.get_node_ids() if node not in greetings]:
                messages = [Message(RecordDict(), node, MessageType.QUERY) for node in new]
                for reply in self.grid.send_and_receive(messages):
                    greetings[reply.metadata.src_node_id] = self._welcome(reply)
            elif time.monotonic() > deadline:
                raise RunError(f"no node came to serve {', '.join(missing)}")
            else:
                time.sleep(_POLL_S)
        return list(greetings.values())

    def ask(self, requests: Sequence[Request], layout: Mapping[str, Part]) -> Outcome:
        outcome = Outcome()
        contents = wire.pack_requests(requests)
        messages = {r.site: self._message(r, contents[r.site]) for r in requests}
        for site, reply in self.send(messages, outcome).items():
            outcome.replies[site] = wire.unpack_reply(reply.content)
        return outcome

    def send(self, messages: Mapping[str, Message], outcome: Outcome) -> dict[str, Message]:
        """The good replies, by site. Traffic and failures go into the outcome."""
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

    def _welcome(self, reply: Message) -> Greeting:
        if reply.has_error():
            raise RunError(f"a node could not start: {reply.error.reason}")
        greeting = wire.unpack_greeting(reply.content)
        for site in greeting.sites:
            if site in self.nodes:
                raise RunError(f"two nodes claim to serve {site}")
            self.nodes[site] = reply.metadata.src_node_id
        return greeting

"""The exchange with the sites, over any Flower Grid."""

import time
from collections.abc import Sequence

from flwr.app import Message, MessageType, RecordDict
from flwr.serverapp import Grid

from flsuite.flower import wire
from flsuite.protocol import Greeting, Outcome, Request, RunError, Traffic

_ARRIVAL_S = 120.0  # how long the server waits for missing nodes
_POLL_S = 0.1


class GridExchange:
    def __init__(self, grid: Grid) -> None:
        self.grid = grid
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

    def ask(self, requests: Sequence[Request]) -> Outcome:
        messages = [self._message(request) for request in requests]
        sizes = [wire.size(message) for message in messages]
        # A node may serve several sites, so a reply is matched by the message that it answers.
        replies = {r.metadata.reply_to_message_id: r for r in self.grid.send_and_receive(messages)}
        outcome = Outcome()
        for request, message, size in zip(requests, messages, sizes, strict=True):
            reply = replies[message.metadata.message_id]
            outcome.traffic[request.site] = Traffic(sent=wire.size(reply), received=size)
            if reply.has_error():
                outcome.failures[request.site] = str(reply.error.reason)
            else:
                outcome.replies[request.site] = wire.unpack_reply(reply.content)
        return outcome

    def _message(self, request: Request) -> Message:
        kind = MessageType.TRAIN if request.train else MessageType.EVALUATE
        node, group = self.nodes[request.site], str(request.question.round)
        return Message(wire.pack_request(request), node, kind, group_id=group)

    def _welcome(self, reply: Message) -> Greeting:
        if reply.has_error():
            raise RunError(f"a node could not start: {reply.error.reason}")
        greeting = wire.unpack_greeting(reply.content)
        for site in greeting.sites:
            if site.name in self.nodes:
                raise RunError(f"two nodes claim to serve {site.name}")
            self.nodes[site.name] = reply.metadata.src_node_id
        return greeting

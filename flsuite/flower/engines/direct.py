"""The in-process engine with many sites: the server calls their one node, and builds no messages.

Building, parsing and measuring a message would cost several times the work of a small site.
"""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
from flwr.app import Context, Error

from flclassificationdata.resolve import site_names
from flsuite.classifier import Part, Question, family
from flsuite.flower.engines.inprocess import InProcessGrid
from flsuite.flower.exchange import GridExchange, failure
from flsuite.flower.sizes import Sizes
from flsuite.protocol.messages import Meters, Replies, Reply, Request, Traffic
from flsuite.settings import Settings
from flsuite.site.answering.batches import NOTHING, Batches, Ready
from flsuite.site.answering.node import Node

LEAST_SITES = 8  # fewer lose little by messages, and each has its CPU time taken by itself


def is_direct(settings: Settings) -> bool:
    """Masks need their messages, and a node for each site."""
    if settings.secagg or settings.data.remote or family(settings.model.name).vertical:
        return False
    return len(site_names(settings.data)) >= LEAST_SITES


class DirectExchange(GridExchange):
    """Replies, failures and traffic are those that messages would give."""

    def __init__(
        self,
        grid: InProcessGrid,
        settings: Settings,
        node_of: Callable[[Context], Any],
        told: Callable[[Exception, Context], Error],
    ) -> None:
        super().__init__(grid, settings)
        (self._node_id,) = grid.get_node_ids()
        self._threads, self._context = grid.threads, grid.context(self._node_id)
        self._node_of, self._told = node_of, told

    def ask(self, requests: Sequence[Request], layout: Mapping[str, Part]) -> Replies:
        outcome = Replies()
        arrivals = self._arrivals(self.present(requests, outcome), outcome)
        if layout:
            outcome.coming = arrivals
        else:
            outcome.replies = {request.site: reply for request, reply in arrivals}
        return outcome

    def _arrivals(
        self, requests: Sequence[Request], outcome: Replies
    ) -> Iterator[tuple[Request, Reply]]:
        sizes, metered = Sizes(self._node_id), not self.settings.privacy.noisy_scores
        for request, reply in zip(requests, self._replies(requests), strict=True):
            site, received = request.site, sizes.of_request(request)
            sent = 0 if reply is None else sizes.of_reply(request, reply, metered=metered)
            outcome.traffic[site] = Traffic(sent, received)
            if isinstance(reply, Reply):
                yield request, reply if metered else replace(reply, meters=Meters())
            else:
                outcome.failures[site] = self.too_late if reply is None else failure(site, reply)

    def _replies(self, requests: Sequence[Request]) -> Iterator[Reply | Error | None]:
        if not self._batches.suit(requests):
            jobs = [partial(self._serve_alone, request) for request in requests]
            yield from self._threads.results(jobs, self.deadline)
            return
        last_call = time.monotonic() + (self.deadline or math.inf)
        for request, ready in zip(requests, self._batches.work_out(requests), strict=True):
            yield self._serve(request, ready) if time.monotonic() < last_call else None

    def _serve_alone(self, request: Request) -> Reply | Error:
        """With copies both ways, as in a message: a plug-in may change arrays in place."""
        question = request.question
        arrays = {name: np.array(array, order="C") for name, array in question.arrays.items()}
        reply = self._serve(replace(request, question=Question(question.round, arrays)), NOTHING)
        if isinstance(reply, Reply) and reply.answer:
            answer = {name: np.array(array, order="C") for name, array in reply.answer.items()}
            return replace(reply, answer=answer)
        return reply

    def _serve(self, request: Request, ready: Ready) -> Reply | Error:
        try:
            return self._node.serve(request, None, ready)
        except Exception as error:
            return self._told(error, self._context)

    @cached_property
    def _node(self) -> Node:
        return cast(Node, self._node_of(self._context))

    @cached_property
    def _batches(self) -> Batches:
        return Batches(self._node.plan, self._node.dataset)

"""The in-process engine's own exchange: the server calls one node for all sites, with no messages.

Building, parsing and measuring a message would cost several times the work of a small site.
"""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeAlias, cast

import numpy as np
from flwr.app import Context, Error

from flclassificationdata.errors import RunError
from flclassificationdata.rows import Arrays
from flsuite.classifier import Part, Question, family
from flsuite.flower.engines.inprocess import InProcessGrid
from flsuite.flower.exchange import GridExchange
from flsuite.flower.sizes import Sizes
from flsuite.flower.wire import reason_in
from flsuite.protocol.messages import Greeting, Meters, Replies, Reply, Request, Traffic
from flsuite.settings import Settings
from flsuite.site.answering.batches import NOTHING, Batches, Ready
from flsuite.site.answering.node import Node
from flsuite.site.answering.pace import Pace
from flsuite.store import ledgers

Serve: TypeAlias = Callable[[Request, Ready], Reply]
_Result: TypeAlias = Reply | Error | None  # None if it came too late


def is_direct(settings: Settings, results: Path) -> bool:
    """SecAgg+ and vertical runs need their messages.

    So does a masked private run among sites that have masked for themselves before: it may have
    to go on with the answers in their ledgers.
    """
    if settings.secagg is True or settings.data.remote or family(settings.model.name).vertical:
        return False
    kept = settings.secagg and settings.privacy.mechanism and ledgers.find(results)
    return not (kept and any(kept.glob("*.masks")))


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
        (node_id,) = grid.get_node_ids()
        self._threads, self._context = grid.threads, grid.context(node_id)
        self._node_of, self._told = node_of, told
        self._sizes = Sizes(node_id, metered=not settings.privacy.noisy_scores)

    def greet(self, sites: Sequence[str]) -> list[Greeting]:
        try:
            greeting = self.node.greet()
        except Exception as error:
            told = self._told(error, self._context)
            raise RunError(f"a node could not start: {reason_in(told)}") from error
        self.nodes |= dict.fromkeys(greeting.sites, self._context.node_id)
        return [greeting]

    def ask(self, requests: Sequence[Request], layout: Mapping[str, Part]) -> Replies:
        outcome = Replies()
        arrivals = self.arrivals(self.present(requests, outcome), layout, outcome, self._serve)
        if layout:
            outcome.coming = arrivals
        else:
            outcome.replies = {request.site: reply for request, reply in arrivals}
        return outcome

    def arrivals(
        self,
        requests: Sequence[Request],
        layout: Mapping[str, Part],
        outcome: Replies,
        serve: Serve,
        rosters: Mapping[str, int] = {},
    ) -> Iterator[tuple[Request, Reply]]:
        """The replies, in the order of the requests. Traffic and failures go into the outcome.

        `rosters` has the length of the roster that goes with a site's request, if one does.
        """
        sizes, travels = self._sizes, self.settings.mode == "federated"
        for request, reply in zip(requests, self._results(requests, layout, serve), strict=True):
            site = request.site
            if travels:
                sent = 0 if reply is None else sizes.of_reply(request, reply)
                outcome.traffic[site] = Traffic(sent, sizes.of_request(request, rosters.get(site)))
            if isinstance(reply, Reply):
                yield request, reply if sizes.metered else replace(reply, meters=Meters())
            else:
                outcome.failures[site] = self.too_late if reply is None else reason_in(reply, site)

    def _results(
        self, requests: Sequence[Request], layout: Mapping[str, Part], serve: Serve
    ) -> Iterator[_Result]:
        """Where sites can share work, all do but the few that set the pace."""
        if not self._batches.suit(requests):
            yield from self._apart(requests, [NOTHING] * len(requests), serve)
            return
        sample = self._pace.sample(requests, layout)
        taken = list(zip(sample, self._apart(sample, [NOTHING] * len(sample), serve), strict=True))
        self._pace.note((request, own) for request, own in taken if isinstance(own, Reply))
        alone = {request.site: own for request, own in taken}
        others = self._sharing([own for own in requests if own.site not in alone], serve)
        for request in requests:
            result = alone[request.site] if request.site in alone else next(others)
            if isinstance(result, Reply) and request.site not in alone:
                self._pace.fill(request, result)
            yield result

    def _sharing(self, requests: Sequence[Request], serve: Serve) -> Iterator[_Result]:
        if not self._batches.together(requests):
            yield from self._apart(requests, self._batches.stand_ins(requests), serve)
            return
        last_call = time.monotonic() + (self.deadline or math.inf)
        for request, ready in zip(requests, self._batches.work_out(requests), strict=True):
            yield self._tried(serve, request, ready) if time.monotonic() < last_call else None

    def _apart(
        self, requests: Sequence[Request], ready: Sequence[Ready], serve: Serve
    ) -> Iterator[_Result]:
        jobs = [
            partial(self._with_copies, serve, *own) for own in zip(requests, ready, strict=True)
        ]
        return self._threads.results(jobs, self.deadline)

    def _with_copies(self, serve: Serve, request: Request, ready: Ready) -> Reply | Error:
        """Both ways, as in a message: a plug-in may change arrays in place."""
        question = Question(request.question.round, _copy(request.question.arrays))
        reply = self._tried(serve, replace(request, question=question), ready)
        if isinstance(reply, Reply) and reply.answer and not self.settings.secagg:
            return Reply(_copy(reply.answer), reply.tally, reply.meters)
        return reply

    def _tried(self, serve: Serve, request: Request, ready: Ready) -> Reply | Error:
        try:
            return serve(request, ready)
        except Exception as error:
            return self._told(error, self._context)

    def _serve(self, request: Request, ready: Ready) -> Reply:
        return self.node.serve(request, None, ready)

    @cached_property
    def node(self) -> Node:
        return cast(Node, self._node_of(self._context))

    @cached_property
    def _batches(self) -> Batches:
        return Batches(self.node.plan, self.node.dataset)

    @cached_property
    def _pace(self) -> Pace:
        return Pace(self.node.dataset)


def _copy(arrays: Arrays) -> Arrays:
    return {name: np.array(array, order="C") for name, array in arrays.items()}

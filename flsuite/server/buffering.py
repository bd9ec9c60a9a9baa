"""FedBuff's rounds: which site trains from which model, and when its update arrives.

An update is asked for only when the clock says that it arrives. It is the same as it would have
been at the start, so any engine that answers questions can run this.
"""

import heapq
from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from flclassificationdata.rows import Arrays
from flclassificationdata.seeds import stream
from flsuite.classifier import Question, State, Step, Total
from flsuite.learning.strategies.fedbuff import staleness_weight
from flsuite.privacy.plan import Planned
from flsuite.protocol.messages import Replies
from flsuite.server.asking import Sites, join
from flsuite.server.clock import Clock

# In the server's memory, so that a checkpoint has them: the tasks, and the models they began at.
_TASKS, _FETCHED = "tasks", "fetched"


class _Task(NamedTuple):
    """Tasks arrive in this order."""

    due: float
    round: int  # in which the site fetched the model
    site: int  # among the trainers


class Buffer:
    """One round. It takes the tasks under way out of the state, and `stepped` puts them back.

    A round that is skipped has seen them all end, and so leaves none.
    """

    def __init__(
        self, sites: Sites, clock: Clock, planned: Planned, state: State, now: float
    ) -> None:
        self._sites, self._clock, self.now = sites, clock, now
        self._planned, self._number = planned, planned.number
        self._step = cast(Step, planned.step)  # the same in every round
        under_way = state.memory.pop(_TASKS, ())
        self._tasks = [_Task(float(due), int(number), int(site)) for due, number, site in under_way]
        self._models: defaultdict[int, Arrays] = defaultdict(dict, {self._number: state.model})
        for key in [key for key in state.memory if key.startswith(_FETCHED)]:
            _, fetched, name = key.split(" ", 2)
            self._models[int(fetched)][name] = state.memory.pop(key)
        self._free = np.ones(len(sites.trainers), bool)
        self._free[[task.site for task in self._tasks]] = False
        self._rng = stream(sites.settings.seed, "cohort", self._number)
        self._sums: list[tuple[int, Total, int]] = []  # by the round of their model, with a count
        self.outcome, self.asked, self.answered = Replies(), 0, 0

    def fill(self) -> bool:
        """Let time pass until a quorum of updates has arrived, or none is under way."""
        needed = self._sites.quorum
        while self.answered < needed:
            arrived = defaultdict[int, list[str]](list)
            for _ in range(needed - self.answered):
                self._start_tasks()
                if self._tasks:
                    self.now, fetched, site = heapq.heappop(self._tasks)
                    self._free[site] = fetched < self._number  # none trains twice on one model
                    arrived[fetched].append(self._sites.trainers[site])
            if not arrived:
                return False
            for fetched, sites in arrived.items():
                self._ask(fetched, sites)
        return True

    def stepped(self) -> State:
        """The model after the server's step. Old statistics of a BatchNorm are averaged, not added.

        Their changes add up to more than the way that is left, and could take a variance below 0.
        """
        model = self._models[self._number]
        weights, others = model["weights"].astype(np.float64), defaultdict[str, Any](float)
        for fetched, total, count in self._sums:
            old, share = self._models[fetched], count / self.answered
            new = self._step.update(State(old), self._question(fetched), total).model
            change = new["weights"] - old["weights"]
            weights += share * staleness_weight(self._number - fetched) * change
            for name in new.keys() & total.arrays.keys():
                others[name] += share * new[name]
        changed = {"weights": weights, **others}
        model = model | {name: np.asarray(own, model[name].dtype) for name, own in changed.items()}
        memory = {
            f"{_FETCHED} {fetched} {name}": array
            for fetched in {task.round for task in self._tasks}
            for name, array in self._models[fetched].items()
        }
        return State(model, memory | {_TASKS: np.array(sorted(self._tasks), np.float64)})

    def _start_tasks(self) -> None:
        """Free sites fetch the model, until `cohort` of them train."""
        trainers, settings = self._sites.trainers, self._sites.settings
        room = (settings.cohort or len(trainers)) - len(self._tasks)
        if not (room and self._free.any()):
            return
        drawn = self._rng.permutation(np.flatnonzero(self._free))[:room].tolist()
        self._free[drawn] = False
        names, question = [trainers[site] for site in drawn], self._question(self._number)
        seconds = self._clock.seconds(self._planned, question, names)
        for site, due in zip(drawn, (self.now + seconds).tolist(), strict=True):
            heapq.heappush(self._tasks, _Task(due, self._number, site))

    def _ask(self, fetched: int, sites: list[str]) -> None:
        question = self._question(fetched)
        outcome, total, count = self._sites.once(self._planned, question, sites)
        for site in outcome.traffic.keys() & self.outcome.traffic.keys():  # it has come twice
            self._add_earlier(site, outcome)
        join(self.outcome, replace(outcome, total=None), {})
        self.asked, self.answered = self.asked + len(sites), self.answered + count
        self._sums += [(fetched, total, count)] if total else []

    def _add_earlier(self, site: str, outcome: Replies) -> None:
        traffic, earlier = outcome.traffic[site], self.outcome.traffic[site]
        traffic.sent += earlier.sent
        traffic.received += earlier.received
        reply, before = outcome.replies.get(site), self.outcome.replies.get(site)
        if reply and before and reply.meters.train_cpu_s is not None:
            reply.meters.train_cpu_s += before.meters.train_cpu_s or 0

    def _question(self, fetched: int) -> Question:
        return self._step.question(State(self._models[fetched]), fetched)

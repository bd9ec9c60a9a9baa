"""FedBuff's rounds: which site trains from which model, and when its update arrives.

An update is asked for only when the clock says that it arrives. It is the same as it would have
been at the start, so any engine that answers questions can run this.
"""

import heapq
import math
from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from flclassificationdata.rows import Array, Arrays
from flclassificationdata.seeds import stream
from flsuite.classifier import Question, State, Step, Total
from flsuite.learning.strategies.fedbuff import staleness_weight
from flsuite.privacy.plan import Planned
from flsuite.protocol.messages import Replies
from flsuite.server.asking import Sites, join
from flsuite.server.clock import Clock
from flsuite.system.processes.metering import CpuTimer

# In the server's memory, so that a checkpoint has them: the tasks, and the models they began at.
_TASKS, _FETCHED = "tasks", "fetched"


class _Task(NamedTuple):
    """Tasks arrive in this order."""

    due: float
    version: int  # of the model that the site fetched: the server's steps before it
    site: int  # among the trainers


class _Sum(NamedTuple):
    """Of updates that began at one model."""

    version: int
    total: Total
    updates: int


class BufferedRound:
    """As many steps of the server as take in the updates of a round of FedAvg.

    It takes the tasks under way out of the state, and `state` puts them back. A round that is
    skipped has seen them all end, and so leaves none.
    """

    def __init__(
        self, sites: Sites, clock: Clock, planned: Planned, state: State, now: float
    ) -> None:
        self._sites, self._clock, self._planned, self.now = sites, clock, planned, now
        self._step = cast(Step, planned.step)  # the same in every round
        self._at_once = min(len(sites.trainers), sites.settings.cohort or len(sites.trainers))
        self._steps = math.ceil(self._at_once / sites.quorum)
        self._version = (planned.number - 1) * self._steps
        under_way = state.memory.pop(_TASKS, ())
        self._tasks = [_Task(float(due), int(old), int(site)) for due, old, site in under_way]
        self._models: defaultdict[int, Arrays] = defaultdict(dict, {self._version: state.model})
        for key in [key for key in state.memory if key.startswith(_FETCHED)]:
            _, version, name = key.split(" ", 2)
            self._models[int(version)][name] = state.memory.pop(key)
        self._rng = stream(sites.settings.seed, "cohort", planned.number)
        self.outcome, self.asked, self.answered = Replies(), 0, 0

    def run(self) -> bool:
        """Whether the buffer could be filled for each step."""
        for _ in range(self._steps):
            if not (sums := self._filled()):
                return False
            with CpuTimer() as stepping:
                self._models[self._version + 1] = self._stepped(sums)
            self._version += 1
            self.outcome.server_cpu_s += stepping.seconds
        return True

    def state(self) -> State:
        memory = {
            f"{_FETCHED} {version} {name}": array
            for version in {task.version for task in self._tasks}
            for name, array in self._models[version].items()
        }
        tasks = np.array(sorted(self._tasks), np.float64)
        return State(self._models[self._version], memory | {_TASKS: tasks})

    def _filled(self) -> list[_Sum]:
        """Let time pass until a quorum of updates has arrived. Empty if no more can come."""
        trainers, sums = self._sites.trainers, list[_Sum]()
        free = np.ones(len(trainers), bool)
        free[[task.site for task in self._tasks]] = False
        while missing := self._sites.quorum - sum(own.updates for own in sums):
            arrived = defaultdict[int, list[str]](list)
            for _ in range(missing):
                free[self._start_tasks(np.flatnonzero(free))] = False
                if self._tasks:
                    self.now, version, site = heapq.heappop(self._tasks)
                    free[site] = version < self._version  # none trains twice on one model
                    arrived[version].append(trainers[site])
            if not arrived:
                return []
            sums += filter(None, (self._ask(*own) for own in arrived.items()))
        return sums

    def _start_tasks(self, free: Array) -> list[int]:
        """Free sites fetch the model, until `cohort` of them train. Gives those."""
        room = min(self._at_once - len(self._tasks), len(free))
        drawn: list[int] = self._rng.choice(free, room, replace=False).tolist() if room else []
        if names := [self._sites.trainers[site] for site in drawn]:
            seconds = self._clock.seconds(self._planned, self._question(self._version), names)
            for site, due in zip(drawn, (self.now + seconds).tolist(), strict=True):
                heapq.heappush(self._tasks, _Task(due, self._version, site))
        return drawn

    def _ask(self, version: int, sites: list[str]) -> _Sum | None:
        outcome, total, count = self._sites.once(self._planned, self._question(version), sites)
        for site in outcome.traffic.keys() & self.outcome.traffic.keys():  # it has come before
            self._add_earlier(site, outcome)
        join(self.outcome, replace(outcome, total=None), {})
        self.asked, self.answered = self.asked + len(sites), self.answered + count
        return _Sum(version, total, count) if total else None

    def _add_earlier(self, site: str, outcome: Replies) -> None:
        traffic, earlier = outcome.traffic[site], self.outcome.traffic[site]
        traffic.sent += earlier.sent
        traffic.received += earlier.received
        reply, before = outcome.replies.get(site), self.outcome.replies.get(site)
        if reply and before and reply.meters.train_cpu_s is not None:
            reply.meters.train_cpu_s += before.meters.train_cpu_s or 0

    def _stepped(self, sums: list[_Sum]) -> Arrays:
        """The model after the server's step. Old statistics of a BatchNorm are averaged, not added.

        Their changes add up to more than the way that is left, and could take a variance below 0.
        """
        model = self._models[self._version]
        weights, others = model["weights"].astype(np.float64), defaultdict[str, Any](float)
        for version, total, updates in sums:
            old, share = self._models[version], updates / self._sites.quorum
            new = self._step.update(State(old), self._question(version), total).model
            change = new["weights"] - old["weights"]
            weights += share * staleness_weight(self._version - version) * change
            for name in new.keys() & total.arrays.keys():
                others[name] += share * new[name]
        changed = {"weights": weights, **others}
        return model | {name: np.asarray(own, model[name].dtype) for name, own in changed.items()}

    def _question(self, version: int) -> Question:
        return self._step.question(State(self._models[version]), version // self._steps + 1)

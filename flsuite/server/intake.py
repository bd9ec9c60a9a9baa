"""What the server does with each reply as it arrives: check it, and add its answer to the sum."""

import math
from collections.abc import Mapping, Sequence
from itertools import islice

from flclassificationdata.rows import Arrays
from flsuite.classifier import Part, Step
from flsuite.outcomes.kinds import outcome_of
from flsuite.privacy.client_level import bounded
from flsuite.privacy.plan import Plan
from flsuite.protocol.checks import RunningSum, fault_in, with_names
from flsuite.protocol.messages import Replies, Reply, Request, StepName, into_sum
from flsuite.resolve.code import code_in
from flsuite.system.processes.metering import CpuTimer

_VALUES_AT_ONCE = 2**12  # small answers are taken in runs, since the same code is then at hand


class Intake:
    """Of one exchange. Answers are added in the order of the requests, so a sum repeats exactly."""

    def __init__(self, plan: Plan, step: Step | None, layout: Mapping[str, Part]) -> None:
        self._plan, self._step, self._layout = plan, step, layout
        self._settings = plan.settings
        self._outcome = outcome_of(plan.method.schema.outcome, plan.method.schema.classes)
        self._own_metric = code_in(plan.settings, "own_metric")
        self._sum, self._added = RunningSum(layout), list[str]()
        self.answered = 0  # the sites that are in the sum

    def take(self, requests: Sequence[Request], outcome: Replies) -> None:
        """The outcome keeps the sum, and no answer. A faulty reply becomes a failure."""
        arrivals = outcome.arrivals(requests)
        values = sum(math.prod(part.shape) for part in self._layout.values())
        while some := list(islice(arrivals, _VALUES_AT_ONCE // (values + 1) + 1)):
            for request, reply in some:
                outcome.replies[request.site] = self._scores(request, reply, outcome)
            summed = [own for own in some if into_sum(own[0], self._layout)]
            if self._settings.secagg:
                self.answered += len(summed)
            elif summed:
                with CpuTimer() as adding:
                    for request, reply in summed:
                        self._add(request.site, reply.answer, outcome)
                outcome.server_cpu_s += adding.seconds
        if not self._settings.secagg and (self.answered or self._settings.poisson_cohorts):
            outcome.total = with_names(self._sum.arrays(), self._layout, self._added)

    def _scores(self, request: Request, reply: Reply, outcome: Replies) -> Reply:
        """The reply without its answer. A site may keep the scores of its tuned model to itself."""
        kept = (tally := reply.tally) is None and request.step == StepName.TUNING
        bins = 0 if kept else self._plan.find(request).bins
        if fault := self._outcome.fault_in(tally, bins, self._own_metric):
            outcome.failures[request.site], tally = fault, None
        return Reply(None, tally, reply.meters)

    def _add(self, site: str, answer: Arrays | None, outcome: Replies) -> None:
        assert self._step
        if answer is None:
            outcome.failures[site] = "sent no answer"
        elif fault := fault_in(answer, self._layout) or self._step.fault_in(answer):
            outcome.failures[site] = fault
        elif site not in outcome.failures:
            # A guarantee for clients does not rest on their own clipping.
            self._sum.add(bounded(answer, self._layout) if self._plan.central else answer)
            self._added.append(site)
            self.answered += 1

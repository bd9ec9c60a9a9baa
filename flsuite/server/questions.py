"""What the sites are asked in a private run, for its record."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from math import prod

from flsuite.classifier import Part
from flsuite.privacy.plan import Plan
from flsuite.protocol.messages import Exchange, Greeting, Replies, Request
from flsuite.store.records import Asked, Guarantee


class RecordingExchange:
    """An exchange that lists its questions in the guarantee.

    An answer's size depends on earlier answers, so it is filled in when the question is asked.
    """

    def __init__(self, inner: Exchange, plan: Plan, given: Guarantee) -> None:
        self._inner = inner
        kinds = {
            number: (type(step.without_noise()).__name__, number < 1)
            for number, step in plan.steps.items()
        }
        asked = {
            (step, survey): Asked(step=step, survey=survey, times=times)
            for (step, survey), times in Counter(kinds.values()).items()
        }
        self._asked = {number: asked[kind] for number, kind in kinds.items()}
        given.questions = list(asked.values())

    def greet(self, sites: Sequence[str]) -> list[Greeting]:
        return self._inner.greet(sites)

    def await_return(self, gone: Collection[str], seconds: float) -> bool:
        return self._inner.await_return(gone, seconds)

    def ask(self, requests: Sequence[Request], layout: Mapping[str, Part]) -> Replies:
        for name, part in layout.items():
            asked = self._asked[requests[0].question.round]
            size = max(prod(part.shape), asked.arrays.get(name) or 0)
            asked.arrays[name] = None if part.stacked else size
            if not part.noise and name not in asked.exact:
                asked.exact.append(name)
        return self._inner.ask(requests, layout)

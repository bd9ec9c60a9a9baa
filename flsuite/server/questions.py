"""What the sites are asked in a private run, for its record."""

from collections import Counter
from collections.abc import Mapping
from math import prod

from flsuite.classifier import Part
from flsuite.privacy.plan import Plan
from flsuite.protocol.messages import StepName
from flsuite.store.records import Asked, Guarantee


class Questions:
    """Lists the plan's sums in the guarantee."""

    def __init__(self, plan: Plan, given: Guarantee) -> None:
        kinds = {
            number: (type(step.without_noise()).__name__, name == StepName.SURVEY)
            for name, number, step, _ in plan.sequence
            if step
        }
        asked = {
            (step, survey): Asked(step=step, survey=survey, times=times)
            for (step, survey), times in Counter(kinds.values()).items()
        }
        self._asked = {number: asked[kind] for number, kind in kinds.items()}
        given.questions = list(asked.values())

    def note(self, number: int, layout: Mapping[str, Part]) -> None:
        """An answer's size depends on earlier answers, so it is known only when it is asked for."""
        asked = self._asked[number]
        for name, part in layout.items():
            size = max(prod(part.shape), asked.arrays.get(name) or 0)
            asked.arrays[name] = None if part.stacked else size
            if not part.noise and name not in asked.exact:
                asked.exact.append(name)

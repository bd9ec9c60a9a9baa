"""Simulated time: what an exchange takes at each site. docs/guides/strategies.md has the method.

It follows from the settings, the sites' rows and the shapes of the messages. Measured bytes would
not do, since they differ between engines, and with the digits of a measured time.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from flclassificationdata.errors import RunError
from flclassificationdata.rows import Array, Arrays
from flsuite.classifier import Method, Part, Question, Total
from flsuite.learning.gradient import GradientClassifier
from flsuite.learning.updates.quantised import VECTORS
from flsuite.privacy.plan import Planned
from flsuite.protocol.messages import StepName
from flsuite.settings import POOLED, Settings
from flsuite.store.records import SiteData

_ROWS_PER_S = 1000.0
_ASSUMED_ROWS = 1000  # of a site whose count no result may show


class Speeds:
    """Of the sites that train."""

    def __init__(self, settings: Settings, sites: Sequence[str]) -> None:
        own, self._networked = settings.clock, settings.mode == "federated"
        self._bytes_per_s = own.link * 1e6 / 8
        self._slowdowns = dict.fromkeys(settings.share_of(sites, own.slow, "slow"), own.slowdown)

    def seconds(self, sites: Sequence[str], rows: Array, carried: Array | float) -> Array:
        """For each site: to work through so many rows, and to fetch and send so many bytes."""
        usual = rows / _ROWS_PER_S + self._networked * carried / self._bytes_per_s
        return np.asarray(usual * [self._slowdowns.get(site, 1) for site in sites])


def bytes_in(arrays: Arrays) -> int:
    return sum(array.nbytes for array in arrays.values())


class Clock:
    """Of a horizontal run."""

    def __init__(self, method: Method[Any], sites: Sequence[SiteData]) -> None:
        self._method, self._settings = method, method.settings
        self._speeds = Speeds(method.settings, method.sites)
        self._rows = {s.name: _ASSUMED_ROWS if s.withheld else s.rows_train for s in sites}
        self._rows[POOLED] = sum(self._rows[site.name] for site in sites if site.trains)

    def seconds(
        self,
        planned: Planned,
        question: Question,
        sites: Sequence[str],
        total: Total | None = None,
        answers: int = 1,
    ) -> Array:
        """For each site. A part of any length has its mean length in a `total` of `answers`."""
        assert planned.step
        carried = float(bytes_in(question.arrays))
        for name, part in planned.step.layout(question).items():
            count = len(total[name]) / answers if part.stacked and total and answers else 1
            carried += count * math.prod(part.shape) * self._bits(name, part) / 8
        rows = np.array([self._rows.get(site, 0) for site in sites], float)
        worked = self._trained(rows) if planned.name == StepName.TRAINING else rows
        return self._speeds.seconds(sites, worked, carried)

    def waited(
        self,
        planned: Planned,
        question: Question,
        sites: Sequence[str],
        total: Total | None,
        answers: int,
    ) -> float:
        """The seconds until the slowest of these sites has answered, or a round's deadline."""
        settings, is_round = self._settings, planned.name == StepName.TRAINING
        if settings.cohort and settings.privacy.client_level:  # or it would tell who was drawn
            sites = self._method.sites
        slowest = float(self.seconds(planned, question, sites, total, answers).max(initial=0))
        return min(slowest, (is_round and settings.clock.deadline) or math.inf)

    def late(self, planned: Planned, question: Question, sites: Sequence[str]) -> Mapping[str, str]:
        """The sites that miss a round's deadline, each with that as its failure."""
        settings = self._settings
        if not (deadline := settings.clock.deadline):
            return {}
        seconds, needed = self.seconds(planned, question, sites), settings.quorum_of(len(sites))
        late = [site for site, own in zip(sites, seconds, strict=True) if own > deadline]
        if len(sites) - len(late) < needed and not (settings.cohort and settings.skips_rounds):
            enough = np.sort(seconds)[needed - 1] * 1.001  # also once it is rounded
            raise RunError(
                f"clock.deadline = {deadline:g} leaves {len(sites) - len(late):,} sites in round "
                f"{planned.number}, which needs {needed:,}. Raise it to {enough:.4g} simulated "
                "seconds, or lower quorum"
            )
        return dict.fromkeys(late, "missed clock.deadline")

    def _bits(self, name: str, part: Part) -> int:
        if self._settings.secagg:
            return part.bits or 64
        return 8 if self._settings.compress.bits and name in VECTORS else 32  # packed into bytes

    def _trained(self, rows: Array) -> Array:
        """The rows that a round works through. A sample counts with its mean size."""
        method, privacy = self._method, self._settings.privacy
        if not isinstance(method, GradientClassifier):
            return rows
        if privacy.record_level:
            rate = privacy.sampling_rate or method.private_rule().sampling_rate
            return rows * rate * (1 if privacy.summed else privacy.value("steps"))
        options = method.options
        if not options.steps:
            return np.asarray(rows * options.epochs)
        batches = np.maximum(np.ceil(rows / options.batch_size), 1)  # in a pass
        passes, more = np.divmod(options.steps, batches)
        return np.asarray(passes * rows + more * options.batch_size)

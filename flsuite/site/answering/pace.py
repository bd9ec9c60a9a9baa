"""The CPU time of sites that share their work, as only the sites of an experiment can.

What sharing saves, no real site would save. So a few sites work alone, as real ones do, and their
times give those of the others, by their rows.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cache
from statistics import median

import numpy as np

from flclassificationdata.prepared.dataset import Dataset
from flsuite.classifier import Part
from flsuite.protocol.messages import Meters, Reply, Request

_SAMPLE = 5  # sites, from the smallest to the largest
_EVERY = 32  # requests of one kind


class Pace:
    """Of one run. Requests are of one kind if their step and the shapes of their answers are."""

    def __init__(self, dataset: Dataset) -> None:
        training = dataset.training_rows_by_site
        self._rows = cache(lambda site: (training.get(site, 0), len(dataset.test(site))))
        self._shapes: Hashable = ()
        self._asked: Counter[Hashable] = Counter()
        self._timed: dict[Hashable, _Times] = {}

    def sample(self, requests: Sequence[Request], layout: Mapping[str, Part]) -> list[Request]:
        """Those that are to work alone in this exchange. A kind's first time is slower: its second
        replaces it.
        """
        self._shapes = hash(tuple((name, part.shape) for name, part in layout.items()))
        kinds, chosen = defaultdict(list), list[Request]()
        for request in requests:
            kinds[self._kind(request)].append(request)
        for kind, own in kinds.items():
            if self._asked[kind] % _EVERY == 1 or kind not in self._timed:
                own.sort(key=lambda request: self._rows(request.site))
                chosen += [
                    own[i] for i in np.unique(np.linspace(0, len(own) - 1, _SAMPLE, dtype=int))
                ]
            self._asked[kind] += 1
        return chosen

    def note(self, alone: Iterable[tuple[Request, Reply]]) -> None:
        kinds = defaultdict(list)
        for request, reply in alone:
            kinds[self._kind(request)].append((*self._rows(request.site), reply.meters))
        self._timed |= {kind: _Times(own) for kind, own in kinds.items()}

    def fill(self, request: Request, reply: Reply) -> None:
        """Put into a reply the times that its site would have taken alone."""
        if times := self._timed.get(self._kind(request)):
            meters, (training, held_out) = reply.meters, self._rows(request.site)
            meters.train_cpu_s = times.at("train_cpu_s", training)
            if reply.tally:
                meters.eval_cpu_s = times.at("eval_cpu_s", held_out)
                meters.inference_us = times.at("inference_us", held_out)

    def _kind(self, request: Request) -> Hashable:
        return request.step, request.rider, self._shapes


class _Times:
    def __init__(self, sample: Sequence[tuple[int, int, Meters]]) -> None:
        """For each site of the sample: its training rows, its held-out rows, and what it took."""
        self._sample = sample
        self.at = cache(self._interpolated)

    def _interpolated(self, meter: str, rows: int) -> float | None:
        by_rows = defaultdict(list)
        for training, held_out, meters in self._sample:
            if (value := getattr(meters, meter)) is not None:
                by_rows[training if meter == "train_cpu_s" else held_out].append(value)
        if not (sizes := sorted(by_rows)):
            return None
        return float(np.interp(rows, sizes, [median(by_rows[size]) for size in sizes]))

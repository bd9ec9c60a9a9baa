"""`compress.bits`: a random rotation, then unbiased rounding (Suresh et al., 2017).

The rotation spreads an update evenly over its values, so that one scale suits all layers. It is
the same at all sites, and commutes with their sum.
"""

import math
from dataclasses import replace

import numpy as np
import scipy  # which loads `fft` when it is first used

from flclassificationdata.rows import Array, Arrays
from flclassificationdata.seeds import stream
from flsuite.classifier import Part, Question, SiteContext, State, Step, Total
from flsuite.learning.updates.relay import Relay
from flsuite.system.files import bits

VECTORS = ("change", "gradient", "control")  # the parts that have a value for each weight
GROWTH = 3  # of the updates from one round to the next, that a masked sum has room for
_OUTGROWN = "rounds outgrown"
_FURTHEST = 2.0**52


class _Rotated(Relay):
    def __init__(self, inner: Step, width: int, seed: int) -> None:
        super().__init__(inner)
        self.width, self.seed = width, seed

    def vectors(self, question: Question) -> dict[str, Part]:
        return {k: part for k, part in self.inner.layout(question).items() if k in VECTORS}

    def rotated(self, values: Array, question: Question) -> Array:
        return np.asarray(
            scipy.fft.dct(values.ravel() * self._signs(values.size, question), norm="ortho")
        )

    def restored(self, values: Array, question: Question) -> Array:
        return np.asarray(
            scipy.fft.idct(values, norm="ortho") * self._signs(values.shape[-1], question)
        )

    def _signs(self, size: int, question: Question) -> Array:
        return stream(self.seed, "rotation", question.round).choice([-1.0, 1.0], size)


class Quantised(_Rotated):
    """Each site has a scale of its own: its largest value, or peak."""

    def layout(self, question: Question) -> dict[str, Part]:
        parts = self.inner.layout(question)
        for name, part in self.vectors(question).items():
            size = bits.packed_size(math.prod(part.shape), self.width)
            parts[name] = replace(part, shape=(size,), stacked=True)
            parts[_peak(name)] = replace(part, shape=(), stacked=True)
        return parts

    def changed(self, answer: Arrays, question: Question, site: SiteContext) -> Arrays:
        sent, most = dict(answer), 2**self.width - 1
        for name in self.vectors(question):
            values = self.rotated(answer[name], question)
            peak = np.abs(values).max()  # if that is not finite, the answer is turned down
            shares = (values / peak + 1) / 2 if 0 < peak < np.inf else np.zeros(values.shape)
            sent[name] = bits.pack(_rounded(shares * most, site.rng), self.width)[None]
            sent[_peak(name)] = np.array([peak])
        return sent

    def fault_in(self, answer: Arrays) -> str | None:
        for name in filter(answer.__contains__, VECTORS):
            single = len(answer[name]) == len(answer[_peak(name)]) == 1
            if not single or answer[name].dtype != np.uint8:
                return f"sent {name} in another form than compress.bits asks for"
        return self.inner.fault_in(answer)

    def update(self, state: State, question: Question, total: Total) -> State:
        arrays, most = dict(total.arrays), 2**self.width - 1
        for name, part in self.vectors(question).items():
            each = (
                peak * (bits.unpack(packed, math.prod(part.shape), self.width) * (2 / most) - 1)
                for packed, peak in zip(total[name], arrays.pop(_peak(name)), strict=True)
            )
            values = np.stack(list(each)) if part.stacked else np.asarray(sum(each))
            arrays[name] = self.restored(values, question)
        return self.inner.update(state, question, replace(total, arrays=arrays))


class QuantisedSum(_Rotated):
    """For masks, which add whole numbers: all sites share a grid, and only the sum must fit it.

    So no site clips. Each sends its peak under the masks too. The sum of the peaks proves that
    nothing has wrapped around, and sets the next round's grid. The first round has no grid yet,
    and travels in full.

    Real sites round in `secret`. On a coarse grid few values round away from zero, and a server
    that knew each site's draws could tell from the sum whose they are.
    """

    def __init__(
        self, inner: Step, width: int, seed: int, sites: int, *, secret: bool = False
    ) -> None:
        super().__init__(inner, width + math.ceil(math.log2(sites)), seed)
        self.steps = 2 ** (self.width - 1) - 1 - sites  # each site may round up by one
        self.secret = secret

    def question(self, state: State, number: int) -> Question:
        ranges = {key: state.memory[key] for key in map(_range, VECTORS) if key in state.memory}
        return Question(number, self.inner.question(state, number).arrays | ranges)

    def layout(self, question: Question) -> dict[str, Part]:
        parts = self.inner.layout(question)
        for name, part in self.vectors(question).items():
            parts[_peak(name)] = replace(part, shape=(1,), per_row=np.max(part.per_row or 0))
            if _range(name) in question.arrays:
                parts[name] = replace(part, bits=self.width)
        return parts

    def changed(self, answer: Arrays, question: Question, site: SiteContext) -> Arrays:
        sent, rng = dict(answer), np.random.default_rng() if self.secret else site.rng
        for name, part in self.vectors(question).items():
            values = self.rotated(answer[name], question)
            slack = 2e-7 * np.max(part.per_row or 0)  # more than a secure sum rounds away
            sent[_peak(name)] = np.abs(values).max(keepdims=True) + slack
            if _range(name) in question.arrays:
                with np.errstate(all="ignore"):  # a failure would tell of the rows, past the masks
                    steps = np.nan_to_num(values / self._grid(name, question))
                sent[name] = _rounded(np.clip(steps, -_FURTHEST, _FURTHEST), rng)
        return sent

    def update(self, state: State, question: Question, total: Total) -> State:
        arrays, fits = dict(total.arrays), True
        kept = {_OUTGROWN: state.memory.get(_OUTGROWN, np.zeros(1))}
        for name in self.vectors(question):
            peaks = arrays.pop(_peak(name))
            kept[_range(name)] = GROWTH * peaks
            if _range(name) in question.arrays:
                fits &= peaks[0] <= question.arrays[_range(name)][0]
                arrays[name] = self.restored(total[name] * self._grid(name, question), question)
        if fits:
            state = self.inner.update(state, question, replace(total, arrays=arrays))
        else:
            kept[_OUTGROWN] = kept[_OUTGROWN] + 1
        return State(state.model, state.memory | kept)

    def _grid(self, name: str, question: Question) -> float:
        return float(question.arrays[_range(name)][0].item() / self.steps)


def outgrown_rounds(state: State) -> int:
    return int(state.memory.get(_OUTGROWN, [0])[0])


def _peak(name: str) -> str:
    return f"peak of {name}"


def _range(name: str) -> str:
    return f"range of {name}"


def _rounded(values: Array, rng: np.random.Generator) -> Array:
    """Up or down at random, so that the mean is the value."""
    whole = np.floor(values)
    return np.asarray(whole + (rng.random(values.shape) < values - whole), np.int64)

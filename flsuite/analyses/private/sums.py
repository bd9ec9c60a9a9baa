"""Sums to which each row adds a bounded vector, whatever it holds and whatever is asked."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from flclassificationdata.errors import RefusalError
from flclassificationdata.rows import Array, Arrays, Rows
from flsuite.analyses.sums import Shapes
from flsuite.classifier import Answer, Part, Question, SiteContext, State, Step, Total

# A ledger keeps no larger answer for long, and a repeated run must find each of them there.
MOST_VALUES = 11_000
STANDS_OUT = 3.7  # standard deviations of its noise, from which a count is taken for more than 0
_ROUNDING = 1 + 1e-9


class Bound(NamedTuple):
    shape: tuple[int, ...]
    pieces: int = 1  # a row adds so many vectors of length 1 at most, each in places of its own


class BoundedSums(Step):
    """`shares` are those of its parts in the budget of the analysis."""

    def __init__(self, shares: Mapping[str, float]) -> None:
        self.shares, self.budget_share = shares, sum(shares.values())

    @abstractmethod
    def asks(self, known: Arrays) -> Shapes:
        """What its question takes from the server's memory. `known` is either of the two."""

    @abstractmethod
    def bounds(self, asked: Arrays) -> Mapping[str, Bound]: ...

    @abstractmethod
    def sums(self, asked: Arrays, rows: Rows, site: SiteContext) -> Arrays: ...

    @abstractmethod
    def learned(self, memory: Arrays, total: Total) -> Arrays:
        """What the memory gains."""

    def ready(self, memory: Arrays) -> Arrays:
        """The memory, with what the server derives from it for this question."""
        return memory

    def question(self, state: State, number: int) -> Question:
        memory = self.ready(state.memory)
        return Question(number, {name: memory[name] for name in self.asks(memory)})

    def layout(self, question: Question) -> dict[str, Part]:
        return {
            name: Part(shape, _ROUNDING, math.sqrt(pieces) * _ROUNDING, self.shares[name])
            for name, (shape, pieces) in self.bounds(self._checked(question)).items()
        }

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        return self.respond(question, rows, SiteContext("", rng))

    def respond(self, question: Question, rows: Rows, site: SiteContext) -> Answer:
        with np.errstate(all="ignore"):
            return Answer(self.sums(self._checked(question), rows, site))

    def update(self, state: State, question: Question, total: Total) -> State:
        name, part = next(iter(self.layout(question).items()))
        assert part.sensitivity
        whole = total.noise[name] / part.sensitivity * math.sqrt(part.share)
        memory = {"noise": np.array(whole)} | self.ready(state.memory)
        return State(state.model, memory | self.learned(memory, total))

    def _checked(self, question: Question) -> Arrays:
        """An array of another shape could line up with the rows, and treat each by its place."""
        asked = {name: np.asarray(own, np.float64) for name, own in question.arrays.items()}
        if {name: own.shape for name, own in asked.items()} != dict(self.asks(asked)):
            raise RefusalError("the question does not fit the analysis")
        return asked


def noise_at(memory: Arrays, share: float, pieces: int = 1) -> float:
    """What a part with this share has or will have, once any sum has told the run's noise."""
    return float(memory["noise"]) * math.sqrt(pieces / share)


def blur(noise: float) -> float:
    """Of a count, for a threshold. Without noise, a few rows are still too few to go by."""
    return max(noise, 1.0)


def widening(doubt: float) -> float:
    """Of a standard error, as by Student's t, if its square has this share of noise itself."""
    return 1 + 0.6 * min(doubt, 1) ** 2


def rounded_up(rows: float) -> int:
    """To two digits, since it comes from noisy counts."""
    unit = 10 ** max(math.floor(math.log10(max(rows, 1))) - 1, 0)
    return int(math.ceil(rows / unit) * unit)


def counted(places: Array, size: int) -> Array:
    """(lines, size) counts, of (lines, rows) places. Any other place counts nowhere."""
    inside = (places >= 0) & (places < size)
    cells = (places + size * np.arange(len(places))[:, None])[inside].astype(np.int64)
    return np.bincount(cells, minlength=size * len(places)).reshape(len(places), size)


def lengths(vectors: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)))


def within_one(vectors: Array) -> Array:
    """Cuts each of the (rows, values) to length 1. One that has no finite length becomes 0."""
    sizes = lengths(vectors)
    beyond = np.flatnonzero(~(sizes <= 1))
    vectors[beyond] = np.nan_to_num(vectors[beyond] / sizes[beyond, None])
    return vectors


def triangle(size: int) -> Bound:
    return Bound((size * (size + 1) // 2,))


def products(vectors: Array) -> Array:
    """One triangle of the summed outer products. A row adds the square of its length."""
    size = vectors.shape[1]
    return np.asarray((vectors.T @ vectors * _doubled(size))[np.tri(size, dtype=bool)])


def as_matrix(half: Array) -> Array:
    size = math.isqrt(2 * len(half))
    matrix, places = np.empty((size, size)), np.tri(size, dtype=bool)
    matrix[places] = matrix.T[places] = half
    return np.asarray(matrix / _doubled(size))


def matrix_noise(noise: float, size: int) -> float:
    """About how far the noise on `products` moves the largest and the least eigenvalue."""
    return noise * math.sqrt(2 * size)


def _doubled(size: int) -> Array:
    """A value off the diagonal stands for two."""
    return np.where(np.eye(size, dtype=bool), 1, math.sqrt(2))

"""Newton's method on noisy sums, in coordinates in which the information is about the identity.

There the noise is even over all terms, and a row's length says how far out it lies. A row beyond a
limit gets less weight. That weight ignores the outcome, so it leaves a model that holds unbiased.
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from flclassificationdata.rows import Array, Arrays, Rows
from flsuite.analyses.private import tails
from flsuite.analyses.private.coordinates import curvature_of, evening, start
from flsuite.analyses.private.sums import (
    Bound,
    BoundedSums,
    as_matrix,
    blur,
    lengths,
    matrix_noise,
    noise_at,
    products,
    triangle,
    within_one,
)
from flsuite.analyses.private.terms import Terms
from flsuite.analyses.sums import Shapes, added
from flsuite.classifier import SiteContext, Total

# The shares of the last sum. A linear model's scatter is that of its residuals, and needs more.
LAST = {
    "linear": {"gradient": 0.48, "gram": 0.10, "scatter": 0.08, "rows": 0.01},
    "logistic": {"gradient": 0.34, "gram": 0.10, "scatter": 0.05, "rows": 0.01},
}
# The most noise that an interval stands, beside the least information in any direction: that of
# the information itself, and in a logistic model that of the furthest row's log odds.
MOST_IN_GRAM, MOST_IN_ODDS = 0.35, 0.25
_AIM = 0.3  # of those, where a limit has the choice
_MOST_IN_VARIANCE = 0.35  # of noise, beside the variance that it is in
_MOST_LIGHTENED = 0.2  # of the rows
_LARGEST_RESIDUAL = 3.0  # in the mean of their sizes
_LONGEST_STEP = 2.0  # in the log odds of a usual row


class Scored(NamedTuple):
    x: Array  # (rows, terms), in the even coordinates
    residuals: Array
    curvatures: Array
    # (2, rows): the root of what each adds to the information, and the longest score it could have
    reaches: Array

    def weights(self, limits: Array, is_linear: bool) -> Array:
        found = np.minimum((limits[0] / self.reaches[0]) ** 2, 1)
        return np.asarray(found if is_linear else np.minimum(found, limits[1] / self.reaches[1]))


class _AtWeights(BoundedSums):
    """`limits` are those of a row's two `reaches`, or of its first and of its linear score."""

    def __init__(self, terms: Terms, shares: Mapping[str, float]) -> None:
        super().__init__(shares)
        self.terms = terms

    def asks(self, known: Arrays) -> Shapes:
        size = len(self.terms.columns(known))
        own = {"means": (size + 1,), "units": (size + 1,), "weights": (size,), "limits": (2,)}
        return {**self.terms.asks(known), **own, "evening": (size, size), "residual": ()}

    def scored(self, asked: Arrays, rows: Rows, site: SiteContext) -> Iterator[Scored]:
        means, units = asked["means"], asked["units"]
        maps = np.c_[asked["evening"], asked["weights"]].T / units[:-1]
        for z, y, offset in self.terms.blocks(asked, rows, site):
            # A matrix product rounds a row by its position, which large maps would magnify.
            mapped = np.zeros((len(maps), len(z)))
            for factors, column in zip(maps.T, (z - means[:-1]).T, strict=True):
                mapped += factors[:, None] * column
            x, predicted = mapped[:-1].T, mapped[-1]
            sizes = lengths(x)
            if self.terms.is_linear:
                residuals = ((y - offset - means[-1]) / units[-1] - predicted) / asked["residual"]
                yield Scored(x, residuals, np.ones(len(y)), np.array([sizes, sizes]))
                continue
            chances = 1 / (1 + np.exp(-predicted - offset))
            curvatures = chances * (1 - chances)
            reaches = sizes * [np.sqrt(curvatures), np.maximum(chances, 1 - chances)]
            yield Scored(x, y - chances, curvatures, reaches)

    def derivatives(self, own: Scored, limits: Array) -> tuple[Array, Array, Array]:
        """Each row's score, the root of its information, and its weight."""
        weights = own.weights(limits, self.terms.is_linear)
        scores = own.x * (weights * own.residuals / limits[1])[:, None]
        roots = own.x * (np.sqrt(weights * own.curvatures) / limits[0])[:, None]
        return within_one(scores), within_one(roots), weights


class RoughStep(_AtWeights):
    """A step towards the fit. The last sum mends what its noise and its tight limits leave."""

    def __init__(self, terms: Terms, gradient: float, gram: float) -> None:
        sizes = {"residuals": gradient / 4} if terms.is_linear else {}
        super().__init__(terms, {"gradient": gradient, "gram": gram} | sizes)

    def bounds(self, asked: Arrays) -> Mapping[str, Bound]:
        size = len(asked["weights"])
        found = {"gradient": Bound((size,)), "gram": triangle(size), "residuals": Bound((1,))}
        return {name: found[name] for name in self.shares}

    def sums(self, asked: Arrays, rows: Rows, site: SiteContext) -> Arrays:
        def of_block(own: Scored) -> Arrays:
            scores, roots, _ = self.derivatives(own, asked["limits"])
            found = {"gradient": scores.sum(axis=0), "gram": products(roots)}
            if self.terms.is_linear:
                sizes = within_one(own.residuals[:, None] / _LARGEST_RESIDUAL)
                found["residuals"] = np.abs(sizes).sum(axis=0)
            return found

        return added(map(of_block, self.scored(asked, rows, site)))

    def learned(self, memory: Arrays, total: Total) -> Arrays:
        rows, even, (gram, score) = memory["by class"].sum(), memory["evening"], memory["limits"]
        information = _blended(
            even.T @ memory["information"] @ even,
            as_matrix(total["gram"]) * gram**2 / rows,
            total.noise["gram"] * gram**2 / rows,
        )
        step = np.linalg.solve(information, total["gradient"] * score / rows)
        step, back = even @ step * memory["residual"], np.linalg.inv(even)
        found = {"information": back.T @ information @ back}
        if self.terms.is_linear:
            size = max(total["residuals"][0], 2 * total.noise["residuals"], rows / 100) / rows
            found["residual"] = memory["residual"] * size * _LARGEST_RESIDUAL * 1.25
        else:
            moved = math.sqrt(step @ found["information"] @ step / curvature_of(found))
            step /= max(moved / _LONGEST_STEP, 1)
        return found | {"weights": memory["weights"] + step}

    def ready(self, memory: Arrays) -> Arrays:
        memory = memory if "weights" in memory else memory | start(self.terms, memory)
        size, usual = len(memory["weights"]), curvature_of(memory)
        noise = matrix_noise(blur(noise_at(memory, self.shares["gram"])), size)
        affordable = max(0.2 * memory["by class"].sum() / noise, 1.5 * size)
        gram = (affordable * 1.5 * size) ** 0.25
        score = 1.5 * math.sqrt(size) if self.terms.is_linear else 1.1 * math.sqrt(size / usual)
        return memory | {
            "evening": evening(self.terms, memory),
            "limits": np.array([gram, score]),
        }


def _blended(earlier: Array, measured: Array, noise: float) -> Array:
    """As James and Stein would. No direction is taken for weaker than the noise can tell."""
    size, change = len(earlier), measured - earlier
    trust = max(1 - noise**2 * triangle(size).shape[0] / (change**2).sum(), 0.2)
    values, axes = np.linalg.eigh(earlier + trust * change)
    least = np.clip(trust * matrix_noise(noise, size) / 2, 0.01, 1)
    return np.asarray(axes * np.maximum(values, least) @ axes.T)


class Reaches(_AtWeights):
    """How far out the rows lie, which sets the limits of the last sum."""

    def __init__(self, terms: Terms) -> None:
        super().__init__(terms, {"sizes": 0.07 if terms.is_linear else 0.04})

    def ready(self, memory: Arrays) -> Arrays:
        noise = noise_at(memory, LAST[self.terms.design.model]["gram"])
        noise = matrix_noise(noise, size := len(memory["weights"]))
        gram = math.sqrt(max(_AIM * MOST_IN_GRAM * memory["by class"].sum() / noise, 1.5 * size))
        return memory | {
            "evening": evening(self.terms, memory),
            "limits": np.array([gram, 1]),
        }

    def bounds(self, asked: Arrays) -> Mapping[str, Bound]:
        return {"sizes": Bound((2, tails.BINS), 2)}

    def sums(self, asked: Arrays, rows: Rows, site: SiteContext) -> Arrays:
        def of_block(own: Scored) -> Arrays:
            sizes = own.reaches.copy()
            if self.terms.is_linear:
                sizes[1] *= np.abs(own.residuals) * own.weights(asked["limits"], True)
            return {"sizes": tails.histogram(sizes)}

        return added(map(of_block, self.scored(asked, rows, site)))

    def learned(self, memory: Arrays, total: Total) -> Arrays:
        grams, scores = (tails.Tail(own, total.noise["sizes"]) for own in total["sizes"])
        rows = memory["by class"].sum()
        noise = noise_at(memory, LAST[self.terms.design.model]["gradient"])

        def limit(tail: tails.Tail, affordable: float) -> float:
            most = tail.passed_by(blur(noise))
            return max(min(affordable, most), tail.passed_by(_MOST_LIGHTENED * rows))

        gram = limit(grams, memory["limits"][0])
        if self.terms.is_linear:
            return _of_residuals(scores, memory, gram)
        score = limit(scores, math.sqrt(_AIM * MOST_IN_ODDS * rows / blur(noise) / 2))
        return {"limits": np.array([gram, score]), "scatter limit": np.array(gram)}


def _of_residuals(scores: tails.Tail, memory: Arrays, gram: float) -> Arrays:
    """The limits of a linear model. Its scores are cut so far out that it moves no estimate.

    Where their squares would then drown in noise, those are cut nearer. `unseen` is what the tail's
    trend says that this takes from the variance, and its share of that.
    """
    size = len(memory["weights"])
    of_gradient, of_scatter = (noise_at(memory, LAST["linear"][k]) for k in ("gradient", "scatter"))
    usual = max(scores.squares / size, 1)
    score = scores.cut(of_gradient, usual)
    variance = usual + (of_gradient * score) ** 2
    scatter = min(score, math.sqrt(_MOST_IN_VARIANCE * variance / of_scatter))
    return {
        **{"limits": np.array([gram, score]), "scatter limit": np.array(scatter)},
        **{"is on scale": np.array(scores.is_on_scale), "usual scatter": np.array(usual)},
        "unseen": np.array([1, 1 / variance]) * scores.squares_between(scatter, score) / size,
    }


class LastStep(_AtWeights):
    """The gradient, the information and the gradient's variance, with most of the budget.

    That variance is the residuals' own in a linear model, and the model's in a logistic one.
    """

    def __init__(self, terms: Terms) -> None:
        super().__init__(terms, LAST[terms.design.model])

    def asks(self, known: Arrays) -> Shapes:
        return {**super().asks(known), "scatter limit": ()}

    def bounds(self, asked: Arrays) -> Mapping[str, Bound]:
        size = len(asked["weights"])
        matrices = dict.fromkeys(("gram", "scatter"), triangle(size))
        return {"gradient": Bound((size,)), **matrices, "rows": Bound((2,))}

    def sums(self, asked: Arrays, rows: Rows, site: SiteContext) -> Arrays:
        def of_block(own: Scored) -> Arrays:
            scores, roots, weights = self.derivatives(own, asked["limits"])
            if self.terms.is_linear:
                scatter = scores * (asked["limits"][1] / asked["scatter limit"])
            else:
                scatter = roots * np.sqrt(weights)[:, None]
            return {
                "gradient": scores.sum(axis=0),
                "gram": products(roots),
                "scatter": products(within_one(scatter)),
                "rows": np.bincount(weights < 1, minlength=2),
            }

        return added(map(of_block, self.scored(asked, rows, site)))

    def learned(self, memory: Arrays, total: Total) -> Arrays:
        (gram, score), scatter = memory["limits"], memory["scatter limit"]
        units = {"gradient": score, "gram": gram**2, "scatter": scatter**2, "rows": 1}
        sums = total.arrays | {name: as_matrix(total[name]) for name in ("gram", "scatter")}
        found = {name: sums[name] * unit for name, unit in units.items()}
        return found | {f"{k} noise": np.array(total.noise[k] * own) for k, own in units.items()}

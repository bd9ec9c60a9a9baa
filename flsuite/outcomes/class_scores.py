"""Predicted classes: their tally, and the scores that follow from it."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from flclassificationdata.rows import Array
from flsuite.outcomes.tally import FINAL_BINS, Tally

# Log-odds are binned on an asinh scale: finely near the decision, where a network's lie, and
# still apart out to the 1e12 that Gaussian Naive Bayes reaches on a constant feature.
_STRETCH = 8.0
_REACH = 30.0
_LEAST_LOG_PROBABILITY = float(np.log(np.finfo(np.float64).eps))  # as in scikit-learn's log_loss
_BY_CLASS = ("precision", "recall", "f1", "auc")
_CACHED_BINS = 2**17

# The probabilities at which the final model's predictions are counted exactly.
THRESHOLDS = (
    *(0.0, 0.001, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4),
    *(0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.999),
)


@cache
def tally_shapes(classes: int, bins: int) -> dict[str, tuple[int, ...]]:
    return {
        "confusion": (classes, classes),  # true class, predicted class
        "odds": (classes, 2, bins),  # of each class's log-odds: rows outside it, and rows in it
        "loss": (1,),  # summed cross-entropy, in nats
        "squares": (1,),  # summed squared error of the probabilities, over all classes
        # The rows whose probability lies between a threshold and the next: those outside the
        # class, those in it, and their summed probability. More than two classes share one.
        "levels": (2 if classes == 2 else 1, 3, len(THRESHOLDS) if bins >= FINAL_BINS else 0),
    }


def log_odds(log_probabilities: Array) -> Array:
    """(rows, classes): each class against all others. Subtracting from 1 would lose sure ones."""
    others = np.full(log_probabilities.shape, -np.inf)
    others[:, 1:] = np.logaddexp.accumulate(log_probabilities[:, :-1], axis=1)
    after = np.logaddexp.accumulate(log_probabilities[:, :0:-1], axis=1)[:, ::-1]
    others[:, :-1] = np.logaddexp(others[:, :-1], after)
    return np.asarray(log_probabilities - others)


def odds_edges(bins: int) -> Array:
    """(bins + 1,) log-odds between the bins of a tally. The outer bins also hold all beyond."""
    return np.asarray(np.sinh(np.linspace(-_REACH, _REACH, bins + 1)) / _STRETCH)


def answers(log_probabilities: Array, cut: float = 0) -> Array:
    """(rows,): the likeliest class or, with a `cut`, the second of two from those log-odds up."""
    if not cut:
        return np.asarray(log_probabilities.argmax(axis=1))
    return np.asarray(log_probabilities[:, 1] - log_probabilities[:, 0] >= cut, np.int64)


def tallies(
    log_probabilities: Array, labels: Array, sizes: Sequence[int], bins: int, cut: float = 0
) -> list[Tally]:
    """Count (rows, classes) predictions against (rows,) labels."""
    sites, classes = len(sizes), log_probabilities.shape[1]
    site, shapes = np.repeat(np.arange(sites), sizes), tally_shapes(classes, bins)

    def placed(name: str, cells: Array) -> Array:
        """(rows, any) flat positions in one site's array, as positions in that of all sites."""
        return np.ravel(cells + math.prod(shapes[name]) * site[:, None])

    def counted(name: str, cells: Array, weights: Array | None = None) -> Array:
        flat, size = placed(name, cells), math.prod(shapes[name])
        sums = np.bincount(flat, None if weights is None else weights.ravel(), sites * size)
        return sums.reshape(sites, *shapes[name])

    cells = labels * classes + answers(log_probabilities, cut)
    confusion = counted("confusion", cells[:, None])

    truth = labels[:, None] == np.arange(classes)
    position = np.arcsinh(_STRETCH * log_odds(log_probabilities)) / _REACH
    cell = np.clip((position + 1) / 2 * bins, 0, bins - 1).astype(np.int64)
    cell += bins * (truth + 2 * np.arange(classes))
    # Many small sites have far more bins than rows, so their time goes by the byte.
    odds = np.zeros((sites, *shapes["odds"]), np.int16 if max(sizes) < 2**15 else np.int64)
    np.add.at(odds.ravel(), placed("odds", cell), odds.dtype.type(1))

    own, only = log_probabilities[np.arange(len(labels)), labels], np.zeros((1, 1), np.int64)
    loss = counted("loss", only, -np.maximum(own, _LEAST_LOG_PROBABILITY))
    chances = np.exp(log_probabilities)
    squares = counted("squares", only, ((chances - truth) ** 2).sum(axis=1))
    levels = np.zeros((sites, *shapes["levels"]))
    if levels.size:
        groups, kinds, steps = shapes["levels"]
        level = np.searchsorted(THRESHOLDS, chances, side="right") - 1
        level += np.arange(classes) % groups * kinds * steps
        levels += counted("levels", level + truth * steps)
        levels += counted("levels", level + 2 * steps, chances)
    each = zip(confusion, odds, loss, squares, levels, strict=True)
    return [dict(zip(shapes, own, strict=True)) for own in each]


def scores_of_each(counts: Sequence[Tally]) -> list[dict[str, Any]]:
    """Accuracy, loss, and precision, recall, F1 and AUC, by support and as `_macro` means.

    As in scikit-learn, a class that is neither present nor predicted does not count, and an
    undefined precision or recall is 0. AUC covers the classes that have rows in and outside them.
    """
    step = max(1, _CACHED_BINS // counts[0]["odds"].size) if counts else 1  # to fit the cache
    return [own for at in range(0, len(counts), step) for own in _scores(counts[at : at + step])]


def _scores(counts: Sequence[Tally]) -> list[dict[str, Any]]:
    matrices = np.array([own["confusion"] for own in counts])
    confusion = matrices.astype(np.float64)
    hits, support, predicted = confusion.diagonal(0, 1, 2), confusion.sum(2), confusion.sum(1)
    rows = support.sum(axis=1)
    seen = support + predicted > 0

    odds = np.array([own["odds"] for own in counts])
    used = np.flatnonzero(odds.reshape(-1, odds.shape[3]).max(axis=0))
    outside, inside = odds.take(used, axis=3).astype(np.int64).transpose(2, 0, 1, 3)
    below = np.einsum("scb,scb->sc", inside, outside.cumsum(axis=2))
    wins = below - np.einsum("scb,scb->sc", inside, outside) / 2  # a tie is half a win
    pairs = support * (rows[:, None] - support)

    squares = np.concatenate([own["squares"] for own in counts])
    columns: dict[str, list[Any]] = {
        "rows": rows.astype(np.int64).tolist(),
        "accuracy": (hits.sum(axis=1) / rows).tolist(),
        "loss": (np.concatenate([own["loss"] for own in counts]) / rows).tolist(),
        # As in scikit-learn, that of two classes is the error of one of them.
        "brier": (squares / rows / (2 if hits.shape[1] == 2 else 1)).tolist(),
        "confusion": matrices.tolist(),
    }
    above = np.array([hits, hits, 2 * hits, wins])
    by_class = above / np.maximum([predicted, support, support + predicted, pairs], 1)
    counted = np.array([seen, seen, seen, pairs > 0])
    for suffix, weights in (("", counted * support), ("_macro", counted)):
        sums, totals = (by_class * weights).sum(axis=2).tolist(), weights.sum(axis=2).tolist()
        for name, *both in zip(_BY_CLASS, sums, totals, strict=True):
            columns[name + suffix] = [a / b if b else None for a, b in zip(*both, strict=True)]
    return [dict(zip(columns, own, strict=True)) for own in zip(*columns.values(), strict=True)]

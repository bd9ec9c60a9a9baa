"""Scores from counts that add up over sites, so that no site shows a row's prediction."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from flclassificationdata.rows import Array

# Log-odds are binned on an asinh scale: finely near the decision, where a network's lie, and
# still apart out to the 1e12 that Gaussian Naive Bayes reaches on a constant feature.
_STRETCH = 8.0
_REACH = 30.0
_LEAST_LOG_PROBABILITY = float(np.log(np.finfo(np.float64).eps))  # as in scikit-learn's log_loss
_BY_CLASS = ("precision", "recall", "f1", "auc")


@dataclass(frozen=True)
class Tally:
    confusion: Array  # (true class, predicted class)
    odds: Array  # (class, rows outside it | rows in it, bin): a histogram of the class's log-odds
    loss: Array  # (1,) summed cross-entropy, in nats

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.confusion + other.confusion, self.odds + other.odds, self.loss + other.loss
        )

    def to_arrays(self) -> dict[str, Array]:
        """A compact form to send. Most bins are empty, so the histogram is compressed."""
        odds = zlib.compress(self.odds.astype("<u4").tobytes(), level=1)
        return vars(self) | {"odds": np.frombuffer(odds, np.uint8)}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> "Tally":
        odds = np.frombuffer(zlib.decompress(arrays["odds"].tobytes()), "<u4").astype(np.int64)
        confusion = arrays["confusion"]
        return cls(confusion, odds.reshape(len(confusion), 2, -1), arrays["loss"])


def tally(log_probabilities: Array, labels: Array, bins: int) -> Tally:
    """Count (rows, classes) predictions against (rows,) labels. More bins give a finer AUC."""
    classes = log_probabilities.shape[1]
    cells = labels * classes + log_probabilities.argmax(axis=1)
    confusion = np.bincount(cells, minlength=classes**2).reshape(classes, classes)

    odds = np.empty((classes, 2, bins), np.int64)
    for k in range(classes):
        others = np.logaddexp.reduce(np.delete(log_probabilities, k, axis=1), axis=1)
        position = np.arcsinh(_STRETCH * (log_probabilities[:, k] - others)) / _REACH
        cell = np.clip((position + 1) / 2 * bins, 0, bins - 1).astype(np.int64)
        odds[k] = np.bincount(cell + bins * (labels == k), minlength=2 * bins).reshape(2, bins)

    own = log_probabilities[np.arange(len(labels)), labels]
    return Tally(confusion, odds, -np.maximum(own, _LEAST_LOG_PROBABILITY).sum(keepdims=True))


def scores(counts: Tally) -> dict[str, Any]:
    """Accuracy, loss, and precision, recall, F1 and AUC, by support and as `_macro` means.

    As in scikit-learn, a class that is neither present nor predicted does not count, and an
    undefined precision or recall is 0. AUC covers the classes that have rows in and outside them.
    """
    confusion = counts.confusion.astype(np.float64)
    hits, support, predicted = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    rows = support.sum()
    seen = support + predicted > 0

    outside, inside = counts.odds.astype(np.float64).transpose(1, 0, 2)
    wins = (inside * (outside.cumsum(axis=1) - outside / 2)).sum(axis=1)  # a tie is half a win
    pairs = support * (rows - support)

    result: dict[str, Any] = {
        "rows": int(rows),
        "accuracy": float(hits.sum() / rows),
        "loss": float(counts.loss[0] / rows),
        "confusion": counts.confusion.tolist(),
    }
    above = np.array([hits, hits, 2 * hits, wins])
    by_class = above / np.maximum([predicted, support, support + predicted, pairs], 1)
    counted = np.array([seen, seen, seen, pairs > 0])
    for suffix, weights in (("", counted * support), ("_macro", counted)):
        sums, totals = (by_class * weights).sum(axis=1).tolist(), weights.sum(axis=1).tolist()
        for name, value, total in zip(_BY_CLASS, sums, totals, strict=True):
            result[name + suffix] = value / total if total else None
    return result

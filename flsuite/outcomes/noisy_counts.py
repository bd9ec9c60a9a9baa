"""The small histogram that a private run tells of its held-out rows, and what follows from it."""

import numpy as np
from scipy.special import expit, logit

from flclassificationdata.rows import Array
from flsuite.outcomes.class_scores import scores_of_each
from flsuite.outcomes.metrics import HEADLINES
from flsuite.outcomes.scores import Curves, Level, Scores
from flsuite.outcomes.tally import Tally

_RESAMPLES = 400
# Of the second of two classes' probability. Every further bin would add noise to each total.
EDGES = (0.0, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98, 1.0)


def edges_around(cut: float) -> Array:
    """Moved by the log-odds of a model's threshold, so that the middle one is that threshold."""
    return np.asarray(expit(logit(EDGES) + cut) if cut else EDGES)


def counts_shape(classes: int) -> tuple[int, int]:
    """By true class, and by bin or, with over two classes, by predicted class."""
    return classes, len(EDGES) - 1 if classes == 2 else classes


def counted(logs: Array, y: Array, cut: float) -> Array:
    """Each row adds 1 to one count, whatever its (rows, classes) log-probabilities are."""
    counts = np.zeros(counts_shape(logs.shape[1]))
    if len(counts) == 2:
        edges = edges_around(cut)[1:-1]
        cells = np.searchsorted(edges, np.nan_to_num(np.exp(logs[:, 1]), nan=0.5))
    else:
        cells = logs.argmax(axis=1)
    np.add.at(counts, (y, cells), 1)
    return counts


def whole_counts(noisy: Array) -> Array:
    """Whole numbers, none negative and not all zero, with nearly the same sums.

    Raising each negative count to zero would invent rows, mostly errors. So the bins on one side of
    the decision keep their sum, and so does the row of one of many classes.
    """
    groups = noisy.astype(np.float64).reshape(4 if len(noisy) == 2 else len(noisy), -1)
    sums = np.maximum(groups.sum(axis=1, keepdims=True), 0)
    # The Euclidean projection onto the simplex (Duchi et al., 2008).
    falling = -np.sort(-groups, axis=1)
    cut = ((falling.cumsum(axis=1) - sums) / np.arange(1, groups.shape[1] + 1)).max(axis=1)
    so_far = np.rint(np.maximum(groups - cut[:, None], 0).cumsum(axis=1))
    counts: Array = np.diff(so_far, prepend=0).astype(np.int64).reshape(noisy.shape)
    if not counts.any():
        counts.flat[noisy.argmax()] = 1
    return counts


def estimated_scores(noisy: Array) -> Scores:
    """The counts tell no loss, and of over two classes no AUC."""
    unknown = dict.fromkeys(["loss", "brier", *([] if len(noisy) == 2 else ["auc", "auc_macro"])])
    return Scores(**scores_of_each([_as_tally(noisy)])[0] | unknown)


def _as_tally(noisy: Array) -> Tally:
    counts, two = whole_counts(noisy), len(noisy) == 2
    confusion = counts.reshape(2, 2, -1).sum(axis=2) if two else counts
    odds = np.stack([counts[::-1, ::-1], counts]) if two else np.zeros((len(counts), 2, 1))
    return {"confusion": confusion, "odds": odds, "loss": np.zeros(1), "squares": np.zeros(1)}


def estimated_curves(noisy: Array, positive: int, cut: float = 0) -> Curves:
    """Of two classes. A bin's rows are taken to lie in its middle; the edges are symmetric."""
    counts = whole_counts(noisy) if positive else whole_counts(noisy)[::-1, ::-1]
    so_far = np.vstack([[0, 0], counts[:, ::-1].T.cumsum(axis=0)])
    edges = edges_around(cut if positive else -cut).tolist()
    levels = [
        Level(threshold=low, negatives=no, positives=yes, mean_probability=(low + high) / 2)
        for low, high, no, yes in zip(edges[:-1], edges[1:], *counts.tolist(), strict=True)
    ]
    return Curves(roc=list(map(tuple, so_far.tolist())), levels=levels)


def intervals(noisy: Array, noise: float) -> dict[str, tuple[float, float]]:
    """95% intervals for the scores on new rows, by a parametric bootstrap of rows and noise.

    Noise pulls a score towards chance, so the bootstrap's bias counts as error too.
    """
    counts, found, rng = whole_counts(noisy), estimated_scores(noisy), np.random.default_rng(0)
    draws = (rng.poisson(counts) + rng.normal(0, noise, counts.shape) for _ in range(_RESAMPLES))
    again, bounds = [Scores(**own) for own in scores_of_each(list(map(_as_tally, draws)))], {}
    for metric in (own.key for own in HEADLINES):
        values = [own for each in again if (own := getattr(each, metric)) is not None]
        if values and (value := getattr(found, metric)) is not None:
            # Few rows may agree by luck, so the error is at least what one of them is worth.
            error = max(float(np.sqrt(np.mean((np.array(values) - value) ** 2))), 1 / found.rows)
            unseen = _lost_to_bins(counts) if metric == "auc" else 0
            bounds[metric] = max(value - 1.96 * error, 0), min(value + unseen + 1.96 * error, 1)
    return bounds


def _lost_to_bins(counts: Array) -> float:
    """Two rows in one bin count as a tie, though the model may rank them rightly."""
    negatives, positives = counts / counts.sum(axis=1, keepdims=True)
    return float(negatives @ positives) / 2


def noise_note(noise: float) -> str:
    return (
        "Counts and scores are noisy: each count of held-out rows, summed over the sites, has "
        f"noise with a standard deviation of {noise:.3g}."
    )

"""Scores and curves from noisy counts. All of this is post-processing."""

import numpy as np

from flclassificationdata.rows import Array
from flclassificationdata.scores import Tally, scores
from flsuite.privacy.noisy_scores import edges_around
from flsuite.store.records import Curves, Level, Scores

_RESAMPLES = 400
_HEADLINES = ("auc", "accuracy", "f1", "f1_macro")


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
    counts, two = whole_counts(noisy), len(noisy) == 2
    confusion = counts.reshape(2, 2, -1).sum(axis=2) if two else counts
    odds = np.stack([counts[::-1, ::-1], counts]) if two else np.zeros((len(counts), 2, 1))
    unknown = dict.fromkeys(["loss", "brier", *([] if two else ["auc", "auc_macro"])])
    nothing = np.zeros(1)
    return Scores(**scores(Tally(confusion, odds, nothing, nothing, nothing)) | unknown)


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
    again = [
        estimated_scores(rng.poisson(counts) + rng.normal(0, noise, counts.shape))
        for _ in range(_RESAMPLES)
    ]
    bounds = {}
    for metric in _HEADLINES:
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

"""A private regression's columns, standardised and then turned so that the noise is even over them.

Any coordinates give intervals that hold. Good ones make them narrow.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import logit

from flclassificationdata.rows import Array, Arrays
from flsuite.analyses.private.terms import Terms

_OVERRATED = 3.0  # the most by which a coarse histogram is taken to overrate a spread


def start(terms: Terms, memory: Arrays) -> Arrays:
    """Standardised columns and the intercept alone. The last mean and unit are the outcome's."""
    columns, rows = terms.columns(memory), memory["by class"].sum()
    means = np.r_[_shares(terms, memory), 0]
    units = np.r_[np.sqrt(means[:-1] * (1 - means[:-1])), 1]
    if "centres" in memory:
        places = np.r_[terms.surveyed(memory), [-1] * terms.is_linear].astype(np.int64)
        means[places], units[places] = memory["centres"], memory["spreads"]
    weights, share = np.zeros(len(columns)), memory["by class"][-1] / rows
    if terms.design.has_intercept:
        means[0], units[0], weights[0] = 0, 1, 0 if terms.is_linear else logit(share)
    else:
        means, units, share = 0 * means, np.hypot(means, units), 0.5
    information = np.eye(len(columns)) * (1 if terms.is_linear else share * (1 - share))
    found = {"means": means, "units": units, "weights": weights, "information": information}
    return found | {"residual": np.array(1.0)}


def curvature_of(memory: Arrays) -> float:
    """Of a usual row: 1 in a linear model, and in a logistic one the variance of its outcome."""
    return float(np.median(np.diag(memory["information"])))


def evening(terms: Terms, memory: Arrays) -> Array:
    """The matrix that turns standardised columns into the even coordinates.

    Rare rows that have lost weight look like little variance, and stretching that would cost them
    the rest of their weight. So each term's own variances stay as its counts and histograms tell.
    """
    information, usual = memory["information"], curvature_of(memory)
    shared = np.outer(information[0], information[0]) / information[0, 0]
    shared *= terms.design.has_intercept
    about_means, mending = information - shared, np.eye(len(information))
    for places, known in _known(terms, memory):
        block = np.ix_(places, places)
        measured = about_means[block] / usual
        if terms.is_number[terms.columns(memory)[places[0]]]:
            known = np.maximum(known, measured)
        mending[block] = _power(measured, -0.5) @ _power(known, 0.5)
    return _power(shared + mending.T @ about_means @ mending, -0.5)


def _shares(terms: Terms, memory: Arrays) -> Array:
    """Of each column of levels, among the rows that count."""
    counts, kept = memory["counts"], ~memory["rare"]
    alike = [kept & terms.of_its_term(column) for column in terms.columns(memory)]
    totals = np.maximum([counts[own].sum() for own in alike], 1)
    return np.asarray(np.clip(counts[terms.columns(memory)] / totals, 1e-9, 1 - 1e-9))


def _known(terms: Terms, memory: Arrays) -> Iterator[tuple[Array, Array]]:
    """Places among the columns, and their covariance. That of a number is the least it may be."""
    columns, means = terms.columns(memory), memory["means"]
    for place in np.flatnonzero(terms.is_number[columns]):
        is_dense = memory["counts"][columns[place]] > memory["by class"].sum() / 2
        yield np.array([place]), np.array([[_OVERRATED**-2 if is_dense else 1]])
    kinds = [terms.design.candidates[column].term for column in columns]
    for term in dict.fromkeys(filter(None, kinds)):
        places = np.flatnonzero([own == term for own in kinds])
        if not terms.is_number[columns[places[0]]]:
            shares, units = _shares(terms, memory)[places], memory["units"][places]
            covariance = np.diag(shares) - np.outer(means[places], means[places])
            yield places, covariance / np.outer(units, units)


def _power(matrix: Array, power: float) -> Array:
    values, axes = np.linalg.eigh(matrix)
    return np.asarray(axes * np.maximum(values, 1e-9 * max(values[-1], 1e-9)) ** power @ axes.T)

"""How often a site's 95% interval covers its true gain, in simulated federations.

    python benchmarks/verdict_coverage.py [FEDERATIONS]

Each federation has one site and 600 rows at others. Logistic models are fitted alone and joined on
20 splits, scored by the tallies that sites send, and judged by the report's own code. The truth is
the same models' gain on fresh rows: `usual` is its mean over all federations, and `own` that of
the one federation.
"""

import sys
import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit
from scipy.stats import rankdata, ttest_1samp

from flsuite.outcomes.classes import Classes
from flsuite.report.statistics.estimates import Design
from flsuite.report.statistics.gains import site_gain

OUTCOME, FOLDS, SEEDS = Classes(("well", "ill")), 5, 20


@dataclass(frozen=True)
class Site:
    rows: int
    columns: int = 8
    intercept: float = 0
    unlike: float = 0.25  # the deviation of the other sites' slopes from its own
    visits: int = 1  # the rows of one person, which are much alike
    noise: float = 0  # on the joint model's weights, anew in each run
    metric: str = "auc"


SITES = {
    "300 rows": Site(300),
    "100 rows, 20 columns": Site(100, columns=20, unlike=0.1),
    "unlike the others": Site(200, unlike=1),
    "about 7 rows of a class": Site(123, intercept=3.6),
    "about 12 rows of a class": Site(200, intercept=3.4),
    "60 persons of 5 rows": Site(300, visits=5),
    "privacy noise": Site(300, noise=0.25),
    "accuracy": Site(200, metric="accuracy"),
    "Brier score": Site(200, metric="brier"),
}


def patients(random, rows, weights, visits):
    persons = np.arange(rows) // visits
    lasting, passing = random.normal(size=(2, rows, len(weights) - 1))
    x = np.c_[np.ones(rows), 0.9 * lasting[persons] + 0.44 * passing]
    return x, (x @ weights > random.logistic(size=rows)[persons]).astype(int), persons


def fitted(x, y, trains):
    """A ridge fit by Newton's method, for each row of the mask."""
    weights = np.zeros((len(trains), x.shape[1]))
    for _ in range(6):
        p = expit(weights @ x.T)
        hessian = ((trains * p * (1 - p))[:, None] * x.T) @ x + np.eye(x.shape[1])
        weights -= np.linalg.solve(hessian, ((trains * (p - y)) @ x + weights)[..., None])[..., 0]
    return weights


def exact(odds, y, metric):
    """The mean score of (models, rows) log-odds, with higher better."""
    if metric == "auc":
        ill = y.sum()
        return (rankdata(odds, axis=1) @ y - ill * (ill + 1) / 2).mean() / ill / (len(y) - ill)
    return np.mean((odds > 0) == y) if metric == "accuracy" else -np.mean((expit(odds) - y) ** 2)


def federation(random, site, own, others, fresh, folds):
    """The site's verdict, the interval of a t over repeats, and the true gain."""
    x, y, persons = patients(random, site.rows, own, site.visits)
    more_x, more_y, more = patients(random, 600, others, site.visits)
    lots = random.random((SEEDS // folds, site.rows + 600))[:, np.r_[persons, site.rows + more]]
    turns = np.arange(SEEDS)[:, None] % folds / FOLDS
    held = (lots.repeat(folds, axis=0) - turns) % 1 < 1 / FOLDS
    alone = fitted(x, y, ~held[:, : site.rows])
    joined = fitted(np.r_[x, more_x], np.r_[y, more_y], ~held)
    joined += site.noise * random.normal(size=joined.shape)

    seeds, rows = np.nonzero(held[:, : site.rows])
    scores, sizes = [], np.bincount(seeds)
    for weights in (alone, joined):
        odds = np.einsum("rc,rc->r", x[rows], weights[seeds])
        tallies = OUTCOME.tallies(log_expit(np.c_[-odds, odds]), y[rows], sizes, bins=1024)
        scores.append(OUTCOME.scores_of_each(tallies))
    pairs, metric = dict(enumerate(zip(*scores, strict=True))), OUTCOME.metrics[site.metric]
    found = site_gain("site", OUTCOME, metric, Design(1 / (FOLDS - 1), folds), pairs)

    before, after = (np.array([getattr(s, site.metric) for s in own], float) for own in scores)
    repeats = np.nanmean(metric.gain(after, before).reshape(-1, FOLDS), axis=1)
    true = [exact(weights @ fresh[0].T, fresh[1], site.metric) for weights in (joined, alone)]
    return found.ends, tuple(ttest_1samp(repeats, 0).confidence_interval()), true[0] - true[1]


def coverage(site, federations, folds=FOLDS, fresh_rows=5_000):
    """Among the federations in which the site is large enough to score."""
    random = np.random.default_rng(1)
    own = np.r_[site.intercept, random.normal(0, 1.7 / site.columns**0.5, site.columns)]
    others = np.r_[0, own[1:] + random.normal(0, site.unlike, site.columns)]
    fresh = patients(random, fresh_rows, own, 1)
    trials = (federation(random, site, own, others, fresh, folds) for _ in range(federations))
    ends, naive, true = map(np.array, zip(*(each for each in trials if each[0]), strict=True))

    def covered(intervals, truth):
        return np.mean((intervals[:, 0] <= truth) & (truth <= intervals[:, 1]))

    return {
        "gain": true.mean(),
        "usual": covered(ends, true.mean()),
        "own": covered(ends, true),
        "margin": np.median(np.diff(ends)) / 2,
        "repeats": covered(naive, true.mean()),
    }


def main(federations):
    warnings.filterwarnings("ignore", "Mean of empty slice")  # a repeat with no row of a class
    print(f"{'':<34}{'20 random splits':<22}{'5 folds, 4 times':<22}t over repeats")
    print(f"{'':<26}{'gain':>6}{'  usual   own  margin ' * 2}  usual")
    for name, site in SITES.items():
        both = [coverage(site, federations, folds) for folds in (1, FOLDS)]
        cells = "".join("{usual:7.1%}{own:7.1%}{margin:7.3f} ".format(**each) for each in both)
        print(f"{name:<26}{both[1]['gain']:+6.3f}{cells}{both[1]['repeats']:7.1%}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500)

"""How often a site's 95% interval covers its true gain, in simulated federations.

    python benchmarks/verdict_coverage.py [FEDERATIONS]

Each federation has one site and 600 rows at others. Linear models are fitted alone and joined on
20 splits or on one, scored by the tallies that sites send, and judged by the report's own code. The
truth is the same models' gain on fresh rows: `usual` is its mean over all federations, and `own`
that of the one federation.
"""

import sys
import warnings
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
from scipy.special import expit, log_expit
from scipy.stats import rankdata, ttest_1samp

from flsuite.outcomes.kinds import outcome_of
from flsuite.report.statistics.estimates import Design, jackknife, less
from flsuite.report.statistics.gains import site_gain
from flsuite.server.jackknife import of_rows

FOLDS, SEEDS = 5, 20
_DAMPED = 2  # margins, where a mean or a hazard is their exponential


@dataclass(frozen=True)
class Site:
    rows: int
    columns: int = 8
    intercept: float = 0
    unlike: float = 0.25  # the deviation of the other sites' slopes from its own
    visits: int = 1  # the rows of one person, which are much alike
    noise: float = 0  # on the joint model's weights, anew in each run
    metric: str = "auc"
    outcome: str = "classes"
    unit: float = 1  # of a number
    tails: float = 100  # the degrees of freedom of its errors, which follow Student's t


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
    "a number, 300 rows": Site(300, metric="rmse", outcome="number"),
    "in millions, 100 rows": Site(100, 20, unlike=0.1, metric="rmse", outcome="number", unit=1e6),
    "in millionths, unlike": Site(200, unlike=1, metric="rmse", outcome="number", unit=1e-6),
    "with heavy tails": Site(300, metric="rmse", outcome="number", tails=3),
    "a number, 60 persons": Site(300, visits=5, metric="rmse", outcome="number"),
    "MAE": Site(200, metric="mae", outcome="number"),
    "a count": Site(300, metric="rmse", outcome="count"),
    "survival, 300 rows": Site(300, metric="c_index", outcome="survival"),
    "survival, few events": Site(200, intercept=-1.8, metric="c_index", outcome="survival"),
}


def patients(random, site, rows, weights, visits):
    """The columns, the outcome and the person of each row."""
    persons = np.arange(rows) // visits
    lasting, passing = random.normal(size=(2, rows, len(weights) - 1))
    x = np.c_[np.ones(rows), 0.9 * lasting[persons] + 0.44 * passing]
    margins = x @ weights
    if site.outcome == "classes":
        y = (margins > random.logistic(size=rows)[persons]).astype(int)
    elif site.outcome == "number":
        y = margins + 1.5 * random.standard_t(site.tails, rows)[persons]
    elif site.outcome == "count":
        y = random.poisson(np.exp(margins / _DAMPED)).astype(float)
    else:
        event, end = random.exponential(np.exp(-margins / _DAMPED)), random.uniform(0, 0.6, rows)
        y = np.c_[np.minimum(event, end), event < end]
    return x, y, persons


def fitted(site, x, y, trains):
    """A ridge fit by Newton's method, for each row of the mask. Survival is exponential."""
    exposure, y = y.T if site.outcome == "survival" else (1, y)
    weights = np.zeros((len(trains), x.shape[1]))
    for _ in range(1 if site.outcome == "number" else 6 if site.outcome == "classes" else 12):
        means = margins = weights @ x.T
        slopes = 1
        if site.outcome == "classes":
            slopes = (means := expit(margins)) * (1 - means)
        elif site.outcome != "number":
            slopes = means = exposure * np.exp(margins)
        hessian = ((trains * slopes)[:, None] * x.T) @ x + np.eye(x.shape[1])
        gradient = (trains * (means - y)) @ x + weights
        weights -= np.linalg.solve(hessian, gradient[..., None])[..., 0]
    return weights


def answers(site, margins):
    """As a model's `predict` gives them."""
    if site.outcome == "classes":
        return log_expit(np.c_[-margins, margins])
    return site.unit * (np.exp(margins) if site.outcome == "count" else margins)[:, None]


def exact(site, margins, y):
    """The mean score of (models, rows) margins, with higher better."""
    if site.metric == "auc":
        ill = y.sum()
        return (rankdata(margins, axis=1) @ y - ill * (ill + 1) / 2).mean() / ill / (len(y) - ill)
    if site.metric == "accuracy":
        return np.mean((margins > 0) == y)
    if site.metric == "brier":
        return -np.mean((expit(margins) - y) ** 2)
    if site.metric == "c_index":  # on the pairs of each row with a few that follow it
        first = np.tile(np.arange(len(y)), 20)
        second = (first + 1 + np.arange(len(first)) // len(y)) % len(y)
        known = (y[first, 1] > 0) & (y[first, 0] < y[second, 0])
        return np.mean(margins[:, first[known]] > margins[:, second[known]])
    errors = site.unit * ((np.exp(margins) if site.outcome == "count" else margins) - y)
    return -np.mean(abs(errors) if site.metric == "mae" else np.mean(errors**2, axis=1) ** 0.5)


def federation(random, site, own, others, fresh, folds):
    """The site's interval, that of a t over repeats, and the true gain. No `folds` is one split."""
    x, y, persons = patients(random, site, site.rows, own, site.visits)
    more_x, more_y, more = patients(random, site, 600, others, site.visits)
    seeds, each = (SEEDS, folds) if folds else (1, 1)
    lots = random.random((seeds // each, site.rows + 600))[:, np.r_[persons, site.rows + more]]
    turns = np.arange(seeds)[:, None] % each / FOLDS
    held = (lots.repeat(each, axis=0) - turns) % 1 < 1 / FOLDS
    alone = fitted(site, x, y, ~held[:, : site.rows])
    joined = fitted(site, np.r_[x, more_x], np.r_[y, more_y], ~held)
    joined += site.noise * random.normal(size=joined.shape)

    outcome = outcome_of(site.outcome, ("well", "ill"))
    splits, rows = np.nonzero(held[:, : site.rows])
    truth, scores, blocks = site.unit * y[rows], [], []
    for weights in (alone, joined):
        predicted = answers(site, np.einsum("rc,rc->r", x[rows], weights[splits]))
        tallies = outcome.tallies(predicted, truth, np.bincount(splits), bins=1024)
        scores.append(outcome.scores_of_each(tallies))
        kept = {} if folds else of_rows(outcome, {"site": predicted}, truth, persons[rows])
        blocks.append(jackknife([SimpleNamespace(jackknife=kept)], "site", site.metric))
    pairs, metric = dict(enumerate(zip(*scores, strict=True))), outcome.metrics[site.metric]
    design = Design(1 / (FOLDS - 1), folds) if folds else Design()
    found = site_gain("site", outcome, metric, design, pairs, less(*blocks))

    true = [exact(site, weights @ fresh[0].T, fresh[1]) for weights in (joined, alone)]
    if not folds:
        return found.ends, (np.nan, np.nan), true[0] - true[1]
    before, after = (np.array([getattr(s, site.metric) for s in own], float) for own in scores)
    repeats = np.nanmean(metric.gain(after, before).reshape(-1, FOLDS), axis=1)
    return found.ends, tuple(ttest_1samp(repeats, 0).confidence_interval()), true[0] - true[1]


def coverage(site, federations, folds=FOLDS, fresh_rows=5_000):
    """Among the federations in which the site is large enough to score, if there are any."""
    random = np.random.default_rng(1)
    own = np.r_[site.intercept, random.normal(0, 1.7 / site.columns**0.5, site.columns)]
    others = np.r_[0, own[1:] + random.normal(0, site.unlike, site.columns)]
    fresh = patients(random, site, fresh_rows, own, 1)
    trials = (federation(random, site, own, others, fresh, folds) for _ in range(federations))
    if not (judged := [each for each in trials if each[0]]):
        return dict.fromkeys(("gain", "usual", "own", "margin", "repeats"), np.nan)
    ends, naive, true = map(np.array, zip(*judged, strict=True))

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
    designs = "".join(f"{name:<24}" for name in ("20 random splits", "5 folds, 4 times", "1 split"))
    print(f"{'':<43}{designs}t over repeats")
    print(f"{'':<32}{'gain':>9}{'  usual   own    margin ' * 3}  usual")
    for name, site in SITES.items():
        all_three = [coverage(site, federations, folds) for folds in (1, FOLDS, 0)]
        cells = "".join("{usual:7.1%}{own:7.1%}{margin:9.3g} ".format(**own) for own in all_three)
        gain, repeats = (all_three[1][key] for key in ("gain", "repeats"))
        print(f"{name:<32}{gain:+9.3g}{cells}{repeats:7.1%}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500)

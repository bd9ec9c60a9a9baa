"""The arms of `flsuite compare` in plain NumPy, without selection, masks, checks or a report.

    python benchmarks/compare_in_numpy.py SPLITS.npz

`small_runs.py` writes the file: the features `x`, the labels `y`, each row's `site`, and for each
seed which rows are `held_out`. Every model is a logistic regression. This is a yardstick for time:
its noise is NumPy's, its columns are scaled without any, and it gives no guarantee.
"""

import math
import sys

import numpy as np

EPSILON, DELTA, ROUNDS, MOMENTUM = 1.0, 1e-5, 60, 0.7
Site = tuple[np.ndarray, np.ndarray]


def errors(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x @ weights)) - y


def newton(sites: list[Site], penalty: float) -> np.ndarray:
    weights = np.zeros(sites[0][0].shape[1])
    for _ in range(25):
        gradient, hessian = penalty * weights, penalty * np.eye(len(weights))
        for x, y in sites:
            chance = (error := errors(x, y, weights)) + y
            gradient += x.T @ error
            hessian += (x.T * (chance * (1 - chance))) @ x
        weights -= (step := np.linalg.solve(hessian, gradient))
        if np.abs(step).max() < 1e-6:
            break
    return weights


def noisy_descent(sites: list[Site], sigma: float, rng: np.random.Generator) -> np.ndarray:
    """Each site adds noise of `sigma` times the clip to its sum of clipped gradients."""
    weights = speed = np.zeros(sites[0][0].shape[1])
    clip, rows = math.sqrt(len(weights)) / 2, sum(len(y) for _, y in sites)
    norms = [np.linalg.norm(x, axis=1) for x, _ in sites]
    for _ in range(ROUNDS):
        total = np.zeros(len(weights))
        for (x, y), norm in zip(sites, norms, strict=True):
            error = errors(x, y, weights)
            total += x.T @ (error / np.maximum(1, np.abs(error) * norm / clip))
            total += rng.normal(0, sigma * clip, len(weights))
        speed = MOMENTUM * speed + total / rows
        weights = weights - 0.05 * speed
    return weights


def gaussian_multiplier() -> float:
    """Balle and Wang, 2018, by bisection."""
    low, high = 0.1, 100.0
    for _ in range(50):
        sigma = (low + high) / 2
        a, b = (math.erfc((EPSILON * sigma + s / (2 * sigma)) / math.sqrt(2)) / 2 for s in (-1, 1))
        low, high = (sigma, high) if a - math.exp(EPSILON) * b > DELTA else (low, sigma)
    return high


def auc(scores: np.ndarray, y: np.ndarray) -> float:
    gaps = scores[y == 1][:, None] - scores[y == 0]
    return float(np.mean((np.sign(gaps) + 1) / 2)) if gaps.size else math.nan


def main() -> None:
    data, rng = dict(np.load(sys.argv[1])), np.random.default_rng()
    y, site, sigma = data["y"], data["site"], gaussian_multiplier() * math.sqrt(ROUNDS)
    homes = site[:, None] == np.unique(site)
    aucs: dict[str, list[list[float]]] = {}
    for held_out in data["held_out"]:
        x = np.where(np.isnan(data["x"]), np.nanmean(data["x"][~held_out], axis=0), data["x"])
        x = np.c_[
            (x - x[~held_out].mean(axis=0)) / (x[~held_out].std(axis=0) + 1e-9), np.ones(len(x))
        ]
        wide, training = np.c_[x, homes], [home & ~held_out for home in homes.T]
        sites = [(x[rows], y[rows]) for rows in training]
        alone = np.array([newton([own], 0.1 * len(own[1])) for own in sites])
        scores = {
            "local": (x * (homes @ alone)).sum(axis=1),
            "central": x @ newton([(x[~held_out], y[~held_out])], 1.0),
            "federated": x @ newton(sites, 1.0),
            "site intercepts": wide @ newton([(wide[rows], y[rows]) for rows in training], 1.0),
            "private": x @ noisy_descent(sites, sigma, rng),
            "private-shared": x @ noisy_descent(sites, sigma / math.sqrt(len(sites) - 1), rng),
        }
        tests = [held_out, *(home & held_out for home in homes.T)]
        for arm, own in scores.items():
            aucs.setdefault(arm, []).append([auc(own[rows], y[rows]) for rows in tests])
    for arm, values in aucs.items():
        print(f"{arm:<16} AUC of all, then by site:", np.nanmean(values, axis=0).round(3))


if __name__ == "__main__":
    main()

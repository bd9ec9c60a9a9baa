"""The default fit of logistic regression, beside FedAvg's scores and scikit-learn's time.

    python benchmarks/optimum.py SEEDS KEY=VALUE...
    python benchmarks/optimum.py

With a study's data keys, it gives the means over the seeds on validation rows: of the federation,
and of each site alone on its own rows. With more than two classes the AUC is that of each against
the rest. With no arguments it times the fit of made-up numbers. The steps are called directly.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from flclassificationdata.rows import Array, Rows, Schema, pool
from flsuite.classifier import SiteContext, family
from flsuite.data.loading import load_dataset
from flsuite.experiments.study import parse_override
from flsuite.privacy.in_place import fit_in_place
from flsuite.privacy.plan import Plan
from flsuite.resolve import parse, resolve
from flsuite.settings import Settings


def fitted(settings: Settings, schema: Schema, sites: list[Rows]) -> Callable[[Array], Array]:
    classifier, rng = family("logistic").build(settings, schema), np.random.default_rng(0)
    pairs = [(rows, SiteContext("", rng)) for rows in sites]
    state = fit_in_place(
        classifier, Plan(classifier).sequence, classifier.start(rng), lambda _: pairs
    )
    return partial(classifier.predict, state.model)


def scored(predict: Callable[[Array], Array], rows: Rows) -> list[float]:
    logs, present = predict(rows.x), np.unique(rows.y)
    aucs = [roc_auc_score(rows.y == k, logs[:, k]) for k in present if len(present) > 1]
    return [np.mean(aucs) if aucs else np.nan, -logs[np.arange(len(rows)), rows.y].mean()]


def compare_scores(seeds: int, keys: dict[str, Any]) -> None:
    print(f"{'':10}joined: AUC  log loss   alone: AUC  log loss")
    for strategy in ("fedavg", "optimum"):
        joined, alone = [], []
        for seed in range(seeds):
            study = keys | {"model.name": "logistic", "strategy": strategy, "seed": seed}
            data = load_dataset(settings := resolve(parse(study | {"data.validation": True})))
            fit = partial(fitted, settings, data.schema)
            everyone = fit([data.train(site) for site in data.trainers])
            joined.append(scored(everyone, pool([data.test(site) for site in data.sites])))
            scoring = [site for site in data.trainers if len(data.test(site))]
            alone += [scored(fit([data.train(site)]), data.test(site)) for site in scoring]
        means = np.r_[np.mean(joined, axis=0), np.nanmean(alone, axis=0)]
        print("{:10}{:11.4f}{:10.4f}{:13.4f}{:10.4f}".format(strategy, *means), flush=True)


def compare_times() -> None:
    settings = resolve(parse({"model.name": "logistic", "data.name": "breast-cancer"}))
    rng, schema = np.random.default_rng(0), Schema(("a", "b"), "dense", 20)
    for count, sites, repeats in ((200, 1, 200), (300_000, 6, 3)):
        x = rng.normal(size=(count, 20))
        y = (x @ rng.normal(size=20) / 2 > rng.logistic(size=count)).astype(np.int64)
        parts = [Rows(x[k::sites].astype(np.float32), y[k::sites].copy()) for k in range(sites)]
        peer = make_pipeline(StandardScaler(), LogisticRegression())
        fits = {
            "flsuite": partial(fitted, settings, schema, parts),
            "scikit-learn": partial(peer.fit, x, y),
        }
        for name, fit in fits.items():
            start = time.process_time()
            for _ in range(repeats):
                fit()
            each = (time.process_time() - start) / repeats
            print(f"{count:>7,} x 20  {name:<14}{1000 * each:7.1f} ms of CPU")


if __name__ == "__main__":
    with threadpool_limits(1):
        if sys.argv[1:]:
            compare_scores(int(sys.argv[1]), dict(map(parse_override, sys.argv[2:])))
        else:
            compare_times()

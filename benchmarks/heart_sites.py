"""Each hospital's score alone and joined, from `flsuite compare`, beside scikit-learn's.

    python benchmarks/heart_sites.py RESULTS

RESULTS is the folder that the command in docs/figures.md wrote. scikit-learn gets the same splits
and columns, standardises them, and fits its logistic regression with the arm's penalty.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from flsuite.data.loading import load_dataset
from flsuite.resolve import flatten, parse, resolve
from flsuite.store.records import RunRecord


def reference(folder: Path) -> dict[str, float]:
    """The AUC on each trainer's held-out rows, where they hold both classes."""
    settings = resolve(parse(flatten(RunRecord.load(folder).settings)))
    data = load_dataset(settings)
    sites = [settings.site] if settings.site else data.sites
    x = np.concatenate([data.train(site).x for site in sites])
    y = np.concatenate([data.train(site).y for site in sites])
    penalty = settings.model.penalty
    fit = LogisticRegression(C=1 / (penalty * len(y)) if penalty else 1.0, max_iter=1000)
    model = make_pipeline(StandardScaler(), fit).fit(x, y)
    held = {site: data.test(site) for site in sites}
    return {
        site: roc_auc_score(rows.y, model.decision_function(rows.x))
        for site, rows in held.items()
        if len(set(rows.y)) == 2
    }


def main(results: Path) -> None:
    scores = defaultdict(list)
    for run in pd.read_csv(results / "summary.csv").itertuples():
        if run.arm in ("local", "federated"):
            for site, auc in reference(results / "runs" / run.run).items():
                scores[site, run.arm].append(auc)
    print(f"{'AUC':<12}{'alone':>8}{'sklearn':>9}{'joined':>9}{'sklearn':>9}")
    for row in pd.read_csv(results / "sites.csv").query("arm == 'federated'").itertuples():
        alone, joined = (np.mean(scores[row.site, arm]) for arm in ("local", "federated"))
        print(f"{row.site:<12}{row.alone:8.3f}{alone:9.3f}{row.joined:9.3f}{joined:9.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Boosting and a network on numbers and counts over five sites, beside pooled references.

pip install lightgbm
python benchmarks/numbers_and_counts.py boosting diabetic_data.csv UCI_Credit_Card.csv cdystonia.csv
python benchmarks/numbers_and_counts.py network diabetic_data.csv UCI_Credit_Card.csv cdystonia.csv

Every reference gets the same split and the same features. LightGBM has its defaults, with the
objective `poisson` for a count, and then up to 1,000 trees that stop early on a tenth of the rows.
scikit-learn's network has the same layers, stops early, and gets standardised rows and outcomes.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor, early_stopping
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.metrics import root_mean_squared_error
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from flclassificationdata.rows import Array, Rows, pool
from flsuite.classifier import SiteContext, family
from flsuite.data.loading import load_dataset
from flsuite.privacy.in_place import fit_in_place
from flsuite.privacy.plan import Plan
from flsuite.resolve import parse, resolve
from flsuite.system.processes.metering import hardware

Keys = dict[str, object]

NETWORK = """from torch import nn

def Net(shape, outputs):
    return nn.Sequential(nn.Linear(shape[0], 64), nn.ReLU(), nn.Linear(64, outputs))
"""
SEEDS = {"boosting": (10, 2, 1), "network": (3, 1, 1)}  # for small, middling and large tables
NETWORKS_ROWS = 10_000  # drawn from a larger table
DIAGNOSES = ["diag_1", "diag_2", "diag_3"]  # most of the stays' features: a network goes without


def studies(files: argparse.Namespace, folder: Path) -> Iterator[tuple[Keys, str]]:
    """Each with the outcome's public range."""
    load_diabetes(as_frame=True, scaled=False).frame.to_csv(folder / "progression.csv", index=False)
    x, y = make_friedman1(10_000, noise=1.0, random_state=0)
    friedman = pd.DataFrame(x).add_prefix("x").assign(friedman=y)
    friedman.round(5).to_csv(folder / "friedman.csv", index=False)
    stays: Keys = {"data.person": "patient_nbr"}
    if files.model == "network":
        stays["data.exclude"] = DIAGNOSES
    for path, label, outcome, ends, more in [
        (folder / "progression.csv", "target", "number", "0..400", {}),
        (files.cdystonia, "twstrs", "number", "0..87", {"data.exclude": ["id"]}),
        (folder / "friedman.csv", "friedman", "number", "-5..35", {}),
        (files.credit, "LIMIT_BAL", "number", "0..1000000", {}),
        (files.credit, "BILL_AMT1", "number", "-200000..1000000", {}),
        (files.diabetes, "num_lab_procedures", "number", "0..150", stays),
        (files.diabetes, "time_in_hospital", "count", "1..14", stays),
    ]:
        if files.model == "network":
            table = pd.read_csv(path, dtype=str, keep_default_na=False)
            table = table.sample(min(len(table), NETWORKS_ROWS), random_state=0).sort_index()
            table.to_csv(path := folder / f"{label}-drawn.csv", index=False)
        data = {"data.path": str(path.resolve()), "data.label": label, "data.outcome": outcome}
        yield data | more | {"data.clients": 5}, f"{label}={ends}"


def ours(study: Keys) -> tuple[float, Rows, Rows]:
    """The RMSE, and the pooled training and held-out rows. The sums are a run's, with no engine."""
    settings = resolve(parse(study))
    dataset = load_dataset(settings)
    sites = {site: dataset.train(site) for site in dataset.sites}
    model, rng = family(settings.model.name), np.random.default_rng(settings.seed)
    classifier = model.build(settings, dataset.schema, list(sites))
    contexts = [(rows, SiteContext(site, rng)) for site, rows in sites.items()]
    state = fit_in_place(
        classifier, Plan(classifier).fitting, classifier.start(rng), lambda _: contexts
    )
    test = pool([dataset.test(site) for site in sites])
    error = root_mean_squared_error(test.y, classifier.predict(state.model, test.x))
    return error, pool([*sites.values()]), test


def lightgbm(train: Rows, x: Array, outcome: object, seed: int) -> dict[str, Array]:
    keys = {"objective": "poisson" if outcome == "count" else "l2", "n_jobs": 1, "verbose": -1}
    order = np.random.default_rng(seed).permutation(len(train))
    held, rest = map(train.take, np.split(order, [len(train) // 10]))
    stopped = LGBMRegressor(n_estimators=1000, **keys).fit(
        rest.x, rest.y, eval_X=held.x, eval_y=held.y, callbacks=[early_stopping(20, verbose=False)]
    )
    plain = LGBMRegressor(**keys).fit(train.x, train.y)
    return {"LightGBM": plain.booster_.predict(x), "stopped early": stopped.booster_.predict(x)}


def perceptron(train: Rows, x: Array, outcome: object, seed: int) -> dict[str, Array]:
    network = MLPRegressor(hidden_layer_sizes=(64,), early_stopping=True, random_state=seed)
    model = TransformedTargetRegressor(
        make_pipeline(StandardScaler(), network), transformer=StandardScaler()
    )
    return {"MLPRegressor": model.fit(train.x, train.y).predict(x)}


def measure(study: Keys, ends: str, seed: int) -> dict[str, float]:
    study = study | {"seed": seed}
    error, train, test = ours(study)
    reference = lightgbm if study["model.name"] == "boosting" else perceptron
    theirs = reference(train, test.x, study["data.outcome"], seed)
    theirs["the mean"] = np.full(len(test), train.y.mean())
    errors = {name: root_mean_squared_error(test.y, own) for name, own in theirs.items()}
    private = ours(study | {"privacy.epsilon": 1.0, "data.ranges": [ends]})[0]
    return {"federated": error} | errors | {"epsilon 1": private}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["boosting", "network"])
    for name in ("diabetes", "credit", "cdystonia"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    print(hardware())
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "net.py").write_text(NETWORK)
        model: Keys = {"model.name": "torch", "model.module": f"{folder}/net.py:Net"}
        if arguments.model == "boosting":
            model = {"model.name": "boosting"}
        for study, ends in studies(arguments, Path(folder)):
            rows = Path(str(study["data.path"])).read_bytes().count(b"\n") - 1
            seeds = SEEDS[arguments.model][np.searchsorted([5000, 50_000], rows)]
            errors = pd.DataFrame([measure(study | model, ends, s) for s in range(seeds)]).mean()
            print(
                f"{study['data.label']}, a {study['data.outcome']}: {rows:,} rows, seeds: {seeds}"
            )
            for name, error in errors.items():
                ratio = errors["federated"] / error
                print(f"  {name:<16}RMSE {error:<10.5g} federated is {ratio:.3f} of it", flush=True)


if __name__ == "__main__":
    main()

"""Boosting over five sites, beside LightGBM's defaults on the pooled rows of the same split.

pip install lightgbm
python benchmarks/boosting.py diabetic_data.csv

Our CPU time is that of all sites' answers and the server's sums and updates, surveys included.
The whole run adds what every model's run has: loading, messages, checkpoints, scoring each round.
LightGBM's is that of `fit` on one thread. On diabetes it is run on our one-hot features, and on the
table's own columns as its native categories.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from diabetes import STUDY, split_of
from lightgbm import LGBMClassifier
from sklearn.metrics import roc_auc_score

from flclassificationdata.rows import Arrays, Rows, pool
from flsuite.data.loading import load_dataset
from flsuite.experiments.launch import execute
from flsuite.resolve import parse, resolve
from flsuite.store import saved_model
from flsuite.store.records import RunRecord
from flsuite.system.processes.metering import CpuTimer, hardware

Keys = dict[str, object]
Figures = tuple[float, float, float, int]  # AUC, CPU seconds of training and of the run, exchanges

PRIVATE = {
    "epsilon 1, shared noise": {"privacy.epsilon": 1.0, "privacy.noise": "shared"},
    "epsilon 1, site noise": {"privacy.epsilon": 1.0},
}


def ours(study: Keys, test: Rows) -> tuple[Figures, Arrays]:
    with tempfile.TemporaryDirectory() as out:
        start = time.process_time()
        execute(resolve(parse(study)), Path(out), 1)
        whole = time.process_time() - start
        (folder,) = Path(out, "runs").iterdir()
        record, model = RunRecord.load(folder), saved_model.load(folder)
    auc = roc_auc_score(test.y, model.classifier.predict(model.parameters, test.x)[:, 1])
    seconds = record.totals.train_cpu_s + record.totals.aggregate_cpu_s
    exchanges = len(record.rounds) + len(model.classifier.surveys)
    return (auc, seconds, whole, exchanges), model.parameters


def lightgbm(train: Rows, test: Rows) -> Figures:
    with CpuTimer() as timer:
        model = LGBMClassifier(n_jobs=1, verbose=-1).fit(train.x, train.y)
    return roc_auc_score(test.y, model.booster_.predict(test.x)), timer.seconds, 0, 0


def own_columns(study: Keys) -> list[Rows]:
    """The training and the held-out rows of the diabetes table, as pandas frames."""
    path = Path(str(study["data.path"]))
    table = pd.read_csv(path, keep_default_na=False, low_memory=False)
    labels = (table.pop("readmitted") == "<30").to_numpy()
    table = table.drop(columns=["encounter_id", "patient_nbr"])
    table = table.astype({c: "category" for c in table if not c.startswith(("num", "time_"))})
    split = split_of(study, path)
    sides = (np.concatenate([*side.values()]) for side in (split.train, split.test))
    return [Rows(table.iloc[rows], labels[rows]) for rows in sides]


def measure(study: Keys) -> dict[str, Figures]:
    dataset = load_dataset(resolve(parse(study)))
    train, test = (pool([*map(side, dataset.sites)]) for side in (dataset.train, dataset.test))
    federated, model = ours(study, test)
    central, pooled = ours(study | {"mode": "central"}, test)
    assert all(np.array_equal(model[name], pooled[name]) for name in model)
    found = {"federated": federated, "central, the same model": central}
    found["LightGBM"] = lightgbm(train, test)
    if "data.path" in study:
        return found | {"LightGBM, own categories": lightgbm(*own_columns(study))}
    return found | {name: ours(study | keys, test)[0] for name, keys in PRIVATE.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("diabetes", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    diabetes = STUDY | {"data.path": str(arguments.diabetes.resolve())}
    print(hardware())
    for title, data in {"credit": {"data.name": "credit"}, "diabetes": diabetes}.items():
        runs = defaultdict(list)
        for seed in arguments.seeds:
            study = data | {"model.name": "boosting", "data.clients": 5, "seed": seed}
            for name, figures in measure(study).items():
                runs[name].append(figures)
        print(title)
        ours_seconds = np.mean(runs["federated"], axis=0)[1]
        for name, own in runs.items():
            auc, seconds, whole, exchanges = np.mean(own, axis=0)
            by_seed = " ".join(f"{figures[0]:.4f}" for figures in own)
            more = f"{whole:.1f} for the whole run"
            if name not in PRIVATE:  # a saved model has the surveys of a run without privacy
                more += f", {exchanges:.0f} exchanges"
            if name.startswith("LightGBM"):
                more = f"federated takes {ours_seconds / seconds:.2f} times this"
            print(f"  {name:<26}AUC {auc:.4f} ({by_seed}) {seconds:5.2f} CPU s, {more}", flush=True)


if __name__ == "__main__":
    main()

"""The forest's own choice of depth and shrinkage, beside a depth of 16 with no shrinkage.

Scores are on test rows, as means over the seeds. A table's labels are in its column `label`.
"""

import argparse

import numpy as np
from sklearn.metrics import f1_score, roc_auc_score

from fl_forest.strategies import build
from flclassificationdata.rows import pool
from flsuite.classifier import Total
from flsuite.data.loading import load_dataset
from flsuite.privacy.plan import Plan
from flsuite.resolve import parse, resolve
from flsuite.system.processes.metering import CpuTimer, hardware

FORESTS = {"depth 16, unshrunk": {"model.depth": 16, "model.shrinkage": 0}, "defaults": {}}


def measure(keys: dict[str, object]) -> dict[str, float]:
    """As one site, since the forest does not depend on who holds a row."""
    settings = resolve(parse(keys | {"model.name": "forest"}))
    data = load_dataset(settings)
    train, test = (pool([part(site) for site in data.sites]) for part in (data.train, data.test))
    forest, rng, size = build(settings, data.schema), np.random.default_rng(settings.seed), 0
    state = forest.start(rng)
    with CpuTimer() as timer:
        for number, step in Plan(forest).steps.items():
            question = step.question(state, number)
            answer = step.answer(question, train, rng).arrays
            size += sum(array.nbytes for array in (*question.arrays.values(), *answer.values()))
            sums = {key: array.astype(np.float64) for key, array in answer.items()}
            state = step.update(state, question, Total.of(sums, step.layout(question), 1))
    p = np.exp(forest.predict(state.model, test.x))
    return {
        "accuracy": np.mean(p.argmax(axis=1) == test.y),
        "F1": f1_score(test.y, p.argmax(axis=1), average="weighted"),
        "AUC": roc_auc_score(test.y, p if forest.classes > 2 else p[:, 1], multi_class="ovr"),
        "rounds": forest.rounds,
        "MB": size / 1e6,
        "CPU s": timer.seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", help="built-in data sets, or CSV files")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    print(hardware())
    for name in options.data:
        data = {"data.path" if name.endswith(".csv") else "data.name": name}
        for title, keys in FORESTS.items():
            runs = [measure(data | keys | {"seed": seed}) for seed in range(options.seeds)]
            means = (f"{key} {np.mean([run[key] for run in runs]):.4g}" for key in runs[0])
            print(f"{name:<12}{title:<20}{', '.join(means)}", flush=True)


if __name__ == "__main__":
    main()

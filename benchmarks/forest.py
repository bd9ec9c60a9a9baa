"""The `histogram` forest over Enron's six sites, beside scikit-learn's on the pooled rows.

Our CPU time is that of all questions, answers, checks, sums and updates, surveys included.
"""

import argparse
from statistics import fmean

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import f1_score
from threadpoolctl import threadpool_limits

from fl_forest.strategies import build
from fl_forest.trees import Forest
from flclassificationdata.rows import Arrays, Rows, pool
from flsuite.classifier import Total
from flsuite.data.loading import load_dataset
from flsuite.privacy.plan import Plan
from flsuite.protocol.checks import add_up, fault_in
from flsuite.resolve import parse, resolve
from flsuite.system.processes.metering import CpuTimer, hardware


def grow(forest: Forest, sites: list[Rows]) -> Arrays:
    rng = np.random.default_rng(0)
    state = forest.start(rng)
    for number, step in Plan(forest).steps.items():
        question = step.question(state, number)
        layout = step.layout(question)
        answers = [step.answer(question, rows, rng).arrays for rows in sites]
        for answer in answers * 2:  # the site checks it, and so does the server
            assert fault_in(answer, layout) is None
        state = step.update(state, question, Total.of(add_up(answers, layout), layout, len(sites)))
    return state.model


def measure(keys: dict[str, object]) -> dict[str, tuple[float, float]]:
    """F1 and CPU seconds, by way of training."""
    unshrunk = {"model.name": "forest", "model.shrinkage": 0}  # as scikit-learn's
    settings = resolve(parse({"data.name": "enron"} | unshrunk | keys))
    dataset = load_dataset(settings)
    sites = [dataset.train(site) for site in dataset.sites]
    train, test = pool(sites), pool([dataset.test(site) for site in dataset.sites])
    forest = build(settings, dataset.schema)
    size = f"{forest.trees} trees of depth {forest.depth}"

    with CpuTimer() as timer:
        model = grow(forest, sites)
    found = {f"histogram, {size}": (forest.predict(model, test.x).argmax(axis=1), timer.seconds)}
    for name, theirs in {
        size: RandomForestClassifier(forest.trees, max_depth=forest.depth),
        "its defaults": RandomForestClassifier(),
    }.items():
        with CpuTimer() as timer:
            theirs.set_params(random_state=settings.seed).fit(train.x, train.y)
        found[f"scikit-learn, {name}"] = theirs.predict(test.x), timer.seconds
    return {k: (f1_score(test.y, y, average="weighted"), s) for k, (y, s) in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--trees", type=int)
    parser.add_argument("--depth", type=int)
    arguments = parser.parse_args()
    size = {"model.trees": arguments.trees, "model.depth": arguments.depth}
    with threadpool_limits(1):
        runs = [measure({"seed": seed} | size) for seed in arguments.seeds]

    print(hardware())
    seconds = {}
    for name in runs[0]:
        f1s, seconds[name] = [run[name][0] for run in runs], fmean(run[name][1] for run in runs)
        by_seed = " ".join(f"{f1:.4f}" for f1 in f1s)
        print(f"{name:<38}{seconds[name]:6.2f} CPU s   F1 {fmean(f1s):.4f} ({by_seed})")
    ours, theirs, _ = seconds.values()
    print(f"CPU time: {ours / theirs:.2f} times scikit-learn's for the same trees and depth")


if __name__ == "__main__":
    main()

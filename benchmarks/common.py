"""What the benchmarks share."""

from statistics import median

import numpy as np
from threadpoolctl import threadpool_limits

from fl_lstm.model import Lstm
from flclassificationdata.rows import Rows, pool
from flsuite.data.loading import load_dataset
from flsuite.resolve import parse, resolve
from flsuite.system.processes.metering import hardware


def enron_sample(mails: int, keys: dict[str, object] | None = None) -> tuple[Lstm, Rows]:
    """The default LSTM, and a random sample of Enron's training mails."""
    study = {"data.name": "enron", "model.name": "lstm", "device": "cpu"}
    settings = resolve(parse(study | (keys or {})))
    dataset = load_dataset(settings)
    rows = pool([dataset.train(site) for site in dataset.sites])
    sample = np.random.default_rng(0).choice(len(rows), mails, replace=False)
    threadpool_limits(1)  # as at a site
    return Lstm(settings, dataset.schema), rows.take(sample)


def print_speeds(mails: int, seconds: dict[str, list[float]]) -> None:
    """Median speeds, and how many times as fast the first way is as each other."""
    print(hardware())
    ours = median(next(iter(seconds.values())))
    for name, times in seconds.items():
        print(f"{name:<28}{mails / median(times):7.0f} mails/CPU s {median(times) / ours:7.1f} x")

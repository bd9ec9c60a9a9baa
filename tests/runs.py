"""Small runs for tests, made in this process."""

import tempfile
from pathlib import Path

import numpy as np

from flsuite import models
from flsuite.flower.engines import execute
from flsuite.records import RunRecord
from flsuite.resolve import flatten, parse, resolve

BAYES = {"data": {"name": "digits", "partition": "dirichlet"}, "model": {"name": "naive-bayes"}}
LSTM = {"data": {"name": "enron"}, "model": {"name": "lstm", "batch_size": 8}, "rounds": 3}


def settings_of(base, **changes):
    return resolve(parse(flatten(base) | flatten(changes)))


def run(tmp_path, base, cores=2, **changes):
    """The record, and the run's folder."""
    out = Path(tempfile.mkdtemp(dir=tmp_path))
    execute(settings_of(base, **changes), out, cores)
    (folder,) = (out / "runs").iterdir()
    return RunRecord.load(folder), folder


def parameters(folder):
    return models.load(folder).parameters


def assert_same_model(one, other, **tolerance):
    one, other = parameters(one), parameters(other)
    assert one.keys() == other.keys()
    for name in one:
        np.testing.assert_allclose(one[name], other[name], **{"rtol": 0} | tolerance, err_msg=name)

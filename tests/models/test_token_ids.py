"""A network that reads whole numbers gets an array's as they are."""

import numpy as np
import pandas as pd
import pytest
from runs import run

import flsuite
from fl_torch.module import type_of_ids
from flclassificationdata.errors import InputError
from flsuite.system.user_code import Code

NETWORKS = """
import torch
from torch import nn

class Echo(nn.Module):
    def __init__(self, shape, classes):
        super().__init__()
        self.words = nn.Embedding(30_000, 1)
    def forward(self, x):
        own = self.words(x).sum(dim=(1, 2)) * 1e-12
        return torch.stack([own, x[:, 2] / 10_000], dim=1)

class Casts(Echo):
    def forward(self, x):
        return super().forward(x.long())

class Clamps(nn.Linear):
    def __init__(self, shape, classes):
        super().__init__(shape[0], classes)
    def forward(self, x):
        return super().forward(x.clamp(0, 1))

class Normalises(Clamps):
    def forward(self, x):
        return super().forward(x / x.max())

class Bag(nn.Module):
    def __init__(self, shape, classes):
        super().__init__()
        self.words = nn.Embedding(20, classes, _weight=torch.zeros(20, classes))
    def forward(self, x):
        return self.words(x).sum(dim=1)
"""


@pytest.fixture
def network(tmp_path):
    (tmp_path / "net.py").write_text(NETWORKS)
    return lambda name: {"name": "torch", "module": f"{tmp_path}/net.py:{name}"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "words", "keys"),
    [("Echo", 30_000, {}), ("Casts", 200, {"privacy.epsilon": 50.0}), ("Echo", 2, {})],
)
def test_the_ids_arrive_unchanged(tmp_path, network, name, words, keys):
    x = np.random.default_rng(0).integers(0, words, (60, 9))
    x[:, 0], x[0, 2] = 1, 1  # every row starts with one token, which is no constant column
    np.savez(tmp_path / "a.npz", x=x, y=np.arange(60) % 2)
    model = network(name)
    study = {"data.path": str(tmp_path / "a.npz"), "model": model, "rounds": 1}
    _, folder = run(tmp_path, study | keys)
    options = {"probabilities": True, "module": model["module"], "as_frame": True}
    for new in (x, tmp_path / "a.npz"):
        answers = flsuite.predict(folder, new, **options)
        assert np.array_equal(np.rint(np.log(answers["p_1"] / answers["p_0"]) * 10_000), x[:, 2])


def test_an_embedding_learns_from_them(tmp_path, network):
    x = np.random.default_rng(0).integers(0, 10, (400, 6))
    x[::2, 3] += 10
    np.savez(tmp_path / "a.npz", x=x, y=np.arange(400) % 2)
    study = {"data.path": str(tmp_path / "a.npz"), "model": network("Bag"), "rounds": 5}
    assert run(tmp_path, study)[0].scores.auc > 0.85


@pytest.mark.parametrize("name", ["Clamps", "Normalises"])
def test_a_network_that_only_bounds_its_input_reads_no_ids(network, name):
    assert type_of_ids(Code.named(network(name)["module"]).pinned(), (4,), 2) is None


def test_a_table_for_such_a_network_stops_before_training(tmp_path, network):
    frame = pd.DataFrame({"word": ["a", "b", "c"] * 20, "n": range(60), "label": [0, 1] * 30})
    frame.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(InputError, match="reads whole numbers, such as token ids"):
        run(tmp_path, {"data.path": str(tmp_path / "a.csv"), "model": network("Bag")})

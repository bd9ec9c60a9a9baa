"""A user's network as ONNX, and every kind of network as a state dict."""

import json
import runpy

import numpy as np
import pandas as pd
import pytest
import runs
import torch
import torchvision
from export.runtime import Exported, export
from export.test_tables import COLUMNS, patients
from promises.made_up import inputs_of
from promises.stored import DATA, RELEASE, restore
from torch import nn

import flsuite
from fl_lstm.model import Network
from flclassificationdata.readers.by_path import read_inputs
from flsuite.exporting.mail import mail_input

pytestmark = pytest.mark.slow

NETWORKS = """
import torch
from torch import nn

def Net(shape, classes, width=3):
    hidden = nn.Linear(shape[0], width), nn.BatchNorm1d(width), nn.Tanh(), nn.Dropout(0.2)
    return nn.Sequential(*hidden, nn.Linear(width, classes))

class Plain(nn.Linear):
    def __init__(self, shape, classes):
        super().__init__(shape[0], classes)

class Centred(Plain):
    def forward(self, x):
        return super().forward(x - x.mean(0))

class Branching(Plain):
    def forward(self, x):
        return super().forward(x) * (1 if x.max().item() < 1e9 else 2)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("networks")
    patients(300, 0).to_csv(folder / "rows.csv", index=False)
    (folder / "net.py").write_text(NETWORKS)
    return folder


def trained(folder, name="Net", label="grade", outcome="classes", **keys):
    data = {"path": str(folder / "rows.csv"), "label": label, "outcome": outcome}
    data |= {"site": "clinic", "columns": COLUMNS}
    model = {"name": "torch", "module": f"{folder / 'net.py'}:{name}"}
    return runs.run(folder, {"data": data, "model": model}, cores=1, rounds=2, **keys)[1]


@pytest.fixture(scope="module")
def wide(folder):
    return trained(folder, params={"width": 7})


def chances(model, source, **flags):
    frame = flsuite.predict(model, source, probabilities=True, as_frame=True, **flags)
    return frame.filter(regex="^p_").to_numpy()


def assert_logits_give(logits, wanted):
    np.testing.assert_allclose(logits.detach().softmax(1), wanted, rtol=0, atol=1e-5)


def loaded(model, tmp_path, network, **flags):
    """The network with the exported weights, and what stands beside them."""
    assert export(model, tmp_path / "weights.pt", **flags) == 0
    network.load_state_dict(torch.load(tmp_path / "weights.pt", weights_only=True))
    return network.eval(), json.loads((tmp_path / "weights.pt.json").read_text("utf-8"))


def test_a_network_with_params_answers_as_predict_does(wide, folder, tmp_path):
    exported = Exported(wide, tmp_path, module=folder / "net.py")
    exported.assert_as_predict(folder / "rows.csv")
    assert str(folder).encode() not in exported.path.read_bytes()


def test_a_network_of_a_count_answers_as_predict_does(folder, tmp_path):
    model = trained(folder, "Plain", "falls", "count")
    Exported(model, tmp_path, module=folder / "net.py").assert_as_predict(folder / "rows.csv")


def test_a_state_dict_and_its_directions_give_predicts_answers(wide, folder, tmp_path, capsys):
    module, rows = folder / "net.py", pd.read_csv(folder / "rows.csv")
    network = runpy.run_path(module)["Net"]((8,), 3, width=7)
    network, facts = loaded(wide, tmp_path, network, module=module)
    assert "Load it into Net((8,), 3, width=7) of net.py" in capsys.readouterr().out
    rows["dose is empty"] = rows.dose.isna()
    features = pd.get_dummies(rows, prefix_sep=" = ")[facts["features"]].to_numpy(np.float32)
    x = (features - facts["centre"]) / facts["scale"]
    x = np.where(np.isnan(x), facts["if_empty"], x)
    wanted = chances(wide, folder / "rows.csv", module=module)
    assert_logits_give(network(torch.tensor(x, dtype=torch.float32)), wanted)


@pytest.mark.parametrize(
    ("name", "kind"),
    [("resnet18", "resnet18"), ("whole-mobilenet", "mobilenet_v3_small")],
)
def test_a_cnn_loads_into_torchvisions_own(name, kind, tmp_path):
    model = restore(f"models/{name}-on-images", tmp_path, RELEASE)
    wanted = chances(model, source := DATA / inputs_of(model)[0])
    network = torchvision.models.get_model(kind, num_classes=wanted.shape[1])
    network, facts = loaded(model, tmp_path, network)
    (pictures,) = read_inputs(source, "image", print)
    x = torch.tensor(np.array([own.pixels.reshape(1, 28, 28) for own in pictures])) / facts["white"]
    x = nn.functional.interpolate(x, runs.saved(model).classifier.options.size, mode="bilinear")
    mean, std = (torch.tensor(facts[key])[:, None, None] for key in ("mean", "std"))
    assert_logits_give(network((x - mean) / std), wanted)


def test_the_lstm_loads_into_the_network_that_its_directions_name(tmp_path):
    model = restore("models/lstm-on-mail", tmp_path, RELEASE)
    saved, source = runs.saved(model), DATA / inputs_of(model)[0]
    options = saved.classifier.options
    sizes = saved.classifier.schema.width, options.hidden, options.layers, 2
    network, facts = loaded(model, tmp_path, Network(*sizes))
    assert f"fl_lstm.model.Network{sizes}" in facts["directions"][0]
    places = mail_input(model, source).T
    shares = (places >= 0) / np.maximum((places >= 0).sum(axis=0), 1)
    inputs = (torch.tensor(own).float() for own in (saved.encoder.vectors[places], shares))
    assert_logits_give(network(*inputs), chances(model, source))


@pytest.mark.parametrize(
    ("name", "cause"),
    [("Centred", "depends on chance or on the other rows"), ("Branching", "PyTorch cannot write")],
)
def test_a_network_that_onnx_cannot_hold_is_refused(name, cause, folder, tmp_path, capsys):
    model, module = trained(folder, name), folder / "net.py"
    capsys.readouterr()
    assert export(model, tmp_path / "model.onnx", module=module) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not list(tmp_path.iterdir())
    assert export(model, tmp_path / "model.pt", module=module) == 0


def test_no_code_runs_unless_the_user_names_it(wide, tmp_path, capsys):
    assert export(wide, tmp_path / "model.onnx") == 2
    assert "--module" in capsys.readouterr().err

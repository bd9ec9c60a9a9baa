"""The models that earlier releases stored, of tables, mail and images."""

import numpy as np
import pytest
from export.runtime import Exported, export
from promises.made_up import inputs_of
from promises.stored import DATA, RELEASE, SECOND, restore

from flclassificationdata.readers.by_path import read_inputs
from flsuite.exporting.mail import mail_input

MODELS = sorted([*RELEASE.glob("models/*"), *SECOND.glob("models/*")])
LEFT_OUT = "secureboost", "whole-mobilenet"  # the second takes long, and is tested as a state dict


@pytest.mark.slow
@pytest.mark.parametrize(
    "stored",
    [path for path in MODELS if not path.name.startswith(LEFT_OUT)],
    ids=lambda path: f"{path.parts[-3]}-{path.name}",
)
def test_a_stored_model_answers_as_predict_does(stored, tmp_path):
    model = restore(f"models/{stored.name}", tmp_path, stored.parents[1])
    exported = Exported(model, tmp_path, module=next(model.glob("*.py"), None))
    source, x = DATA / inputs_of(model)[0], None
    if stored.name.endswith("images"):
        (pictures,) = read_inputs(source, "image", print)
        x = np.array([picture.pixels.reshape(1, 28, 28) for picture in pictures], np.float32)
    elif not stored.name.endswith("table"):
        x = mail_input(model, source)
    exported.assert_as_predict(source, x)


@pytest.mark.parametrize(
    ("name", "file", "cause"),
    [
        ("secureboost-on-parties", "model.onnx", "a vertical model cannot be exported"),
        ("forest-on-table", "model.pt", "a .pt file holds a network, and this model is 'forest'"),
        ("forest-on-table", "model.pkl", "must end in .onnx or"),
        ("exact-mobilenet-on-images", "model.pt", "torchvision's network has no layer"),
    ],
)
def test_what_cannot_be_exported_is_refused(name, file, cause, tmp_path, capsys):
    model = restore(f"models/{name}", tmp_path, RELEASE)
    (path := tmp_path / file).write_text("earlier")
    assert export(model, path) == 2
    assert cause in capsys.readouterr().err
    assert path.read_text() == "earlier"

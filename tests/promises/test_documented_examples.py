"""The programs that the manual has shown, from `release-1/examples/`, with today's imports."""

import json
import os
import runpy
import shutil
import subprocess
import sys

import pytest
from promises.stored import (
    DATA,
    EXAMPLES,
    RELEASE,
    STUDIES,
    assert_predicts_as_released,
    read_csv,
    restore,
)

import flsuite

IMPORTS = {
    "flsuite": "InputError __version__ compare predict run",
    "flsuite.plugins": """Answer Classifier Family FedAvg GradientClassifier GradientSettings
        ModelSettings NetworkClassifier Part Question STRATEGIES SiteContext State Step Total""",
    "flsuite.classifier": "Answer Classifier Family Part State Step",
    "flsuite.settings": "ModelSettings",
    "flsuite.flower.apps": "client_app server_app",
    "flsuite.vertical.party": "Party",
    "flsuite.report": "arms_of figures load_results summary_rows",
    "fl_boosting.app": "client server",
    "fl_cnn_mnist.app": "client server",
    "fl_forest.app": "client server",
    "fl_logreg.app": "client server",
    "fl_lstm.app": "client server",
    "fl_naivebayes.app": "client server",
    "fl_secureboost.app": "client server",
    "fl_torch.app": "client server",
}
PLUGINS = sorted(path.name for path in (RELEASE / "plugins").iterdir())
USE_PLUGINS = """
import json, pathlib, sys, flsuite
study, out, stored = map(pathlib.Path, sys.argv[1:])
as_then = {"data.holdout": "stratified", "dp-sgd*:privacy.updates": "local"}
rows = flsuite.run(study, out, overrides=as_then)
assert all(row["status"] == "complete" for row in rows), [row["error"] for row in rows]
models = {f"new/{row['arm']}": out / row["model_path"] for row in rows}
models |= {f"stored/{path.name}": path for path in stored.iterdir()}
predictions = {n: flsuite.predict(path, "inbox.mbox", threshold=0.5) for n, path in models.items()}
(out / "predictions.json").write_text(json.dumps(predictions))
"""


@pytest.mark.parametrize("module", IMPORTS)
def test_a_documented_import_works(module):
    names, found = IMPORTS[module].split(), {}
    exec(f"from {module} import {', '.join(names)}", found)
    assert set(names) <= found.keys()


@pytest.mark.slow
def test_the_python_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(DATA, tmp_path, dirs_exist_ok=True)
    (tmp_path / "study.toml").write_text('data.path = "mail"\nmodel.name = "logistic"\n')
    (row,) = runpy.run_path(EXAMPLES / "api.py")["rows"]
    assert (row["status"], row["rounds"]) == ("complete", 5)
    assert list(row) == list(read_csv(tmp_path / "out" / "summary.csv")[0])
    predictions = flsuite.predict(f"out/{row['model_path']}", "inbox.mbox")
    assert [list(each) for each in predictions] == [["source", "label", "confidence"]] * 6


def test_bad_input_raises_the_documented_error(tmp_path):
    with pytest.raises(flsuite.InputError):
        flsuite.run(tmp_path / "missing.toml", tmp_path)
    with pytest.raises(flsuite.InputError):
        flsuite.predict(tmp_path / "missing.npz", DATA / "inbox.mbox")


@pytest.mark.slow
def test_the_plotting_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    out = restore("results", tmp_path).rename("DIR")
    rows = runpy.run_path(EXAMPLES / "plots.py")["rows"]
    released = read_csv(out / "summary.csv")
    assert [row["f1"] for row in rows] == [float(row["f1"]) for row in released]
    for name in ("accuracy", "epsilon", "confusion", "first-round", "split"):
        assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")


@pytest.fixture(scope="module")
def by_plugins(tmp_path_factory):
    """Predictions of a process in which the guide's plug-in and a gradient one are installed."""
    folder = tmp_path_factory.mktemp("plugins")
    path = [str(restore("examples", folder)), os.environ.get("PYTHONPATH")]
    arguments = [STUDIES / "plugins.toml", folder / "out", restore("plugins", folder)]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, path))}
    subprocess.run([sys.executable, "-c", USE_PLUGINS, *arguments], check=True, cwd=DATA, env=env)
    return json.loads((folder / "out" / "predictions.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("arm", PLUGINS)
@pytest.mark.parametrize("age", ["new", "stored"])
def test_a_plugins_model_predicts_as_it_did(by_plugins, age, arm):
    assert_predicts_as_released(by_plugins[f"{age}/{arm}"], RELEASE / "plugins" / arm)

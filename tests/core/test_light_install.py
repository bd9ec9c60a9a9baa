"""All but the networks works without PyTorch, and the networks say how to get it."""

import csv
import email
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import runs
from flwr.app import Context, RecordDict
from hatchling.builders.wheel import WheelBuilder

import flsuite
from flsuite.classifier import family, registered
from flsuite.cli.parser import main
from flsuite.flower import apps, wire
from flsuite.protocol.refusals import Refusal

NETWORKS = {"lstm", "torch", "resnet18", "mobilenet-v3-small"}
PYTORCH = ("torch", "torchvision", "opacus")
REMEDY = "needs PyTorch and torchvision, which the light install leaves out. Add them with `pip"

# Every process that inherits the path lacks the libraries, and any record of their versions.
SITECUSTOMIZE = f"""
import sys
from importlib.machinery import PathFinder

class Without(PathFinder):
    @classmethod
    def find_spec(cls, name, *rest):
        return None if name in {PYTORCH} else super().find_spec(name, *rest)

    @staticmethod
    def find_distributions(context):
        return iter(()) if context.name in {PYTORCH} else PathFinder.find_distributions(context)

sys.meta_path[sys.meta_path.index(PathFinder)] = Without
"""

IMPORT_ALL = """
import importlib, importlib.util, pkgutil, sys
assert importlib.util.find_spec("torch") is None
for package in sys.argv[1:]:
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, package + "."):
        try:
            if not module.name.endswith("__main__"):
                importlib.import_module(module.name)
        except ModuleNotFoundError as error:
            if error.name in ("torch", "torchvision"):
                print(module.name)
"""

STUDY = """
seeds = [0]
data = { name = "breast-cancer", clients = 3 }

[[arms]]
name = "boosting"
model.name = "boosting"
rounds = 2

[[arms]]
name = "forest"
model = { name = "forest", trees = 2, depth = 2 }

[[arms]]
name = "private"
model.name = "logistic"
rounds = 2
secagg = "pairwise"
privacy = { epsilon = 1, noise = "shared", repeatable = true }
"""


@pytest.fixture
def light_python(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SITECUSTOMIZE)
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))

    def python(*arguments):
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()

    return python


@pytest.mark.slow
def test_only_the_networks_import_pytorch(light_python):
    assert {name for name in registered() if family(name).pytorch} == NETWORKS
    others = {point.module for name, point in registered().items() if name not in NETWORKS}
    own = [f"{registered()[name].module}.app" for name in NETWORKS]  # they send a site's refusal
    script = f"{IMPORT_ALL}\nimport {', '.join(own)}"
    needing = light_python("-c", script, "flsuite", "flclassificationdata", *others).split()
    assert needing == [f"flsuite.learning.{name}" for name in ("buffers", "gpu_check", "networks")]


@pytest.mark.slow
def test_a_study_gives_the_same_results_without_pytorch(light_python, tmp_path):
    (study := tmp_path / "study.toml").write_text(STUDY)
    light_python("-m", "flsuite", "run", study, "--out", tmp_path / "light")
    with (tmp_path / "light/summary.csv").open() as file:
        rows = {row["arm"]: row for row in csv.DictReader(file)}
    assert [row["status"] for row in rows.values()] == ["complete"] * 3
    here, folder = runs.run(
        tmp_path,
        {"data": {"name": "breast-cancer", "clients": 3}, "model": {"name": "logistic"}},
        rounds=2,
        secagg="pairwise",
        privacy={"epsilon": 1, "noise": "shared", "repeatable": True},
    )
    there = tmp_path / "light/runs" / here.run
    runs.assert_same_model(folder, there, atol=0)
    assert runs.RunRecord.load(there).privacy == here.privacy
    assert "torch" in here.versions.keys() - runs.RunRecord.load(there).versions.keys()


@pytest.fixture
def remove_pytorch(monkeypatch):
    return lambda: monkeypatch.setitem(sys.modules, "torch", None)


@pytest.mark.parametrize("name", sorted(NETWORKS))
def test_a_network_is_refused_before_the_data_are_read(name, remove_pytorch, tmp_path, capsys):
    remove_pytorch()
    (unreadable := tmp_path / "rows.csv").write_bytes(b"")
    out, keys = tmp_path / "out", {"data.path": unreadable, "model.name": name}
    with pytest.raises(flsuite.InputError, match=f"model '{name}' {REMEDY}"):
        flsuite.run(keys, out)
    for choice in (f"--model={name}", f"--set=local:model.name={name}"):
        assert main(["compare", str(unreadable), choice, "--out", str(out)]) == 2
        assert REMEDY in capsys.readouterr().err
    assert not out.exists()


def test_a_saved_network_and_a_plug_in_say_what_they_need(remove_pytorch, tmp_path):
    _, folder = runs.run(tmp_path, runs.BAYES | {"model": runs.TORCH}, rounds=1, mode="central")
    remove_pytorch()
    with pytest.raises(flsuite.InputError, match=REMEDY):
        flsuite.predict(folder, tmp_path / "rows.csv")
    with pytest.raises(flsuite.InputError, match=REMEDY):
        from flsuite.plugins import NetworkClassifier  # noqa: F401


def test_a_light_site_tells_the_server_why_it_refuses_a_network(remove_pytorch):
    context = Context(1, 2, {"site": "north", "path": "mail"}, RecordDict(), {})
    remove_pytorch()
    with pytest.raises(flsuite.InputError) as refusal:
        apps._new_node(context, "lstm")
    assert f"north: model 'lstm' {REMEDY}" in str(
        Refusal.read(wire.pack_error(refusal.value, "north").reason)
    )


@pytest.mark.slow
def test_the_light_wheel_is_the_complete_one_less_pytorch(tmp_path):
    def wheel(folder):
        (path,) = WheelBuilder(str(folder)).build(directory=str(tmp_path), versions=["standard"])
        with zipfile.ZipFile(path) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
        prefix = f"flsuite-{flsuite.__version__}.dist-info/"
        del files[prefix + "RECORD"]
        return files, email.message_from_bytes(files.pop(prefix + "METADATA"))

    root = Path(__file__).parents[2]
    (complete, needs), (light, needs_less) = wheel(root), wheel(root / "light")
    assert light == complete
    differing = set(needs.get_all("Requires-Dist")) ^ set(needs_less.get_all("Requires-Dist"))
    assert {line.partition("<")[0] for line in differing} == {"torch", "torchvision", "onnxscript"}
    assert needs_less["Requires-Python"] == needs["Requires-Python"]

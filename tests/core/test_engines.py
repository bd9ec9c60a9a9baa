"""Ray starts only inside `flsuite offline`, which the first test shows to be loopback-only."""

import contextlib
import json
import re
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import tomli_w
from runs import BAYES, LSTM, assert_same_model, run

import fl_lstm
import fl_naivebayes
from flsuite.cli.parser import main
from flsuite.store.records import RunRecord

pytestmark = pytest.mark.slow

OFFLINE = [sys.executable, "-m", "flsuite", "offline"]


@pytest.fixture(autouse=True)
def _nothing_is_left_running(ray_installed, monkeypatch, tmp_path):
    monkeypatch.delenv("FLSUITE_ALLOW_RAY_NETWORK", raising=False)
    monkeypatch.setenv("FLWR_HOME", str(tmp_path / "flwr"))
    monkeypatch.setenv("STARTED_BY_TEST", str(tmp_path))
    yield
    assert not [
        process.info["cmdline"]
        for process in psutil.process_iter(["environ", "cmdline"])
        if (process.info["environ"] or {}).get("STARTED_BY_TEST") == str(tmp_path)
    ]


def test_offline_has_loopback_only_and_ends_detached_processes():
    script = """
import json, os, socket, subprocess, sys
subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"], start_new_session=True)
with socket.create_server(("127.0.0.1", 0)) as server:
    socket.create_connection(server.getsockname()).close()
print(json.dumps([socket.if_nameindex(), os.environ["FLWR_TELEMETRY_ENABLED"]]))
sys.exit(7)
"""
    done = subprocess.run([*OFFLINE, sys.executable, "-c", script], capture_output=True, timeout=50)
    assert done.returncode == 7, done.stderr
    assert json.loads(done.stdout) == [[[1, "lo"]], "0"]


def test_the_simulation_engine_gives_the_in_process_model(tmp_path, tiny_enron):
    (tmp_path / "study.toml").write_text(tomli_w.dumps(LSTM | {"engine": "simulation"}))
    assert main(["run", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out")]) == 0
    (folder,) = (tmp_path / "out" / "runs").iterdir()
    ours, our_folder = run(tmp_path, LSTM)
    assert_same_model(folder, our_folder, atol=1e-6)
    simulated = RunRecord.load(folder)
    assert simulated.scores.confusion == ours.scores.confusion
    assert simulated.totals.bytes_sent == pytest.approx(ours.totals.bytes_sent, rel=0.01)


def test_masks_noise_and_drop_outs_work_in_flowers_own_runtime(tmp_path):
    study = {
        "data": {"name": "breast-cancer", "clients": 3},
        "model": {"name": "logistic"},
        "rounds": 4,
        "secagg": True,
        "strategy": "fault-tolerant",
        "faults": {"dropout": 0.3},
        "privacy": {"epsilon": 5.0, "repeatable": True},
    }
    (tmp_path / "study.toml").write_text(tomli_w.dumps(study | {"engine": "simulation"}))
    assert main(["run", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out")]) == 0
    (folder,) = (tmp_path / "out" / "runs").iterdir()
    assert RunRecord.load(folder).absences
    assert_same_model(folder, run(tmp_path, study)[1], atol=1e-6)


@pytest.mark.parametrize(
    ("package", "config", "base"),
    [
        (fl_naivebayes, "data.name='digits' set='data.partition=\"dirichlet\"'", BAYES),
        (fl_lstm, "rounds=3 set='model.batch_size=8'", LSTM),
    ],
)
def test_plain_flwr_run_with_its_default_two_nodes(tmp_path, tiny_enron, package, config, base):
    project, out = Path(package.__file__).parent, tmp_path / "out"
    command = ["flwr", "run", project, "--stream", "-c", f"{config} out='{out}'"]
    done = subprocess.run([*OFFLINE, *command], capture_output=True, text=True, timeout=300)
    assert re.search(r"F1 \d+\.\d\d%, in ", done.stdout), done.stdout + done.stderr
    (folder,) = (out / "runs").iterdir()
    assert_same_model(folder, run(tmp_path, base)[1], atol=1e-6)
    assert main(["report", str(out)]) == 0


def test_a_run_ends_when_its_command_is_killed(tmp_path):
    study = {"data": {"name": "digits"}, "model": {"name": "logistic"}, "rounds": 100_000}
    study["strategy"] = "fedavg"  # which does not end early
    (tmp_path / "study.toml").write_text(tomli_w.dumps(study))
    arguments = ["run", tmp_path / "study.toml", "--out", tmp_path / "out"]
    with subprocess.Popen([sys.executable, "-m", "flsuite", *arguments]) as command:
        while command.poll() is None and not list(tmp_path.glob("out/runs/*/progress")):
            time.sleep(0.05)
        (worker,) = psutil.Process(command.pid).children()
        command.kill()
    with contextlib.suppress(psutil.NoSuchProcess):
        while worker.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.05)
    assert not list(tmp_path.glob("out/runs/*/run.json"))

"""Each run has a process, a memory figure and a crash of its own, though imports are shared."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

import flsuite
from flsuite.system.processes import forkserver
from flsuite.system.processes.forkserver import ForkServers

pytestmark = pytest.mark.skipif(not forkserver.AVAILABLE, reason="no fork server here")

STUDY = 'seeds = [0]\ndata.name = "digits"\ndata.clients = 2\nmodel.name = "logistic"\n'
JOBS = """
import os, signal, sys
import numpy as np

def draw():
    print(os.getpid(), np.random.random())
    return 0

def late():
    import wave, colorsys
    return 3

def crash():
    os.kill(os.getpid(), signal.SIGKILL)

def fail():
    raise KeyError("a fault")

def end_server():
    os.kill(os.getppid(), signal.SIGKILL)
    return 0
"""


@pytest.fixture
def call(tmp_path):
    (tmp_path / "jobs.py").write_text(JOBS)
    servers = ForkServers(os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])})
    calls = (
        ("flsuite.system.processes.forkserver:import_all", "jobs", "numpy.random", "not_there"),
    )

    def call(name):
        with (tmp_path / "log").open("wb") as log:
            process = servers.start(calls, (f"jobs:{name}",), log)
        return process.wait(), (tmp_path / "log").read_text(), process.imported

    yield call
    servers.close()


def test_forks_end_each_in_its_own_way_and_share_no_random_numbers(call):
    assert call("crash")[0] == -signal.SIGKILL
    status, log, _ = call("fail")
    assert status == 1
    assert "KeyError: 'a fault'" in log
    status, _, imported = call("late")
    assert status == 3
    assert imported.index("wave") < imported.index("colorsys")
    assert "numpy" not in imported
    one, other = (call("draw")[1].split() for _ in range(2))
    assert len({*one, *other}) == 4
    assert call("end_server")[0] is None
    assert call("draw")[0] is None


def test_a_forked_run_has_the_scores_and_the_memory_of_a_fresh_process(tmp_path, monkeypatch):
    arms = '[[arms]]\nname = "private"\nprivacy.epsilon = 3.0\n[[arms]]\nname = "plain"\n'
    (tmp_path / "both.toml").write_text(f"{STUDY}rounds = 2\n{arms}")
    (tmp_path / "plain.toml").write_text(f"{STUDY}rounds = 2\n")
    private, forked = flsuite.run(tmp_path / "both.toml", tmp_path / "forked")
    monkeypatch.setattr(forkserver, "AVAILABLE", False)
    (fresh,) = flsuite.run(tmp_path / "plain.toml", tmp_path / "fresh")
    assert forked["f1"] == fresh["f1"]
    assert forked["peak_rss_mb"] == pytest.approx(fresh["peak_rss_mb"], rel=0.05)
    assert private["peak_rss_mb"] > 1.2 * forked["peak_rss_mb"]  # it alone holds the accountant


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_a_script_that_has_no_main_guard(tmp_path, how):
    (tmp_path / "study.toml").write_text(f"{STUDY}rounds = 5000")
    (tmp_path / "script.py").write_text(
        "import flsuite, signal\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "print('once', flush=True)\nflsuite.run('study.toml', 'out')"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "script.py"], cwd=tmp_path, **pipes) as script:
        try:
            until(lambda: list(tmp_path.glob("out/runs/*/progress")))
            helpers = psutil.Process(script.pid).children(recursive=True)
        finally:
            script.send_signal(how)
        assert script.stdout.read() == b"once\n"
    assert helpers
    until(lambda: all(map(has_ended, helpers)))
    assert list(tmp_path.glob("out/runs/*/checkpoint.sqlite"))
    assert not list(tmp_path.glob("out/runs/*/run.json"))

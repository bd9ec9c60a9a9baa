"""Runs take turns in a worker, and each still has a crash and a memory figure of its own."""

import signal
import subprocess
import sys
import time

import psutil
import pytest

from flsuite.experiments.runner import run_plan
from flsuite.experiments.study import expand
from flsuite.system.processes.metering import CAN_RESET_PEAK

pytestmark = pytest.mark.slow

STUDY = 'seeds = [0]\ndata.name = "digits"\ndata.clients = 2\nmodel.name = "logistic"\n'
STRATEGY = """
import os, signal, sys, threading
import numpy as np
from flsuite.plugins import FedAvg

class Own(FedAvg):
    pass

if sys.argv[0].endswith("worker.py"):
    print(os.getpid())
    {}
"""
DEEDS = {
    "large": "np.ones(25_000_000)",
    "diverging": "Own.combine = lambda self, total: total['change'] * np.nan",
    "plain": "",
    "dying": "os.kill(os.getpid(), signal.SIGKILL)",
    "lingering": "threading.Thread(target=threading.Event().wait, daemon=True).start()",
    "next": "",
}


@pytest.fixture(scope="module")
def arms(tmp_path_factory):
    """By arm: the record and the log of each seed."""
    folder = tmp_path_factory.mktemp("study")
    study = {"data.name": "digits", "data.clients": 2, "model.name": "logistic", "rounds": 1}
    study["arms"] = [{"name": name, "strategy": f"{name}.py:Own"} for name in DEEDS]
    study["arms"][-1]["seeds"] = [1, 2]
    for name, deed in DEEDS.items():
        (folder / f"{name}.py").write_text(STRATEGY.format(deed))
    results, arms = run_plan(expand(study, {}, folder), "", folder / "out", 1), {}
    for entry in results.entries:
        log = (folder / "out" / "runs" / entry.label.run / "log.txt").read_text()
        arms.setdefault(entry.label.arm, []).append((entry.record, log))
    return arms


def test_a_crash_loses_only_its_run(arms):
    failed = {arm for arm, runs in arms.items() for record, _ in runs if not record.scores}
    assert failed == {"diverging", "dying"}
    assert arms["dying"][0][0].error.startswith("its process ended with status -9")


def test_runs_share_a_process_but_no_globals_or_threads(arms):
    process = {arm: runs[0][1].split()[0] for arm, runs in arms.items() if arm != "dying"}
    assert process["large"] == process["diverging"] == process["plain"]
    assert process["plain"] != process["lingering"] != process["next"]
    assert arms["next"][1][1] == arms["next"][0][1]  # which has run the file anew


@pytest.mark.skipif(not CAN_RESET_PEAK, reason="each arm then has a fresh process")
def test_a_memory_figure_is_that_of_a_fresh_process_or_there_is_none(arms):
    peaks = {
        arm: [r.totals and r.totals.peak_rss_mb for r, _ in runs] for arm, runs in arms.items()
    }
    (large,), (after_it,), (fresh, later_seed) = peaks["large"], peaks["plain"], peaks["next"]
    assert large > fresh + 150
    assert after_it == pytest.approx(fresh, rel=0.05)
    assert later_seed is None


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


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such signals")
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_a_script_that_has_no_main_guard(tmp_path, how):
    (tmp_path / "study.toml").write_text(f'{STUDY}strategy = "fedavg"\nrounds = 5000')
    (tmp_path / "script.py").write_text(
        "import flsuite, signal\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "print('once', flush=True)\nflsuite.run('study.toml', 'out')"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "script.py"], cwd=tmp_path, **pipes) as script:
        try:
            until(lambda: list(tmp_path.glob("out/runs/*/checkpoint.sqlite")))
            helpers = psutil.Process(script.pid).children(recursive=True)
        finally:
            script.send_signal(how)
        assert script.stdout.read() == b"once\n"
    assert helpers
    until(lambda: all(map(has_ended, helpers)))
    assert list(tmp_path.glob("out/runs/*/checkpoint.sqlite"))
    assert not list(tmp_path.glob("out/runs/*/run.json"))


def test_a_process_whose_exit_hangs_still_ends_after_sigterm():
    script = (
        "import signal, threading\n"
        "from flsuite.system.processes.children import exit_on_sigterm\n"
        "exit_on_sigterm(within_s=1)\n"
        "try:\n    signal.raise_signal(signal.SIGTERM)\n"
        "finally:\n    threading.Event().wait()\n"
    )
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == -signal.SIGALRM

"""`ray.address`. Ray starts only inside `flsuite offline`, which also ends it."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest
import tomli_w
from runs import assert_same_model, run, settings_of

from flclassificationdata.errors import InputError, RefusalError
from flclassificationdata.resolve import data_digest
from flsuite.flower.engines import cluster
from flsuite.store.identity import run_name
from flsuite.store.ledgers import ledgers_of
from flsuite.store.records import run_folder

STUDY = {
    "data": {"name": "digits", "clients": 9},
    "model": {"name": "logistic"},
    "strategy": "scaffold",  # a site's memory must follow it from one worker to the other
    "rounds": 5,
}
SIMULATED = STUDY | {"engine": "simulation"}


@pytest.fixture
def nobody():
    """A port of this test's own, on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def test_a_cluster_needs_consent_to_rays_requests_and_must_answer(monkeypatch, nobody):
    monkeypatch.delenv("FLSUITE_ALLOW_RAY_NETWORK", raising=False)
    monkeypatch.setattr(cluster, "is_confined", lambda: False)
    with pytest.raises(InputError, match="set FLSUITE_ALLOW_RAY_NETWORK=1"):
        cluster.check_reach(nobody)
    monkeypatch.setattr(cluster, "is_confined", lambda: True)
    with pytest.raises(InputError, match=f"no Ray cluster answers at ray.address {nobody}"):
        cluster.check_reach(nobody)


@pytest.mark.parametrize("address", ["auto", "head", "ray://head:10001", "head:99999", ":6379"])
def test_an_address_is_a_host_and_a_port(address):
    with pytest.raises(InputError, match="HOST:PORT"):
        settings_of(SIMULATED, ray={"address": address})


def test_a_machine_that_does_not_see_this_very_run_refuses(tmp_path, nobody):
    alone = settings_of(SIMULATED)
    run_folder(tmp_path, run_name(alone, data_digest(alone.data))).mkdir(parents=True)
    joined = settings_of(SIMULATED, ray={"address": nobody})
    cluster.check_machine(joined, tmp_path)  # the address is no part of the run's identity
    for settings, results in ((joined, tmp_path / "own"), (settings_of(STUDY, seed=1), tmp_path)):
        with pytest.raises(RefusalError, match="does not find this run"):
            cluster.check_machine(settings, results)


def test_a_machine_that_does_not_share_the_ledgers_refuses(tmp_path, nobody, monkeypatch):
    joined = settings_of(SIMULATED, ray={"address": nobody})
    run_folder(tmp_path, run_name(joined, data_digest(joined.data))).mkdir(parents=True)
    cluster.check_machine(joined, tmp_path)
    shared = ledgers_of(tmp_path)
    with monkeypatch.context() as other_machine:
        other_machine.setattr("flsuite.store.ledgers.root", lambda: tmp_path / "own-state")
        for _ in range(2):
            with pytest.raises(RefusalError, match="set XDG_STATE_HOME to one shared folder"):
                cluster.check_machine(joined, tmp_path)
    assert ledgers_of(tmp_path) == shared


@pytest.mark.slow
@pytest.mark.cluster
def test_two_ray_nodes_give_the_in_process_model(tmp_path, monkeypatch, ray_installed):
    monkeypatch.delenv("FLSUITE_ALLOW_RAY_NETWORK", raising=False)
    (study := tmp_path / "study.toml").write_text(tomli_w.dumps(STUDY))
    script = Path(__file__).parents[1] / "two_ray_nodes.py"
    command = [sys.executable, "-m", "flsuite", "offline", sys.executable, script, study, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "2 nodes served" in done.stdout
    (folder,) = (tmp_path / "runs").iterdir()
    assert_same_model(folder, run(tmp_path, STUDY)[1], atol=0)

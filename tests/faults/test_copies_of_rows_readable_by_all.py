"""Caches, ledgers and keys are their owner's alone, and none lies in a results folder."""

import os

import numpy as np
import pytest
import tomli_w
from promises.stored import command, parameters, restore

from flclassificationdata.storage.cache import cached
from flsuite.experiments.given_arrays import saved_arrays

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")

STUDY = {
    "data": {"name": "digits", "clients": 3},
    "model": {"name": "logistic"},
    "privacy": {"epsilon": 1.0, "noise": "shared"},
    "secagg": "pairwise",
    "rounds": 2,
}


@pytest.fixture(autouse=True)
def _careless_user(tmp_path, monkeypatch):
    monkeypatch.setenv("FLSUITE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    before = os.umask(0)
    yield
    os.umask(before)


def modes(*paths):
    return {(path.is_dir(), path.stat().st_mode & 0o777) for path in paths}


def secrets_in(folder):
    """By their content, whatever they are called."""
    marks = (b"PRIVATE KEY", b"CREATE TABLE answers", b"nonce TEXT")
    files = (path for path in folder.rglob("*") if path.is_file())
    return [path for path in files if any(mark in path.read_bytes() for mark in marks)]


def test_a_new_cache_is_closed(tmp_path):
    cached("rows", 1, lambda: ({}, {"x": np.arange(3)}))
    cache = tmp_path / "cache"
    assert modes(cache, *cache.rglob("*")) == {(True, 0o700), (False, 0o600)}


def test_an_open_cache_is_closed_but_not_the_shared_folder_that_it_is_in(tmp_path):
    shared = tmp_path / "cache"
    (old := shared / "data-0123456789ab" / "table-1").mkdir(parents=True)
    (old / "x.npy").write_bytes(b"rows")
    (other := shared / "data-of-someone-else").mkdir()
    cached("rows", 1, lambda: ({}, {}))
    assert modes(old.parent, old, old / "x.npy") == {(True, 0o700), (False, 0o600)}
    assert modes(shared, other) == {(True, 0o777)}


def test_arrays_from_python_are_saved_for_their_owner_alone(tmp_path):
    for _ in range(2):
        with saved_arrays({"x": np.eye(4), "y": np.arange(4) % 2}, tmp_path) as path:
            assert modes(path) == {(False, 0o600)}
        path.chmod(0o644)  # as an earlier release left it


@pytest.mark.slow
def test_a_private_study_leaves_no_key_or_ledger_in_its_folder(tmp_path):
    (study := tmp_path / "study.toml").write_text(tomli_w.dumps(STUDY))
    out = tmp_path / "out"
    assert command("run", study, "--out", out) == 0
    assert not secrets_in(out)
    kept = secrets_in(tmp_path / "state")
    assert [path.stem for path in kept] == [run.name for run in (out / "runs").iterdir()]
    (own,) = (tmp_path / "state/flsuite/experiments").iterdir()
    assert all(path.is_relative_to(own) for path in kept)
    assert modes(own) == {(True, 0o700)}

    # The ledgers follow the folder, so a run that is redone releases nothing new.
    (model,) = out.rename(moved := tmp_path / "moved").glob("runs/*/model.npz")
    first = parameters(model)
    model.unlink()
    assert command("run", study, "--out", moved) == 0
    np.testing.assert_equal(parameters(model), first)


def test_a_report_takes_the_ledgers_out_of_a_released_folder(tmp_path):
    out = restore("results", tmp_path)
    before = {path.name: path.read_bytes() for path in secrets_in(out)}
    assert command("report", out) == 0
    assert before
    assert not secrets_in(out)
    assert not (out / "ledgers").exists()
    assert {path.name: path.read_bytes() for path in secrets_in(tmp_path / "state")} == before

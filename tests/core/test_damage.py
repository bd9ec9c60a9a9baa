"""Damaged results are redone, and a full disk is named."""

import errno
import json
import os
import shutil
from collections import namedtuple

import numpy as np
import pytest
from runs import BAYES, parameters, run

from flclassificationdata.errors import InputError
from flsuite.cli.parser import main
from flsuite.store.records import RunRecord, is_done
from flsuite.system.files.npz import read_archive, write_archive

STUDY = 'seeds = [0]\nrounds = 2\ndata.name = "digits"\ndata.clients = 2\nmodel.name = "logistic"\n'


@pytest.fixture
def study(tmp_path, capsys):
    (tmp_path / "study.toml").write_text(STUDY)
    command = ["run", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out")]
    return lambda *more: (main([*command, *more]), capsys.readouterr().err)


@pytest.fixture
def workers_die(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import os; os._exit(9)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))


@pytest.mark.parametrize("name", ["run.json", "model.npz"])
def test_a_file_that_is_cut_or_overwritten_anywhere_is_noticed(tmp_path, name):
    folder = run(tmp_path, BAYES)[1]
    path, rng = folder / name, np.random.default_rng(0)
    whole, model = path.read_bytes(), parameters(folder)
    for start in [
        0,
        *rng.integers(len(whole) - 8, size=40),
        *range(len(whole) - 300, len(whole), 9),
    ]:
        for damaged in (whole[:start], whole[:start] + b"\xff" * 8 + whole[start + 8 :]):
            path.write_bytes(damaged)
            notes = []
            if is_done(folder, notes.append):  # a ZIP file has fields that nothing reads
                assert name == "model.npz"
                np.testing.assert_equal(parameters(folder), model)
            else:
                assert str(path) in notes[0]


def test_a_vertical_model_needs_the_parts_that_are_not_at_real_sites(tmp_path):
    folder = run(tmp_path, BAYES)[1]
    header = {"format": 1, "parties": ["a", "b"], "at_sites": False}
    write_archive(folder / "model.npz", header, {})
    for number in range(2):
        assert not is_done(folder)
        write_archive(folder / f"part-{number}.npz", {"format": 1}, {})
    assert is_done(folder)
    (folder / "part-1.npz").write_bytes(bytes(100))
    assert not is_done(folder)
    write_archive(folder / "model.npz", header | {"at_sites": True}, {})
    assert is_done(folder)


def test_a_later_format_is_refused_and_not_taken_for_damage(tmp_path):
    folder = run(tmp_path, BAYES)[1]
    header, arrays = read_archive(folder / "model.npz", 98)
    write_archive(folder / "model.npz", header | {"format": 99}, arrays)
    with pytest.raises(InputError, match=r"model\.npz has format 99: upgrade flsuite"):
        is_done(folder)
    (folder / "run.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match=r"run\.json has format 99: upgrade flsuite"):
        is_done(folder)


@pytest.mark.slow
def test_a_damaged_private_run_is_redone_from_the_answers_that_were_paid_for(study, tmp_path):
    assert study("--set", "privacy.epsilon=1.0")[0] == 0
    (folder,) = tmp_path.glob("out/runs/*")
    before = parameters(folder)
    (folder / "model.npz").write_bytes(bytes(100))
    status, err = study("--set", "privacy.epsilon=1.0")
    assert status == 0
    assert "damaged, so its run is done again" in err
    assert "complete already" not in err
    np.testing.assert_equal(parameters(folder), before)


def test_a_run_that_fails_on_a_full_disk_names_it(study, tmp_path, monkeypatch, workers_die):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(0))
    status, err = study()
    assert status == 1
    assert f"{tmp_path / 'out'} is full" in err


def test_an_error_in_recording_a_dead_worker_is_told_as_it_is(study, monkeypatch, workers_die):
    def save(record, folder):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    monkeypatch.setattr(RunRecord, "save", save)
    status, err = study()
    assert status == 1
    assert os.strerror(errno.EIO) in err

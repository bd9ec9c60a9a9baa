import os
import resource
import sqlite3
import subprocess
from contextlib import closing
from types import SimpleNamespace

import pytest
import tomli_w
from federation import FLSUITE, only_run, rounds_done, until
from runs import assert_same_model, run, settings_of

from flclassificationdata.errors import RunError
from flclassificationdata.seeds import stream
from flsuite.cli.parser import main
from flsuite.experiments.launch import execute
from flsuite.server import checkpoint
from flsuite.server.closing import Closing
from flsuite.site.answering import training_rows
from flsuite.site.ledger import database
from flsuite.store.ledgers import ledgers_of
from flsuite.system.files.sqlite import Journal

STUDY = {"data": {"name": "digits", "clients": 3}, "model": {"name": "logistic"}, "rounds": 6}
FOREST = {"data": {"name": "digits"}, "model": {"name": "forest", "trees": 3, "depth": 4}}
PRIVATE = {"epsilon": 2.0, "repeatable": True}
SLOW = """
import os, time
from flsuite.plugins import FedAvg

class Slow(FedAvg):
    def correction(self, question, site):
        time.sleep(float(os.environ.get("SLOW", 0)))
"""


def break_off(monkeypatch, settings, out, number):
    """Stop the run once the sites have answered this round, before its checkpoint."""
    save = checkpoint.Checkpoint.save

    def failing(self, reached, *rest):
        if reached == number:
            raise KeyboardInterrupt
        save(self, reached, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint.Checkpoint, "save", failing)
        with pytest.raises(KeyboardInterrupt):
            execute(settings, out, 2)


def figures(record):
    return [(entry.round, entry.scores, entry.coefficients) for entry in record.rounds]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("study", "number"),
    [
        (STUDY, 1),
        (STUDY | {"strategy": "fedavgm", "secagg": True}, 4),
        (STUDY | {"strategy": "fault-tolerant", "faults": {"dropout": 0.5}}, 6),
        (FOREST, 3),
        (STUDY | {"strategy": "newton", "data": {"name": "breast-cancer"}}, 3),
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, monkeypatch, study, number):
    break_off(monkeypatch, settings_of(study), tmp_path / "out", number)
    execute(settings_of(study), tmp_path / "out", 2)
    (record, folder), (whole, whole_folder) = only_run(tmp_path / "out"), run(tmp_path, study)
    assert record.resumed == [number - 1]
    assert_same_model(folder, whole_folder)
    assert (figures(record), record.absences) == (figures(whole), whole.absences)
    assert record.fit == whole.fit
    kept = {path.name for path in folder.iterdir()} - {"coefficients.csv"}
    assert kept == {"run.json", "model.npz"}


@pytest.mark.parametrize(("number", "first"), [(3, 4), (5, 5)], ids=["in ledgers", "pooled"])
def test_a_resumed_private_run_redraws_no_noise_that_was_stored_or_shown(
    tmp_path, monkeypatch, number, first
):
    settings, drawn = settings_of(STUDY, privacy={"epsilon": 2.0}), []
    break_off(monkeypatch, settings, tmp_path, number)
    assert only_run(tmp_path)[0].rounds[-1].round == number - 1
    monkeypatch.setattr(training_rows, "stream", lambda *key: drawn.append(key) or stream(*key))
    execute(settings, tmp_path, 2)
    assert sorted({key[-1] for key in drawn}) == list(range(first, 7))


@pytest.mark.slow
@pytest.mark.parametrize("changes", [{"privacy": PRIVATE}, {"strategy": "scaffold"}])
def test_a_kill_takes_the_ledgers_back_to_the_checkpoint(tmp_path, monkeypatch, changes):
    """Every answer is too large to keep, so a ledger that was ahead would refuse."""
    settings, save = settings_of(STUDY, **changes), checkpoint.Checkpoint.save
    monkeypatch.setattr(database, "_LARGE", 0)

    def killed(self, number, *rest):
        monkeypatch.setattr(checkpoint, "_EVERY_S", -1 if number == 2 else 1e9)
        save(self, number, *rest)
        if number == 6:
            self._journal.close()

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint.Checkpoint, "save", killed)
        with pytest.raises(RunError, match="cannot keep"):
            execute(settings, tmp_path / "out", 1)
    failed, folder = only_run(tmp_path / "out")
    assert [entry.round for entry in failed.rounds] == [1, 2]
    assert {path.name for path in folder.iterdir()} == {"run.json"}
    execute(settings, tmp_path / "out", 1)
    assert only_run(tmp_path / "out")[0].resumed == [2]
    assert_same_model(folder, run(tmp_path, STUDY, **changes)[1])
    journals = list(ledgers_of(tmp_path / "out").glob("runs/*"))
    assert len(journals) == ("privacy" in changes)


@pytest.mark.slow
@pytest.mark.parametrize("privacy", [{"noise": "site"}, {"noise": "shared"}, {"unit": "client"}])
def test_a_private_run_that_is_redone_draws_no_new_noise(tmp_path, privacy):
    more = {"cohort": 2} if "unit" in privacy else {"privacy.scores": "noisy"}
    changes = {"privacy": {"epsilon": 2.0} | privacy} | more
    first, folder = run(tmp_path, STUDY, **changes)
    published = folder.rename(tmp_path / "published")
    execute(settings_of(STUDY, **changes), folder.parents[1], 1)
    assert_same_model(folder, published)
    assert only_run(folder.parents[1])[0].scores == first.scores


def test_noisy_scores_that_the_journal_has_lost_are_not_in_the_record(tmp_path, monkeypatch):
    """The run that goes on draws them anew."""
    score = Closing.score

    def lost(*arguments, **keys):
        score(*arguments, **keys)
        Journal.shared.close()

    monkeypatch.setattr(checkpoint, "_EVERY_S", -1)
    monkeypatch.setattr(Closing, "score", lost)
    with pytest.raises(RunError, match="cannot keep"):
        execute(settings_of(STUDY, privacy={"epsilon": 2.0, "scores": "noisy"}), tmp_path, 1)
    assert [entry.scores for entry in only_run(tmp_path)[0].rounds] == [None] * 6


@pytest.mark.slow
def test_the_same_command_goes_on_after_kill_9_and_keeps_a_second_out(tmp_path, capsys):
    (tmp_path / "slow.py").write_text(SLOW)
    study, out = STUDY | {"rounds": 100, "strategy": f"{tmp_path}/slow.py:Slow"}, tmp_path / "out"
    (tmp_path / "study.toml").write_text(tomli_w.dumps(study))
    arguments = ["run", str(tmp_path / "study.toml"), "--out", str(out)]
    with subprocess.Popen(
        [*FLSUITE, *arguments, "--cores=1"], env=os.environ | {"SLOW": "0.1"}
    ) as command:
        until(lambda: rounds_done(out) >= 8, command)
        assert main(arguments) == 2
        command.kill()
    assert "another flsuite command" in capsys.readouterr().err
    assert main(arguments) == 0
    record, folder = only_run(out)
    assert record.resumed[0] >= 1
    assert_same_model(folder, run(tmp_path, study)[1])


@pytest.mark.slow
def test_a_full_disk_fails_a_private_run_and_nothing_tells_of_the_noise_that_is_lost(tmp_path):
    study, out = STUDY | {"rounds": 20, "privacy": {"epsilon": 2.0}}, tmp_path / "out"
    run(tmp_path, study)  # fills the cache
    (tmp_path / "study.toml").write_text(tomli_w.dumps(study))
    arguments = ["run", str(tmp_path / "study.toml"), "--out", str(out)]

    def no_file_grows_far():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    done = subprocess.run([*FLSUITE, *arguments], capture_output=True, preexec_fn=no_file_grows_far)
    assert done.returncode == 1
    assert b"cannot keep the checkpoint" in done.stderr
    assert b"Traceback" not in done.stderr
    failed, folder = only_run(out)
    assert not (folder / "model.npz").exists()
    assert main(arguments) == 0
    assert only_run(out)[0].resumed == [entry.round for entry in failed.rounds[-1:]]


def test_a_checkpoint_is_refused_if_it_is_newer_damaged_in_use_or_of_other_data(
    tmp_path, monkeypatch
):
    settings = settings_of(STUDY)
    break_off(monkeypatch, settings, tmp_path, 3)
    (path,) = tmp_path.glob(f"runs/*/{checkpoint.FILE_NAME}")
    with checkpoint.Checkpoint(path.parent, {"site-2": "other"}, durable=False) as held:
        with pytest.raises(RunError, match="the data of site-2 has changed"):
            held.restore(SimpleNamespace(rounds=[]))
        with pytest.raises(RunError, match="locked"):
            execute(settings, tmp_path, 2)
    with closing(sqlite3.connect(path)) as book:
        book.execute("PRAGMA user_version = 99")
    # The error is kept, so that no garbage collection can release a lock that was left behind.
    with pytest.raises(RunError, match="upgrade flsuite") as _kept:
        execute(settings, tmp_path, 2)
    path.write_bytes(b"no database" * 100)
    with pytest.raises(RunError, match="is damaged"):
        execute(settings, tmp_path, 2)

import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from flclassificationdata.errors import InputError
from flsuite.store import ledgers
from flsuite.store.ledgers import ledgers_of
from flsuite.store.results import exclusive


@pytest.fixture
def out(tmp_path, monkeypatch):
    monkeypatch.setattr(ledgers, "root", lambda: tmp_path / "state")
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


def write(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(Path(name).name)


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("[!.]*") if path.is_file()}


def another_study(out, days, monkeypatch):
    now = time.time() + days * 86_400
    with monkeypatch.context() as patch:
        patch.setattr(ledgers.time, "time", lambda: now)
        ledgers.tidy(out.with_name("another"))


def test_they_follow_a_moved_folder_and_are_fresh_for_a_new_one(out):
    first = ledgers_of(out)
    assert not first.is_relative_to(out)
    moved = out.rename(out.with_name("moved"))
    assert ledgers_of(moved) == first
    second = ledgers_of(out)
    for path in out.glob("[!.]*"):  # as `rm out/*` does
        path.unlink()
    assert len({first, second, ledgers_of(out)}) == 3


@pytest.mark.slow
def test_processes_that_ask_at_once_get_one_folder(tmp_path):
    ask = "import pathlib, sys; from flsuite.store.ledgers import ledgers_of; print(flush=True); "
    ask += "input(); print([str(ledgers_of(pathlib.Path(sys.argv[1], str(n)))) for n in range(20)])"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    askers = [subprocess.Popen([sys.executable, "-c", ask, tmp_path], **pipes) for _ in range(3)]
    for asker in askers:
        asker.stdout.readline()
    for asker in askers:
        asker.stdin.write(b"\n")
    expected = {asker.communicate()[0].decode().strip() for asker in askers}
    assert expected == {str([str(ledgers_of(tmp_path / str(n))) for n in range(20)])}


def test_all_that_a_release_kept_moves_and_the_users_own_files_stay(out):
    kept = ["a.sqlite", "a.sqlite-journal", "a.masks/identity.key", "b/lock", "b/cache/x.npy"]
    party, own = f"parties/0/{'e' * 32}/key.safetensors", ["parties/1/bank.csv", "ledgers/2020.csv"]
    write(out, *(f"ledgers/{name}" for name in kept), party, *own)
    with exclusive(out):
        assert files_in(out) == {*own, ledgers.ID_FILE}
    assert files_in(ledgers_of(out)) == {*kept, party}
    assert all((ledgers_of(out) / name).read_text() == Path(name).name for name in kept)


def test_a_move_that_was_cut_off_goes_on(out, monkeypatch):
    kept = {"b/ledger.sqlite", "b/model.npz", "b/sums.sqlite"}
    write(out / "ledgers", *kept)
    copy, turns = shutil.copyfileobj, iter(range(2))
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copyfileobj", lambda *files: (next(turns), copy(*files)))
        with pytest.raises(StopIteration):
            ledgers_of(out)
    assert files_in(ledgers_of(out)) == kept
    assert files_in(out) == {ledgers.ID_FILE}


def test_they_go_a_month_after_their_folder_and_its_copies(out, monkeypatch):
    own, copy = ledgers_of(out), out.with_name("copy")
    assert ledgers_of(shutil.copytree(out, copy)) == own
    shutil.rmtree(copy)
    for days in (0, 400):
        another_study(out, days, monkeypatch)
    shutil.rmtree(out)
    for days in (0, 29):
        another_study(out, days, monkeypatch)
    assert own.exists()
    another_study(out, 31, monkeypatch)
    assert not own.exists()


def test_a_study_that_needs_none_gets_none(out):
    with exclusive(out):
        assert not files_in(out)
    assert not ledgers.root().exists()


def test_unfinished_runs_without_their_ledgers_are_named(out, caplog):
    shutil.rmtree(ledgers_of(out))
    ledgers.tidy(out)
    assert not caplog.text
    write(out, "runs/a/checkpoint.sqlite")
    ledgers.tidy(out)
    assert "would go on with new noise" in caplog.text


def test_a_bad_id_and_a_state_folder_that_cannot_be_made_are_named(out):
    ledgers.root().touch()
    with pytest.raises(InputError, match="XDG_STATE_HOME"):
        ledgers_of(out)
    (out / ledgers.ID_FILE).write_text('{"format": 1, "id": "../out"}')
    with pytest.raises(InputError, match="damaged"):
        ledgers_of(out)

"""What Windows does differently, as far as it can be imitated on any system."""

import errno
import io
import math
import os
import subprocess
import sys
import time
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace
from urllib.parse import quote

import pytest
import runs
from hypothesis import example, given
from hypothesis import strategies as st

from flclassificationdata.readers.tables.recognition import tables_in
from flclassificationdata.storage import windows
from flclassificationdata.storage.files import atomic_write
from flsuite.cli.parser import main
from flsuite.experiments import pool
from flsuite.system import shell
from flsuite.system.processes import metering

TICK = 1 / 64

# The libraries are loaded first, since they choose by the real system.
WITHOUT_POSIX = """
import os, signal, sys
import filelock, joblib, platformdirs, psutil, scipy.stats, sklearn.datasets, flwr.serverapp
sys.modules.update(dict.fromkeys(["fcntl", "resource", "pwd", "grp", "termios"]))
for name in ["fork", "getuid", "geteuid", "killpg", "setsid", "chown", "symlink", "waitid"]:
    delattr(os, name)
for name in ["SIGKILL", "SIGCHLD", "SIGHUP", "SIGPIPE", "SIGALRM", "pthread_sigmask"]:
    delattr(signal, name)
import runpy
runpy.run_module(sys.argv.pop(1), run_name="__main__")
"""


@pytest.fixture
def on_windows(monkeypatch):
    monkeypatch.setattr(windows, "WINDOWS", True)
    monkeypatch.setattr(shell, "WINDOWS", True)


@pytest.mark.slow
def test_a_study_runs_without_forks_and_prints_through_cp1252(tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "CAN_RESET_PEAK", False)
    monkeypatch.setattr(pool, "PYTHON", [sys.executable, "-c", WITHOUT_POSIX])
    streams = {name: io.TextIOWrapper(io.BytesIO(), "cp1252") for name in ("stdout", "stderr")}
    for name, stream in streams.items():
        monkeypatch.setattr(sys, name, stream)
    study, out = tmp_path / "study.toml", tmp_path / "結果"
    keys = 'seeds = [0]\ndata.name = "digits"\nmodel.name = "naive-bayes"\nsecagg = "pairwise"\n'
    study.write_text(f'{keys}[[arms]]\nname = "ε = 1"\nprivacy.epsilon = 1\n', encoding="utf-8")
    status = main(["run", str(study), "--out", str(out)])
    sys.stderr.flush()
    printed, notes = (stream.buffer.getvalue().decode() for stream in streams.values())
    assert status == 0, notes
    assert "ε = 1" in printed
    assert "ε = 1" in notes
    assert str(out) in printed


@pytest.mark.slow
def test_names_with_umlauts_give_a_report_in_an_ascii_locale(tmp_path):
    rows = (f"Zürich,{n % 7 + n % 2},{'jä' if n % 2 else 'nö'}" for n in range(80))
    (tmp_path / "größen.csv").write_text("\n".join(["ort,größe,label", *rows]), "utf-8")
    keys = 'seeds = [0]\nmode = "local"\nmodel.name = "naive-bayes"\n'
    (tmp_path / "s.toml").write_text(f'{keys}data.path = "größen.csv"\ndata.site = "ort"', "utf-8")
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "flsuite", "run", "s.toml", "--out", "übersicht"]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "übersicht" in done.stdout.decode()
    assert "Zürich" in (tmp_path / "übersicht" / "report.html").read_text("utf-8")
    assert len(list(tmp_path.glob("übersicht/latest/*Zürich/model.npz"))) == 1


@given(st.floats(0, 1), st.floats(1e-5, 1), st.floats(0, 1))
@example(0.001, 0.002, 0.0)
def test_cpu_time_counted_in_ticks_is_never_none(before, busy, waiting):
    ticks = iter(math.floor(at / TICK) * TICK for at in (before, before + busy))
    clock = iter([0.0, busy + waiting])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(metering, "_TICK_S", TICK)
        clocks = SimpleNamespace(thread_time=ticks.__next__, perf_counter=clock.__next__)
        patch.setattr(metering, "time", clocks)
        with metering.CpuTimer() as timer:
            pass
        assert "15.6 ms" in metering.methods("inprocess", vertical=False)["train_cpu_s"]
    assert timer.seconds > 0
    assert timer.seconds == pytest.approx(
        busy, abs=TICK if busy + waiting >= TICK else waiting + 1e-9
    )


def test_a_run_ends_well_while_its_progress_is_being_read(tmp_path, monkeypatch):
    def unlink(path, missing_ok=False, unlink=Path.unlink):
        if path.name == "progress":
            raise PermissionError(errno.EACCES, "it is being used by another process")
        unlink(path, missing_ok)

    monkeypatch.setattr(Path, "unlink", unlink)
    assert runs.run(tmp_path, runs.BAYES)[0].status == "complete"


@pytest.mark.parametrize("held_s", [0.2, 60])
def test_a_file_that_another_program_holds(held_s, on_windows, tmp_path, monkeypatch):
    waits = []

    def replace(new, path, replace=Path.replace):
        if sum(waits) < held_s:
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(new, path)

    monkeypatch.setattr(Path, "replace", replace)
    monkeypatch.setattr(time, "sleep", waits.append)
    (path := tmp_path / "summary.csv").write_bytes(b"old")
    if held_s < 1:
        with atomic_write(path) as file:
            file.write(b"new")
    else:
        with pytest.raises(OSError, match="open in another program"), atomic_write(path) as file:
            file.write(b"new")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"new" if held_s < 1 else b"old"]


@given(st.lists(st.text(min_size=1, max_size=99), unique=True))
@example(["AUX", "con", "nul.x", "Com1", "%41UX", 'a:b*"?', "院" * 40 + "1", "院" * 40 + "2"])
def test_any_site_has_a_file_of_its_own(sites):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(windows, "WINDOWS", True)
        names = [f"{windows.file_stem(site)}.npz" for site in sites]
    assert len(set(names)) == len(sites)
    for name in names:
        assert not PureWindowsPath(name).is_reserved()
        assert name.isprintable()
        assert set(name).isdisjoint('<>:"/\\|?*')
        assert len(name) < 70


@pytest.mark.skipif(windows.WINDOWS, reason="the first release's names did not work there")
def test_a_ledger_keeps_its_name_wherever_that_was_possible(tmp_path):
    for site in ("aux", "St. Mary's", "x" * 240):
        assert windows.file_stem(site) == quote(site, safe="")
    (tmp_path / f"{windows.file_stem('院' * 40)}.sqlite-journal").touch()


def test_wildcards_are_expanded_as_other_shells_do(on_windows, tmp_path, capsys):
    (folder := tmp_path / "wards [2024]").mkdir()
    files = [folder / name for name in ("a.csv", "b.csv", "notes.txt")]
    for file in files:
        file.touch()
    assert shell.with_wildcards_expanded([folder / "*.csv", files[2]]) == files
    assert shell.with_wildcards_expanded(folder / "a.c?v") == files[0]
    for pattern, cause in {"*.csv": "matches both", "*.npz": "no file matches"}.items():
        assert main(["predict", str(folder / pattern), "-"]) == 2
        assert cause in capsys.readouterr().err


def test_a_suggested_command_is_quoted_for_cmd(on_windows):
    assert shell.quoted(PureWindowsPath("C:/out/runs/a-1")) == r"C:\out\runs\a-1"
    assert shell.quoted(PureWindowsPath("My results/a&b")) == r'"My results\a&b"'


def test_a_workbook_that_is_open_in_excel_is_read_once(tmp_path):
    (table := tmp_path / "north.csv").write_text("a,b\n1,2\n")
    (tmp_path / "~$north.xlsx").write_bytes(b"\x05owner")
    assert tables_in(tmp_path) == ([table], [])

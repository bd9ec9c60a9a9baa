import ast
import errno
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

from flclassificationdata.errors import InputError, RunError
from flclassificationdata.storage import cache
from flclassificationdata.storage.files import atomic_write


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FLSUITE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def numbers(inputs, builds):
    def build():
        builds.append(inputs)
        return {"inputs": inputs}, {"numbers": np.arange(1000)}

    return cache.cached("numbers", inputs, build)


def test_an_entry_is_built_once_for_its_inputs_and_code(monkeypatch):
    builds = []
    numbers(1, builds).arrays["numbers"][:] = 0  # stays private to this reader
    assert numbers(1, builds).arrays["numbers"].tolist() == list(range(1000))
    assert numbers(2, builds).meta == {"inputs": 2}
    monkeypatch.setattr(cache, "code_digest", lambda: "other code")
    numbers(1, builds)
    assert builds == [1, 2, 1]


DAMAGE = {
    "emptied": lambda data: b"",
    "cut short": lambda data: data[: len(data) // 2],
    "zeros": lambda data: data[:-20] + bytes(18) + data[-2:],
    "other JSON": lambda data: b"[1, 2]",
    "removed": None,
}


@pytest.mark.parametrize(
    ("name", "damage"),
    [(name, damage) for name in ("numbers.npy", "entry.json") for damage in DAMAGE][:-1],
)
def test_a_damaged_entry_is_rebuilt_with_one_note(folder, caplog, name, damage):
    builds = []
    numbers(1, builds)
    (path,) = folder.rglob(name)
    if damage == "removed":
        path.unlink()
    else:
        path.write_bytes(DAMAGE[damage](path.read_bytes()))
    for _ in range(2):
        assert numbers(1, builds).arrays["numbers"].tolist() == list(range(1000))
    assert builds == [1, 1]
    assert caplog.messages == [f"The cache file {path} is damaged. Rebuilding it."]


def test_no_changed_bit_of_the_index_goes_unnoticed(folder):
    numbers(1, [])
    (path,) = folder.rglob("entry.json")
    whole = path.read_bytes()
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        builds = []
        assert (numbers(1, builds).meta, builds) == ({"inputs": 1}, [1])


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's memory maps")
def test_the_check_touches_no_mapped_page(folder):
    entry = cache.cached("large", 0, lambda: ({}, {"x": np.ones(2**18)}))
    maps = psutil.Process().memory_maps()
    assert [m.rss for m in maps if m.path.startswith(str(folder))] == [0]
    assert entry.arrays["x"].sum() == 2**18


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EDQUOT])
def test_a_full_disk_is_named_and_is_not_bad_input(folder, tmp_path, monkeypatch, code):
    def full(*args, **options):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(RunError, match="out is full"), atomic_write(tmp_path / "out" / "a"):
        pass
    with pytest.raises(RunError, match=r"cache.* is full.*FLSUITE_CACHE"):
        numbers(1, [])
    assert [path for path in tmp_path.rglob("*.*") if path.suffix != ".lock"] == []
    monkeypatch.setattr(Path, "mkdir", full)
    with pytest.raises(RunError, match=r"cache.* is full"):
        numbers(1, [])


def test_every_library_that_shapes_the_rows_is_in_the_key():
    imported = set()
    for path in Path(cache.__file__).parents[1].rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    no_effect = {"filelock", "joblib", "platformdirs", "psutil", "pydantic"}
    no_effect |= {"huggingface_hub"}  # the files that it fetches are hashed
    imported -= {"flclassificationdata", *sys.stdlib_module_names, *no_effect}
    packages = {"PIL": "pillow", "bs4": "beautifulsoup4", "sklearn": "scikit-learn"}
    assert {packages.get(name, name) for name in imported} <= set(cache._LIBRARIES)


def test_a_build_that_fails_halfway_leaves_no_entry():
    with pytest.raises(ValueError, match="pickle"):
        cache.cached("numbers", 1, lambda: ({}, {"a": np.ones(1), "b": np.array([None])}))
    assert list(numbers(1, []).arrays) == ["numbers"]


RACER = """
import sys, time
from flclassificationdata.storage.cache import cached
def build():
    print("built")
    time.sleep(0.5)
    return {}, {}
print("ready", flush=True)
sys.stdin.read()
cached("race", 0, build)
"""


@pytest.mark.slow
def test_racing_processes_build_once():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", RACER]
    with subprocess.Popen(command, **pipes) as one, subprocess.Popen(command, **pipes) as other:
        assert one.stdout.readline() == other.stdout.readline() == "ready\n"
        one.stdin.close()
        other.stdin.close()
        assert one.stdout.read() + other.stdout.read() == "built\n"
    assert one.returncode == other.returncode == 0


def test_a_large_file_is_hashed_anew_when_it_changes(tmp_path, monkeypatch):
    path = tmp_path / "large"
    path.write_bytes(b"before")
    plain = cache.files_digest([path])
    monkeypatch.setattr(cache, "_LARGE_FILE_BYTES", 1)
    assert cache.files_digest([path]) == plain
    path.write_bytes(b"after")
    assert cache.files_digest([path]) != plain


def test_a_cache_that_cannot_be_written_names_its_variable(folder):
    folder.touch()
    with pytest.raises(InputError, match="Set FLSUITE_CACHE"):
        numbers(1, [])

import subprocess
import sys

import numpy as np
import pytest

from flclassificationdata import cache
from flclassificationdata.errors import InputError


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
    monkeypatch.setattr(cache, "_code_digest", lambda: "other code")
    numbers(1, builds)
    assert builds == [1, 2, 1]


@pytest.mark.parametrize("name", ["numbers.npy", "entry.json"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_damaged_entry_is_rebuilt(folder, name, share):
    numbers(1, [])
    (path,) = folder.rglob(name)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    assert numbers(1, []).arrays["numbers"].tolist() == list(range(1000))


def test_a_build_that_fails_halfway_leaves_no_entry():
    with pytest.raises(ValueError, match="pickle"):
        cache.cached("numbers", 1, lambda: ({}, {"a": np.ones(1), "b": np.array([None])}))
    assert list(numbers(1, []).arrays) == ["numbers"]


RACER = """
import sys, time
from flclassificationdata.cache import cached
def build():
    print("built")
    time.sleep(0.5)
    return {}, {}
print("ready", flush=True)
sys.stdin.read()
cached("race", 0, build)
"""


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

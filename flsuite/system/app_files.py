"""The files of a user's Flower app, and the copy of them that a run works in."""

import os
import shutil
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from flclassificationdata.errors import InputError
from flclassificationdata.storage.cache import files_digest, joint_digest

_BYTECODE = "__pycache__"
_NOTES = (".md", ".ipynb", ".log", ".out")
_COPIED_BYTES = 100e6  # beyond that, the largest files are linked


def files_of(app: Path) -> list[Path]:
    """Without hidden files, notes, logs, studies, results and virtual environments."""
    found, seen = list[Path](), set[Path]()
    for root, folders, names in os.walk(app, followlinks=True):
        here = Path(root)
        is_results = "study.json" in names and ("runs" in folders or "summary.csv" in names)
        if is_results or "pyvenv.cfg" in names or here.resolve() in seen:
            folders.clear()
            continue
        seen.add(here.resolve())
        folders[:] = sorted(own for own in folders if own[0] != "." and own != _BYTECODE)
        paths = (here / own for own in sorted(names) if own[0] != ".")
        found += (p for p in paths if p.suffix not in _NOTES and p.is_file() and not _is_study(p))
    return found


def digest_of(app: Path) -> str:
    files = files_of(app)
    names = (ascii(file.relative_to(app).as_posix()) for file in files)
    return joint_digest([*names, files_digest(files)])


@contextmanager
def working_copy(app: Path, copy: Path) -> Iterator[None]:
    """No run finds what another wrote. Afterwards the copy holds only what this one did."""
    shutil.rmtree(copy, ignore_errors=True)
    stamps, room = {}, _COPIED_BYTES
    for size, file in sorted((file.stat().st_size, file) for file in files_of(app)):
        target = copy / file.relative_to(app)
        target.parent.mkdir(parents=True, exist_ok=True)
        if (room := room - size) < 0:
            with suppress(OSError):  # Windows may allow no link
                target.symlink_to(file)
        if not target.exists():
            shutil.copy2(file, target)
        stamps[target] = _stamp(target)
    try:
        yield
    finally:
        for target in (own for own, stamp in stamps.items() if _stamp(own) == stamp):
            target.unlink()
        for root, _, _ in os.walk(copy, topdown=False):
            with suppress(OSError):  # it is not empty
                (shutil.rmtree if Path(root).name == _BYTECODE else os.rmdir)(root)


def _stamp(path: Path) -> tuple[int, int] | None:
    with suppress(FileNotFoundError):
        return (status := path.lstat()).st_size, status.st_mtime_ns
    return None


def _is_study(path: Path) -> bool:
    """A study may lie in the folder of its app, and a further seed must redo no run."""
    if path.suffix != ".toml":
        return False
    try:
        keys = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError:
        return False
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    return isinstance(keys.get("app"), str | list) or isinstance(keys.get("arms"), list)

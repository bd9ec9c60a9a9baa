"""Where the sites of an experiment keep their ledgers and keys: outside its results folder.

People pass a results folder on, and a ledger can be as sensitive as the rows. So the folder holds
only a random id, which names a folder in its owner's state folder. That lives as long as the
results folder does, so a run that is redone repeats its noise and spends nothing more.
"""

import logging
import os
import secrets
import shutil
import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from platformdirs import user_state_path
from pydantic import BaseModel, Field

from flclassificationdata.errors import InputError
from flclassificationdata.storage.files import (
    atomic_write,
    full_disk_named,
    private_folder,
    write_file,
)
from flsuite.store.records import read_versioned

FORMAT = 1
ID_FILE = "folder-id.json"  # not hidden, so that it shares the fate of `results/*`
GRACE_DAYS = 30  # a folder that has been moved looks deleted until it is used again
_PLACES = ".places"  # the paths at which the results folder or a copy was used, each ended by NUL
_MISSED = ".missed"  # made when it was first found at none of them
_SITE_SIGNS = ("ledger.sqlite", "identity.key", "lock")  # of a rehearsed site's folder


class _Id(BaseModel):
    format: int = FORMAT
    id: str = Field(pattern=r"^[0-9a-f]{24}$")


def root() -> Path:
    return user_state_path("flsuite") / "experiments"


def ledgers_of(results: Path) -> Path:
    """The folder, which only its owner can enter. The first call makes it."""
    folder = find(results, anew=True)
    assert folder is not None
    return folder


def journal_of(run: Path) -> Path | None:
    """The file of an in-process run whose sites keep anything, by the run's folder.

    None if the run may stand in a ledger for each site, as under earlier releases.
    """
    home = ledgers_of(run.parents[1])
    path = home / "runs" / f"{run.name}.sqlite"
    if not path.exists():
        if any(home.glob("*.sqlite")) or any(run.glob("checkpoint.*")):
            return None
        private_folder(path.parent)
        path.touch(mode=0o600)
    return path


def drop_journal(run: Path) -> None:
    if home := _named_by(run.parents[1]):
        (home / "runs" / f"{run.name}.sqlite").unlink(missing_ok=True)


def find(results: Path, *, anew: bool = False) -> Path | None:
    """As `ledgers_of`, but None if the ledgers were made on another machine, or are lost."""
    folder, place = _named_by(results), results.resolve()
    if folder and place in _places(folder) and not _left_inside(results):
        return folder
    try:
        with full_disk_named(root()):
            results.mkdir(parents=True, exist_ok=True)
            with FileLock(results / ".folder-id.lock"):
                folder = _named_by(results)
                return _settle(place, folder) if anew or not folder or folder.is_dir() else None
    except OSError as error:
        raise InputError(
            f"cannot keep the ledgers of {results} in {root()}: {error}. Both folders must be "
            "writable, and XDG_STATE_HOME moves the second"
        ) from error


def tidy(results: Path) -> None:
    """Before a command writes to a results folder. One that needs no ledgers gets none."""
    if _left_inside(results):
        ledgers_of(results)
    elif _named_by(results) and not find(results) and any(results.glob("runs/*/checkpoint.*")):
        logging.getLogger(__name__).warning(
            "The ledgers of %s are not in %s. Its unfinished runs would go on with new noise, and "
            "without what their sites remembered.",
            results,
            root(),
        )
    for folder in root().glob("[0-9a-f]" * 24):
        with suppress(OSError, InputError):  # another study's trouble must not stop this one
            _remove_if_orphaned(folder)


def _named_by(results: Path) -> Path | None:
    path = results / ID_FILE
    return root() / read_versioned(path, FORMAT, _Id).id if path.exists() else None


def _places(folder: Path) -> list[Path]:
    try:
        return [Path(os.fsdecode(raw)) for raw in (folder / _PLACES).read_bytes().split(b"\0")[:-1]]
    except (FileNotFoundError, NotADirectoryError):
        return []


def _settle(results: Path, named: Path | None) -> Path:
    folder = private_folder(named or root() / secrets.token_hex(12))
    if results not in (places := _places(folder)):
        content = b"".join(bytes(place) + b"\0" for place in [*places, results])
        write_file(folder / _PLACES, content, private=True)
    if not named:
        write_file(results / ID_FILE, _Id(id=folder.name).model_dump_json().encode())
    for old in _left_inside(results):
        _move(old, folder / old.relative_to(results).as_posix().removeprefix("ledgers/"))
        with suppress(OSError):  # it is not empty yet
            old.parent.rmdir()
    return folder


def _left_inside(results: Path) -> list[Path]:
    """What earlier releases kept in the results folder. A user's own `parties/` is not among it."""
    if not ((results / "ledgers").is_dir() or (results / "parties").is_dir()):
        return []
    found = {path for end in ("sqlite*", "masks") for path in results.glob(f"ledgers/*.{end}")}
    signs = [*(f"ledgers/*/{name}" for name in _SITE_SIGNS), f"parties/[0-9]*/{'[0-9a-f]' * 32}"]
    found |= {path.parent for sign in signs for path in results.glob(sign)}
    return sorted(path for path in found if not (path.is_symlink() or path.parent.is_symlink()))


def _move(old: Path, new: Path) -> None:
    """Each file is on the other disk before it leaves this one, so a killed move loses nothing."""
    if old.is_symlink():
        old.unlink()
    elif old.is_dir():
        private_folder(new)
        for path in sorted(old.iterdir(), key=lambda path: path.name in _SITE_SIGNS):
            _move(path, new / path.name)
        old.rmdir()
    else:
        with old.open("rb") as original, atomic_write(new, private=True) as copy:
            shutil.copyfileobj(original, copy)
        old.unlink()


def _remove_if_orphaned(folder: Path) -> None:
    missed = folder / _MISSED
    if any(_named_by(place) == folder for place in _places(folder)):
        missed.unlink(missing_ok=True)
    elif not missed.exists():
        missed.touch(mode=0o600)
    elif time.time() - missed.stat().st_mtime > GRACE_DAYS * 86_400:
        shutil.rmtree(folder)

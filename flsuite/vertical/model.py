"""A vertical model: a part for each party, and a `model.npz` that names them and holds no more.

The parts of an experiment lie beside that file. A real party keeps its own.
"""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from flclassificationdata.columns import Column
from flclassificationdata.dataset import Description
from flclassificationdata.errors import InputError
from flclassificationdata.names import header_key
from flclassificationdata.parties import read_new_rows
from flsuite import models
from flsuite.archives import read_archive, reading, write_archive
from flsuite.settings import Settings
from flsuite.vertical.memory import PART, PART_FORMAT, Memory
from flsuite.vertical.party import Party, Post, Task, Turn, converse, seat


def home(results: Path, number: int) -> Path:
    """Where a party of an experiment keeps its runs."""
    return results / "parties" / str(number)


def save(path: Path, settings: Settings, data: Description, token: str) -> None:
    header: dict[str, Any] = {
        "format": models.FORMAT,
        "model": settings.model.model_dump(),
        "token": token,
    }
    header |= {"parties": data.sites}
    write_archive(path, header | {"at_sites": bool(settings.data.remote)}, {})


def collect(folder: Path) -> list[Path]:
    """Copy the parts of an experiment's model from the parties' folders into the run's."""
    header, _ = read_archive(folder / models.FILE_NAME, models.FORMAT)
    parts = [_part(folder, number) for number, _ in enumerate(header["parties"])]
    for number, part in enumerate(parts):
        own = home(folder.parent.parent, number) / header["token"]
        shutil.copyfile(own / PART, part)
    return parts


@dataclass(frozen=True)
class JointModel:
    path: Path
    header: dict[str, Any]
    settings: Settings

    def classify_all(
        self, paths: Sequence[Path], note: Callable[[str], None]
    ) -> Iterator[models.Prediction]:
        """For each id in the label holder's table. Takes a table for each party, or one for all."""
        names = self.header["parties"]
        if len(paths) not in (1, len(names)):
            raise InputError(f"this model needs a table from each of {', '.join(names)}, in order")
        with tempfile.TemporaryDirectory(prefix="flsuite-") as scratch:
            parties = [
                open_part(self.settings, names, self._part(k), path, Path(scratch, str(k)))
                for k, path in enumerate(paths if len(paths) > 1 else [*paths] * len(names))
            ]
            read = [header_key(c.name) for party in parties for c in party.table.columns]
            if len(paths) == 1 and len(set(read)) < len(read):
                raise InputError(
                    f"the parties' columns share names, so this model needs a table from each of "
                    f"{', '.join(names)}, in order"
                )
            turn = Turn()

            def lead(inbox: Post) -> Post:
                nonlocal turn
                turn = parties[0].lead(Task.PREDICT, inbox)
                return turn.outbox

            converse(
                lead, lambda post: {k: parties[k].follow(Task.PREDICT, m) for k, m in post.items()}
            )
        for path, party in zip(paths, parties, strict=False):
            for reason, count in party.table.dropped.items():
                note(f"{path}: skipped {count}: {reason}")
        return verdicts(parties[0], turn, names, note)

    def _part(self, number: int) -> Path:
        path = _part(self.path.parent, number)
        if self.header["at_sites"] and not path.exists():
            raise InputError("this model's parts are at the sites: name no input, and they predict")
        own, _ = read_archive(path, PART_FORMAT)
        if (own.get("token"), own.get("party")) != (self.header["token"], number):
            raise InputError(f"{path} is no part of the model {self.path}")
        return path


def open_part(
    settings: Settings, names: Sequence[str], part: Path, table: Path, scratch: Path
) -> Party:
    """A party with its part of a model, and with new rows."""
    header, _ = read_archive(part, PART_FORMAT)
    with reading(part):
        columns = [Column(**column) for column in header["columns"]]
    rows = read_new_rows(table, header["id"], columns)
    return seat(settings, len(names), rows, Memory(scratch, header, part))


def verdicts(
    holder: Party, turn: Turn, names: Sequence[str], note: Callable[[str], None]
) -> Iterator[models.Prediction]:
    assert turn.predictions is not None
    rows, unknown = turn.predictions
    for name, count in zip(names[1:], unknown, strict=True):
        if count:
            note(f"{name} lacks {count:,} of the ids: at its nodes they go the way of empty cells")
    for key, row in zip(holder.table.ids, rows, strict=True):
        label = holder.memory.header["classes"][row.argmax()]
        yield models.Prediction(key, label, float(np.exp(row.max())))


def _part(folder: Path, number: int) -> Path:
    return folder / f"part-{number}.npz"

"""A vertical model: a part for each party, and a `model.npz` that names them and has any threshold.

The parts of an experiment lie beside that file. A real party keeps its own.
"""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.names import header_key
from flclassificationdata.own.mends import UNMENDED, Reading
from flclassificationdata.prepared.dataset import Description
from flclassificationdata.prepared.vertical import read_new_rows, read_party
from flclassificationdata.rows import Array, Arrays
from flsuite.learning.threshold import KEY, cut_of
from flsuite.outcomes.class_scores import answers
from flsuite.settings import Settings
from flsuite.store import saved_model
from flsuite.store.ledgers import ledgers_of
from flsuite.store.ranges import coarse_ranges
from flsuite.store.saved_model import PART_FORMAT, part_path
from flsuite.store.trained import trained_of_part
from flsuite.system.files.npz import read_archive, reading, write_archive
from flsuite.vertical.party import Party, Task, Turn, seat
from flsuite.vertical.party_state import PART, Memory


def home(results: Path, number: int) -> Path:
    """Where a party of an experiment keeps its runs, and with them its secret keys."""
    return ledgers_of(results) / "parties" / str(number)


def save(path: Path, settings: Settings, data: Description, token: str, told: Arrays) -> None:
    """`told` is what the label holder has told the server, of which a threshold is kept."""
    arrays = {f"model/{KEY}": told[KEY]} if KEY in told else {}
    header: dict[str, Any] = {
        "format": saved_model.FORMAT if arrays else saved_model.PLAIN_FORMAT,
        "model": settings.model.model_dump(),
        "token": token,
    }
    header |= {"parties": data.sites, "positive": data.positive}
    write_archive(path, header | {"at_sites": bool(settings.data.remote)}, arrays)


def collect(folder: Path, settings: Settings) -> list[Path]:
    """Copy the parts of an experiment's model from the parties' folders into the run's.

    Each gets the ranges of its own party's columns, and of no other's.
    """
    header, _ = read_archive(folder / saved_model.FILE_NAME, saved_model.FORMAT)
    parts = [part_path(folder, number) for number, _ in enumerate(header["parties"])]
    for number, part in enumerate(parts):
        stored = home(folder.parent.parent, number) / header["token"] / PART
        own, arrays = read_archive(stored, PART_FORMAT)
        table = read_party(settings.data, number)
        names = [name for column in table.columns for name in column.feature_names]
        write_archive(part, own | {"ranges": coarse_ranges(names, table.x)}, arrays)
    return parts


@dataclass(frozen=True)
class JointModel:
    file: saved_model.ModelFile

    def part_header(self, number: int) -> dict[str, Any]:
        return read_archive(self._part(number), PART_FORMAT)[0]

    def log_probabilities(
        self,
        paths: Sequence[Path],
        note: Callable[[str], None],
        encoding: str | None,
        as_is: Sequence[str] = (),
    ) -> Array:
        """(the label holder's ids, classes). Takes a table for each party, or one for all."""
        names = self.file.header["parties"]
        if len(paths) not in (1, len(names)):
            raise InputError(f"this model needs a table from each of {', '.join(names)}, in order")
        # All tables are on one machine, so there is nobody to hide the ids from.
        settings = self.file.settings.model_copy(update={"mode": "central"})
        with tempfile.TemporaryDirectory(prefix="flsuite-") as scratch:
            parties = []
            for k, path in enumerate(paths if len(paths) > 1 else [*paths] * len(names)):
                part, own = self._part(k), Path(scratch, str(k))
                parties.append(open_part(settings, names, part, path, own, encoding, as_is=as_is))
            read = [header_key(c.name) for party in parties for c in party.table.columns]
            if len(paths) == 1 and len(set(read)) < len(read):
                raise InputError(
                    f"the parties' columns share names, so this model needs a table from each of "
                    f"{', '.join(names)}, in order"
                )
            turn = parties[0].lead(Task.PREDICT, {})
            while turn.outbox:
                inbox = {k: parties[k].follow(Task.PREDICT, own) for k, own in turn.outbox.items()}
                turn = parties[0].lead(Task.PREDICT, inbox)
        for path, party in zip(paths, parties, strict=False):
            for reason, count in party.table.dropped.items():
                note(f"{path}: skipped {count}: {reason}")
        return _outcome(turn, names, note)

    def _part(self, number: int) -> Path:
        path = part_path(self.file.path.parent, number)
        if self.file.header["at_sites"] and not path.exists():
            raise InputError("this model's parts are at the sites: name no input, and they predict")
        own, _ = read_archive(path, PART_FORMAT)
        if (own.get("token"), own.get("party")) != (self.file.header["token"], number):
            raise InputError(f"{path} is not a part of the model {self.file.path}")
        return path


def open_part(
    settings: Settings,
    names: Sequence[str],
    part: Path,
    table: Path,
    scratch: Path,
    encoding: str | None,
    mends: Reading = UNMENDED,
    as_is: Sequence[str] = (),
) -> Party:
    """A party with its part of a model, and with new rows."""
    header, _ = read_archive(part, PART_FORMAT)
    with reading(part):
        trained = trained_of_part(
            header, [*as_is, *(n for n, own in mends.columns.items() if own.as_is)]
        )
    if settings.data.remote:
        trained = replace(trained, vouching="as-is = true under [node.columns.{}] in site.toml")
    rows = read_new_rows(table, header["id"], trained, encoding, reading=mends)
    return seat(settings, len(names), rows, Memory(scratch, header, part))


def verdicts(
    holder: Party, turn: Turn, names: Sequence[str], note: Callable[[str], None]
) -> dict[str, list[Any]]:
    """The predictions that a real label holder keeps, by column."""
    classes, rows = holder.memory.header["classes"], _outcome(turn, names, note)
    chosen = answers(rows, cut_of(holder.memory.part()))
    confidence = np.exp(rows[np.arange(len(rows)), chosen]).tolist()
    return {
        "source": holder.table.ids,
        "label": [classes[k] for k in chosen],
        "confidence": confidence,
    }


def _outcome(turn: Turn, names: Sequence[str], note: Callable[[str], None]) -> Array:
    assert turn.predictions is not None
    rows, unknown = turn.predictions
    for name, count in zip(names[1:], unknown, strict=True):
        if count:
            note(
                f"{name} lacks {count:,} of the ids: at its splits, unmatched ids follow the "
                "missing-value branch"
            )
    return rows

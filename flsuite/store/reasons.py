"""`reasons.json` in a run's folder: what weighed most over its held-out rows, for the report."""

from pathlib import Path

from pydantic import BaseModel

from flclassificationdata.storage.files import write_file
from flsuite.store.records import read_versioned

FORMAT = 1
FILE_NAME = "reasons.json"


class Reasons(BaseModel):
    """Each list has the largest first."""

    format: int = FORMAT
    rows: int
    of_probability: bool  # whether contributions are to that, as a forest's are
    columns: list[tuple[str, float]] = []  # the mean size of each one's contribution
    # By class: the words' mean contributions in the mails that the model finds likeliest there.
    words: dict[str, list[tuple[str, float]]] = {}

    def save(self, folder: Path) -> None:
        write_file(folder / FILE_NAME, self.model_dump_json().encode())


def load(folder: Path) -> Reasons | None:
    path = folder / FILE_NAME
    return read_versioned(path, FORMAT, Reasons) if path.is_file() else None

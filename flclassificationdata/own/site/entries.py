"""A real site's file, read through the cache. Readers are imported only if they run.

An entry is like one of `own.read`. Its meta also holds the `form` and the `misfits`, and it has
rows only if there is no misfit.
"""

import json
from collections.abc import Callable
from pathlib import Path

from flclassificationdata import own
from flclassificationdata.names import check_encoding
from flclassificationdata.own.mends import Reading
from flclassificationdata.own.site import reads_marks
from flclassificationdata.settings import DataSettings
from flclassificationdata.storage.cache import Entry, Stored, cached, joint_digest
from flclassificationdata.storage.files import printable_name


def read(
    path: Path,
    settings: DataSettings,
    reading: Reading,
    progress: Callable[[str], None] = lambda step: None,
) -> Entry:
    """Raises InputError only where the file cannot be read at all."""
    settings = with_encoding(settings, reading)

    def build() -> Stored:
        from flclassificationdata.own.site.mail import read_folders
        from flclassificationdata.own.site.tables import read_site_tables
        from flclassificationdata.own.site.variables import read_site_variables
        from flclassificationdata.own.table_files import holds_tables

        progress(f"Reading {printable_name(path.name)}")
        tabular = bool(reading.form.files) if reading.form else holds_tables(path, settings)
        reader = read_site_tables if tabular else read_folders
        reader = read_site_variables if settings.outcome == "none" else reader
        meta, arrays = reader(path, settings, reading)
        return meta | {"digest": with_mends(content, reading)}, arrays

    content, keys = own.digest(path, settings.files), settings.model_dump(include=own.READING_KEYS)
    inputs = [content, ascii(str(path)), keys, reads_marks(settings), reading.model_dump()]
    return cached("site", inputs, build)


def read_party(
    path: Path, settings: DataSettings, reading: Reading, *, holds_labels: bool
) -> Entry:
    """As `read`, for a party of a vertical study, and with no rows."""
    settings = with_encoding(settings, reading)

    def build() -> Stored:
        from flclassificationdata.own.site.party import party_fit

        return party_fit(path, settings, reading, holds_labels=holds_labels)

    keys = settings.model_dump(include={*own.READING_KEYS, "id"})
    inputs = [own.digest(path), ascii(str(path)), keys, holds_labels, reading.model_dump()]
    return cached("site-party", inputs, build)


def with_encoding(settings: DataSettings, reading: Reading) -> DataSettings:
    check_encoding("This site's encoding", reading.encoding)
    settings.check_encodings()
    return settings.model_copy(update={"encoding": reading.encoding or settings.encoding})


def with_mends(digest: str, reading: Reading) -> str:
    """A file's digest, which also covers the mends if there are any."""
    mends = reading.model_dump(exclude={"form"}, exclude_defaults=True)
    return joint_digest([digest, json.dumps(mends, sort_keys=True)]) if mends else digest

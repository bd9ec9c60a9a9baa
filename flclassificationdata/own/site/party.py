"""How one party's table fits a vertical study, whose columns each party finds for itself."""

from pathlib import Path

from flclassificationdata.errors import InputError
from flclassificationdata.features.columns import entries_for
from flclassificationdata.own.mends import PinnedForm, Reading
from flclassificationdata.own.party_tables import party_columns, read_party_file, read_party_table
from flclassificationdata.own.site.columns import SiteColumns, has_label, label_reader
from flclassificationdata.own.site.files import Files
from flclassificationdata.own.site.misfits import Misfits
from flclassificationdata.settings import DataSettings
from flclassificationdata.storage.cache import Stored


def party_fit(
    path: Path, settings: DataSettings, reading: Reading, *, holds_labels: bool
) -> Stored:
    """An entry with no rows: `read_party` reads those."""
    ids, label = str(settings.id), str(settings.label)
    own = settings.model_copy(update={"missing": entries_for(settings.missing, [label])})
    levels = label_reader(own, reading.mend(label), label, [label])
    files = Files(path, settings, reading, has_label(levels, [reading.mend(label).name or label]))
    for file in files.all:  # a party finds its columns anew, and with them their notations
        file.is_pinned = False
    columns = SiteColumns(files, reading, [ids, label], misfits := Misfits(reading), settings.as_is)
    has_ids = columns.unique_ids(ids)
    if holds_labels:
        columns.labels(label, own, [label])
    meta = {"notes": columns.notes, "warnings": [], "dropped": dict(+columns.dropped)}
    try:
        table = read_party_file(path, settings, reading) if has_ids else None
        for column in party_columns(table, settings) if table else ():
            if column.categories is None and not column.reads_limits:
                columns.numbers(column)
        if table and not misfits:
            read = read_party_table(table, settings, None, reading, holds_labels=holds_labels)[0]
            meta |= {"notes": columns.notes + read["notes"], "dropped": read["dropped"]}
    except InputError as error:
        misfits.add("", str(error))
    form = PinnedForm(files={file.name: file.pinned() for file in files.all})
    return meta | {"form": form.model_dump(), "misfits": misfits.listed()}, {}

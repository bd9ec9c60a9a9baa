"""A site's mends, applied to a table that is read with no pinned form: new rows, or a party's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.names import header_key, listed, places_in
from flclassificationdata.own.mends import Mend
from flclassificationdata.own.site.cells import CellReader, Unfit
from flclassificationdata.readers.tables import Table
from flclassificationdata.readers.tables.conversion import proven_marks
from flclassificationdata.readers.tables.numbers import is_missing
from flclassificationdata.readers.tables.table import coded, number, quoted, to_array
from flclassificationdata.rows import Array


def mended(
    table: Table,
    mends: Mapping[str, Mend],
    codes: Mapping[str, Sequence[str]],
    ids: str | None = None,
) -> Table:
    """In the study's names, values and units. `codes` mean an empty cell, and `ids` stay text."""
    own: dict[str, list[tuple[str, Array]]] = {header_key(name): [] for name in mends}
    for name, mend in mends.items():
        if table.spelling(source := mend.name or name) is None:
            raise InputError(
                f"{table.source} has no column '{source}', from which this site's mends read "
                f"'{name}'. It has: {listed(table.columns)}."
            )
        is_id = header_key(name) == header_key(ids or "")
        cells = _column(table, source, mend, codes.get(name, ()), is_id=is_id)
        own.setdefault(header_key(source), []).append((name, cells))
    pairs = [
        pair
        for name, array in zip(table.columns, table.arrays, strict=True)
        for pair in own.get(header_key(name), [(name, array)])
    ]
    gone = set(map(table.spelling, mends))  # whose cells the mends replace
    return replace(
        table,
        columns=[name for name, _ in pairs],
        arrays=[array for _, array in pairs],
        doubts={name: doubt for name, doubt in table.doubts.items() if name not in gone},
        units={name: sign for name, sign in table.units.items() if name not in gone},
        codebooks={name: book for name, book in table.codebooks.items() if name not in gone},
    )


def _column(table: Table, name: str, mend: Mend, codes: Sequence[str], *, is_id: bool) -> Array:
    reader, array = CellReader(mend, codes), table.array(name, list(mend.recode))
    notation, (rows, cells) = reader.notation_of(array, table), coded(array)
    values = [reader.mended(cell, notation)[0] for cell in cells]
    recoded: Array = to_array(values)[rows]
    if is_id or not (mend.converts or mend.decimal or proven_marks(recoded) is not None):
        return recoded
    for place, cell in enumerate(cells):
        value = reader.number(cell, notation)
        if isinstance(value, Unfit):
            if mend.converts or value is not Unfit.WORD:
                raise InputError(
                    f"{table.where(table.lines[np.argmax(rows == place)])}: the column '{name}' "
                    f"holds {quoted(cell)}, which is no number as its other cells write them."
                )
        elif value is not None:
            values[place] = _converted(value, reader, codes) if mend.converts else value
        elif mend.converts and is_missing(values[place]):
            values[place] = None
    return np.asarray(to_array(values)[rows])


def _converted(own: float, reader: CellReader, codes: Sequence[str]) -> float:
    value = number(float(f"{reader.converted(own):.14g}"))  # 0.55 times 100 is a whole number
    # It may now equal a code for a gap. Its neighbour does not, and is the same float32.
    return float(np.nextafter(value, np.inf)) if places_in(codes, [value]) != [-1] else value

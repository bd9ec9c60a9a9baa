"""A table's own split: a column that says of each row whether it is for training or for testing."""

from collections.abc import Mapping, Sequence

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.names import bare_key, header_key
from flclassificationdata.own.checks import Findings, grouped, named
from flclassificationdata.readers.tables import Table
from flclassificationdata.readers.tables.table import coded
from flclassificationdata.rows import Array
from flclassificationdata.settings import DataSettings

_TEST, _TRAIN = {"test", "testing"}, {"train", "training"}
_WORDS = _TEST | _TRAIN | {"val", "valid", "validation", "dev", ""}
_GLANCE = 5  # cells, which spare a pass over most columns
_NEARLY_ALL = 0.9


def split_columns(table: Table, names: Sequence[str], settings: DataSettings) -> dict[str, Array]:
    """Of each such column, which rows it holds out. One that the study names is a feature."""
    wanted = [*(settings.columns or ()), *(settings.categorical or ()), *(settings.as_is or ())]
    features, found = set(map(header_key, wanted)), {}
    for name in names:
        cells = table.array(name)
        may_be = cells.dtype == object and _WORDS.intersection(map(_word, cells[:_GLANCE]))
        if may_be and header_key(name) not in features and (rows := _held_out(table, name)).any():
            found[name] = rows
    return found


def _held_out(table: Table, name: str) -> Array:
    """No row, if the column is no split. A stray cell must not turn one into a feature."""
    rows, cells = coded(table.array(name))
    words = list(map(_word, cells))
    is_test, is_train, is_known = (np.isin(words, [*own])[rows] for own in (_TEST, _TRAIN, _WORDS))
    if not (is_test.any() and is_train.any() and is_known.mean() > _NEARLY_ALL):
        return np.zeros(len(rows), bool)
    if not is_known.all():
        row = int(is_known.argmin())
        raise InputError(
            f"{table.where(table.lines[row])}: the column '{name}' says which rows are for "
            f"training and which for testing, and holds {named(cells[rows[row]])}. Correct the "
            "cell, or name the column in data.exclude or data.as_is."
        )
    return np.asarray(is_test)


def split_findings(splits: Mapping[str, Array], persons: Array | None) -> Findings:
    """The first of these columns counts, and none is a feature."""
    if not splits:
        return Findings()
    (name, is_test), *others = ((named(name), rows) for name, rows in splits.items())
    note = (
        f"The column {name} is the table's own split, and no feature. Its {is_test.sum():,} test "
        "rows are held out, unless data.test_fraction or data.folds draws others."
    )
    unused = grouped("Further splits are left out: {}.", [other for other, _ in others])
    count = 0 if persons is None else len(np.intersect1d(persons[is_test], persons[~is_test]))
    warning = (
        f"The split in {name} has {count:,} persons on both sides, which flatters the scores on "
        "it. With that column in data.exclude, a split is drawn that keeps each person on one side."
    )
    return Findings(notes=[note, *unused], warnings=[warning] * bool(count))


def _word(cell: object) -> str:
    return "" if cell is None else bare_key(cell)

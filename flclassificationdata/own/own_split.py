"""A table's own split: a column that says of each row whether it is for training or for testing."""

from collections.abc import Mapping, Sequence

import numpy as np

from flclassificationdata.names import header_key, value_key
from flclassificationdata.own.checks import Findings, grouped, named
from flclassificationdata.readers.tables import Table
from flclassificationdata.readers.tables.table import coded
from flclassificationdata.rows import Array
from flclassificationdata.settings import DataSettings

_TEST, _TRAIN = {"test", "testing"}, {"train", "training"}
_WORDS = _TEST | _TRAIN | {"val", "valid", "validation", "dev", ""}


def split_columns(table: Table, names: Sequence[str], settings: DataSettings) -> dict[str, Array]:
    """Of each such column, which rows it holds out. One that the study names is a feature."""
    wanted = [*(settings.columns or ()), *(settings.categorical or ()), *(settings.as_is or ())]
    features, found = set(map(header_key, wanted)), {}
    for name in names:
        cells = table.array(name)
        if cells.dtype != object or _word(cells[0]) not in _WORDS or header_key(name) in features:
            continue
        rows, distinct = coded(cells)
        words = list(map(_word, distinct))
        if _WORDS.issuperset(words) and _TEST.intersection(words) and _TRAIN.intersection(words):
            found[name] = np.isin(words, list(_TEST))[rows]
    return found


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
    return "" if cell is None else value_key(cell)

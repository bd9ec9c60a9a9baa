"""The built-in tables: Maternal Health Risk, credit card defaults, and two of scikit-learn's."""

import csv
import hashlib
import io
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from flclassificationdata.builtin.catalog import CREDIT_LABEL, CREDIT_PARTIES, source_named
from flclassificationdata.errors import InputError
from flclassificationdata.features.encoders import NumericColumns
from flclassificationdata.names import header_key
from flclassificationdata.readers.tables import read_table
from flclassificationdata.readers.tables.table import quoted
from flclassificationdata.rows import Array
from flclassificationdata.storage.cache import Stored

_COLUMNS = [name for names in CREDIT_PARTIES.values() for name in names]


class _Range(NamedTuple):
    low: float
    usual_low: float
    usual_high: float
    high: float


# From physiology, not from the rows. A pulse may be 0, since the table has misrecorded ones.
_RANGES = {
    "Age": _Range(5, 15, 50, 100),  # years
    "SystolicBP": _Range(40, 80, 160, 300),  # mmHg
    "DiastolicBP": _Range(20, 50, 110, 200),  # mmHg
    "BS": _Range(0, 4, 15, 50),  # blood sugar, mmol/L
    "BodyTemp": _Range(80, 96, 104, 115),  # degrees Fahrenheit
    "HeartRate": _Range(0, 50, 110, 250),  # beats a minute
}
_LABEL = "RiskLevel"
_CLASSES = ["low risk", "mid risk", "high risk"]


def read_maternal() -> Stored:
    table = read_table(source_named("maternal").paths()[0]).filled()
    values = NumericColumns(tuple(_RANGES)).encode(table)
    for column, (name, (low, *_, high)) in zip(values.T, _RANGES.items(), strict=True):
        if len(outside := np.flatnonzero((column < low) | (column > high))):
            raise InputError(
                f"{table.source}, row {table.lines[outside[0]]}: the column '{name}' holds "
                f"{column[outside[0]]:g}, outside its range of {low} to {high}."
            )

    labels = np.empty(len(values), np.int64)
    for number, cell in enumerate(table.column(_LABEL)):
        if (level := header_key(str(cell))) not in _CLASSES:
            raise InputError(
                f"{table.source}, row {table.lines[number]}: the column '{_LABEL}' holds "
                f"{quoted(cell or '')}, not one of {', '.join(_CLASSES)}."
            )
        labels[number] = _CLASSES.index(level)

    bounds = dict(zip(_Range._fields, zip(*_RANGES.values(), strict=True), strict=True))
    return _stored(_CLASSES, _RANGES, bounds, table.skipped, values, labels)


def read_credit() -> Stored:
    """All parties' columns as one table."""
    table = read_table(source_named("credit").paths()[0])
    values = NumericColumns((*_COLUMNS, CREDIT_LABEL)).encode(table)
    if not np.isin(values[:, -1], (0, 1)).all():
        raise InputError(f"{table.source}: the column '{CREDIT_LABEL}' must hold 0 or 1.")
    # The class 1 is a default in the next month.
    return _stored(["0", "1"], _COLUMNS, {}, table.skipped, values[:, :-1], values[:, -1])


def read_bundled(name: str) -> Stored:
    """One that scikit-learn ships. A pixel of `digits` counts the inked points of a 4 x 4 block."""
    from sklearn import datasets

    table = datasets.load_digits() if name == "digits" else datasets.load_breast_cancer()
    bounds = {"low": [0.0] * 64, "high": [16.0] * 64} if name == "digits" else {}
    return _stored(table.target_names, table.feature_names, bounds, {}, table.data, table.target)


def _stored(
    classes: Iterable[object],
    columns: Iterable[object],
    bounds: object,
    dropped: object,
    values: Array,
    labels: Array,
) -> Stored:
    labels = labels.astype(np.int64)
    names = {"classes": list(map(str, classes)), "columns": list(map(str, columns))}
    arrays = {"values": values.astype(np.float32), "labels": labels, "sites": np.zeros_like(labels)}
    return names | {"bounds": bounds, "dropped": dropped}, arrays


def workbook_to_csv(content: bytes) -> bytes:
    """The publisher's .xls has a row of X1 to X23 above its header. ValueError if it is none."""
    import xlrd

    try:
        sheet = xlrd.open_workbook(file_contents=content).sheet_by_index(0)
    except xlrd.XLRDError as error:
        raise ValueError(str(error)) from error
    header, *rows = map(sheet.row_values, range(1, sheet.nrows))
    text = io.StringIO()
    csv.writer(text).writerows([[*header[:-1], CREDIT_LABEL], *(map(int, row) for row in rows)])
    return text.getvalue().encode()


def values_digest(path: Path) -> str:
    """A hash of the table's numbers, which is the same however a conversion spelt them."""
    values = NumericColumns(("ID", *_COLUMNS, CREDIT_LABEL)).encode(read_table(path))
    return hashlib.sha256(values.astype("<f4").tobytes()).hexdigest()

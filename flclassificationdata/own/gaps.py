"""Codes for an empty cell that the study does not list, such as -99."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from flclassificationdata.features.columns import Column
from flclassificationdata.own.checks import cells, is_as_is, named, sites, some
from flclassificationdata.rows import Array


@dataclass
class Gaps:
    columns: list[Column] = field(default_factory=list)  # with the codes that were found
    codes: dict[str, dict[str, int]] = field(default_factory=dict)  # rows, by column and code
    notes: list[str] = field(default_factory=list)


def empty_gap_codes(
    columns: Sequence[Column], values: Array, rows: Mapping[str, Array], as_is: Sequence[str] | None
) -> Gaps:
    """Puts NaN for them in the (rows, columns) `values`. `rows` is by site."""
    gaps = Gaps()
    for column, own in zip(columns, values.T, strict=True):
        is_open = column.categories is None and not is_as_is(column.name, as_is)
        codes = _codes(column, own, rows) if is_open else []
        gaps.columns.append(replace(column, missing=[*column.missing, *map(str, codes)]))
        if codes:
            gaps.codes[column.name] = {str(code): int(np.sum(own == code)) for code in codes}
            own[is_code := np.isin(own, codes)] = np.nan
            gaps.notes.append(
                f"In {named(column.name)}, {some(list(map(str, codes)), ' or ')} means an empty "
                f"cell, in {is_code.sum():,} of {len(own):,} rows. data.as_is would keep it."
            )
    return gaps


def _codes(column: Column, values: Array, rows: Mapping[str, Array]) -> list[int]:
    """A declared range vouches for what lies in it."""
    codes = cells.missing_codes(values[~np.isnan(values)])
    codes += [0] if len(rows) > 1 and sites.only_zeros(values, rows) else []
    low, high = column.bounds or (np.inf, -np.inf)
    return [code for code in codes if not low <= code <= high]

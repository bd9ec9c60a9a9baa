"""Misfits in words for a data steward, each with the lines of site.toml that would mend it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from flclassificationdata.names import counted, header_key
from flclassificationdata.own.checks import some
from flclassificationdata.own.mends import Reading
from flclassificationdata.own.site import guesses
from flclassificationdata.readers.tables.table import quoted

MOST_RECODED = 30
NUMBER, DATE, NAME = "NUMBER", "YYYY-MM-DD", "ITS NAME IN THE FILE"  # for the steward to fill in


@dataclass
class Misfits:
    """One for each column at most, since TOML takes a column's table only once."""

    reading: Reading
    _sentences: dict[str, list[str]] = field(default_factory=dict)
    _changes: dict[str, dict[str, Any]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self._sentences)

    def add(self, column: str, sentence: str, **changes: Any) -> None:
        """`changes` are fields of the column's `Mend`."""
        self._sentences.setdefault(column, []).append(sentence)
        own = self._changes.setdefault(column, {})
        if "recode" in changes:
            changes["recode"] = (
                own.get("recode", self.reading.mend(column).recode) | changes["recode"]
            )
        own |= changes

    def unlisted(
        self,
        column: str,
        what: str,
        cells: Counter[str],
        first: str,
        levels: Sequence[str],
        noun: str = "row",
    ) -> None:
        """`what` begins the sentence, and `first` says where the first of the `cells` is."""
        blank = "ONE OF " + ", ".join(levels[:5]) + (", ..." if len(levels) > 5 else "")
        recode = {cell: guesses.level_for(cell, levels) for cell in commonest(cells)}
        sentence = (
            f"{what} ({some(list(map(quoted, levels)))}), {counted(cells.total(), noun)} in all"
        )
        self.add(column, f"{sentence}: {examples(cells, first)}.", recode=filled(recode, blank))

    def listed(self) -> list[str]:
        return [" ".join(own) + self._remedy(column) for column, own in self._sentences.items()]

    def _remedy(self, column: str) -> str:
        if not (changes := self._changes[column]):
            return ""
        known = (name for name in self.reading.columns if header_key(name) == header_key(column))
        name = next(known, None)
        how = "in place of the column's table in site.toml" if name else "in site.toml"
        lines = self.reading.mend(column).model_copy(update=changes).lines(name or column)
        return f" To mend it, check these lines and put them {how}:\n{lines}"


def person_misfit(reading: Reading, column: str, why: str) -> str:
    misfits = Misfits(reading)
    misfits.add(
        column,
        f"The ids in '{column}' repeat, and {why}. If these are visits of one person, the study "
        "must name the column in data.person. The lines below are only for a column that names no "
        "person.",
        as_is=True,
    )
    return misfits.listed()[0]


def commonest(cells: Counter[str]) -> list[str]:
    """One spelling of each, as many as are worth recoding."""
    spellings = {header_key(cell): cell for cell, _ in reversed(cells.most_common(MOST_RECODED))}
    return sorted(spellings.values(), key=lambda cell: -cells[cell])


def filled(recode: Mapping[str, str | None], blank: str) -> dict[str, str]:
    """With words that fit no column where there is no guess, so that none is taken unread."""
    return {cell: blank if value is None else value for cell, value in recode.items()}


def examples(cells: Counter[str], first: str) -> str:
    shown = [f"{quoted(cell)} ({count:,})" for cell, count in cells.most_common()]
    return f"{some(shown)}, first {first}" if first else some(shown)

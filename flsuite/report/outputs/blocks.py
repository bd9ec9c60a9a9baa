"""What a page is made of. All text is plain: the templates escape it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias

from flsuite.report.wording.excerpts import MOST_SITES, extremes
from flsuite.report.wording.formatting import UNMEASURED

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LONGEST_FIGURE = 22  # characters; a column with a longer cell is prose, and wraps
_PROSE = 16  # the characters that such a column needs
_CHARACTER, _PADDING = 0.55, 0.8  # in rem, in a wide font


@dataclass(frozen=True)
class Cell:
    text: str
    small: str = ""  # a line below
    colour: str = ""  # of a dot before it, which stands for an arm
    tone: str = ""  # of a verdict: good, bad or open
    shade: str = ""

    def __str__(self) -> str:
        return self.text


def _width(cell: str | Cell) -> int:
    return len(cell) if isinstance(cell, str) else max(len(cell.text), len(cell.small))


Row: TypeAlias = Sequence[str | Cell]
Columns: TypeAlias = dict[Any, Callable[[Any], str | Cell]]  # by heading: the cell of an item


@dataclass(frozen=True)
class Table:
    """The first cell of each row names it."""

    head: Row
    rows: Sequence[Row]
    foot: Sequence[Row] = ()
    note: str = ""
    scrolls: bool = False  # in too little room, where the rows of others become cards

    @classmethod
    def of(cls, items: Iterable[object], columns: Columns, foot: Sequence[Row] = ()) -> Self:
        """A row for each item. A column in which nothing was measured is left out."""
        head, rows = list(columns), [[cell(item) for cell in columns.values()] for item in items]
        kept = [0, *(k for k in range(1, len(head)) if any(str(r[k]) != UNMEASURED for r in rows))]
        body, below = ([[row[k] for k in kept] for row in some] for some in (rows, foot))
        return cls([head[k] for k in kept], body, below)

    @classmethod
    def of_sites(
        cls, sites: Sequence[Any], columns: Columns, rank: Callable[[Any], float | None], by: str
    ) -> Self:
        """Of too many sites, those that `rank` lowest and highest."""
        table, half = cls.of(extremes(sites, rank, MOST_SITES), columns), MOST_SITES // 2
        said = (
            f"Of {len(sites):,} sites, the {half} lowest and the {half} highest by {by} are shown."
        )
        return table.noted(said * (len(sites) > MOST_SITES))

    def noted(self, *sentences: str) -> Self:
        return replace(self, note=" ".join(filter(None, (self.note, *sentences))))

    @cached_property
    def _widths(self) -> list[int]:
        rows = [*self.rows, *self.foot]
        return [max((_width(row[k]) for row in rows), default=0) for k in range(len(self.head))]

    @cached_property
    def prose(self) -> list[bool]:
        """For each column, whether it holds names or sentences, and not figures."""
        first = self.rows[0] if self.rows else self.head
        names = (not k or (isinstance(c, Cell) and bool(c.colour)) for k, c in enumerate(first))
        return [name or w > _LONGEST_FIGURE for name, w in zip(names, self._widths, strict=True)]

    @property
    def room(self) -> float:
        """The width that it needs, in rem. The style sheet fits it into less."""
        words = (max(map(len, str(cell).split()), default=0) for cell in self.head)
        needs = (
            max(word, min(width + 2, _PROSE) if prose else width)
            for word, width, prose in zip(words, self._widths, self.prose, strict=True)
        )
        return round(sum(_CHARACTER * need + _PADDING for need in needs), 1)


@dataclass(frozen=True)
class Text:
    text: str
    style: Literal["plain", "note", "warning", "log"] = "note"
    lead: str = ""  # in bold, before it


@dataclass(frozen=True)
class Heading:
    text: str
    colour: str = ""
    major: bool = False


@dataclass(frozen=True)
class Plots:
    figures: Sequence[tuple[str, "Figure"]]  # each after what a screen reader says of it


@dataclass(frozen=True)
class Links:
    lead: Cell
    links: Sequence[tuple[str, str]]  # the text and the address


@dataclass(frozen=True)
class Folded:
    title: str
    blocks: Sequence["Block"]


Block: TypeAlias = Table | Text | Heading | Plots | Links | Folded

"""Sites that write the same thing in different ways. A different case mix is no finding."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from flclassificationdata.names import header_key
from flclassificationdata.own.checks import named, some
from flclassificationdata.own.site.guesses import level_for
from flclassificationdata.rows import Array

MOST_VALUES = 20  # among more, sites differ by nature
_COMMON = 0.05  # of the rows at the sites that have the value
_CHANCE = 1e-5
_MOST_SITES = 50  # whose ranges are compared
_LEAST_ROWS, _LEAST_VALUES = 10, 9
_AGE = re.compile(r"(.*[\W_])?age([\W_].*)?")
_OLDEST = 120


def count_by_site(values: Array, homes: Array, kinds: int, sites: int) -> Array:
    """(sites, kinds), from each row's value and site."""
    return np.bincount(homes * kinds + values, minlength=sites * kinds).reshape(sites, kinds)


def largest(homes: Array, names: Sequence[str]) -> dict[str, Array]:
    """The rows of each of the largest sites, by name."""
    order = np.argsort(-np.bincount(homes), kind="stable")[: min(_MOST_SITES, len(names))]
    return {names[site]: np.flatnonzero(homes == site) for site in order}


@dataclass(frozen=True)
class Wording:
    """Values of some sites that may mean what other values do elsewhere."""

    usage: str  # of both kinds, with their sites
    sites: list[str]  # the ones with fewer rows
    meanings: dict[str, str | None]  # their values, and the others' value for each if it is plain
    is_shifted: bool = False  # whether the same number then means two things
    are_numbered: bool = False  # whether one kind is numbers, and the other words

    @property
    def is_plain(self) -> bool:
        return all(self.meanings.values())


def other_wording(counts: Array, values: Sequence[str], sites: Sequence[str]) -> Wording | None:
    """Two values that are both common and never at one site. `counts` is (sites, values).

    One must stand for the other, as "Y" for "yes", or their sites count from 0 and from 1, or have
    no value in common.
    """
    holds = counts > 0
    by_rows = sorted(_places(holds.any(axis=0)), key=lambda k: -counts[holds[:, k]].sum())
    for pair in combinations(by_rows, 2):
        if (holds[:, pair[0]] & holds[:, pair[1]]).any() or not _are_apart(counts, *pair):
            continue
        here, there = (counts[holds[:, k]].sum(axis=0) for k in pair)
        usual, odd = ([values[k] for k in _places(own > 0)] for own in (here, there))
        meanings = {own: _meaning(own, usual, odd) for own in odd if own not in usual}
        shifted = _shifted(odd, usual, there[there > 0], here[here > 0])
        is_recoded = min(len(usual), len(odd)) > 1 and len(meanings) == len(odd)
        if shifted or is_recoded or meanings[values[pair[1]]]:
            usage = " but ".join(_usage(holds, k, values, sites) for k in pair)
            homes = [sites[k] for k in _places(holds[:, pair[1]])]
            meanings = meanings if is_recoded else {k: v for k, v in meanings.items() if v}
            numbered = {all(map(str.isdigit, kind)) for kind in (usual, odd)} == {True, False}
            return Wording(usage, homes, {**(shifted or meanings)}, bool(shifted), numbered)
    return None


def _meaning(value: str, usual: Sequence[str], odd: Sequence[str]) -> str | None:
    others = [other for other in usual if other not in odd]
    back = [other for other in others if level_for(other, [value])]
    return level_for(value, others) or (back[0] if len(back) == 1 else None)


def _shifted(odd: Sequence[str], usual: Sequence[str], *counts: Array) -> dict[str, str]:
    """The usual number for each odd one, if the same levels are counted from 0 and from 1."""
    kinds = [[str(k + start) for k in range(len(odd))] for start in (0, 1)]
    if len(odd) < 2 or sorted([list(odd), list(usual)]) != kinds:
        return {}
    distance = np.abs(counts[0] / counts[0].sum() - counts[1] / counts[1].sum()).sum() / 2
    return dict(zip(odd, usual, strict=True)) if len(odd) == 2 or distance < 0.2 else {}


@dataclass(frozen=True)
class Units:
    usage: str
    sites: list[str]  # the ones with fewer rows
    ratio: float  # of the others' median to theirs


def other_units(name: str, values: Array, rows: Mapping[str, Array]) -> Units | None:
    """Two sites whose values are apart, and larger in both size and spread. `rows` is by site."""
    marks = {}
    for site, own in rows.items():
        cells = values[own][np.abs(values[own]) > 0]  # neither empty nor 0, which has no unit
        if len(cells) >= _LEAST_ROWS and len(np.unique(cells)) >= _LEAST_VALUES:
            tail = 10 if len(cells) >= 2 * _LEAST_ROWS else 0  # few rows must all lie apart
            marks[site] = np.percentile(np.abs(cells), [tail, 50, 100 - tail])
    if len(marks) < 2:
        return None
    order = sorted(marks, key=lambda site: marks[site][1])
    cut = int(np.diff(np.log([marks[site][1] for site in order])).argmax()) + 1
    small, large = marks[order[cut - 1]], marks[order[cut]]
    size, spread = large[1] / small[1], np.ptp(large) / max(np.ptp(small), 1e-30)
    if may_be_childrens_ages(name, large[1]):
        return None
    if size < 1.9 or large[0] <= small[2] or spread < max(1.4, size / 3):
        return None
    sides = order[:cut][::-1], order[cut:]
    low, high = (some(list(map(named, side))) for side in sides)
    usage = f"about {small[1]:.4g} at {low} but {large[1]:.4g} at {high}"
    is_age = bool(_AGE.fullmatch(header_key(name)))
    below, above = (sum(len(rows[site]) for site in side) for side in sides)
    if below < above and not is_age:
        return Units(usage, sides[0], float(size))
    return Units(usage, sides[1], float(1 / size))


def may_be_childrens_ages(name: str, largest: float) -> bool:
    """`largest` is the usual value at the site where that is highest."""
    return bool(_AGE.fullmatch(header_key(name))) and largest < _OLDEST


def only_zeros(values: Array, rows: Mapping[str, Array]) -> list[str]:
    """The sites that have 0 throughout, in a measurement that is never 0 at another site."""
    cells = {site: values[own][~np.isnan(values[own])] for site, own in rows.items()}
    large = {site: own for site, own in cells.items() if len(own) >= 3 * _LEAST_ROWS}
    blank = [site for site, own in large.items() if not own.any()]
    if blank and any(own.all() and len(np.unique(own)) >= _LEAST_ROWS for own in large.values()):
        return blank
    return []


def _places(mask: Array | np.bool_) -> list[int]:
    return list(map(int, np.flatnonzero(mask)))


def _are_apart(counts: Array, first: int, second: int) -> bool:
    """Whether both values are common, and chance would have put them at each other's sites."""
    own = counts[:, [first, second]]
    rows = counts.sum(axis=1) @ (own > 0)
    chances = (rows / rows.sum()) ** own.sum(axis=0)
    common = (own.sum(axis=0) >= _COMMON * rows).all()
    return bool(common and chances.max() < 0.1 and chances.prod() < _CHANCE)


def _usage(holds: Array, value: int, values: Sequence[str], sites: Sequence[str]) -> str:
    """All values of the sites that have this one, and those sites."""
    homes = _places(holds[:, value])
    shown = some([named(values[k]) for k in _places(holds[homes].any(axis=0))], "/")
    return f"{shown} at {some([named(sites[k]) for k in homes])}"

"""Which rows are of one person: ids that repeat, and ids that restart at each site."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
import pandas as pd

from flclassificationdata.own import identifiers
from flclassificationdata.rows import Array

_REPEATS = 0.02  # of the rows; fewer cannot move a score
_SHARED = 0.4  # of the smaller sites' ids, where each site counts for itself
_COMPLETE = 0.85  # of the ids up to a site's last, where it has numbered its own persons
_AGREEING = 0.95
_DENSE = 0.2  # of the numbers between the least id and the largest


def repeating_id(ids: Mapping[str, Array], beside: Sequence[Array], homes: Array) -> str | None:
    """Among the columns that look like ids. Sites that each count from 1 repeat nobody."""
    for name in sorted(ids, key=lambda name: not identifiers.is_named_as_person(name)):
        filled = ~pd.isna(ids[name])
        codes = pd.factorize(ids[name][filled])[0]
        repeats = len(codes) - codes.max(initial=0) - 1
        if repeats <= _REPEATS * len(homes) or identifiers.is_named_as_place(name):
            continue
        at_home = _at_home(codes, homes[filled])
        others = [other for other in beside if other is not ids[name]]
        is_plain = identifiers.is_named_as_person(name) or identifiers.are_visits(codes)
        comes_back = len(codes) - at_home.max() - 1 > _REPEATS * len(homes)
        if is_plain and comes_back and identifiers.could_be_persons(np.bincount(at_home)):
            return name
        if identifiers.could_be_persons(np.bincount(codes)) and (
            identifiers.fixes_a_trait(ids[name], others)
            or (is_plain and not _may_restart(ids[name][filled], homes[filled]))
        ):
            return name
    return None


def scope(ids: Array, beside: Sequence[Array], homes: Array) -> Literal["all", "site"] | None:
    """Where an id names one person, or None if the rows cannot tell.

    What stays the same for a person, such as the sex, shows whether equal ids at two sites are one.
    """
    rows = np.flatnonzero(~pd.isna(ids))
    if not _may_restart(ids[rows], homes[rows]):
        return "all"
    at_home = _at_home(pd.factorize(ids[rows])[0], homes[rows])
    firsts = rows[np.unique(at_home, return_index=True)[1]]
    others = [other for other in beside if other is not ids]
    if identifiers.fixes_a_trait(ids[firsts], (other[firsts] for other in others)):
        return "all"
    traits = [o[firsts] for o in others if identifiers.fixes_a_trait(at_home, [o[rows]])]
    agree = {_agrees(ids[firsts], trait) for trait in traits}
    if agree:
        return "all" if agree == {True} else "site" if agree == {False} else None
    # Persons who wander between sites leave holes in each site's ids.
    ranks = pd.Series(pd.factorize(_serials(ids[firsts]), sort=True)[0]).groupby(homes[firsts])
    return None if len(firsts) >= _COMPLETE * (ranks.max() + 1).sum() else "all"


def _serials(ids: Array) -> Array:
    """The last number in each id, or -1."""
    runs = (re.findall(r"\d{1,15}", str(cell).removesuffix(".0")) for cell in ids)
    return np.array([int(run[-1]) if run else -1 for run in runs])


def _agrees(ids: Array, trait: Array) -> bool:
    """Whether each id has one value of the trait, but for a few slips."""
    known = pd.DataFrame({"id": pd.factorize(ids)[0], "trait": pd.factorize(trait)[0]})
    known = known[known.trait >= 0]
    repeats = known.id.duplicated().sum()
    return bool(known.duplicated().sum() >= _AGREEING * repeats)


def _at_home(codes: Array, homes: Array) -> Array:
    """A number for each pair of a site and an id, in the order of the sites."""
    return np.unique(homes * (codes.max() + 1) + codes, return_inverse=True)[1]


def _may_restart(ids: Array, homes: Array) -> bool:
    """Whether the ids are serial numbers, of which the sites share many."""
    codes, distinct = pd.factorize(ids)
    if not len(codes):
        return False
    firsts = np.unique(_at_home(codes, homes), return_index=True)[1]
    smaller = len(firsts) - np.bincount(homes[firsts]).max()
    if len(firsts) - len(distinct) <= _SHARED * smaller:
        return False
    numbers = np.unique(_serials(distinct))
    return bool(len(numbers) >= _DENSE * np.ptp(numbers))

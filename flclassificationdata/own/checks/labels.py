"""Sites whose labels differ: in their words, or in the classes that they have."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from flclassificationdata.own.checks import Doubt, Keys, grouped, named, some
from flclassificationdata.own.checks.sites import MOST_VALUES, other_wording
from flclassificationdata.own.conversions import recoding
from flclassificationdata.rows import Array

_EXPECTED_ROWS = 25  # of a class at a site, for its absence to mean something


def label_doubts(
    counts: Array, classes: Sequence[str], sites: Sequence[str], column: str | None
) -> list[Doubt]:
    """`counts` is (sites, classes). Sites that each see a few of many classes raise no doubt."""
    if len(classes) > MOST_VALUES or not (wording := other_wording(counts, classes, sites)):
        return []
    if not (wording.is_plain or wording.are_numbered or len(classes) == 4):
        return []
    same: Keys = {"relabel": [f"{k}={v or 'MEANING'}" for k, v in wording.meanings.items()]}
    if wording.is_shifted:
        if column is None:
            return []
        same = {"convert": recoding(column, wording.sites, wording.meanings)}
    readings = {"If they mean the same": same, "If they do not": {"classes": list(classes)}}
    return [Doubt(column or "label", f"The labels are {wording.usage}.", readings)]


def label_warnings(counts: Array, classes: Sequence[str], sites: Sequence[str]) -> list[str]:
    """From each site's rows by class, which is all that a server has."""
    if len(classes) > MOST_VALUES or len(sites) < 2:
        return []
    sizes = counts.sum(axis=1)
    shares = np.where(counts > 0, counts / np.maximum(sizes, 1)[:, None], np.inf).min(axis=0)
    lacks = (counts == 0) & (sizes[:, None] * np.where(shares > 1, 0, shares) >= _EXPECTED_ROWS)
    findings = [
        f"{named(site)} has no {some(list(map(named, compress(classes, row))), ' or ')}"
        for site, row in zip(sites, lacks, strict=True)
        if row.any()
    ]
    sentence = "The sites' classes differ: {}. A site's scores tell only of the classes it has."
    return grouped(sentence, findings)

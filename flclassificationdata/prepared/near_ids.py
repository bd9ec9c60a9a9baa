"""Ids that would match if the parties wrote them alike. Only counts leave this module."""

import re
from collections.abc import Callable, Mapping, Sequence

from flclassificationdata.own.checks import Doubt, Findings, Keys

_FEW = 0.02  # of the ids that match
# From the slightest difference on. Each form includes those before it.
_FORMS: dict[str, Callable[[str], str]] = {
    "leading zeros": lambda key: re.sub(r"(?<!\d)0+(?=\d)", "", key),
    "upper and lower case": str.casefold,
    "spaces or hyphens": lambda key: re.sub(r"(?<=\w)[ -](?=\w)", "", key),
}


def near_ids(ids: Mapping[str, Sequence[str]], column: str) -> Findings:
    """For an experiment, where one process has read every table. The label holder comes first."""
    found, names = Findings(), list(ids)
    for partner in names[1:]:
        own, other = set(ids[names[0]]), set(ids[partner])
        matched = len(own & other)
        for difference, form in _FORMS.items():
            own, other = set(map(form, own - other)), set(map(form, other - own))
            if not (count := len(own & other)):
                continue
            finding = f"{count:,} ids of {names[0]} and {partner} differ only by {difference}"
            if count < _FEW * matched:
                found.warnings.append(f"{finding}, so those few rows take no part.")
                continue
            readings: dict[str, Keys] = {
                "If they are the same people, write the ids alike in the files": {},
                "If they are not": {"as_is": [column]},
            }
            found.doubts.append(Doubt(column, f"{finding}, so they do not match.", readings))
    return found

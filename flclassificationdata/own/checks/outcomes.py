"""Outcomes that are no classes: a count, and an event that some rows had less time to show."""

import re

import numpy as np

from flclassificationdata.own.checks import Doubt, Findings, Keys, grouped, named
from flclassificationdata.own.gaps import codes_among
from flclassificationdata.rows import Array, Range

_TIME = r"time|duration|length|len|days?|weeks?|months?|mos?|years?|yrs?|period|t"
_FOLLOWING = (
    r"follow(ed)?(up)?|fup?|fol|surv(ival|ived)?|os|pfs|dfs|rfs|efs|dss|pfi|tte|cens(or\w*)?"
)
_ABROAD = r"nachbeobachtung\w*|überleben\w*|suivi|survie|seguimiento|supervivencia|sopravvivenza"
_EVENT = (
    r"e|events?|status|stat|died|death|dead|deceased|alive|vital|delta|relapse\w*|recur\w*|"
    r"progress\w*|fail\w*|mortality|arrest"
)
_FILLER = r"to|of|in|until|till|at|up|last|total|overall|free|disease|or|first|risk|person|obs\w*"
_ANY = f"{_FOLLOWING}|{_ABROAD}|{_TIME}|{_EVENT}|{_FILLER}"
_END = re.compile(r"t?stop|exit|[a-z]time|ttr")
_NO_SPAN = re.compile(r"day|week|month|year|period|cens|t\d+")
_COUNTING = re.compile(r"(n|nb|num|no|number|anzahl) .+|(.+ )?(count|counts|cnt)")
_LONGEST_NAME = 60
_PLAIN_CODE = 77  # a 9 or a -1 may be a class
_MOST_COUNTS = 50  # different ones, that a line of data.relabel can list
_LEAST_TIMES = 8  # different ones


def is_follow_up(name: str, values: Array, label: str) -> bool:
    """Whether a column of numbers is, by its name, how long each row was watched for the event."""
    words = _words(name)
    is_event = any(re.fullmatch(f"(fu)?({_EVENT}|{_FOLLOWING})", word) for word in _words(label))
    if is_event and _END.fullmatch(name.casefold()):
        words = ["time"]
    if (
        _NO_SPAN.fullmatch(name.casefold())
        or not words
        or not all(re.fullmatch(f"({_ANY}){{1,3}}", word) for word in words)
    ):
        return False
    times = np.unique(values[~np.isnan(values)])
    if len(times) < _LEAST_TIMES or times[0] < 0 or 1900 < times[0] < times[-1] < 2100:
        return False
    joined = "".join(words)
    if re.fullmatch(f"({_ANY}){{0,3}}({_FOLLOWING}|{_ABROAD})({_ANY}){{0,3}}", joined):
        return True
    if re.fullmatch(f"({_TIME})(to|until|till)({_EVENT}).*|person({_TIME})|.+atrisk", joined):
        return True
    return is_event and bool(re.fullmatch(f"({_EVENT})?({_TIME})(in)?({_TIME}|{_EVENT})?", joined))


def follow_up_doubt(name: str, label: str) -> Doubt:
    return Doubt(
        name,
        f"{named(name)} looks like follow-up time beside the event {named(label)}. Such data are "
        "censored: a row without the event may only have been watched for less time. A model that "
        "reads the time learns the outcome from it.",
        {
            'To predict the risk over time, with model.name = "linear"': {
                "outcome": "survival",
                "duration": name,
            },
            "To predict whether the event was seen at all, ignoring censoring": {"exclude": [name]},
            "If it is known at the time of prediction": {"as_is": [name]},
        },
    )


def numbers_as_labels(label: str, numbers: Array, as_written: Array) -> tuple[list[int], Findings]:
    """The codes for a gap among such labels. `as_written` marks those not in `data.relabel`."""
    found, own = Findings(), set(numbers[as_written].tolist())
    codes = [code for code in codes_among(numbers) if code in own]
    plain = [code for code in codes if abs(code) >= _PLAIN_CODE]
    found.notes = grouped("Among the labels, {} means that there is none.", list(map(str, plain)))
    found.doubts = [_code_doubt(label, numbers, code, "a class") for code in {*codes} - {*plain}]
    if as_written.all() and not found.doubts:
        found.doubts = count_doubts(label, numbers[~np.isin(numbers, plain)])
    return plain, found


def codes_in_outcome(
    name: str, values: Array, bounds: Range | None, *, is_time: bool
) -> tuple[list[int], Findings]:
    """As `numbers_as_labels`, for numbers, counts and follow-up times. A range vouches for a code.

    Many rows may end their follow-up at one late time, so there only a negative code is plain.
    """
    low, high = bounds or (np.inf, -np.inf)
    codes = [code for code in codes_among(values) if not low <= code <= high]
    plain = [code for code in codes if abs(code) >= _PLAIN_CODE and not (is_time and code > 0)]
    meaning = "means an empty cell. data.as_is would keep it."
    found = Findings(notes=[f"In {named(name)}, {code} {meaning}" for code in plain])
    found.doubts = [_code_doubt(name, values, code, "a value") for code in {*codes} - {*plain}]
    return plain, found


def _code_doubt(name: str, numbers: Array, code: int, otherwise: str) -> Doubt:
    finding = f"The label {named(name)} is {code} in {np.sum(numbers == code):,} rows."
    readings = {
        "If that means that it is not known": {"missing": [f"{name}={code}"]},
        f"If it is {otherwise}": {"as_is": [name]},
    }
    return Doubt(name, finding, readings)


def count_doubts(label: str, numbers: Array) -> list[Doubt]:
    """Of labels that are all numbers. A count has a thin tail, or says so in its name."""
    values, sizes = np.unique(numbers, return_counts=True)
    if not 1 < len(values) <= _MOST_COUNTS or values[0] < 0 or (values % 1).any():
        return []
    if np.median(np.diff(values)) != 1:
        return []
    tail = sizes[-(len(values) // 3) :].sum() < 0.15 * len(numbers) and sizes[-1] < sizes.max() / 10
    is_long = len(values) >= (6 if values[0] == 0 else 8)
    is_named = len(values) > 3 and _COUNTING.fullmatch(" ".join(_words(label)))
    if not (is_named or (is_long and tail)):
        return []
    cut = 0 if values[0] == 0 and sizes[0] >= len(numbers) / 10 else np.median(numbers)
    cut = int(min(cut, values[-2]))
    low, high = ("none", "any") if cut == 0 else (f"up to {cut}", f"over {cut}")
    entries = [f"{value:.0f}={low if value <= cut else high}" for value in values]
    finding = (
        f"The label {named(label)} looks like a count, from {values[0]:.0f} to {values[-1]:.0f}. "
        f"A classifier would take its {len(values)} values for classes that have no order."
    )
    readings: dict[str, Keys] = {
        'To predict the count, with model.name = "linear" or "boosting"': {"outcome": "count"},
        f"To predict '{low}' or '{high}'": {"relabel": entries},
        "If the numbers name classes": {"as_is": [label]},
    }
    return [Doubt(label, finding, readings)]


def _words(name: str) -> list[str]:
    if len(name) > _LONGEST_NAME:
        return []
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())

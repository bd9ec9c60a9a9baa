"""The checks before training.

A finding with one right reading is acted on, and gets a note. One with two is a `Doubt`, which
stops the study. A warning is for a result that is right as it stands, and holds no "; ".
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from flclassificationdata.errors import InputError
from flclassificationdata.names import header_key
from flclassificationdata.settings import DataSettings

_MOST_NAMED = 3
_MOST_DOUBTS = 5  # that are spelled out
_HOW = (
    "Give each line that holds as --set 'LINE', or put it into the study "
    '(under [data], without "data.").'
)

Keys = Mapping[str, str | list[str]]  # of `[data]`. A list's entries join those of the study


@dataclass(frozen=True)
class Doubt:
    column: str
    finding: str  # a sentence that names no key
    readings: Mapping[str, Keys]  # each "If ...", with the keys that say so


@dataclass
class Findings:
    doubts: list[Doubt] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __iadd__(self, other: "Findings") -> Self:
        self.doubts += other.doubts
        self.warnings += other.warnings
        self.notes += other.notes
        return self


def is_as_is(name: str, as_is: Sequence[str] | None) -> bool:
    return header_key(name) in map(header_key, as_is or ())


def stop_at(doubts: Sequence[Doubt], source: str, settings: DataSettings) -> None:
    """Refuse the data, with the lines that settle each doubt either way."""
    if not doubts:
        return
    lines = [f"{source} can be read in two ways, which would give different answers."]
    for doubt in doubts[:_MOST_DOUBTS]:
        lines += ["", doubt.finding]
        for condition, keys in doubt.readings.items():
            lines.append(f"  {condition}{':' if keys else '.'}")
            lines += [f"    {_line(key, value, settings)}" for key, value in keys.items()]
    if rest := [named(doubt.column) for doubt in doubts[_MOST_DOUBTS:]]:
        lines += ["", f"There are such doubts about {some(rest)} too."]
    lines += ["", _HOW]
    if len(doubts) > 1:
        lines[-1] += " Lines with the same key become one list."
    raise InputError("\n".join(lines))


def _line(key: str, value: str | list[str], settings: DataSettings) -> str:
    if isinstance(value, list):
        value = list(dict.fromkeys([*(getattr(settings, key) or []), *value]))
    text = json.dumps(value, ensure_ascii=False)  # which is TOML too, and stays text in a shell
    escaped = (c if c.isprintable() and c != "'" else f"\\U{ord(c):08x}" for c in text)
    return f"data.{key} = {''.join(escaped)}"


def named(text: object) -> str:
    """A user's text inside a warning, which summary.csv joins to others with "; "."""
    words = " ".join(str(text)[:60].replace(";", ",").split())
    return "'" + "".join(char if char.isprintable() else "?" for char in words) + "'"


def some(items: Sequence[str], joint: str = ", ") -> str:
    more = len(items) - _MOST_NAMED
    return joint.join(items[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def grouped(sentence: str, findings: Sequence[str]) -> list[str]:
    """One sentence for like findings, which take the place of "{}" in it."""
    return [sentence.format(some(findings))] if findings else []

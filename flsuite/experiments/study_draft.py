"""The study that `flsuite compare` writes: its arms, where a user's keys go, and its text."""

import textwrap
import tomllib
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Self

import tomli_w

from flclassificationdata.errors import InputError
from flsuite.experiments.selection import Keys
from flsuite.experiments.study import StudyRun, absolute_paths, expand
from flsuite.report.wording.formatting import printable
from flsuite.resolve import flatten
from flsuite.store.results import STUDY

INTERCEPTS, PRIVATE, SHARED = "site-intercepts", "private", "private-shared"
_HEAD = "Written by `flsuite compare`. After an edit, run it with `flsuite run`."
_ARMS: dict[str, tuple[str, Keys]] = {
    "local": ("Each site trains alone.", {"mode": "local"}),
    "central": ("All rows are pooled in one place.", {"mode": "central"}),
    "federated": ("The sites train one model, and their rows stay where they are.", {}),
    INTERCEPTS: (
        "Logistic regression in which each site has a base rate of its own. That mends a site's "
        "probabilities, and keeps differences between sites out of the slopes.",
        {"model.site_intercepts": True},
    ),
    PRIVATE: (
        "Federated, with differential privacy: each site adds all of its own noise. A smaller "
        "epsilon is more private.",
        {"privacy.epsilon": 1.0},
    ),
    SHARED: (
        "Each site adds only a share of the noise, under pairwise masks. That costs less, but the "
        "other sites must be trusted to add theirs, all but privacy.colluders of them.",
        {"privacy.epsilon": 1.0, "privacy.noise": "shared"},
    ),
}
# Keys and tables that would spoil a comparison, by the arms that take them.
_NOT_FOR_ALL = {
    "privacy": [PRIVATE, SHARED],
    "privacy.noise": [SHARED],
    "privacy.colluders": [SHARED],
    "leave_site_out": ["federated"],
    "secagg": ["federated", INTERCEPTS, PRIVATE],
}
_RESERVED = (
    "mode",
    "name",
    "site",
    "arms",
    "data.path",
    "data.name",
    "data.remote",
    "data.parties",
)


@dataclass
class Draft:
    top: Keys
    arms: dict[str, Keys]
    remarks: dict[str, str] = field(default_factory=dict)  # by top-level key, or by arm
    blanks: dict[str, list[str]] = field(default_factory=dict)  # a list's items to fill in, by key

    @classmethod
    def of(cls, keys: Mapping[str, Any]) -> Self:
        """From keys as `--set` takes them. One with a pattern wins over one without."""
        draft = cls({}, {name: dict(own) for name, (_, own) in _ARMS.items()})
        for scoped, value in sorted(flatten(keys).items(), key=lambda item: ":" in item[0]):
            pattern, _, key = scoped.rpartition(":")
            if key in _RESERVED:
                raise InputError(f"compare sets {key} itself: edit its {STUDY}, and run that")
            if value is None:
                raise InputError(f"{key} cannot be None: leave it out")
            names = _NOT_FOR_ALL.get(key) or _NOT_FOR_ALL.get(key.partition(".")[0], [])
            if pattern and not (names := [arm for arm in _ARMS if fnmatchcase(arm, pattern)]):
                raise InputError(f"--set {scoped}: no arm matches. They are {', '.join(_ARMS)}")
            for table in [draft.arms[name] for name in names] or [draft.top]:
                table |= absolute_paths({key: value})
        return draft

    def with_models(self, joined: Keys, alone: Keys, private: Keys) -> Self:
        """What the user has set for an arm stays, and an arm with a model of its own is spared."""
        draft = deepcopy(self)
        common = joined if joined == alone == private else {"model.name": joined["model.name"]}
        draft.top = common | self.top
        models = {"local": alone, PRIVATE: private, SHARED: private}
        if joined["model.name"] != "logistic":
            models[INTERCEPTS] = {"model.name": "logistic"}
        for name, arm in draft.arms.items():
            if "model.name" not in arm:
                for key, value in models.get(name, joined).items():
                    if draft.top.get(key) != value:
                        arm.setdefault(key, value)
        return draft

    def without(self, *arms: str) -> Self:
        return replace(
            self, arms={name: own for name, own in self.arms.items() if name not in arms}
        )

    def runs(self, **overrides: Any) -> list[StudyRun]:
        return expand(tomllib.loads(self.text()), overrides, Path())

    def text(self, head: str = _HEAD) -> str:
        parts = [_comment(head)]
        for key in sorted(self.top | self.blanks, key=lambda key: key.rpartition(".")[0]):
            parts += [_comment(self.remarks.get(key, "")), self._top_line(key)]
        for name, keys in self.arms.items():
            parts += ["\n", _comment(_ARMS[name][0]), _comment(self.remarks.get(name, ""))]
            parts += ["[[arms]]\n", *(_line(*item) for item in ({"name": name} | keys).items())]
        return "".join(parts)

    def _top_line(self, key: str) -> str:
        if key not in self.blanks:
            return _line(key, self.top[key])
        if key not in self.top:
            return f"# {_line(key, self.blanks[key])}"
        items = [*map(_toml, self.top[key]), *(f"# {_toml(item)}" for item in self.blanks[key])]
        return "".join([f"{key} = [\n", *(f"    {item},\n" for item in items), "]\n"])


def _comment(text: str) -> str:
    lines = textwrap.wrap(printable(text), 98, break_on_hyphens=False)
    return "".join(f"# {line}\n" for line in lines)


def _line(key: str, value: Any) -> str:
    return f"{'.'.join(_key(part) for part in key.split('.'))} = {_toml(value)}\n"


def _key(part: str) -> str:
    return tomli_w.dumps({part: 0}).removesuffix(" = 0\n")


def _toml(value: Any) -> str:
    """On one line, where tomli_w would give each item of a list its own."""
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    if not isinstance(value, str | int | float):
        raise InputError(f"a study cannot hold the value {value!r}")
    return tomli_w.dumps({"key": value}).removeprefix("key = ").rstrip("\n")

"""The names that publishers give to the parts of a split, as in `training_set` or `seg_test`."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

_ROLES = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("test", "testing", "holdout"), "test"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "eval", "evaluation"), "validation"),
}
_FILLER = "(?:data|sets?|images?|imgs?|split|folder)*"
_PART = re.compile(f"{_FILLER}({'|'.join(_ROLES)}){_FILLER}")
_WORD = re.compile(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![a-z])|\d+")


class SplitPart(NamedTuple):
    held_out: bool
    rest: str  # the label or the site that its name also holds, as `cats_train` does


def words_of(name: str) -> list[str]:
    return [word.casefold() for word in _WORD.findall(name)]


def parts_among(names: Iterable[str]) -> dict[str, SplitPart]:
    """Empty, unless some name a training part and some another."""
    rests: defaultdict[str, dict[str, list[str]]] = defaultdict(dict)
    for name in names:
        words = _WORD.findall(name)
        found = [match for word in words if (match := _PART.fullmatch(word.casefold()))]
        if len(roles := {_ROLES[match[1]] for match in found}) == 1:
            rest = [w for w in words if not re.fullmatch(f"{_PART.pattern}|{_FILLER}", w.lower())]
            rests[roles.pop()][name] = rest
    if "train" not in rests or len(rests) < 2:
        return {}
    held = "test" if "test" in rests else "validation"
    # Numbers alone, as in `train1` and `train2`, only count the pieces of one part.
    own = {" ".join(rest).casefold() for rest in rests["train"].values()}
    named = len(own) > 1 and not all(map(str.isdigit, filter(None, own)))
    return {
        name: SplitPart(role == held, " ".join(rest) if named else "")
        for role, found in rests.items()
        for name, rest in found.items()
    }


def names_only_a_part(name: str) -> bool:
    """As `test_set` does, and `test_tube` does not."""
    return bool(_PART.fullmatch("".join(words_of(name))))

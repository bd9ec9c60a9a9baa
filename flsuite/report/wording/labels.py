"""The shortest names that tell a study's swept keys and values apart."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any

from flsuite.report.wording import formatting
from flsuite.system.user_code import Code

_DIGEST = re.compile(r"@[0-9a-f]{64}$")


class Labels:
    """A key loses its table, a path its folders and a user's code its file, unless one clashes."""

    def __init__(self, sweeps: Iterable[Mapping[str, Any]] = ()) -> None:
        self._keys: defaultdict[str, set[str]] = defaultdict(set)  # by their last part
        self._forms: defaultdict[str, set[tuple[str, ...]]] = defaultdict(set)  # by key
        for key, value in (pair for sweep in sweeps for pair in sweep.items()):
            self._keys[key.rpartition(".")[2]].add(key)
            texts = value if isinstance(value, list) else [value]
            self._forms[key] |= {_forms(text) for text in texts if isinstance(text, str)}

    def key(self, key: str) -> str:
        last = key.rpartition(".")[2]
        return key if self._keys[last] - {key} else last

    def value(self, key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [self.value(key, item) for item in value]
        if not isinstance(value, str):
            return value
        forms = _forms(value)
        taken = {form for other in self._forms[key] - {forms} for form in other}
        return next((form for form in forms if form not in taken), forms[-1])

    def text(self, key: str, value: Any) -> str:
        short = self.value(key, value)
        return short if isinstance(short, str) else formatting.setting(short)

    def point(self, sweep: Mapping[str, Any]) -> str:
        """A word such as `fedavgm` speaks for itself; any other value needs its key."""
        return ", ".join(
            ("" if isinstance(value, str) and value else f"{self.key(key)} = ")
            + self.text(key, value)
            for key, value in sweep.items()
        )


def _forms(value: str) -> tuple[str, ...]:
    """From the shortest to the longest."""
    code, text = Code.named(value), _DIGEST.sub("", value)
    paths = (kind(code.path if code else text) for kind in (PurePosixPath, PureWindowsPath))
    path = next((own for own in paths if own.is_absolute()), code and code.path)
    if not path:
        return (value,)
    tails = ["/".join(path.parts[-count:]) for count in range(1, len(path.parts))]
    tails.append(path.as_posix())
    return (code.name, *(f"{tail}:{code.name}" for tail in tails)) if code else tuple(tails)

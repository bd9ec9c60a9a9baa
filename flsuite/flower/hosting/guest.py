"""A user's app, in a process that serves one run of it."""

import json
import os
import sys
import traceback
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from flwr.app import Context, RecordDict

from flclassificationdata.errors import RunError
from flsuite.resolve.app import AppSettings
from flsuite.store.app_runs import FILES

Component = TypeVar("Component")

_OURS = (
    str(Path(__file__).parents[2]),
    "<frozen importlib",
    str(Path(os.__file__).parent / "importlib"),
)


class Guest:
    def __init__(self, settings: str, folder: str) -> None:
        self.settings, self.folder = AppSettings.model_validate(json.loads(settings)), Path(folder)
        self._copy = str(self.folder / FILES)
        os.chdir(self._copy)
        sys.path.insert(0, self._copy)

    def load(self, named: str, kind: type[Component]) -> Component:
        module, _, name = named.partition(":")
        found: Any = import_module(module)
        for part in name.split("."):
            found = getattr(found, part, None)
        if not isinstance(found, kind):
            what = f"{module} defines no {name}" if found is None else f"it is {found!r}"
            raise RunError(f"{named} must be a {kind.__name__}, but {what}")
        return found

    def context(self, run: int, node: int, config: dict[str, Any], state: RecordDict) -> Context:
        return Context(run, node, config, state, dict(self.settings.app_config))

    def told(self, error: BaseException) -> str:
        """The error, and its traceback from the app's first line on, in the app's own folder."""
        if isinstance(error, RunError):
            return str(error)
        found = traceback.TracebackException.from_exception(error)
        files = [frame.filename for frame in found.stack]
        first = next((k for k, file in enumerate(files) if file.startswith(self._copy)), 0)
        found.stack[:] = [own for own in found.stack[first:] if not own.filename.startswith(_OURS)]
        cause = f"{type(error).__name__}: {str(error).strip()}".splitlines()[0]
        text = f"{cause}\n{''.join(found.format()).rstrip()}".replace(self._copy, self.settings.app)
        if isinstance(error, FileNotFoundError):
            text += (
                "\nAn app works in a copy of its folder. Name files outside it by absolute paths."
            )
        return text


def guest_of(config: Mapping[str, Any]) -> Guest:
    return _guest(config["settings"], config["folder"])


_guest = cache(Guest)

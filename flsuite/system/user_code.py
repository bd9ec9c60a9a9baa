"""A user's Python file, which a study names as `FILE.py:NAME`.

Resolving a study pins each such name to the file's SHA-256, as `FILE.py:NAME@DIGEST`. The digest
is thereby part of the run's identity and of its saved model, and no other bytes run under it.
"""

import hashlib
import inspect
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

from flclassificationdata.errors import InputError, RefusalError

# The study keys that can name a file, each with what to give it.
KEYS = {
    "model.module": "give FILE.py:NAME, where NAME(shape, classes) makes the network",
    "model.loss": "give FILE.py:NAME, where NAME(outputs, targets) gives a loss for each row",
    "strategy": "name a class in it, FILE.py:NAME",
    "own_metric": "give FILE.py:NAME, where NAME(predicted, targets) gives a value for each row",
}

_FORM = re.compile(r"(.+\.py):([^\W\d]\w*)(?:@([0-9a-f]{64}))?", re.DOTALL)
_held: dict[str, tuple[Path, bytes]] = {}  # by digest


class CodeError(RefusalError):
    """A user's code has raised the `__cause__`. The message itself quotes nothing of that."""


@dataclass(frozen=True)
class Code:
    path: Path
    name: str
    digest: str | None
    params: tuple[tuple[str, Any], ...] = ()  # the study's

    @classmethod
    def named(cls, value: object) -> "Code | None":
        found = _FORM.fullmatch(value) if isinstance(value, str) else None
        return cls(Path(found[1]), found[2], found[3]) if found else None

    def __str__(self) -> str:
        return f"{self.path}:{self.name}" + (f"@{self.digest}" if self.digest else "")

    @property
    def title(self) -> str:
        return f"{self.path.name}:{self.name}"

    def pinned(self) -> "Code":
        """With its digest. No path is opened for a digest that is held already."""
        if self.digest in _held:
            return self
        digest = hold(self.path)
        if self.digest not in (None, digest):
            raise InputError(f"{self.path} has changed: its digest is {digest}, not {self.digest}")
        return replace(self, digest=digest)

    @property
    def source(self) -> bytes:
        return _held[str(self.pinned().digest)][1]

    def load(self) -> Any:
        """Run the file, once in a run, and give what it calls `name`."""
        try:
            with self.blamed():
                module = _run(self.pinned().digest)
        except CodeError as error:  # no row has been seen yet
            raise InputError(with_traceback(error)) from None
        if not hasattr(module, self.name):
            own = [
                k for k, v in vars(module).items() if getattr(v, "__module__", 0) == module.__name__
            ]
            raise InputError(
                f"{self.path.name} defines no {self.name}, only {', '.join(own) or 'other things'}"
            )
        return getattr(module, self.name)

    def bound(self) -> "partial[Any]":
        """A function of two arguments, given those of the `params` that it has keywords for."""
        return _bound(self, repr(self.params))

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Around a call of this code. It may fail in a library, with no line of its own running."""
        try:
            yield
        except (CodeError, InputError):
            raise
        except (Exception, SystemExit) as error:
            raise CodeError(f"{self.title} raised {type(error).__name__}") from error


def keywords(
    function: Callable[..., Any], params: Mapping[str, Any], title: str, after: int = 0
) -> dict[str, Any]:
    """The `params` that it names after its first arguments. It must need no others."""
    named = [
        own
        for place, own in enumerate(_parameters(function))
        if own.kind == own.KEYWORD_ONLY
        or (own.kind == own.POSITIONAL_OR_KEYWORD and place >= after)
    ]
    for own in (own for own in named if own.default is own.empty and own.name not in params):
        raise InputError(f"{title} takes {own.name}, and the study has no params.{own.name}")
    return {own.name: params[own.name] for own in named if own.name in params}


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # one that is written in C
        return []


def hold(path: Path) -> str:
    """Keep the file's bytes for whatever names their digest, which is returned. Nothing is run."""
    try:
        source = path.read_bytes()
        compile(source, path, "exec", dont_inherit=True)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (SyntaxError, ValueError) as error:
        fault = "".join(traceback.format_exception_only(error)).rstrip()
        raise InputError(f"{path} is not valid Python:\n{fault}") from None
    digest = hashlib.sha256(source).hexdigest()
    _held[digest] = path, source
    return digest


def shown(value: Any) -> Any:
    """A setting as a report shows it: a file without its folder and its digest."""
    return code.title if (code := Code.named(value)) else value


def with_traceback(error: BaseException) -> str | None:
    """What to tell the author, if the error arose in a user's file. It may quote the rows."""
    cause = error.__cause__ if isinstance(error, CodeError) and error.__cause__ else error
    files, frames = {str(path) for path, _ in _held.values()}, cause.__traceback__
    stack = traceback.extract_tb(frames)
    own = [frame for frame in stack if frame.filename in files]
    if not own and cause is error:
        return None
    title = str(error) if cause is not error else f"{Path(own[0].filename).name} raised an error"
    lines = traceback.format_list(own if stack[-1] in own else [*own, stack[-1]])
    lines += traceback.format_exception_only(cause)
    return f"{title}\nTraceback (most recent call last):\n{''.join(lines).rstrip()}"


def forget_modules() -> None:
    """Between runs, so that none finds what another has left in a file's globals."""
    _run.cache_clear()
    _bound.cache_clear()


@cache
def _bound(code: Code, types: str) -> "partial[Any]":
    """`types` keeps 1, 1.0 and True apart."""
    if not callable(function := code.load()):
        raise InputError(f"{code.title} must be a function, not {type(function).__name__}")
    return partial(function, **keywords(function, dict(code.params), code.title, after=2))


@cache
def _run(digest: str) -> ModuleType:
    path, source = _held[digest]
    module = ModuleType(f"flsuite_file_{digest[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # where dataclasses look for it
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module

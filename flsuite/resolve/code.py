"""The keys that name a user's Python file."""

import re
from dataclasses import replace

from flclassificationdata.errors import InputError
from flsuite.settings import Settings
from flsuite.system.user_code import KEYS, Code


def of_flower(strategy: str | None) -> str | None:
    """The class that `flwr:NAME` names, also as it is imported."""
    found = re.fullmatch(r"flwr(?:\.server(?:app)?\.strategy)?[.:](\w+)", strategy or "")
    return found[1] if found else None


def code_in(settings: Settings, key: str) -> Code | None:
    table, _, name = key.rpartition(".")
    code = Code.named(getattr(settings.model if table else settings, name, None))
    return code and replace(code, params=tuple(settings.params.items()))


def named_code(settings: Settings) -> list[Code]:
    return [code for key in KEYS if (code := code_in(settings, key))]


def with_pinned_code(settings: Settings) -> Settings:
    for key, form in KEYS.items():
        table, _, name = key.rpartition(".")
        given = getattr(settings.model if table else settings, name, None)
        if code := Code.named(given):
            settings = settings.changed(table, **{name: str(code.pinned())})
        elif isinstance(given, str) and (key != "strategy" or ".py" in given):
            raise InputError(f"{key} cannot be {given!r}: {form}")
    flowers = of_flower(settings.strategy)
    return settings.changed(strategy=f"flwr:{flowers}") if flowers else settings

"""The keys that name a user's Python file."""

from flclassificationdata.errors import InputError
from flsuite.settings import Settings
from flsuite.system.user_code import Code


def named_code(settings: Settings) -> list[Code]:
    values = getattr(settings.model, "module", None), settings.strategy
    return [code for code in map(Code.named, values) if code]


def with_pinned_strategy(settings: Settings) -> Settings:
    strategy = settings.strategy or ""
    if not (code := Code.named(strategy)):
        if ".py" in strategy:
            raise InputError(f"strategy cannot be {strategy!r}: name a class in it, FILE.py:NAME")
        return settings
    return settings.changed(strategy=str(code.pinned()))

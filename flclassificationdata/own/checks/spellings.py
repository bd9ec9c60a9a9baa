"""Names that differ by a stray mark, such as "yes" and "yes.", and so are one."""

from collections.abc import Sequence

from flclassificationdata.names import bare_key, value_key
from flclassificationdata.own.checks import grouped, named


def without_stray_marks(names: Sequence[str], of: str) -> tuple[list[str], list[str]]:
    """One spelling of each name, the bare one if there is one, and a note on the others.

    `names.places_in` gives a dropped spelling the place of the kept one.
    """
    kept: dict[str, str] = {}
    for name in sorted(names, key=lambda name: value_key(name) != bare_key(name)):
        kept.setdefault(bare_key(name), name)
    strays = {name: kept[bare_key(name)] for name in names if kept[bare_key(name)] != name}
    pairs = [f"{named(stray)} counts as {named(name)}" for stray, name in strays.items()]
    sentence = f"Among {of}".replace("{", "{{").replace("}", "}}") + ", {}."
    return [name for name in names if name not in strays], grouped(sentence, pairs)

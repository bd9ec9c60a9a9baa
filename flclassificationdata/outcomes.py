"""What the settings alone say of an outcome that is no class."""

import re
from collections.abc import Sequence

from flclassificationdata.errors import InputError
from flclassificationdata.names import bare_key, header_key, listed, places_in
from flclassificationdata.settings import DataSettings

QUANTITIES = ("number", "count")
MEASURED = (*QUANTITIES, "survival")

_USUAL = {
    **{"1": 1, "0": 0, "yes": 1, "no": 0, "y": 1, "n": 0, "true": 1, "false": 0, "dead": 1},
    **{"alive": 0, "died": 1, "death": 1, "deceased": 1, "living": 0, "event": 1, "censored": 0},
    **{"censor": 0, "no event": 0, "1:deceased": 1, "0:living": 0},
}
# Under such a name, 1 means the event in some tables and its absence in others.
_REVERSED = re.compile(r"cens|cnsr|alive|living|survived|(?<![a-z])free")


def event_levels(settings: DataSettings, label: str, names: Sequence[str] = ()) -> dict[str, int]:
    """1 for each label that marks the event, and 0 for the others.

    The labels are `data.classes`, or else these `names`, or else all of the usual words.
    """
    known, positive = settings.classes or names, settings.positive
    names = known or list(_USUAL)
    sides = [_USUAL.get(bare_key(name)) for name in names]
    is_plain = not _REVERSED.search(header_key(label))
    event = _USUAL.get(bare_key(positive)) if positive else 1 if is_plain else None
    if event is not None and None not in sides:
        return {name: int(side == event) for name, side in zip(names, sides, strict=True)}
    if positive and (place := places_in(names, [positive])[0]) >= 0:
        return {name: int(own == place) for own, name in enumerate(names)}
    if not known:
        raise InputError(
            f"Which label of '{label}' marks the event? Name it in data.positive, and unless the "
            "labels are 0 and 1 or yes and no, list them all in data.classes."
        )
    fault = f"data.positive: no label is '{positive}'." if positive else "Name it in data.positive."
    raise InputError(
        f"Which label of '{label}' marks the event? {fault} The labels are: {listed(names)}."
    )

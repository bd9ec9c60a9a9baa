"""`flsuite compare` scores mail on its latest part, since a random split flatters a filter."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from flclassificationdata.errors import InputError
from flclassificationdata.own.dates import ARRIVAL
from flclassificationdata.settings import DataSettings
from flclassificationdata.splits.latest import latest_note, obstacle
from flclassificationdata.storage.cache import Entry
from flsuite.experiments.study_draft import Draft
from flsuite.report.wording.formatting import printable

_SPLIT_KEYS = {
    f"data.{key}" for key in ("time", "test_fraction", "folds", "holdout", "partitioner")
}
_FITTED = ("local", "central", "federated")  # a private arm would spend its budget twice


def hold_out_latest(
    draft: Draft, data: DataSettings, content: Entry, note: Callable[[str], None]
) -> DataSettings:
    """Unless the keys hold rows out in a way of their own, or the dates cannot serve."""
    if any(keys.keys() & _SPLIT_KEYS for keys in (draft.top, *draft.arms.values())):
        return data
    if why := obstacle(content):
        note(printable(f"The test mail is drawn at random, which flatters a filter: {why}."))
        return data
    note(latest_note(content))
    draft.top["data.time"] = ARRIVAL
    draft.remarks["data.time"] = "The latest mail is held out. Without this line, a random part is."
    return data.model_copy(update={"time": ARRIVAL})


def add_final_fits(draft: Draft) -> None:
    """So that the filters in `latest/` know the newest mail, where the keys allow that."""
    for name in draft.arms.keys() & set(_FITTED):
        if "final_fit" not in draft.top | draft.arms[name]:
            arm = draft.arms[name] | {"final_fit": True}
            with suppress(InputError):
                replace(draft, arms={name: arm}).runs(seeds=[0])
                draft.arms[name] = arm

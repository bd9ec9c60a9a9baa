"""A user's own data in a private experiment: what its encoding and its record may take from it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NoReturn

from flclassificationdata import own
from flclassificationdata.errors import InputError
from flclassificationdata.features.private_columns import Candidates, Chooser
from flclassificationdata.names import listed
from flclassificationdata.prepared.dataset import Dataset
from flclassificationdata.settings import DataSettings
from flclassificationdata.splits.holdout import split_notes
from flclassificationdata.storage.files import cache_dir, private_folder
from flsuite.privacy import categories
from flsuite.settings import Settings

NO_REMARKS = "A private run keeps no notes on how its data were read: see `flsuite data check`."
NO_WARNINGS = "The data have warnings, which may quote cells: `flsuite data check` prints them."
NO_REASONS = "not read, for reasons that `flsuite data check` prints"


def chooser(settings: Settings, results: Path | None) -> Chooser | None:
    """Of undeclared categories, if an epsilon must cover them. Outside a run, the cache serves."""
    if settings.privacy.client_level:
        return _refuse_categories
    if settings.privacy.record_level:
        return partial(categories.choose, settings, results or private_folder(cache_dir()))
    return None


def data_keys(settings: Settings, progress: Callable[[str], None]) -> DataSettings:
    """Under an epsilon, pictures are read in colour if most have some, and not if a single one."""
    data = settings.data
    if not (data.path and settings.privacy.covers_surveys) or data.colour is not None:
        return data
    content = own.read(Path(data.path), data, progress)
    if content.meta.get("shape", [1])[0] != 3:
        return data
    x = content.arrays["values"]
    colourless = sum((each == each[0]).all() for each in x.reshape(len(x), 3, -1))
    if 2 * colourless > len(x):
        with suppress(InputError):  # arrays are used as they are, and take no such key
            own.read(Path(data.path), grey := data.model_copy(update={"colour": False}), progress)
            return grey
    return data


def without_quotes(settings: Settings, data: Dataset) -> Dataset:
    """Less all that a reader has worded, which may quote a cell. The terminal still gets it."""
    if not (settings.data.path and settings.privacy.mechanism):
        return data
    if settings.privacy.noisy_scores:  # nor any count, nor whether there is anything to tell
        notes = [NO_REMARKS, *split_notes(settings.data)]
        return replace(data, notes=notes, remarks=[], warnings=[], dropped={})
    notes, dropped = [n for n in data.notes if n not in data.remarks], sum(data.dropped.values())
    return replace(
        data,
        notes=[NO_REMARKS, *notes] if data.remarks else notes,
        remarks=[],
        warnings=[NO_WARNINGS] if data.warnings else [],
        dropped={NO_REASONS: dropped} if dropped else {},
    )


def _refuse_categories(candidates: Candidates) -> NoReturn:
    names = list(candidates.names)
    raise InputError(
        f'privacy.unit = "client" takes no categories from the rows: list those of {listed(names)} '
        f'as in data.categories = ["{names[0]}=CATEGORY", ...], or name them in data.exclude'
    )

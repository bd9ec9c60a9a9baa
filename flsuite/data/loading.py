"""The data of an experiment, and what a server knows of real sites' data."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NoReturn

from flclassificationdata import own
from flclassificationdata.errors import InputError
from flclassificationdata.features.private_columns import Candidates, Chooser
from flclassificationdata.features.written import Written
from flclassificationdata.names import listed
from flclassificationdata.prepared import shards, variables, vertical
from flclassificationdata.prepared.dataset import Dataset, Description
from flclassificationdata.prepared.simulated import prepare
from flclassificationdata.settings import DataSettings
from flclassificationdata.splits.holdout import split_notes
from flclassificationdata.storage.files import cache_dir, private_folder
from flsuite.classifier import family
from flsuite.privacy import categories
from flsuite.settings import Settings
from flsuite.store.start import read_start
from flsuite.store.trained import columns_of, trained_of

_last: dict[str, Dataset] | None = None
NO_REMARKS = "A private run keeps no notes on how its data were read: see `flsuite data check`."
NO_WARNINGS = "The data have warnings, which may quote cells: `flsuite data check` prints them."
NO_REASONS = "not read, for reasons that `flsuite data check` prints"


def share_datasets() -> None:
    """From now on a data set is kept until another is asked for, or until this is called again."""
    global _last
    _last = {}


def load_dataset(
    settings: Settings,
    progress: Callable[[str], None] = lambda _: None,
    results: Path | None = None,
) -> Dataset:
    """The whole data set, in the form that the run's classifier reads.

    All parties of a run must name the same `results` folder, which keeps what noise has chosen.
    """
    if settings.analyses_only:
        whole = variables.prepare(settings.data, progress, _chooser(settings, results))
        return _without_quotes(settings, whole)
    kind = family(settings.model.name)
    kept, trained = None, None
    if start := read_start(settings):
        kept, trained = start.encoder, trained_of(start.file, start.encoder)
        trained = replace(trained, vouching='data.as_is = ["{}"]')
    choose, analysed = _chooser(settings, results), settings.model.has_analysis(settings)
    keys = {"data", "seed", "start_from", "leave_site_out"}
    keys |= {"privacy", "mode"} if choose else set()
    key = repr(
        [settings.model_dump_json(include=keys), kind.sequences, analysed, choose and results]
    )
    last = {} if _last is None else _last
    if (dataset := last.get(key)) is None:
        last.clear()
        dataset = last[key] = prepare(
            _data_keys(settings, progress),
            settings.seed,
            sequences=kind.sequences,
            progress=progress,
            kept=kept,
            trained=trained,
            choose=choose,
            from_all_rows=analysed,
            unseen=settings.unseen_site,
        )
    dataset = _without_quotes(settings, _for_the_model(settings, dataset))
    dataset = start.new_rows(settings, dataset) if start else dataset
    dataset = dataset.with_all_rows() if settings.final_fit else dataset
    return kind.refine(settings, dataset, progress) if kind.refine else dataset


def _for_the_model(settings: Settings, dataset: Dataset) -> Dataset:
    """With as much of how its tables were written as a model's file may hold."""
    if not dataset.written and not settings.data.encoding:
        return dataset
    written = Written(**dataset.written)
    columns = columns_of(dataset.encoder) if dataset.schema.columns else []
    if settings.privacy.mechanism:
        written = written.without_rows(columns, [name for _, name in settings.data.encodings])
    return replace(dataset, written=written.of_columns(columns).stored())


def at_server(
    settings: Settings, shard: Path | None, log: Callable[[str], None], results: Path | None = None
) -> Description:
    kind = family(settings.model.name)
    if shard:
        return shards.read_for_server(shard, kind.load_encoder)
    if kind.vertical:
        return vertical.describe(settings.data)
    if settings.data.remote and settings.analyses_only:
        return variables.describe(settings.data)
    if settings.data.remote:
        from flclassificationdata.prepared.remote import describe

        return describe(settings.data, sequences=kind.sequences)
    return load_dataset(settings, log, results)


def contributors(settings: Settings, dataset: Description) -> list[str]:
    """The sites whose training rows go into the model."""
    return [settings.site] if settings.site else dataset.trainers


def _chooser(settings: Settings, results: Path | None) -> Chooser | None:
    """Of undeclared categories, if an epsilon must cover them. Outside a run, the cache serves."""
    if settings.privacy.client_level:
        return _refuse_categories
    if settings.privacy.record_level:
        return partial(categories.choose, settings, results or private_folder(cache_dir()))
    return None


def _data_keys(settings: Settings, progress: Callable[[str], None]) -> DataSettings:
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


def _without_quotes(settings: Settings, data: Dataset) -> Dataset:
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

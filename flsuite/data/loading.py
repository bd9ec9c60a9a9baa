"""The data of an experiment, and what a server knows of real sites' data."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from flclassificationdata.features.written import Written
from flclassificationdata.prepared import shards, vertical
from flclassificationdata.prepared.dataset import Dataset, Description
from flclassificationdata.prepared.simulated import prepare
from flsuite.classifier import family
from flsuite.data import private
from flsuite.settings import Settings
from flsuite.store.start import read_start
from flsuite.store.trained import columns_of, trained_of

_last: dict[str, Dataset] | None = None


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
    kind = family(settings.model.name)
    kept, trained = None, None
    if start := read_start(settings):
        kept, trained = start.encoder, trained_of(start.file, start.encoder)
        trained = replace(trained, vouching='data.as_is = ["{}"]')
    choose, analysed = private.chooser(settings, results), settings.model.has_analysis(settings)
    keys = {"data", "seed", "start_from", *(["privacy", "mode"] if choose else [])}
    key = repr(
        [settings.model_dump_json(include=keys), kind.sequences, analysed, choose and results]
    )
    last = {} if _last is None else _last
    if (dataset := last.get(key)) is None:
        last.clear()
        dataset = last[key] = prepare(
            private.data_keys(settings, progress),
            settings.seed,
            sequences=kind.sequences,
            progress=progress,
            kept=kept,
            trained=trained,
            choose=choose,
            from_all_rows=analysed,
        )
    dataset = private.without_quotes(settings, _for_the_model(settings, dataset))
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
    if settings.data.remote:
        from flclassificationdata.prepared.remote import describe

        return describe(settings.data, sequences=kind.sequences)
    return load_dataset(settings, log, results)


def contributors(settings: Settings, dataset: Description) -> list[str]:
    """The sites whose training rows go into the model."""
    return [settings.site] if settings.site else dataset.trainers

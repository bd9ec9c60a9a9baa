"""From settings and a seed to a data set: read, split and encode."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from flclassificationdata import catalog, features, own
from flclassificationdata.cache import Entry, Stored, cached, files_digest
from flclassificationdata.dataset import Dataset
from flclassificationdata.errors import InputError
from flclassificationdata.rows import Array, Rows
from flclassificationdata.settings import DataSettings
from flclassificationdata.sources import Source
from flclassificationdata.spam_shares import draw_sites
from flclassificationdata.split import equal_rows, split_notes, split_rows


def prepare(
    settings: DataSettings,
    seed: int,
    *,
    sequences: bool,
    progress: Callable[[str], None] = lambda step: None,
) -> Dataset:
    """The data set that the settings describe. Every slow step is done once, and cached.

    `sequences` asks for each mail's word vectors in order, not for their mean. `progress` is told
    of each slow step as it starts.
    """
    if settings.remote:
        raise InputError('data.remote: the rows lie at the sites, so engine must be "deployment".')
    # First, so that the checks see the files as they are now, and `progress` hears of the reading.
    content = own.read(Path(settings.path), settings, progress) if settings.path else None
    settings = checked(settings, sequences=sequences)
    source = catalog.source_of(settings)
    digest = catalog.digest(settings, of_path=content.meta["digest"] if content else None)
    if content is None:
        # The tokens do not depend on a vector file, so its hash stays out of their key.
        key = files_digest(source.paths()) if settings.vectors else digest
        content = _read(source, key, progress)
    labels, sites = content.arrays["labels"], content.arrays["sites"]
    notes, dropped = content.meta.get("notes", []), dict(content.meta["dropped"])
    if settings.name == "enron-raw":
        draw = draw_sites(sites, content.meta["messages"], seed)
        sites, notes = draw.sites, draw.notes
        dropped["not drawn for any site"] = int(np.sum(sites < 0))
    groups, repeats = split_groups(content, settings)
    official_test = content.arrays.get("official_test")
    split = split_rows(labels, sites, settings, seed, groups=groups, official_test=official_test)

    taking_part = np.sort(np.concatenate(list(split.train.values())))
    if source.kind == "table" and settings.path:
        encoded = features.encode_own_table(content, taking_part, settings)
    elif source.kind == "table":
        encoded = features.encode_table(content, settings.columns)
    elif source.kind == "image":
        encoded = features.encode_images(content)
    elif settings.features == "hashed":
        encoded = features.hash_words(content, settings.buckets, progress)
    else:
        vectors = features.word_vectors(content, taking_part, settings, seed, progress)
        encoded = features.look_up_words(content, vectors, sequences=sequences)
    trained = settings.features == "word2vec" and settings.vectors is None

    return Dataset(
        name=source.name,
        digest=digest,
        credit=source.credit,
        notes=[*notes, *split_notes(settings), *repeats],
        dropped=dropped,
        schema=encoded.schema,
        sites=list(split.test),
        trainers=[site for site, rows in split.train.items() if len(rows)],
        learned_from_rows=["word vectors trained on the sites' mail"]
        if trained
        else [*encoded.learned],
        _rows=Rows(encoded.x, labels),
        _split=split,
        _load_encoder=encoded.load_encoder,
    )


def checked(settings: DataSettings, *, sequences: bool) -> DataSettings:
    """The settings resolved, for a model that does or does not read words in order."""
    preferred = "word2vec" if sequences or settings.name else "hashed"
    settings = catalog.resolve(settings, features=preferred)
    source = catalog.source_of(settings)
    if sequences and source.kind != "mail":
        raise InputError(f"data.name: this model reads mail, and {source.description}.")
    if sequences and settings.features == "hashed":
        raise InputError('data.features: this model reads words in order, so it needs "word2vec".')
    return settings


def split_groups(content: Entry, settings: DataSettings) -> tuple[Array | None, list[str]]:
    """The rows that stay on one side of the split, or else a note on those that do not."""
    if not settings.split:
        return None, []

    def build() -> Stored:
        return {}, {"groups": equal_rows(content.arrays["values"])}

    groups = cached("groups", content.key, build).arrays["groups"]
    if settings.split == "grouped":
        return groups, []
    repeats = len(groups) - groups.max() - 1
    note = (
        f"{repeats:,} of the {len(groups):,} rows repeat the features of another, and the "
        "random split puts such rows on both sides, which flatters the scores."
    )
    return None, [note] if repeats else []


def _read(source: Source, digest: str, progress: Callable[[str], None]) -> Entry:
    """The part that no seed or setting changes. The readers are imported only if they run."""

    def build() -> Stored:
        progress(f"Reading {source.name}")
        if source.bundled:
            from flclassificationdata.bundled import read_bundled

            return read_bundled(source.name)
        if source.name == "mnist":
            from flclassificationdata.mnist import read_mnist

            return read_mnist()
        if source.name == "maternal":
            from flclassificationdata.maternal import read_maternal

            return read_maternal()
        if source.name == "credit":
            from flclassificationdata.credit import read_credit

            return read_credit()
        from flclassificationdata import enron

        return enron.read_raw() if source.name == "enron-raw" else enron.read_preprocessed()

    return cached(source.name, digest, build)

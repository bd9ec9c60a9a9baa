"""From settings and a seed to a data set: read, split and encode."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np

from flclassificationdata import own
from flclassificationdata.builtin.enron.spam_shares import draw_sites
from flclassificationdata.errors import InputError
from flclassificationdata.features.cached import (
    Encoded,
    encode_images,
    encode_own_table,
    encode_table,
    hash_words,
    look_up_words,
    without_swamping,
    word_vectors,
)
from flclassificationdata.features.columns import with_outcome
from flclassificationdata.features.encoders import Encoder
from flclassificationdata.features.frozen_encoder import encode_kept
from flclassificationdata.features.private_columns import Chooser, encode_privately
from flclassificationdata.features.public_ranges import outside_notes
from flclassificationdata.features.trained import Trained
from flclassificationdata.origins import source_of
from flclassificationdata.prepared.dataset import Dataset
from flclassificationdata.resolve import data_digest, positive_class, resolve_data
from flclassificationdata.rows import Array, Rows
from flclassificationdata.settings import DataSettings
from flclassificationdata.source import Source
from flclassificationdata.splits.draws import Draws, draws_for
from flclassificationdata.splits.hashed import hash_rows, joined, unscored_notes
from flclassificationdata.splits.holdout import (
    Split,
    equal_rows,
    joined_groups,
    split_notes,
    split_rows,
    unsplit_notes,
)
from flclassificationdata.splits.latest import holds_out_latest, latest_note, latest_rows
from flclassificationdata.splits.unseen import leaving_out
from flclassificationdata.storage.cache import Entry, Stored, cached, files_digest


def prepare(
    settings: DataSettings,
    seed: int,
    *,
    sequences: bool,
    progress: Callable[[str], None] = lambda step: None,
    kept: Encoder | None = None,
    trained: Trained | None = None,
    choose: Chooser | None = None,
    from_all_rows: bool = False,
    unseen: str | None = None,
) -> Dataset:
    """The data set that the settings describe. Every slow step is done once, and cached.

    `sequences` asks for each mail's word vectors in order, not for their mean. `progress` is told
    of each slow step as it starts. A saved model's `kept` encoder learns nothing from the rows,
    which are read as those were on which it was `trained`.
    With `choose`, a user's table gives its encoder only the categories that this names.
    An encoder learns from the training rows, unless an analysis needs it to learn `from_all_rows`.
    An `unseen` site holds all of its rows out, and the others none.
    """
    if settings.remote:
        raise InputError('data.remote: the rows lie at the sites, so engine must be "deployment".')
    # First, so that the checks see the files as they are now, and `progress` hears of the reading.
    content = own.read(Path(settings.path), settings, progress, trained) if settings.path else None
    settings = checked(settings, sequences=sequences)
    source = source_of(settings)
    digest = data_digest(settings, of_path=content.meta["digest"] if content else None)
    content = content or built_in(source, settings, digest, progress)
    sites, remarks, dropped = _sites(content, settings, seed)
    if unseen is None:
        split, repeats = _split(content, sites, settings, seed)
    else:
        split, repeats = _split_off(unseen, content, sites, settings, seed), []
    if split.left_out:
        dropped["given to no site by data.partitioner"] = split.left_out

    held_out = split.test.values() if from_all_rows else []
    rows = np.sort(np.concatenate([*split.train.values(), *held_out]))
    content = content if choose else without_swamping(content)
    if as_kept := kept and encode_kept(content, settings, kept):
        encoded, remarks = as_kept[0], [*remarks, *as_kept[1]]  # which quote cells
    elif source.kind == "mail":
        encoded = _of_mail(content, rows, settings, seed, progress, sequences=sequences)
    else:
        encoded = _of_values(content, rows, settings, choose)

    labels, classes = content.arrays["labels"], content.meta["classes"]
    notes = [
        *(unscored_notes(split, labels, classes) if settings.hashed and classes else []),
        *encoded.notes,
        *(outside_notes(encoded.x, encoded.schema) if settings.ranges else []),
        *([] if unseen else [*split_notes(settings), *repeats, *unsplit_notes(split.unsplit)]),
    ]
    return Dataset(
        name=source.name,
        digest=digest,
        credit=source.credit,
        notes=[*remarks, *notes],
        dropped=dropped,
        schema=with_outcome(encoded.schema, settings),
        sites=list(split.test),
        trainers=[site for site, rows in split.train.items() if len(rows)],
        learned_from_rows=list(encoded.learned),
        warnings=content.meta.get("warnings", []),
        remarks=remarks,
        written=content.meta.get("written", {}),
        positive=positive_class(settings, encoded.schema.classes, labels[sites >= 0]),
        stable_split=split.stable and splits_stably(settings),
        _persons=content.arrays.get("persons"),
        _rows=Rows(encoded.x, y_of(content), content.arrays.get("person_hashes")),
        _split=split,
        _load_encoder=encoded.load_encoder,
    )


def y_of(content: Entry) -> Array:
    return content.arrays.get("outcomes", content.arrays["labels"])


def _sites(
    content: Entry, settings: DataSettings, seed: int
) -> tuple[Array, list[str], dict[str, int]]:
    """Each row's site, or -1 if it takes no part; the reader's notes; and the rows dropped."""
    sites, dropped = content.arrays["sites"], dict(content.meta["dropped"])
    remarks = content.meta.get("notes", [])
    if settings.name == "enron-raw":
        sites, remarks = draw_sites(sites, content.meta["messages"], seed)
        dropped["not drawn for any site"] = int(np.sum(sites < 0))
    # Their hash keeps equal mails on one side. Without it, only one of them may stay.
    if not settings.hashed and np.any(copies := content.arrays.get("copies", False)):
        sites = np.where(copies, -1, sites)
        dropped["duplicate"] = dropped.get("duplicate", 0) + int(np.sum(copies))
    return sites, remarks, dropped


def _split(
    content: Entry, sites: Array, settings: DataSettings, seed: int
) -> tuple[Split, list[str]]:
    """And a note on the copies that it parts, or on the dates that it goes by."""
    if holds_out_latest(content, settings):
        return latest_rows(content, settings, seed), [latest_note(content)]
    labels, persons = content.arrays["labels"], content.arrays.get("persons")
    groups, notes = split_groups(content, settings)
    if settings.hashed:
        draws, seed = split_draws(content, settings, seed), 0 if settings.folds else seed
        return hash_rows(labels, sites, draws, settings, seed, persons), notes
    test = None if settings.test_fraction else content.arrays.get("official_test")
    split = split_rows(
        labels, sites, settings, seed, groups=groups, official_test=test, persons=persons
    )
    return split, notes


def _split_off(site: str, content: Entry, sites: Array, settings: DataSettings, seed: int) -> Split:
    """Rows that the usual split keeps on one side are not parted by this one."""
    usual, _ = _split(content, sites, settings.model_copy(update={"sites": None}), seed)
    groups = split_groups(content, settings)[0]
    if settings.path and "values" not in content.arrays:  # equal mails
        groups = draws_for(content, 0, grouped=True).test
    split = leaving_out(usual, site, settings.sites or [], groups)
    # One more copy at the site would take the others out of training.
    by_persons = groups is None or groups is content.arrays.get("persons")
    return replace(split, stable=split.stable and by_persons)


def _of_values(
    content: Entry, rows: Array, settings: DataSettings, choose: Chooser | None
) -> Encoded:
    """Of a table or of images. An encoder may learn from these `rows`."""
    if source_of(settings).kind == "image":
        return encode_images(content)
    if not settings.path:
        return encode_table(content, settings)
    if choose:
        return encode_privately(content, rows, settings, choose)
    return encode_own_table(content, rows, settings)


def _of_mail(
    content: Entry,
    rows: Array,
    settings: DataSettings,
    seed: int,
    progress: Callable[[str], None],
    *,
    sequences: bool,
) -> Encoded:
    if settings.hashes_words:
        return hash_words(content, settings, progress)
    vectors = word_vectors(content, rows, settings, seed, progress)
    learned = () if settings.public_vectors else ("word vectors trained on the sites' mail",)
    encoded = look_up_words(content, vectors, sequences=sequences)
    return replace(encoded, learned=learned, notes=tuple(vectors.meta.get("notes", ())))


def checked(settings: DataSettings, *, sequences: bool) -> DataSettings:
    """The settings resolved, for a model that does or does not read words in order."""
    preferred = "word2vec" if sequences or settings.name else "hashed"
    settings = resolve_data(settings, features=preferred)
    source = source_of(settings)
    if sequences and source.kind != "mail":
        raise InputError(f"data.name: this model reads mail, and {source.description}.")
    if sequences and settings.hashes_words:
        raise InputError(
            'data.features: this model reads words in order, so it needs "word2vec" or "subwords".'
        )
    return settings


def splits_stably(settings: DataSettings) -> bool:
    """Under `grouped`, a person who shares features with two others joins their groups."""
    return settings.hashed and not (settings.person and settings.split == "grouped")


def split_draws(content: Entry, settings: DataSettings, seed: int) -> Draws:
    grouped = "groups" in content.arrays or (settings.split == "grouped" and not settings.person)
    grouped |= "days" in content.arrays and "values" not in content.arrays  # a mail sent again
    repeat, fold = divmod(seed, settings.folds or 1)
    draws = draws_for(content, repeat, grouped=grouped)
    if settings.test_since:
        earlier = content.arrays["days"] < date.fromisoformat(settings.test_since).toordinal()
        return draws._replace(test=earlier.astype(float))  # below any share, or above
    groups = None if splits_stably(settings) else split_groups(content, settings)[0]
    draws = draws if groups is None else joined(draws, groups)
    if not settings.folds:
        return draws
    # The lowest lots are held out, and each fold turns the next ones to the bottom. A made-up site
    # keeps its rows in all seeds, or its verdict would be of no one site.
    test, validation = ((lots - fold / settings.folds) % 1 for lots in draws[:2])
    return Draws(test, validation, *draws_for(content, 0, grouped=grouped)[2:])


def split_groups(content: Entry, settings: DataSettings) -> tuple[Array | None, list[str]]:
    """The rows that stay on one side of the split, or else a note on copies that do not."""
    if "groups" in content.arrays:  # equal images
        return content.arrays["groups"], []
    persons = content.arrays.get("persons")
    may_have_copies = persons is None and content.meta.get("has_copies", True)
    if "official_test" in content.arrays and not settings.test_fraction:
        return persons, []
    if not settings.split or (settings.split == "random" and not may_have_copies):
        return persons, []

    def build() -> Stored:
        return {}, {"groups": equal_rows(content.arrays["values"])}

    groups = cached("groups", content.key, build).arrays["groups"]
    if settings.split == "grouped":
        return groups if persons is None else joined_groups(persons, groups), []
    repeats = len(groups) - groups.max() - 1
    note = (
        f"{repeats:,} of the {len(groups):,} rows repeat the features of another, and the "
        "random split puts such rows on both sides, which flatters the scores."
    )
    return None, [note] if repeats else []


def built_in(
    source: Source, settings: DataSettings, digest: str, progress: Callable[[str], None]
) -> Entry:
    """The part that no seed or setting changes. The readers are imported only if they run."""

    def build() -> Stored:
        progress(f"Reading {source.name}")
        if source.name == "mnist":
            from flclassificationdata.builtin.mnist import read_mnist

            return read_mnist()
        if source.name in ("maternal", "credit") or source.bundled:
            from flclassificationdata.builtin.tables import read_bundled, read_credit, read_maternal

            if source.bundled:
                return read_bundled(source.name)
            return read_credit() if source.name == "credit" else read_maternal()
        from flclassificationdata.builtin.enron.archives import read_preprocessed, read_raw

        return read_raw() if source.name == "enron-raw" else read_preprocessed()

    # The tokens do not depend on a vector file, so its hash stays out of their key.
    key = files_digest(source.paths()) if settings.public_vectors else digest
    return cached(source.name, key, build)

"""Data that lie at real sites. The schema and the encoder follow from the settings alone."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.features.cached import (
    encode_columns,
    hash_words,
    look_up_words,
    public_vectors,
    vector_encoder,
    without_swamping,
)
from flclassificationdata.features.columns import MixedColumns, remote_columns, with_outcome
from flclassificationdata.features.encoders import HASHED, Encoder, MailEncoder
from flclassificationdata.features.public_ranges import outside_notes
from flclassificationdata.features.tokens import EVERY_WORD, unpack_words
from flclassificationdata.names import listed
from flclassificationdata.origins import source_of
from flclassificationdata.own.dates import day_of
from flclassificationdata.own.mends import UNMENDED, Reading
from flclassificationdata.own.site import entries
from flclassificationdata.prepared.dataset import Dataset, Description
from flclassificationdata.prepared.other_encoder import encoded_as
from flclassificationdata.prepared.simulated import (
    checked,
    split_draws,
    split_groups,
    splits_stably,
    y_of,
)
from flclassificationdata.resolve import data_digest, positive_class
from flclassificationdata.rows import Rows
from flclassificationdata.settings import DataSettings
from flclassificationdata.source import Source
from flclassificationdata.splits.draws import Draws
from flclassificationdata.splits.hashed import hash_site
from flclassificationdata.splits.holdout import Split, split_notes, unsplit_notes
from flclassificationdata.storage.cache import Entry, joint_digest


def describe(settings: DataSettings, *, sequences: bool) -> Description:
    """What the server knows. The only files that it reads are those of public vectors."""
    settings = _resolved(settings, sequences=sequences)
    source, digest = source_of(settings), data_digest(settings)
    encoder: MixedColumns | MailEncoder
    notes = split_notes(settings)
    if source.kind == "table":
        encoder = remote_columns(settings)
    elif not settings.public_vectors:
        encoder = HASHED[settings.features](
            EVERY_WORD, settings.buckets, column=settings.text, domains=settings.domains
        )
    else:
        table = public_vectors(settings, lambda step: None)
        encoder = vector_encoder(table, EVERY_WORD, sequences=sequences, column=settings.text)
        notes = [*table.meta.get("notes", []), *notes]
    return Description(
        name=source.name,
        digest=digest,
        credit=source.credit,
        notes=notes,
        dropped={},
        schema=with_outcome(encoder.schema(tuple(settings.classes or ())), settings),
        sites=list(source.sites),
        trainers=list(source.sites),
        learned_from_rows=[],
        stable_split=splits_stably(settings),
        _load_encoder=lambda: encoder,
        positive=positive_class(settings, settings.classes or [], None),
    )


def prepare_site(
    settings: DataSettings,
    seed: int,
    site: str,
    path: Path,
    vectors: Path | None,
    *,
    sequences: bool,
    reading: Reading = UNMENDED,
    private: bool = False,
    progress: Callable[[str], None] = lambda step: None,
) -> Dataset:
    """One site's rows, from its own `path` and `vectors`. No path in the settings is opened,
    and no model that they name is downloaded.

    A `private` run reads the whole file, whatever its period, and under a pinned form no row then
    changes how another is read or split. An error or a warning may quote a cell or a file's name,
    so it is for the site's own eyes.
    """
    settings = _resolved(settings, sequences=sequences)
    source = check_site(settings, site)
    if not settings.public_vectors:
        vectors = None
    elif vectors is None or not vectors.exists():
        raise InputError(f"The study uses word vectors, and the site '{site}' has no file of them.")

    content, split = _read_and_split(settings, seed, site, path, reading, private, progress)
    settings = _as_found(settings, content)
    if source.kind == "table":
        table = content if private else without_swamping(content)
        encoded = encode_columns(table, MixedColumns.load(table.meta), [*table.arrays["values"].T])
    elif vectors is None:
        encoded = hash_words(content, settings, progress)
    else:
        table = public_vectors(settings.model_copy(update={"vectors": str(vectors)}), progress)
        encoded = look_up_words(content, table, sequences=sequences)
    return Dataset(
        name=source.name,
        digest=_with_split(content, content.meta["digest"]),
        credit=source.credit,
        notes=[
            *content.meta["notes"],
            *split_notes(settings),
            *split_groups(content, settings)[1],
            *(outside_notes(encoded.x, encoded.schema) if settings.ranges else []),
            *unsplit_notes(split.unsplit),
        ],
        dropped=content.meta["dropped"],
        schema=with_outcome(encoded.schema, settings),
        sites=list(source.sites),
        trainers=list(source.sites),
        learned_from_rows=[],
        _rows=Rows(encoded.x, y_of(content), content.arrays.get("person_hashes")),
        _split=split,
        stable_split=splits_stably(settings),
        _persons=content.arrays.get("persons"),
        warnings=content.meta["warnings"],
        positive=positive_class(settings, settings.classes or [], None),
        _load_encoder=encoded.load_encoder,
        rows_digest=_with_split(content, _rows_digest(content)),
    )


def held_out_as(
    encoder: Encoder,
    settings: DataSettings,
    seed: int,
    site: str,
    path: Path,
    reading: Reading,
    *,
    private: bool = False,
) -> Rows:
    """The rows of `Dataset.test(site)`, as another model's encoder reads them.

    Their labels are positions among this study's classes.
    """
    settings = _resolved(settings, sequences=False)
    check_site(settings, site)
    content, split = _read_and_split(settings, seed, site, path, reading, private)
    rows = split.test[site]
    return Rows(encoded_as(encoder, content, rows), y_of(content)[rows])


def undated(settings: DataSettings) -> DataSettings:
    """A private run reads the whole file: whether it fits then tells nothing of any one period."""
    return settings.model_copy(update={"since": None, "before": None})


def check_site(settings: DataSettings, site: str) -> Source:
    """Refuses a study that no file of this site could fit."""
    if site not in (source := source_of(settings)).sites:
        raise InputError(f"data.sites has no site '{site}'. The sites are {listed(source.sites)}.")
    if settings.person and settings.split == "grouped":
        raise InputError(
            'With data.person and data.split = "grouped", one person can move others across the '
            "split. Remove data.split from the study."
        )
    return source


def _resolved(settings: DataSettings, *, sequences: bool) -> DataSettings:
    """Any other split than the hashed one would let a row move others."""
    return checked(settings.model_copy(update={"holdout": "hashed"}), sequences=sequences)


def _as_found(settings: DataSettings, content: Entry) -> DataSettings:
    """With the persons and the copies that this site has found, and its approval has pinned."""
    found = {"split": "grouped"} if content.meta.get("copies") else {}
    if "persons" in content.arrays:
        found["person"] = settings.person or content.meta["person"]
    return settings.model_copy(update=found)


def _split(site: str, content: Entry, draws: Draws, settings: DataSettings) -> Split:
    """Of the rows in the study's period, which may be none."""
    split = hash_site(site, draws, settings)
    if (days := content.arrays.get("days")) is None:
        return split
    inside = (days >= day_of(settings.since)) & (days < (day_of(settings.before) or np.inf))
    train, test = (rows[inside[rows]] for rows in (split.train[site], split.test[site]))
    return Split({site: train}, {site: test}, stable=True)


def _read_and_split(
    settings: DataSettings,
    seed: int,
    site: str,
    path: Path,
    reading: Reading,
    private: bool,
    progress: Callable[[str], None] = lambda step: None,
) -> tuple[Entry, Split]:
    content = entries.read(path, undated(settings) if private else settings, reading, progress)
    if misfits := content.meta["misfits"]:
        raise InputError("\n".join(misfits))
    settings = _as_found(settings, content)
    return content, _split(site, content, split_draws(content, settings, seed), settings)


def _with_split(content: Entry, digest: str) -> str:
    """Under another split the same rows make another run, or it would score rows that trained."""
    return joint_digest([digest, "copies"]) if content.meta.get("copies") else digest


def _rows_digest(content: Entry) -> str:
    arrays = dict(content.arrays)
    if "words" in arrays:  # it knows mail by its words, which later twins only repeat
        count = np.count_nonzero(arrays["sites"] == 0)
        arrays |= {key: arrays[key][:count] for key in ("labels", "days") if key in arrays}
        arrays["offsets"] = arrays["offsets"][: count + 1]
        arrays["ids"] = arrays["ids"][: arrays["offsets"][-1]]
    parts = [
        arrays[key].tobytes()
        for key in ("ids", "offsets", "values", "labels", "persons", "days", "outcomes")
        if key in arrays
    ]
    if "words" in arrays:  # unpacked, since builds of zlib pack differently
        parts.append(" ".join(unpack_words(arrays["words"])).encode())
    return joint_digest(hashlib.sha256(part).hexdigest() for part in parts)

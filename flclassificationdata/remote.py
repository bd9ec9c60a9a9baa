"""Data that lie at real sites. The schema and the encoder follow from the settings alone."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from flclassificationdata import catalog, features, own
from flclassificationdata.cache import Entry, joint_digest
from flclassificationdata.columns import MixedColumns, remote_columns
from flclassificationdata.dataset import Dataset, Description
from flclassificationdata.encoders import HashedWords, MailEncoder, WordVectors
from flclassificationdata.errors import InputError
from flclassificationdata.names import listed
from flclassificationdata.prepare import checked, split_groups
from flclassificationdata.rows import Rows
from flclassificationdata.settings import DataSettings
from flclassificationdata.split import split_notes, split_site
from flclassificationdata.text import EVERY_WORD, unpack_words


def describe(settings: DataSettings, *, sequences: bool) -> Description:
    """What the server knows. The only file that it reads is that of `data.vectors`."""
    settings = checked(settings, sequences=sequences)
    source, digest = catalog.source_of(settings), catalog.digest(settings)
    encoder: MixedColumns | MailEncoder
    if source.kind == "table":
        encoder = remote_columns(settings)
    elif settings.vectors is None:
        encoder = HashedWords(EVERY_WORD, settings.buckets, column=settings.text)
    else:
        table = features.vectors_from(Path(settings.vectors), lambda step: None).arrays
        words, vectors = unpack_words(table["words"]), table["vectors"]
        encoder = WordVectors(EVERY_WORD, words, vectors, sequences, column=settings.text)
    return Description(
        name=source.name,
        digest=digest,
        credit=source.credit,
        notes=split_notes(settings),
        dropped={},
        schema=encoder.schema(tuple(settings.classes or ())),
        sites=list(source.sites),
        trainers=list(source.sites),
        learned_from_rows=[],
        _load_encoder=lambda: encoder,
    )


def prepare_site(
    settings: DataSettings,
    seed: int,
    site: str,
    path: Path,
    vectors: Path | None,
    *,
    sequences: bool,
    progress: Callable[[str], None] = lambda step: None,
) -> Dataset:
    """One site's rows, from its own `path` and `vectors`. No path in the settings is opened.

    An error may quote a cell or a file's name, so it is for the site's own eyes.
    """
    settings = checked(settings, sequences=sequences)
    source = catalog.source_of(settings)
    if site not in source.sites:
        raise InputError(f"data.sites has no site '{site}'. The sites are {listed(source.sites)}.")
    if settings.vectors is None:
        vectors = None
    elif vectors is None or not vectors.is_file():
        raise InputError(f"The study uses word vectors, and the site '{site}' has no file of them.")

    content = own.read(path, settings, progress)
    labels, digest = content.arrays["labels"], content.meta["digest"]
    groups, notes = split_groups(content, settings)
    if source.kind == "table":
        encoded = features.encode_declared(content)
    elif vectors is None:
        encoded = features.hash_words(content, settings.buckets, progress)
    else:
        table = features.vectors_from(vectors, progress)
        encoded = features.look_up_words(content, table, sequences=sequences)
    return Dataset(
        name=source.name,
        digest=digest,
        credit=source.credit,
        notes=[*content.meta["notes"], *split_notes(settings), *notes],
        dropped=content.meta["dropped"],
        schema=encoded.schema,
        sites=list(source.sites),
        trainers=list(source.sites),
        learned_from_rows=[],
        _rows=Rows(encoded.x, labels),
        _split=split_site(labels, site, settings, seed, groups),
        _load_encoder=encoded.load_encoder,
        rows_digest=_rows_digest(content),
    )


def _rows_digest(content: Entry) -> str:
    arrays = content.arrays
    parts = [
        arrays[key].tobytes() for key in ("ids", "offsets", "values", "labels") if key in arrays
    ]
    if "words" in arrays:  # unpacked, since builds of zlib pack differently
        parts.append(" ".join(unpack_words(arrays["words"])).encode())
    return joint_digest(hashlib.sha256(part).hexdigest() for part in parts)

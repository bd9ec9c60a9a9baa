"""The mails whose label a user has corrected, in a file beside the model that no run reads.

A correction holds no text and nothing of the model, so it outlasts the next model.

The file is a NumPy archive. Its header lists the `labels`. For each mail it has a `digest`, the
position of its `label`, and in `origins` the hashes of its subject and its sender's host. `pairs`
are the sorted hashes of all mails' first word pairs, and `owners` the mail of each.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, pairwise
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import mmh3
import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.features.tokens import split_words
from flclassificationdata.readers.mail.message import Mail
from flclassificationdata.rows import Array
from flsuite.store.model_archive import model_path
from flsuite.system.files.formats import DamagedError
from flsuite.system.files.npz import read_archive, write_archive

FORMAT = 1
MOST = 20_000  # mails: `filter` reads them all at each start
_ENDING = ".corrections.npz"
_FIRST_WORDS = 300  # so a long mail's footer does not count
_UNSHARED = 5  # pairs that any two mails are taken to differ in, or "hi" would be like each "hi"
_DIGEST_BYTES = 16


class Fingerprint(NamedTuple):
    """A pair's hash has 16 bits, so that each fits far too many pairs to read a text back."""

    digest: bytes  # of what stays the same through delivery, a filter's headers and an mbox
    origin: tuple[int, int]  # its subject, or 0 if it has none, and its sender's host
    pairs: Array  # uint16, sorted and distinct

    @classmethod
    def of(cls, mail: Mail) -> "Fingerprint":
        subject, *texts = map(
            split_words, (mail.subject, mail.text, mail.cover.text if mail.cover else "")
        )
        said = [subject, *texts, mail.sender, mail.date.split(), mail.links]
        digest = hashlib.blake2b(json.dumps(said).encode(), digest_size=_DIGEST_BYTES).digest()
        pairs = map(" ".join, pairwise(islice(chain(subject, texts[0]), _FIRST_WORDS)))
        origin = _hash(" ".join(subject)), _hash(mail.sender)
        return cls(digest, origin, np.unique(np.fromiter(map(_hash, pairs), np.uint16)))


def _hash(text: str) -> int:
    return mmh3.hash(text.encode("utf-8", "replace")) & 0xFFFF  # 0 for an empty text


class Likeness(NamedTuple):
    """For each label, the largest Jaccard index of word pairs among some of its mails: below 1."""

    label: str | None  # if this very mail was corrected
    same_subject: dict[str, float]
    same_sender: dict[str, float]


@dataclass(frozen=True, eq=False)
class Corrections:
    labels: list[str]
    digest: Array  # (mails, 16) uint8
    label: Array  # (mails,)
    origins: Array  # (mails, 2)
    pairs: Array
    owners: Array

    def __len__(self) -> int:
        return len(self.label)

    @classmethod
    def read(cls, path: Path) -> "Corrections":
        if not path.exists():
            return cls.of({})
        try:
            header, arrays = read_archive(path, FORMAT)
            return cls(header["labels"], **arrays)
        except (DamagedError, KeyError, TypeError) as error:
            raise DamagedError(
                f"{path} is damaged: restore it, or delete it to take all corrections back"
            ) from error

    @classmethod
    def of(cls, mails: dict[bytes, tuple[str, Fingerprint]]) -> "Corrections":
        """From each digest's label and fingerprint."""
        labels, label = np.unique([own for own, _ in mails.values()], return_inverse=True)
        each = [own.pairs for _, own in mails.values()]
        pairs = np.concatenate([np.zeros(0, np.uint16), *each])
        owners = np.repeat(np.arange(len(each), dtype=np.uint16), list(map(len, each)))
        digest = np.frombuffer(b"".join(mails), np.uint8).reshape(-1, _DIGEST_BYTES)
        origins = np.array([own.origin for _, own in mails.values()], np.uint16).reshape(-1, 2)
        order = pairs.argsort(kind="stable")
        return cls(labels.tolist(), digest, label, origins, pairs[order], owners[order])

    def mails(self) -> dict[bytes, tuple[str, Fingerprint]]:
        each = np.split(self.pairs[self.owners.argsort(kind="stable")], self._sizes.cumsum())
        return {
            digest: (self.labels[self.label[k]], Fingerprint(digest, (*self.origins[k],), each[k]))
            for digest, k in self._places.items()
        }

    def likeness(self, mail: Mail) -> Likeness:
        own = Fingerprint.of(mail)
        starts, ends = (self.pairs.searchsorted(own.pairs, side) for side in ("left", "right"))
        owners = [self.owners[start:end] for start, end in zip(starts, ends, strict=True)]
        shared = np.bincount(np.concatenate([self.owners[:0], *owners]), minlength=len(self))
        shares = shared / (self._sizes + len(own.pairs) - shared + _UNSHARED)
        place = self._places.get(own.digest)
        subject, sender = (self.origins == own.origin).T

        def nearest(among: Array) -> dict[str, float]:
            sides = (shares[among & (self.label == k)] for k in range(len(self.labels)))
            return dict(zip(self.labels, (side.max(initial=0) for side in sides), strict=True))

        label = None if place is None else self.labels[self.label[place]]
        return Likeness(label, nearest(subject & bool(own.origin[0])), nearest(sender))

    @cached_property
    def _sizes(self) -> Array:
        return np.bincount(self.owners, minlength=len(self))

    @cached_property
    def _places(self) -> dict[bytes, int]:
        return {digest.tobytes(): place for place, digest in enumerate(self.digest)}


def corrections_path(model: str | PathLike[str]) -> Path:
    """Beside the model as it is named. A link to its folder may lead to another run tomorrow."""
    file = model_path(model).absolute()
    if file.parent.is_symlink():
        return file.parent.with_name(f"{file.parent.name}.{file.stem}{_ENDING}")
    return file.with_name(file.stem + _ENDING)


def correct(model: Path, label: str | None, mails: Iterable[Fingerprint]) -> tuple[int, int]:
    """Give the mails this label, or with None take theirs back.

    Returns for how many that changed anything, and how many corrections there are now.
    """
    path, changed = corrections_path(model), 0
    with _locked(path):
        kept = Corrections.read(path).mails()
        for mail in mails:
            changed += kept.pop(mail.digest, [None])[0] != label
            if label is not None:
                kept[mail.digest] = label, mail
            if len(kept) > MOST:
                raise InputError(
                    f"a model takes at most {MOST:,} corrections, so none was added: train a new "
                    f"model on this mail, and then delete {path}"
                )
        if not kept:
            path.unlink(missing_ok=True)
        elif changed:
            arrays = dict(vars(Corrections.of(kept)))
            header = {"format": FORMAT, "labels": arrays.pop("labels")}
            write_archive(path, header, arrays, like=model_path(model))
    return changed, len(kept)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    from filelock import FileLock  # which a filter has no time for

    try:
        with FileLock(path.with_name(f".{path.name}.lock"), mode=0o666):
            yield
    except PermissionError as error:
        raise InputError(
            f"cannot keep corrections in {path.parent}: {error.strerror}. They lie beside the "
            "model, so correct it as a user who may write there"
        ) from error

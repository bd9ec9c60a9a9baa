"""Mail in folders or archives, as a program keeps it or laid out by label and site."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.features.tokens import domain_words
from flclassificationdata.names import header_key
from flclassificationdata.own.arrivals import Stamps, arrivals
from flclassificationdata.own.dates import ARRIVAL, MAIL_HEADER, in_period
from flclassificationdata.own.mail_classes import choose_classes, is_mailbox
from flclassificationdata.own.mail_layout import (
    OUTSIDE,
    Layout,
    Naming,
    folder_layout,
    join_synonyms,
)
from flclassificationdata.own.mail_stores import store_layout
from flclassificationdata.own.mail_tags import Opening, opening_of, tag_notes, tags_among, without
from flclassificationdata.own.texts import WordLine, mail_rows, word_line
from flclassificationdata.readers.mail import Skipped, parse_mail, reading_notes
from flclassificationdata.readers.mail.finding import find_mail
from flclassificationdata.readers.mail.places import Address
from flclassificationdata.settings import DataSettings
from flclassificationdata.storage.cache import Stored
from flclassificationdata.storage.files import is_hidden
from flclassificationdata.storage.parallel import in_order

_TABLE_KEYS = ("site", "columns", "categories", "fill")


class Words(NamedTuple):
    line: WordLine
    domains: str
    has_sender: bool
    guessed: tuple[str, ...]
    stamps: Stamps
    removed: tuple[str, ...]
    fault: str
    opening: Opening | None

    @property
    def day(self) -> int:
        """By its Date header."""
        return self.stamps.sent

    def untagged(self, tags: Collection[str]) -> "Words":
        return self._replace(line=without(tags, self.opening, self.line)) if tags else self


def read_mailboxes(path: Path, settings: DataSettings) -> Stored:
    dropped: Counter[str] = Counter()
    addresses, read = parsed_mail(path, settings, dropped)
    layout = layout_of(Counter(addresses), settings, wrapped=may_be_wrapped(path))
    tags = own_tags(addresses, read, layout, settings)
    needed = "each label, such as ham/ and spam/, or a folder of those for each site"
    kept, mails = sorted_mail(path, addresses, read, layout, tags, settings, dropped, needed)
    if settings.domains and not any(mail.has_sender for mail in mails):
        raise InputError(f"data.domains needs mail with headers, and none in {path} has a sender.")
    labels = [layout.labels[address] for address in kept]
    sites = [layout.sites[address] for address in kept] if layout.sites else None
    folders = list(zip(labels, sites or labels, strict=True))
    meta, arrays = mail_rows(
        str(path),
        [mail.line for mail in mails],
        labels,
        sites,
        settings,
        dropped,
        notes_on(mails, layout, tags),
        [mail.domains for mail in mails],
        days=np.array([mail.day for mail in mails]) if settings.time else None,
        arrivals=None if settings.time else arrivals([mail.stamps for mail in mails], folders),
    )
    return meta | {"domains": settings.domains}, arrays


def parsed_mail(
    path: Path, settings: DataSettings, dropped: Counter[str]
) -> tuple[list[Address], list[Words]]:
    """Where each message lies, and what it says."""
    # At real sites the same settings serve one site's folders and another's table.
    for key in _TABLE_KEYS if settings.remote else (*_TABLE_KEYS, "label", "text"):
        if getattr(settings, key) is not None:
            raise InputError(
                f"data.{key} is for a table (.csv, .tsv, .xlsx or .parquet), and {path} is none. "
                "Mail takes its labels and sites from the names of its folders."
            )
    if settings.time and header_key(settings.time) != header_key(MAIL_HEADER):
        other = "" if settings.remote else f' Or "{ARRIVAL}" holds out the latest mail.'
        raise InputError(
            f'{path} holds mail, which is dated by data.time = "{MAIL_HEADER}".{other}'
        )
    addresses: list[Address] = []

    def messages() -> Iterator[tuple[bytes, str, str | None, str]]:
        for item in find_mail(path):
            if isinstance(item, Skipped):
                dropped[item.reason] += 1
            else:
                addresses.append(item.address)
                yield item.raw, item.source, settings.encoding_at(*item.address.place), item.stored

    work = partial(_words, domains=settings.domains)
    read = list(in_order(work, messages(), size=lambda message: len(message[0])))
    dropped.update(mail.fault for mail in read if mail.fault)
    sound = [not mail.fault for mail in read]
    return list(compress(addresses, sound)), list(compress(read, sound))


def sorted_mail(
    path: Path,
    addresses: Sequence[Address],
    mails: Sequence[Words],
    layout: Layout,
    tags: Collection[str],
    settings: DataSettings,
    dropped: Counter[str],
    needed: str,
) -> tuple[list[Address], list[Words]]:
    """That which has a label and lies in the study's period, without these `tags`."""
    rows = [row for row, address in enumerate(addresses) if address in layout.labels]
    dropped.update(layout.left_out.get(at, OUTSIDE) for at in addresses if at not in layout.labels)
    if not rows:
        why = f" (skipped: {'; '.join(dropped)})" if dropped else ""
        raise InputError(
            f"{path} holds no mail that is sorted by label{why}. It needs a folder, mbox or "
            f"archive for {needed}."
        )
    if settings.time:
        inside = in_period(str(path), [mails[row].day for row in rows], settings, dropped)
        rows = [rows[place] for place in inside]
    return [addresses[row] for row in rows], [mails[row].untagged(tags) for row in rows]


def own_tags(
    addresses: Sequence[Address], mails: Sequence[Words], layout: Layout, settings: DataSettings
) -> list[str]:
    """The tags that any site's filter gave its junk, and that the reader does not know."""
    naming = Naming(settings)
    junk = {label: naming.meaning(label) == "junk" for label in set(layout.labels.values())}
    sites = defaultdict(list)
    for at, mail in zip(addresses, mails, strict=True):
        if at in layout.labels:
            sites[layout.sites and layout.sites[at]].append((junk[layout.labels[at]], mail.opening))
    return sorted({tag for held in sites.values() for tag in tags_among(held)})


def notes_on(mails: Sequence[Words], layout: Layout, tags: Collection[str]) -> list[str]:
    guessed = (name for mail in mails for name in mail.guessed)
    removed = (name for mail in mails for name in mail.removed)
    return layout.notes + reading_notes(guessed, removed) + tag_notes(tags)


def _words(message: tuple[bytes, str, str | None, str], domains: bool) -> Words:
    raw, source, encoding, stored = message
    mail = parse_mail(raw, source, encoding)
    hosts = " ".join(domain_words(mail)) if domains else ""
    found = mail.guessed, Stamps.of(mail, stored), mail.removed, mail.fault, opening_of(mail)
    return Words(word_line(mail), hosts, bool(mail.sender), *found)


def layout_of(counts: Counter[Address], settings: DataSettings, *, wrapped: bool) -> Layout:
    stores = store_layout(counts, settings)
    layout = stores or folder_layout(counts, settings, wrapped=wrapped)
    mailbox = stores is not None or is_mailbox(layout, settings)
    join_synonyms(layout, Naming(settings), within_sites=mailbox)
    choose_classes(layout, settings, mailbox=mailbox)
    return layout


def may_be_wrapped(path: Path) -> bool:
    """Of several folders none is a mere wrapper, even if the others hold no mail."""
    below = path.iterdir() if path.is_dir() else []
    return sum(entry.is_dir() and not is_hidden(entry.name) for entry in below) <= 1

"""Labels and sites of mail that lies as a program keeps it. A store is one person's folders."""

import re
from collections import Counter
from itertools import combinations
from typing import NamedTuple

from flclassificationdata.names import shared_start, value_key
from flclassificationdata.own.mail_layout import Layout, Naming, outside_maildirs
from flclassificationdata.readers.mail.folder_names import as_shown, is_gmail_state, role_of
from flclassificationdata.readers.mail.places import MAILDIR, Address, Place
from flclassificationdata.settings import DataSettings

INBOX = "Inbox"
_GMAIL_FOLDERS = ("[Gmail]", "[Google Mail]")
# The folders between a profile and the mailboxes of one of its accounts.
_ACCOUNT = re.compile(
    r"(?:^|/)(ImapMail/[^/]+|Mail/(?:Local Folders|[^/]+\.[^/]+)|[0-9A-F]{8}-[0-9A-F-]{27})$"
)


class _Folder(NamedTuple):
    store: Place
    path: tuple[str, ...]  # within the store
    in_profile: bool = False


def store_layout(counts: Counter[Address], settings: DataSettings) -> Layout | None:
    """None unless the mail is one store with an inbox, or a store for each site.

    Stores may also lie below labels, as in `ham/Inbox.mbox`, and then their folders say nothing.
    """
    naming, places = Naming(settings), outside_maildirs(counts)
    folders = _folders(places)
    stores = {folder.store for folder in folders.values()}
    if not stores or any(name in naming for store in stores for name in store):
        return None
    plain, labels = _beside_stores(places, folders), _labels_in_stores(folders, naming)
    if not any(address.gmail or role_of(label) == "inbox" for address, label in labels.items()):
        return None
    start = shared_start(stores | set(plain.values()))  # the level that would name the sites
    several = min(map(len, stores)) > start
    if settings.folders == "sites" and not several:
        start, several = start - 1, True
    if several and (start < 0 or settings.folders == "labels"):
        return None
    labels |= _labels_beside_stores(plain, start + several)
    if not several:
        return Layout(labels, None)
    homes = {address: folder.store for address, folder in folders.items()} | plain
    layout = Layout(labels, {address: homes[address][start] for address in labels})
    if settings.folders is None and not _are_sites(layout, naming):
        return None
    return Layout(labels, None) if settings.remote and settings.folders is None else layout


def _beside_stores(
    places: dict[Address, Place], folders: dict[Address, _Folder]
) -> dict[Address, Place]:
    """The mail that lies in no store, above none, and in no mail program's profile."""
    stores = {folder.store for folder in folders.values()}
    profiles = {folder.store for folder in folders.values() if folder.in_profile}
    return {
        address: place
        for address, place in places.items()
        if address not in folders
        and not any(store[: len(place)] == place for store in stores)
        and not any(place[: len(profile)] == profile for profile in profiles)
    }


def _labels_in_stores(folders: dict[Address, _Folder], naming: Naming) -> dict[Address, str]:
    with_spam = any(role_of(name) == "junk" for address in folders for name in address.gmail or ())
    return {
        address: _folder_label(folder.path, naming)
        if address.gmail is None
        else _gmail_label(address.gmail, naming, with_spam=with_spam)
        for address, folder in folders.items()
    }


def _labels_beside_stores(places: dict[Address, Place], level: int) -> dict[Address, str]:
    """The folder at this level. A Maildir with no folders is an inbox."""
    labels = {}
    for address, place in places.items():
        if place[level:] in ((), ("Maildir",)) and address.place[-1] in MAILDIR:
            labels[address] = INBOX
        elif place[level:]:
            labels[address] = place[level]
    return labels


def _folders(places: dict[Address, Place]) -> dict[Address, _Folder]:
    """The store and folder of each address that is in a store."""
    maildirs = {at: at.place[:-1] for at in places if at.place[-1:] and at.place[-1] in MAILDIR}
    own = set(maildirs.values())
    # Maildir++ marks its folders with a dot. Without one, the parent has to hold mail itself.
    roots = {
        place[:-1]
        for at, place in maildirs.items()
        if place and (at.store is not None or place[:-1] in own)
    }
    folders = {}
    for address, place in places.items():
        if address in maildirs:
            place = maildirs[address]
            root = min((root for root in roots if place[: len(root)] == root), default=None)
            if root is not None:
                folders[address] = _Folder(root, place[len(root) :] or (INBOX,))
        elif address.store is not None:
            store, path = place[: address.store], place[address.store :]
            account = _ACCOUNT.search("/".join(store)) if address.gmail is None else None
            levels = len(store) - (len(account[1].split("/")) if account else 0)
            folders[address] = _Folder(store[:levels], path, in_profile=bool(account))
    return folders


def _folder_label(path: tuple[str, ...], naming: Naming) -> str:
    """The folder that the study names, else junk or the like at any depth, else the topmost."""
    path = tuple(map(as_shown, path))
    parts = [part for name in path for part in name.split(".") if part] or list(path)
    standard = [part for part in parts if role_of(part) in ("junk", "aside")]
    below = parts[parts.index(standard[0]) :] if standard else parts
    if named := [name for name in (*below, *path[-1:]) if name in naming]:
        return named[-1]
    if standard:
        return standard[0]
    if parts[0] in _GMAIL_FOLDERS:  # its Important and Starred only repeat other folders
        return "All Mail"
    return INBOX if role_of(parts[0]) == "archive" else parts[0]


def _gmail_label(labels: tuple[str, ...], naming: Naming, *, with_spam: bool) -> str:
    """One of a mail's several labels. Beside spam, its owner's labels yield to the inbox."""
    roles = {role_of(label): label for label in labels}
    if "junk" in roles:
        return roles["junk"]
    named = [label for label in labels if label in naming]
    if chosen := [label for label in named if role_of(label) != "inbox"]:
        return chosen[0]
    if "aside" in roles:
        return roles["aside"]
    own = [label for label in labels if not role_of(label) and not is_gmail_state(label)]
    received = named or (with_spam and roles.keys() & {"inbox", "archive"})
    return own[0] if own and not received else roles.get("inbox", INBOX)


def _are_sites(layout: Layout, naming: Naming) -> bool:
    """Whether several stores are sorted alike, and are not themselves named as labels are."""
    sites = {
        value_key(site): {naming.meaning(label) for label in labels if role_of(label) != "aside"}
        for site, labels in layout.labels_by_site().items()
    }
    labels = set().union(*sites.values())
    if any(role_of(site) or site in labels or site in naming for site in sites):
        return False
    return any({"inbox", "junk"} <= held for held in sites.values()) or any(
        len(one & other) > 1 for one, other in combinations(sites.values(), 2)
    )

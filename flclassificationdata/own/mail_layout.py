"""Which level of a tree of mail holds the labels, and which the sites."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from flclassificationdata.names import listed, places_in, value_key
from flclassificationdata.readers.mail.folder_names import role_of
from flclassificationdata.readers.mail.places import MAILDIR, Address, Place
from flclassificationdata.settings import DataSettings

OUTSIDE = "outside every label's folder"


@dataclass
class Layout:
    """The label and site of the mail at each address. An address with no label is left out."""

    labels: dict[Address, str]
    sites: dict[Address, str] | None
    left_out: dict[Address, str] = field(default_factory=dict)  # the reason, if not OUTSIDE
    notes: list[str] = field(default_factory=list)

    def labels_by_site(self) -> dict[str, set[str]]:
        found = defaultdict(set)
        for address, label in self.labels.items():
            found[self.sites[address] if self.sites else ""].add(label)
        return dict(sorted(found.items()))


class Naming:
    """The labels that a study speaks of, in `data.classes` and `data.relabel`."""

    def __init__(self, settings: DataSettings) -> None:
        pairs = [pair.rpartition("=")[::2] for pair in settings.relabel or []]
        self._classes = {value_key(label): value_key(joined) for label, joined in pairs}
        self.names = [*(settings.classes or []), *(name for pair in pairs for name in pair)]
        self._keys = set(map(value_key, self.names))

    def __contains__(self, label: str) -> bool:
        return value_key(label) in self._keys

    def class_of(self, label: str) -> str:
        return self._classes.get(value_key(label), value_key(label))

    def meaning(self, label: str) -> str:
        """The same for two labels that end in one class, or are names of one standard folder."""
        role = role_of(name := self.class_of(label))
        return role if role in ("inbox", "junk") else name


def folder_layout(counts: Counter[Address], settings: DataSettings, *, wrapped: bool) -> Layout:
    """Folders that a person laid out as `LABEL/...` or `SITE/LABEL/...`.

    `wrapped` says whether the first levels may be mere wrappers.
    """
    places = outside_maildirs(counts)
    mails: Counter[Place] = Counter()
    for address, count in counts.items():
        mails[places[address]] += count
    start = _wrappers(mails, settings) if wrapped else 0
    has_sites = settings.folders == "sites"
    if settings.folders is None and not settings.remote:
        has_sites = _hold_the_same_names(mails, start, settings)
    depth = start + has_sites
    kept = {address: place for address, place in places.items() if len(place) > depth}
    return Layout(
        {address: place[depth] for address, place in kept.items()},
        {address: place[start] for address, place in kept.items()} if has_sites else None,
    )


def outside_maildirs(addresses: Iterable[Address]) -> dict[Address, Place]:
    """Each place without a Maildir's `cur` and `new`. Beside `old`, though, `new` is a label."""
    places = {address: address.place for address in addresses}
    distinct = set(places.values())
    maildirs = {place[:-1] for place in distinct if place[-1:] == ("cur",)}
    with_other_folders = {
        place[:level]
        for place in distinct
        for level, name in enumerate(place)
        if name not in MAILDIR
    }
    maildirs |= {place[:-1] for place in distinct} - with_other_folders
    return {
        address: place[:-1] if place and place[-1] in MAILDIR and place[:-1] in maildirs else place
        for address, place in places.items()
    }


def join_synonyms(layout: Layout, naming: Naming, *, within_sites: bool) -> None:
    """Give one label to Junk and Spam, and to Inbox and ham, unless the study names both.

    Without `within_sites`, two names stay apart if some site has a folder of each.
    """
    sites = layout.labels_by_site().values()
    for role in ("inbox", "junk"):
        held = [{label for label in labels if role_of(label) == role} for labels in sites]
        spellings = [set(map(value_key, labels)) for labels in held]
        if not within_sites and (len(set().union(*spellings)) < 2 or max(map(len, spellings)) > 1):
            continue
        found = Counter(sorted(label for labels in held for label in labels))
        names = [*(name for name in naming.names if role_of(name) == role)]
        names += [label for label, _ in found.most_common()]
        others = [x for x in found if x not in naming and value_key(x) != value_key(names[0])]
        if others:
            layout.labels = {
                address: names[0] if label in others else label
                for address, label in layout.labels.items()
            }
            layout.notes.append(f"mail in {listed(others)} has the label {names[0]}")


def _wrappers(counts: Counter[Place], settings: DataSettings) -> int:
    """How many levels only wrap the tree, as an archive and its top folder do."""
    deepest = max(map(len, counts), default=0)
    most = max(deepest - (2 if settings.folders == "sites" else 1), 0)
    for level in range(most):
        names = {place[level] for place in counts if len(place) > level}
        if len(names) > 1 or places_in(settings.classes or [], list(names)) != [-1]:
            return level
    return most


def _hold_the_same_names(counts: Counter[Place], level: int, settings: DataSettings) -> bool:
    """Whether the folders of this level are sites. A site may lack some of the labels."""
    naming = Naming(settings)
    below: defaultdict[str, set[str]] = defaultdict(set)
    for place in counts:
        if len(place) > level:
            names = map(naming.meaning, place[level + 1 : level + 2])
            below[value_key(place[level])].update(names)
    holders = Counter(name for names in below.values() for name in names)
    sorted_mails = sum(count for place, count in counts.items() if len(place) > level + 1)
    if min(len(below), len(holders)) < 2 or not all(below.values()):
        return False
    if not below.keys().isdisjoint(map(value_key, settings.classes or ["spam"])):  # as in spam/2024
        return False
    shared = min(holders.values()) > 1 or set(holders) in below.values()
    filters = holders["junk"] > 0 and max(holders["inbox"], holders["junk"]) > 1
    return (shared or filters) and 2 * sorted_mails > counts.total()

"""Which mail folders become classes."""

from collections import defaultdict
from itertools import combinations

from flclassificationdata.names import listed, value_key
from flclassificationdata.own.checks import Doubt, Keys, named, some, stop_at
from flclassificationdata.own.mail_layout import Layout, Naming
from flclassificationdata.readers.mail.folder_names import role_of
from flclassificationdata.settings import DataSettings

_FILTER = {"inbox", "junk"}
_SOURCE = "The sites' mail"


def is_mailbox(layout: Layout, settings: DataSettings) -> bool:
    """Whether plain folders were copied from a mail program. No program calls its inbox `ham`."""
    roles = {role_of(label) for label in layout.labels.values() if value_key(label) != "ham"}
    return settings.folders != "labels" and roles >= _FILTER


def choose_classes(layout: Layout, settings: DataSettings, *, mailbox: bool) -> None:
    """Leave out the folders that nobody asked for, and stop where sites may mean one by two names.

    In a `mailbox`, a folder beside the inbox and junk may be the trash in any language.
    """
    naming = Naming(settings)
    meanings = {label: naming.meaning(label) for label in set(layout.labels.values())}
    if settings.classes is not None:
        wanted = set(map(naming.meaning, naming.names))
        unwanted = {label for label, meaning in meanings.items() if meaning not in wanted}
        if mailbox and unwanted != meanings.keys():
            _leave_out(layout, unwanted)
        return
    filters = set(meanings.values()) >= _FILTER and settings.folders != "labels"
    unasked = {label for label in meanings if label not in naming}
    unwanted = {label for label in unasked if role_of(label) == "aside" and (mailbox or filters)}
    if mailbox and filters:
        others = {label for label in unasked - unwanted if meanings[label] not in _FILTER}
        stop_at(_stand_ins(layout, meanings, others), _SOURCE, settings)
        unwanted |= others
    if len({meanings[label] for label in meanings.keys() - unwanted}) > 1:
        _leave_out(layout, unwanted)
    stop_at(_never_together(layout, naming), _SOURCE, settings)


def _leave_out(layout: Layout, unwanted: set[str]) -> None:
    for address, label in list(layout.labels.items()):
        if label in unwanted:
            layout.left_out[address] = f"in the folder {layout.labels.pop(address)}"
    if unwanted:
        layout.notes.append(
            f"mail in {listed(sorted(unwanted))} is left out; to learn from a folder, "
            "name it in data.classes or data.relabel"
        )


def _stand_ins(layout: Layout, meanings: dict[str, str], others: set[str]) -> list[Doubt]:
    """Of the sites that lack an inbox or junk, and have `others`."""
    names = {meaning: label for label, meaning in sorted(meanings.items(), reverse=True)}
    doubts = []
    for site, labels in layout.labels_by_site().items():
        lacks = [names[role] for role in sorted(_FILTER - {meanings[label] for label in labels})]
        if lacks and (own := sorted(labels & others)):
            finding = f"{named(site)} has no folder {named(lacks[-1])}, but has "
            readings: dict[str, Keys] = {
                f"If {named(label)} stands for it": {"relabel": [f"{label}={lacks[-1]}"]}
                for label in own[:3]
            }
            readings["If none does"] = {"classes": [names["inbox"], names["junk"]]}
            doubts.append(Doubt(site, f"{finding}{some(list(map(named, own)))}.", readings))
    return doubts


def _never_together(layout: Layout, naming: Naming) -> list[Doubt]:
    """Two labels of which no site has both may be two names for one."""
    holders: defaultdict[str, set[str]] = defaultdict(set)
    spelled: dict[str, str] = {}
    for site, labels in layout.labels_by_site().items():
        for label in sorted(labels):
            name = naming.class_of(label) if label in naming else label
            holders[spelled.setdefault(naming.class_of(label), name)].add(site)
    pairs = ((a, b) for a, b in combinations(holders, 2) if holders[a].isdisjoint(holders[b]))
    if len(holders) < 3 or not (pair := next(pairs, None)):
        return []
    where = (
        f"{named(name)} only at {some(list(map(named, sorted(holders[name]))))}" for name in pair
    )
    readings: dict[str, Keys] = {
        "If they mean the same": {"relabel": [f"{pair[1]}={pair[0]}"]},
        "If each folder is a class of its own": {"classes": sorted(holders)},
    }
    return [Doubt(pair[0], f"There is a folder {', and '.join(where)}.", readings)]

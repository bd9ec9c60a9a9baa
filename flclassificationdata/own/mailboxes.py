"""Mail in folders or archives, laid out `LABEL/...` or `SITE/LABEL/...`."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from flclassificationdata.cache import Stored
from flclassificationdata.errors import InputError
from flclassificationdata.files import is_hidden
from flclassificationdata.mail import Skipped, parse_mail
from flclassificationdata.mail.finding import Place, find_mail
from flclassificationdata.names import places_in, value_key
from flclassificationdata.own.texts import mail_rows, word_line
from flclassificationdata.parallel import in_order
from flclassificationdata.settings import DataSettings

_TABLE_KEYS = ("site", "columns", "categories", "fill")
_MAILDIR = ("cur", "new")


def read_mailboxes(path: Path, settings: DataSettings) -> Stored:
    # At real sites the same settings serve one site's folders and another's table.
    for key in _TABLE_KEYS if settings.remote else (*_TABLE_KEYS, "label", "text"):
        if getattr(settings, key) is not None:
            raise InputError(
                f"data.{key} is for a table (.csv, .tsv, .xlsx or .parquet), and {path} is none. "
                "Mail takes its labels and sites from the names of its folders."
            )
    dropped: Counter[str] = Counter()
    places: list[Place] = []

    def messages() -> Iterator[tuple[bytes, str]]:
        for item in find_mail(path):
            if isinstance(item, Skipped):
                dropped[item.reason] += 1
            else:
                places.append(item.place)
                yield item.raw, item.source

    lines = list(in_order(_words, messages(), size=lambda message: len(message[0])))
    places = _outside_maildirs(places)
    counts = Counter(places)
    start = 0 if _has_several_folders(path) else _wrappers(counts, settings)
    has_sites = settings.folders == "sites"
    if settings.folders is None and not settings.remote:
        has_sites = _hold_the_same_names(counts, start, settings.classes)
    depth = start + has_sites
    rows = [row for row, place in enumerate(places) if len(place) > depth]
    if not rows:
        why = f" (skipped: {'; '.join(dropped)})" if dropped else ""
        raise InputError(
            f"{path} holds no mail that is sorted by label{why}. It needs a folder, mbox or "
            "archive for each label, such as ham/ and spam/, or a folder of those for each site."
        )
    dropped["outside every label's folder"] = len(places) - len(rows)
    return mail_rows(
        str(path),
        [lines[row] for row in rows],
        [places[row][depth] for row in rows],
        [places[row][start] for row in rows] if has_sites else None,
        settings,
        dropped,
        [],
    )


def _words(message: tuple[bytes, str]) -> str:
    return word_line(parse_mail(*message))


def _outside_maildirs(places: list[Place]) -> list[Place]:
    """Without a Maildir's `cur` and `new`. Beside `old`, though, `new` is a label."""
    distinct = set(places)
    maildirs = {place[:-1] for place in distinct if place[-1:] == ("cur",)}
    with_other_folders = {
        place[:level]
        for place in distinct
        for level, name in enumerate(place)
        if name not in _MAILDIR
    }
    maildirs |= {place[:-1] for place in distinct} - with_other_folders
    return [
        place[:-1] if place and place[-1] in _MAILDIR and place[:-1] in maildirs else place
        for place in places
    ]


def _has_several_folders(path: Path) -> bool:
    """Then none of them is a mere wrapper, even if the others hold no mail."""
    below = path.iterdir() if path.is_dir() else []
    return sum(entry.is_dir() and not is_hidden(entry.name) for entry in below) > 1


def _wrappers(counts: Counter[Place], settings: DataSettings) -> int:
    """How many levels only wrap the tree, as an archive and its top folder do."""
    deepest = max(map(len, counts), default=0)
    most = max(deepest - (2 if settings.folders == "sites" else 1), 0)
    for level in range(most):
        names = {place[level] for place in counts if len(place) > level}
        if len(names) > 1 or places_in(settings.classes or [], list(names)) != [-1]:
            return level
    return most


def _hold_the_same_names(counts: Counter[Place], level: int, classes: list[str] | None) -> bool:
    """Whether the folders of this level are sites. A site may lack some of the labels."""
    below: defaultdict[str, set[str]] = defaultdict(set)
    for place in counts:
        if len(place) > level:
            below[value_key(place[level])].update(map(value_key, place[level + 1 : level + 2]))
    holders = Counter(name for names in below.values() for name in names)
    sorted_mails = sum(count for place, count in counts.items() if len(place) > level + 1)
    if min(len(below), len(holders)) < 2 or not all(below.values()):
        return False
    if not below.keys().isdisjoint(map(value_key, classes or ["spam"])):  # as in spam/2024
        return False
    shared = min(holders.values()) > 1 or set(holders) in below.values()
    return shared and 2 * sorted_mails > counts.total()

"""A site's mail. A message's label follows from where it lies and from the pinned folders."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from flclassificationdata.features.corpus import TokenisedMail, build_corpus
from flclassificationdata.features.tokens import EVERY_WORD
from flclassificationdata.own.mail_layout import OUTSIDE, Layout
from flclassificationdata.own.mailboxes import (
    layout_of,
    may_be_wrapped,
    notes_on,
    own_tags,
    parsed_mail,
    sorted_mail,
)
from flclassificationdata.own.mends import Folder, Mend, PinnedForm, Reading
from flclassificationdata.own.site import LABEL, reads_marks
from flclassificationdata.own.site.cells import CellReader, Unfit, label_levels
from flclassificationdata.own.site.misfits import Misfits
from flclassificationdata.own.texts import NO_WORD, WordLine
from flclassificationdata.readers.mail.places import Address
from flclassificationdata.readers.tables.form import Notation, changed
from flclassificationdata.rows import Arrays
from flclassificationdata.settings import DataSettings
from flclassificationdata.storage.cache import Stored


def read_folders(path: Path, settings: DataSettings, reading: Reading) -> Stored:
    dropped, misfits, mend = Counter[str](), Misfits(reading), reading.mend(LABEL)
    addresses, read = parsed_mail(path, settings, dropped)
    form = reading.form or PinnedForm(folders=_folders(addresses), wrapped=may_be_wrapped(path))
    layout = _layout(str(path), form, set(addresses), naming := _naming_recoded(settings, mend))
    if reading.form is None:
        form = form.model_copy(update={"tags": own_tags(addresses, read, layout, naming)})
    needed = f"each of {', '.join(settings.classes or [])}"
    homes, mails = sorted_mail(path, addresses, read, layout, form.tags, settings, dropped, needed)
    names, levels = [layout.labels[at] for at in homes], label_levels(settings, CellReader(mend))
    places = {name: levels(name, Notation(words=True)) for name in set(names)}
    if unlisted := Counter(name for name in names if places[name] is Unfit.UNLISTED):
        what = "There is mail in folders outside the study's classes"
        misfits.unlisted(LABEL, what, unlisted, "", settings.classes or [], "mail")
    dropped["no label"] = sum(places[name] is None for name in names)
    labels = {row: k for row, name in enumerate(names) if isinstance(k := places[name], int)}
    if settings.domains and not any(mail.has_sender for mail in mails):
        misfits.add("", f"The study reads senders' domains, and no mail in {path} has a sender.")
    kept = [mails[row] for row in labels]
    lines, days = [mail.line for mail in kept], [mail.day * bool(settings.time) for mail in kept]
    hosts = [mail.domains for mail in kept]
    arrays = mail_arrays(lines, list(labels.values()), hosts, days, settings, dropped)
    if not len(arrays["labels"]) and not misfits:
        misfits.add("", f"No mail in {path} has both a label and a word.")
    notes = notes_on(mails, layout, form.tags)
    notes += ["The folders' names are recoded."] if mend.recode else []
    meta: dict[str, Any] = {
        "kind": "mail",
        "classes": settings.classes,
        "domains": settings.domains,
    }
    meta |= {"form": form.model_dump(), "misfits": misfits.listed(), "warnings": []}
    return meta | {"notes": notes, "dropped": dict(+dropped)}, {} if misfits else arrays


def mail_arrays(
    lines: Sequence[WordLine],
    labels: Sequence[int],
    domains: Sequence[str],
    days: Sequence[int],
    settings: DataSettings,
    dropped: Counter[str],
) -> Arrays:
    """The corpus of these mails, less those with no word and those that features cannot tell apart.

    Of two mails with the same words and other marks or domains both stay, or the one would take
    the other's place. `sites` numbers such twins, so each draws the lot of the first.
    """
    distinct: dict[TokenisedMail, TokenisedMail] = {}
    for (words, marks), label, hosts, day in zip(lines, labels, domains, days, strict=True):
        mail = TokenisedMail(0, words, label, hosts, marks, "", day)
        key = mail if reads_marks(settings) else mail._replace(marks="")
        if not words or key in distinct:
            dropped["duplicate" if words else NO_WORD] += 1
        if words:
            distinct[key] = min(mail, distinct.get(key, mail))
    twins, mails = Counter[tuple[str, int, int]](), []
    for mail in sorted(distinct.values()):
        mails.append(mail._replace(site=twins[mail.line, mail.label, mail.day]))
        twins[mail.line, mail.label, mail.day] += 1
    return build_corpus(sorted(mails), EVERY_WORD, distinct_by_label=True, distinct_by_site=True)[1]


def _naming_recoded(settings: DataSettings, mend: Mend) -> DataSettings:
    """A folder that the site recodes counts as one that the study names."""
    entries = [f"{folder}={label}" for folder, label in mend.recode.items() if label]
    return settings.model_copy(update={"relabel": [*(settings.relabel or []), *entries] or None})


def _layout(
    source: str, form: PinnedForm, addresses: set[Address], settings: DataSettings
) -> Layout:
    """A new folder is laid out beside the pinned ones alone, and may relabel none of them."""
    pinned = Counter(
        Address(tuple(own.place), own.store, None if own.gmail is None else tuple(own.gmail))
        for own in form.folders
    )
    layout = layout_of(pinned, settings, wrapped=form.wrapped)
    known = dict(layout.labels)
    for address in sorted(addresses - pinned.keys(), key=repr):
        beside = layout_of(pinned + Counter([address]), settings, wrapped=form.wrapped)
        label = beside.labels.get(address)
        if any(
            beside.labels.get(other) != known.get(other)
            or (_may_come_from(address, other) and label != known.get(other))
            for other in pinned
        ):
            where = "/".join(address.place) or "its top folder"
            raise changed(source, f"the mail in {where} changes what the other folders mean")
        if address in beside.labels:
            layout.labels[address] = beside.labels[address]
        else:
            layout.left_out[address] = beside.left_out.get(address, OUTSIDE)
    return layout


def _may_come_from(new: Address, old: Address) -> bool:
    """One more message can turn a file into an mbox, or an mbox into a mail program's."""
    return old.place in (new.place, new.place[:-1]) and None in (new.gmail, old.gmail)


def _folders(addresses: Iterable[Address]) -> list[Folder]:
    return [
        Folder(place=list(place), store=store, gmail=None if gmail is None else list(gmail))
        for place, store, gmail in sorted(set(addresses), key=repr)
    ]

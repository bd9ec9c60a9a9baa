"""`flsuite learn`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from flclassificationdata.errors import InputError
from flclassificationdata.names import check_encoding, counted, listed
from flclassificationdata.readers.by_path import read_inputs
from flclassificationdata.readers.mail.folder_names import role_of
from flclassificationdata.readers.mail.message import Mail
from flsuite.cli.output import note
from flsuite.prediction.inputs import opened
from flsuite.prediction.rule import spam_class
from flsuite.prediction.sorting import class_named
from flsuite.store.corrections import Fingerprint, correct, corrections_path
from flsuite.store.model_archive import FORMAT, model_path
from flsuite.system.files.npz import read_archive, reading

FORGET = "forget"  # as `spamc -L` calls it
_NOT_OF_MAIL = (None, "columns", "mixed", "pixels", "images")


def learn(model: Path, label: str, inputs: list[Path], encoding: str | None) -> int:
    check_encoding("--encoding", encoding)
    header, _ = read_archive(path := model_path(model), FORMAT)
    with reading(path):
        if (encoder := header.get("encoder", {})).get("kind") in _NOT_OF_MAIL:
            raise InputError(f"{path} is not a model of mail, and only those take corrections")
        classes = header["schema"]["classes"]
    place = class_named(label, classes, spam_class(classes))
    if place is None and label != FORGET:
        raise InputError(f"the label is one of {listed([*classes, FORGET])}, not '{label}'")
    name = None if place is None else classes[place]

    mails: dict[bytes, Fingerprint] = {}
    unread = 0
    for each in inputs:
        junk: set[str | None] = set()
        for mail in _mails(each, encoder, encoding):
            junk.add(_junk_folder(mail, each))
            if mail.fault:
                note(f"{mail.source} cannot be corrected, and stays unsure: it has {mail.fault}.")
                unread += 1
            else:
                own = Fingerprint.of(mail)
                mails[own.digest] = own
        if name and None in junk and (folder := min(filter(None, junk), default=None)):
            raise InputError(
                f"{each} holds both the folder {folder} and other mail, which cannot all be "
                f"{name}: name only the folders or mails that you mean, such as a Maildir's cur"
            )
    changed, kept = correct(model, name, mails.values())

    said = f"Took back {counted(changed, 'correction')}"
    if name:
        said = f"Corrected {counted(changed, 'mail')} to {name}"
    if same := len(mails) - changed:
        said += f"; {same:,} had {'that correction already' if name else 'none'}"
    print(f"{said}. The model has {counted(kept, 'correction')}", end="")
    print(f", in {corrections_path(model)}" if kept else ".")
    return 1 if unread else 0


def _junk_folder(mail: Mail, named: Path) -> str | None:
    """That below the `named` one in which the mail lies. A Maildir's inbox holds all its others."""
    source = mail.source.removeprefix(str(named))
    *folders, file = Path(source).parts or [""]
    folders += [file.rpartition("#")[0]]  # an mbox
    return next((own for own in folders if "junk" in map(role_of, own.split("."))), None)


def _mails(path: Path, encoder: dict[str, Any], encoding: str | None) -> Iterator[Mail]:
    """As `predict` reads them."""
    with opened(path, "mail", encoder.get("column")) as file:
        for block in read_inputs(file.path, "mail", lambda line: note(file.named(line)), encoding):
            if isinstance(block, list):
                yield from block
            else:
                from flclassificationdata.features.table_text import rows_as_mail

                yield from rows_as_mail(block, encoder.get("column"))

import plistlib
import random
import shutil
import tomllib
from collections import Counter

import numpy as np
import pytest

from flclassificationdata import own
from flclassificationdata.errors import InputError
from flclassificationdata.features.tokens import Texts
from flclassificationdata.settings import DataSettings

UUID = "0A1B2C3D-1111-2222-3333-444455556666"


def message(word, *headers):
    return "\n".join([*headers, "From: a@example.org", f"Subject: {word}", "", word, ""]).encode()


def mbox(messages):
    return b"".join(b"From - Mon Jan  1 00:00:00 2024\n" + raw + b"\n" for raw in messages)


def maildir(write, root, folders, dot="."):
    for folder, words in folders.items():
        home = root if folder == "Inbox" else f"{root}/{dot}{folder}"
        for number, word in enumerate(words):
            write(f"{home}/{'new' if number % 2 else 'cur'}/17{number}.h:2,S", message(word))
        write(f"{home}/cur/1799.h:2,ST", message("gone"))
        for index in ("dovecot-uidlist", "dovecot.index.log", "courierimapkeywords/:list"):
            write(f"{home}/{index}", b"3 V1700000000 N4")


def maildir_without_dots(write, root, folders):
    maildir(write, root, folders, dot="")


def home_folder(write, root, folders):
    maildir(write, f"{root}/Maildir", folders)


def thunderbird(write, root, folders):
    for name in ("prefs.js", "crashes/events/1", "Mail/Local Folders/msgFilterRules.dat"):
        write(f"{root}/{name}", b'user_pref("a", 1);')
    write(f"{root}/Mail/Local Folders/Unsent Messages", b"")
    write(f"{root}/Mail/Local Folders/Unsent Messages.msf", b"// <!-- <mdb:mork")
    for folder, words in folders.items():
        raws = [message(word, "X-Mozilla-Status: 0001") for word in words]
        raws += [message("gone", "X-Mozilla-Status: 0009")]
        raws += [message("gone", "X-Mozilla-Status: 0001", "X-Mozilla-Status2: 00200000")]
        account = f"{root}/ImapMail/imap.example.org"
        write(f"{account}/{folder}", mbox(raws[1:]))
        write(f"{account}/{folder}.msf", b"// <!-- <mdb:mork")
        write(f"{root}/Mail/Local Folders/{folder}.sbd/2023", mbox([raws[0], raws[-1]]))


def apple(write, root, folders):
    write(f"{root}/V10/MailData/Signatures/a.mailsignature", message("signature"))
    for folder, words in folders.items():
        package = f"{root}/V10/{UUID}/{folder}.mbox"
        write(f"{package}/Info.plist", plistlib.dumps({"MailboxName": folder}))
        write(f"{package}/{UUID}/Data/Attachments/1/2/notes.txt", b"attached")
        for number, word in enumerate([*words, "gone"]):
            raw, flags = message(word), plistlib.dumps({"flags": 3 if word == "gone" else 1})
            name = f"{package}/{UUID}/Data/{number}/Messages/{number}.emlx"
            write(name, b"%-10d\n" % len(raw) + raw + flags)


def apple_export(write, root, folders):
    for folder, words in folders.items():
        write(f"{root}/{folder}.mbox/mbox", mbox(map(message, words)))
        write(f"{root}/{folder}.mbox/table_of_contents", b"\0\r\xbb\xa0")


def takeout(write, root, folders):
    raws = [
        message(word, f"X-Gmail-Labels: Important,{folder},Category\n Updates,Opened")
        for folder, words in folders.items()
        for word in words
    ]
    write(f"{root}/Takeout/Mail/All mail Including Spam and Trash.mbox", mbox(raws))
    write(f"{root}/Takeout/archive_browser.html", b"<html>Your archive</html>")


def plain(write, root, folders):
    for folder, words in folders.items():
        write(f"{root}/{folder}", list(map(message, words)))


PROGRAMS = [maildir, maildir_without_dots, home_folder, thunderbird, apple, apple_export, takeout]


def rows(path, **keys):
    """Each mail's word with its site and label, and the entry's meta."""
    entry = own.read(path, DataSettings(**keys))
    meta, texts = entry.meta, Texts.load(entry.arrays)
    pairs = zip(entry.arrays["sites"], entry.arrays["labels"], strict=True)
    return {
        texts[row][0]: ((meta["sites"] or [None])[site], meta["classes"][label])
        for row, (site, label) in enumerate(pairs)
    }, meta


def folders_of(names, site=""):
    return {name: [f"{site}x{at}y{n}" for n in range(3)] for at, name in enumerate(names)}


def labels(path, **keys):
    return Counter(label for _, label in rows(path, **keys)[0].values())


@pytest.mark.slow
@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("program", PROGRAMS)
def test_a_store_sets_its_inbox_against_junk(tmp_path, write, program, packed):
    folders = folders_of(["Inbox", "Junk", "Sent", "Trash", "Drafts"])
    program(write, "me", folders)
    path = tmp_path / "me"
    if packed:
        path = tmp_path / shutil.make_archive(path, "tar", tmp_path, "me")
    found, meta = rows(path)
    assert found == {word: (None, name) for name in ("Inbox", "Junk") for word in folders[name]}
    assert "mail in Drafts, Sent, Trash is left out" in meta["notes"][0]
    assert (meta["dropped"]["in the folder Sent"], meta["warnings"]) == (3, [])


@pytest.mark.slow
@pytest.mark.parametrize("line_end", [b"\r\n", b"\r"])
@pytest.mark.parametrize("program", [maildir, thunderbird, apple, apple_export, takeout])
def test_a_store_reads_the_same_with_other_line_ends(tmp_path, write, program, line_end):
    folders = folders_of(["Inbox", "Junk", "Sent"])
    program(write, "me", folders)
    program(lambda name, raw: write(name, raw.replace(b"\n", line_end)), "copy", folders)
    (found, meta), (copied, copied_meta) = rows(tmp_path / "me"), rows(tmp_path / "copy")
    assert (copied, copied_meta["dropped"]) == (found, meta["dropped"])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_sites_may_use_any_program_and_any_usual_name_for_junk(tmp_path, write, seed):
    chance, expected = random.Random(seed), {}
    for site in ["east", "north", "south"][: chance.randint(2, 3)]:
        junk = chance.choice(["Junk", "Spam", "Junk E-mail", "Bulk Mail"])
        program = chance.choice([*PROGRAMS, plain])
        extra = [] if program is plain else chance.sample(["Sent", "Trash", "Drafts"], 2)
        folders = folders_of(["Inbox", junk, *extra], site)
        program(write, site, folders)
        expected |= {
            word: (site, name == junk) for name in ("Inbox", junk) for word in folders[name]
        }
    found, meta = rows(tmp_path)
    assert {word: (site, label != "Inbox") for word, (site, label) in found.items()} == expected
    assert (len(meta["classes"]), meta["warnings"]) == (2, [])


@pytest.mark.slow
@pytest.mark.parametrize("program", PROGRAMS)
def test_a_real_site_needs_no_setting_to_match_ham_and_spam(tmp_path, write, program):
    program(write, "me", folders_of(["Inbox", "Junk", "Sent", "Work"]))
    keys = {"remote": "mail", "classes": ["ham", "spam"]}
    assert labels(tmp_path / "me", **keys) == {"ham": 3, "spam": 3}
    assert "mail in Sent, Work is left out" in rows(tmp_path / "me", **keys)[1]["notes"][-1]


@pytest.mark.slow
@pytest.mark.parametrize("program", PROGRAMS)
def test_beside_junk_a_folder_is_a_label_only_if_named(tmp_path, write, program):
    program(write, "me", folders_of(["Inbox", "Junk", "Sent", "Work", "Archive"]))
    assert labels(tmp_path / "me") == {"Inbox": 6, "Junk": 3}
    assert labels(tmp_path / "me", classes=["Sent", "Work"]) == {"Sent": 3, "Work": 3}
    assert labels(tmp_path / "me", relabel=["Work=Inbox"]) == {"Inbox": 9, "Junk": 3}


LANGUAGES = [
    "Postvak IN,Ongewenste e-mail,Verzonden items,Prullenbak,Concepten",
    "Caixa de Entrada,Lixo Eletrônico,Itens Enviados,Itens Excluídos,Rascunhos",
    "Bandeja de entrada,Correo no deseado,Elementos enviados,Elementos eliminados,Borradores",
    "Boîte de réception,Courrier indésirable,Éléments envoyés,Éléments supprimés,Brouillons",
    "Posta in arrivo,Posta indesiderata,Inviata,Posta eliminata,Bozze",
    "Входящие,Нежелательная почта,Отправленные,Удалённые,Черновики",
    "收件箱,垃圾邮件,已发送邮件,已删除邮件,草稿箱",
    "受信トレイ,迷惑メール,送信済みアイテム,ゴミ箱,下書き",
]


@pytest.mark.slow
@pytest.mark.parametrize("program", [thunderbird, takeout, plain])
@pytest.mark.parametrize("names", [*LANGUAGES, "INBOX,Spam,Lähetetyt,Roskakori,Luonnokset"])
def test_inbox_and_junk_are_the_only_classes_in_any_language(tmp_path, write, program, names):
    program(write, "me", folders_of(names := names.split(",")))
    found, meta = rows(tmp_path / "me")
    assert Counter(label for _, label in found.values()) == dict.fromkeys(names[:2], 3)
    assert all(name in meta["notes"][0] for name in names[2:])


@pytest.mark.slow
@pytest.mark.parametrize("names", LANGUAGES)
def test_without_junk_own_folders_are_labels_and_the_standard_ones_are_not(tmp_path, write, names):
    standard = [f"INBOX.{name}" for name in names.split(",")[2:]]
    maildir(write, "me", folders_of(["Inbox", "Work", *standard]))
    assert labels(tmp_path / "me") == {"Inbox": 3, "Work": 3}


@pytest.mark.slow
@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("names", [("ham", "spam"), ("home", "work")])
def test_stores_below_labels_leave_those_labels_alone(tmp_path, write, program, names):
    for name in names:
        program(write, name, folders_of(["Inbox", "Sent"], name))
    keys = {} if "spam" in names else {"folders": "labels"}
    found, _ = rows(tmp_path, **keys)
    assert all(found[f"{name}x{at}y0"] == (None, name) for name in names for at in (0, 1))


def test_folders_that_a_person_laid_out_are_labels(tmp_path, write):
    plain(write, "own", folders_of(["ham", "spam", "news", "Sent"]))
    assert labels(tmp_path / "own") == dict.fromkeys(["ham", "spam", "news"], 3)
    plain(write, "all", folders_of(names := ["Inbox", "Junk", "Sent", "Spam"]))
    assert labels(tmp_path / "all", folders="labels") == dict.fromkeys(names, 3)


def test_nested_and_encoded_maildir_names(tmp_path, write):
    names = ["Inbox", "INBOX.Junk", "Entw&APw-rfe", "B&APw-ro.2023", "B&APw-ro.2024", "Trash.old"]
    maildir(write, "me", folders_of(names))
    assert labels(tmp_path / "me") == {"Inbox": 3, "Junk": 3}
    assert labels(tmp_path / "me", classes=["Junk", "Büro"]) == {"Junk": 3, "Büro": 6}


def test_a_site_may_have_nothing_but_an_inbox(tmp_path, write):
    maildir(write, "north", folders_of(["Inbox", "Junk"], "n"))
    maildir(write, "south", folders_of(["Inbox"], "s"))
    assert set(rows(tmp_path)[0].values()) == {
        ("north", "Inbox"),
        ("north", "Junk"),
        ("south", "Inbox"),
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("program", "north", "south", "apart"),
    [
        (maildir, ["Inbox", "Junk"], ["Inbox", "Werbung"], {"Inbox": 6, "Junk": 3}),
        (plain, ["Inbox", "Junk"], ["Inbox", "Werbung"], {"Inbox": 6, "Junk": 3}),
        (plain, ["ham", "spam"], ["ham", "ads"], {"ham": 6, "spam": 3, "ads": 3}),
    ],
)
def test_folders_that_differ_between_sites_stop_with_a_line_for_either_reading(
    tmp_path, write, program, north, south, apart
):
    program(write, "north", folders_of(north, "n"))
    program(write, "south", folders_of(south, "s"))
    with pytest.raises(InputError, match=f"(?s)'{north[1]}'.*'{south[1]}'") as stop:
        rows(tmp_path)
    same, different = (
        tomllib.loads(line)["data"] for line in str(stop.value).split("\n") if "  data." in line
    )
    assert labels(tmp_path, **same) == dict.fromkeys(north, 6)
    assert labels(tmp_path, **different) == apart


@pytest.mark.parametrize(
    ("headers", "keys", "expected"),
    [
        (
            ["Inbox,Work", "Archived,Work", "Spam,Trash", "Sent,Inbox", ""],
            {},
            "Inbox Inbox Spam - Inbox",
        ),
        (["Inbox,Work", '"Bills, old",Inbox', "Inbox"], {}, "Work Bills,_old Inbox"),
        (["Inbox,Work", "Inbox", "Spam"], {"classes": ["Inbox", "Work"]}, "Work Inbox -"),
        (["=?UTF-8?Q?Posteingang,Ge=C3=B6ffnet?=", "Spam"], {}, "Posteingang Spam"),
    ],
)
def test_one_of_a_mails_gmail_labels_counts(write, headers, keys, expected):
    raws = [message(f"m{n}", f"X-Gmail-Labels: {header}") for n, header in enumerate(headers)]
    found, _ = rows(write("takeout.mbox", mbox(raws)), **keys)
    given = [found.get(f"m{n}", (None, "-"))[1].replace(" ", "_") for n in range(len(headers))]
    assert given == expected.split()


def test_takeout_files_for_each_label_keep_their_names(tmp_path, write):
    for name in ("Family", "Work"):
        raws = [message(f"{name}{n}", f"X-Gmail-Labels: Inbox,{name}") for n in range(3)]
        write(f"{name}.mbox", mbox(raws))
    assert labels(tmp_path) == {"Family": 3, "Work": 3}


@pytest.mark.slow
def test_a_store_gives_the_arrays_of_plain_folders(tmp_path, write):
    folders = folders_of(["Inbox", "Junk"])
    for program in (*PROGRAMS, plain):
        program(write, program.__name__, folders)
    expected = own.read(tmp_path / "plain", DataSettings()).arrays
    for program in PROGRAMS:
        found = own.read(tmp_path / program.__name__, DataSettings()).arrays
        np.testing.assert_equal(dict(found), dict(expected))


def test_an_inbox_alone_is_one_label(tmp_path, write):
    takeout(write, "me", folders_of(["Inbox"]))
    with pytest.raises(InputError, match="everything has the label 'Inbox'"):
        rows(tmp_path / "me")

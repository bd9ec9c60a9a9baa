import gzip
import io
import mailbox
import re
import shutil
import tarfile
import zipfile
from email import message_from_bytes, policy
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flclassificationdata.errors import InputError
from flclassificationdata.readers import limits
from flclassificationdata.readers.mail import Mail, Skipped, archive_members, parse_mail, read_mail

TREE = {
    "a/1": b"Subject: one\n\ntext",
    "a/2.eml": b"Subject: two\n\ntext",
    "a/3.7e1f0c": b"From a@example.org  Thu Aug 22 13:17:22 2002\nSubject: three\n\nFrom me\n",
    "a/empty": b"",
    "a/.DS_Store": b"\0\0\0\1Bud1",
    "a/Thumbs.db": b"x",
    "a/labels.csv": b"a,b\n1,2\n",
    "a/photo.png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)),
    "box/.Junk/cur/1700000002.b.host": b"Subject: junk\n\ntext",
    "box/dovecot.index": b"x",
    "box/new/1700000000.a.host": b"Subject: new\n\ntext",
    "box/tmp/1700000001.a.host": b"Subject: half",
    "list": b"From - \nSubject: first\n\nx\nFrom - \nSubject: second\n\ny\n",
}
SUBJECTS = {
    "a/1": "one",
    "a/2.eml": "two",
    "a/3.7e1f0c": "three",
    "a/empty": "",
    "box/.Junk/cur/1700000002.b.host": "junk",
    "box/new/1700000000.a.host": "new",
    "list#1": "first",
    "list#2": "second",
}


@pytest.fixture
def tree(tmp_path):
    for name, content in TREE.items():
        path = tmp_path / "mail" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return tmp_path / "mail"


def pack(tree, form):
    return tree.parent / shutil.make_archive(str(tree), form, tree)


@pytest.mark.parametrize("form", [None, "tar", "gztar", "bztar", "xztar", "zip"])
def test_every_file_is_read_or_named_as_skipped(tree, form):
    path = pack(tree, form) if form else tree
    items = {item.source.removeprefix(f"{path}/"): item for item in read_mail(path)}
    assert {name: i.subject for name, i in items.items() if isinstance(i, Mail)} == SUBJECTS
    assert {name.partition("#")[0] for name in items} == set(TREE)
    if form:
        assert dict(archive_members(path)) == TREE
    else:
        assert list(items) == sorted(items)


def test_links(tmp_path):
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "nowhere").symlink_to(tmp_path / "gone")
    assert [type(item) for item in read_mail(tmp_path)] == [Skipped, Skipped]


def test_members_stay_in_the_archive_and_links_are_not_followed(tmp_path):
    path = tmp_path / "inner" / "a.tar"
    path.parent.mkdir()
    with tarfile.open(path, "w") as archive:
        link, file = tarfile.TarInfo("link"), tarfile.TarInfo("../up")
        link.type, link.linkname, file.size = tarfile.SYMTYPE, "a.tar", 2
        archive.addfile(link)
        archive.addfile(file, io.BytesIO(b"hi"))
    assert list(read_mail(path)) == [
        Skipped(f"{path}/link", "not a regular file"),
        Mail(f"{path}/../up", "", "hi"),
    ]
    assert set(tmp_path.rglob("*")) == {path.parent, path}


@pytest.mark.parametrize("form", ["tar", "gztar", "bztar", "xztar", "zip"])
def test_an_archive_cut_short_is_refused(tree, form):
    path = pack(tree, form)
    whole = path.read_bytes()
    for size in (0, 100, 512, len(whole) // 2, 2048 if form == "tar" else len(whole) - 2):
        path.write_bytes(whole[: min(size, len(whole) - 2)])
        for reader in (read_mail, archive_members):
            with pytest.raises(InputError, match=re.escape(path.name)):
                list(reader(path))


@pytest.mark.parametrize("form", ["gztar", "zip", "gz"])
def test_expansion_is_limited(tree, form, monkeypatch):
    monkeypatch.setattr(limits, "EXPANSION_ALLOWANCE", 1 << 16)
    (tree / "big").write_bytes(b"a" * (4 << 20))
    if form == "gz":
        path = tree / "big.gz"
        path.write_bytes(gzip.compress((tree / "big").read_bytes()))
    else:
        path = pack(tree, form)
    with pytest.raises(InputError, match="expands to more than"):
        list(read_mail(path))


LINES = st.sampled_from(["From here on", "From 10:00 to 12:00", "Note: x", "", "Grüße", "> quote"])


@given(st.lists(st.lists(LINES, max_size=6).map("\n".join), min_size=1, max_size=4))
def test_an_mbox_from_the_standard_library(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("mbox") / "inbox.mbox"
    box = mailbox.mbox(path)
    for text in texts:
        box.add(f"Subject: s\n\n{text}\n".encode())
    box.close()
    assert list(read_mail(path)) == [
        Mail(f"{path}#{number}", "s", text.strip()) for number, text in enumerate(texts, 1)
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("packed", [False, True])
def test_an_mbox_saved_in_other_ways(tmp_path, encoding, end, packed):
    one = "From jürgen@example.org Mon Jan  1 10:00:00 +0100 2024\nSubject: Grüße\n\n"
    one += "Hi\n\nFrom now on\n>>From a quote\n" + "word " * 500 + "\n\n"
    data = (one * 3).replace("\n", end).encode(encoding)
    path = tmp_path / "Inbox"
    path.write_bytes(gzip.compress(data) if packed else data)
    text = "Hi\n\nFrom now on\n>From a quote\n" + " ".join(["word"] * 500)
    assert [(mail.subject, mail.text) for mail in read_mail(path)] == [("Grüße", text)] * 3


def test_the_size_limit_is_for_a_message_and_not_its_mbox(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAIL_BYTES", 100)
    small = b"From - \nSubject: s\n\nx\n"
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("box", small * 20 + small + b"x" * 100)
    mails = read_mail(tmp_path / "a.zip")
    assert len(list(islice(mails, 20))) == 20
    with pytest.raises(InputError, match=r"a\.zip/box#21: larger"):
        next(mails)


def test_mime_samples_agree_with_the_standard_library(real_data):
    mails = list(read_mail(real_data / "mime-samples"))
    assert len(mails) == 27 + 3
    by_source = {mail.source: mail for mail in mails}
    for path in (real_data / "mime-samples" / "mikel-mail").iterdir():
        message = message_from_bytes(path.read_bytes(), policy=policy.default)
        mail = by_source[str(path)]
        assert mail.subject.split() == message.get("subject", "").split()
        body = message.get_body(["plain"])
        if body and body.get_content_charset() not in (None, "x-unknown", "ks_c_5601-1987"):
            assert " ".join(body.get_content().split()) in " ".join(mail.text.split())


@pytest.mark.slow
def test_spamassassin_has_one_mail_a_file(real_data):
    mails = list(read_mail(real_data / "spamassassin" / "20030228_spam.tar.bz2"))
    assert len({mail.source for mail in mails}) == 500
    assert sum(bool(mail.text) for mail in mails) > 490


@pytest.mark.slow
def test_preprocessed_enron_keeps_every_word(real_data):
    members = archive_members(real_data / "enron-spam" / "preprocessed" / "enron1.tar.gz")
    for name, raw in islice(members, 0, None, 5):
        mail = parse_mail(raw, name)
        if "Summary" not in name:
            kept = f"Subject: {mail.subject} {mail.text}".encode()
            assert re.findall(rb"\w+", kept) == re.findall(rb"\w+", raw)

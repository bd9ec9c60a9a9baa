"""Mail that is written to be slow. The limits on time are many times what a linear reader needs."""

import base64
import os
import shutil
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mailbox_fixtures import in_report, write_mails
from mutation import cpu_limit, mutants

from flclassificationdata import own
from flclassificationdata.errors import InputError
from flclassificationdata.features.tokens import domain_words
from flclassificationdata.own.dates import day_of
from flclassificationdata.own.texts import word_line
from flclassificationdata.readers import limits
from flclassificationdata.readers.accents import normalised
from flclassificationdata.readers.mail import Mail, parse_mail, read_mail
from flclassificationdata.settings import DataSettings
from flsuite.filtering.headers import stamped

FORWARD = b"Content-Type: message/rfc822\n\n"
HTML = b"Content-Type: text/html; charset=utf-8\n\n"
MIXED = b"Content-Type: multipart/mixed; boundary=b\n\n"
SEPARATOR = b"From a@example.org Mon Jan  1 00:00:00 2024"


def through_every_step(path):
    """Everything that is done with a file's bytes, up to its words."""
    stamped(path.read_bytes(), {"X-A": "b"})
    mails = [mail for mail in read_mail(path) if isinstance(mail, Mail)]
    for mail in mails:
        day_of(mail.date)
        for reading in filter(None, (mail, mail.cover)):
            " ".join([*word_line(reading), *domain_words(reading)]).encode()
    return mails


def encoded(mail):
    return FORWARD[:-1] + b"Content-Transfer-Encoding: base64\n\n" + base64.encodebytes(mail)


def nested(levels):
    part = b"Content-Type: multipart/mixed; boundary=%d\n\n--%d\n"
    return b"".join(part % (level, level) for level in range(levels))


SLOW = {
    "marks": lambda: ("a" + "\u0301" * 50_000 + "\u0316" * 50_000).encode(),
    "marks apart": lambda: ("a" + "\u0301\u200d" * 50_000 + "\u0316\u200d" * 50_000).encode(),
    "kana marks": lambda: ("a" + "\u0301\uff9e" * 80_000).encode(),
    "end tags": lambda: HTML + b"<b>" * 60_000 + b"</i>" * 60_000 + b"a",
    "hidden text": lambda: HTML + b"<xml>" * 60_000 + b"</i>" * 60_000 + b"</xml>a",
    "separator": lambda: SEPARATOR + b"\nTo: a\n\n" + SEPARATOR + b" " * 100_000 + b"!",
    "headers of a parent": lambda: b"To: a\n" * 40_000 + MIXED + b"--b\n\na\n" * 3_000,
    "guesses": lambda: MIXED + b"--b\n\n\xe9a\n" * 4_000,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SLOW)
def test_no_step_is_quadratic(tmp_path, name):
    (path := tmp_path / "mail").write_bytes(SLOW[name]())
    with cpu_limit(4):
        (mail,) = through_every_step(path)
    assert (mail.fault, "a" in unicodedata.normalize("NFD", mail.text[:50])) == ("", True)


@given(st.sampled_from(["NFC", "NFKC"]), st.text("ae\u0301\u0316\u0323\uff9eｶ ", max_size=30))
def test_text_with_no_long_run_of_marks_is_normalised_as_usual(form, text):
    assert normalised(form, text) == unicodedata.normalize(form, text)


def test_the_deepest_mail_is_read():
    assert parse_mail(FORWARD * limits.MIME_DEPTH + b"\ncore", "m").text == "core"


PAST = {
    "deep": (lambda: FORWARD * 5000, "levels of MIME"),
    "deep in base64": (lambda: FORWARD * 60 + encoded(FORWARD * 60), "levels of MIME"),
    "parts": (lambda: MIXED + b"--b\n\nx\n" * 10_001, "MIME parts"),
    "encoded words": (lambda: b"Subject: " + b"=?a?q?b?= " * 10_001, "encoded words"),
    "lines": (lambda: b"a\n" + b"\r" * (limits.MAIL_LINES + 1), "lines"),
    "deep lines": (lambda: nested(90) + b"\n" * 200_000, "lines times levels"),
    "headers": (lambda: b"Subject: " + b"a" * (1 + limits.MAIL_HEADER_BYTES), "bytes of headers"),
    "boundary": (lambda: MIXED.strip() + b"b" * 1000 + b"\n\n", "boundary"),
    "text": (lambda: b"a" * (1 + limits.MAIL_TEXT_BYTES), "bytes of text"),
    "ligatures": (lambda: "\ufdfa".encode() * 120_000, "bytes of text"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PAST)
def test_a_mail_past_a_limit_is_empty_and_names_it(name):
    make, fault = PAST[name]
    with cpu_limit(4):
        mail = parse_mail(make(), "m")
    assert (mail.subject, mail.text, fault in mail.fault) == ("", "", True), mail.fault


def test_a_study_counts_such_a_mail_and_reads_the_others(tmp_path):
    write_mails(tmp_path / "ham", [b"Subject: a\n\nb"])
    write_mails(tmp_path / "spam", [b"Subject: c\n\nd", FORWARD * 200])
    entry = own.read(tmp_path, DataSettings())
    assert entry.arrays["labels"].tolist() == [0, 1]
    assert entry.meta["dropped"] == {"more than the limit of 100 levels of MIME nesting": 1}


ALTERNATIVE = (
    b"From: A <a@b.example>\nDate: Mon, 1 Jan 2024 10:00:00 +0100\n"
    b"Subject: =?utf-8?b?w6k=?= [SPAM]\n"
    b'Content-Type: multipart/alternative; boundary="c"\n\n--c\n'
    b"Content-Type: text/plain; charset=koi8-r\nContent-Transfer-Encoding: quoted-printable\n\n"
    b"=E4=C1 www.a.example\n--c\n"
    + HTML
    + b'<style>p{}</style><p>a<a href="//b">&amp;</a>\n--c--\n'
)
SAMPLES = [
    ALTERNATIVE,
    in_report(ALTERNATIVE),
    in_report(ALTERNATIVE, kind="text/plain; x-spam-type=original"),
    encoded(ALTERNATIVE),
    SEPARATOR
    + b'\nX-Gmail-Labels: Inbox,"a"\nTo: a\n\n>From b\n'
    + SEPARATOR
    + b"\n"
    + ALTERNATIVE,
    b"%d\n%s<?xml?><key>flags</key><integer>1</integer></plist>" % (len(ALTERNATIVE), ALTERNATIVE),
    b"+OK 1\r\nTo: a\r\nSubject: b\r\n\r\n..c\r\n.\r\n",
    ALTERNATIVE.decode().encode("utf-16"),
]
TOKENS = [
    *(FORWARD, HTML, MIXED, SEPARATOR, b"--b\n", b"--c\n", b"\n", b"\r", b" ", b"\0", b"\xe9"),
    *b"=? ?= =?utf-7?q?+2AA-?= = \" ' < > <b> </i> <xml> <!-- <![ <script> &#x [ ] * : @ 9".split(),
    *(
        b"Content-Type: message/delivery-status\n\n",
        b"Content-Type: multipart/digest; boundary=c\n",
    ),
    *(b"Content-Transfer-Encoding: x-uuencode\n", b"X-Spam-Prev-Subject: ", b"; charset=utf-16"),
    *(letter.encode() for letter in "\u0301\u0316\u200d漢\u0e31"),
]


@pytest.mark.slow
def test_damaged_mail_is_read_or_refused_in_time(tmp_path):
    """FLSUITE_FUZZ sets the number of inputs, for a longer search."""
    path, count = tmp_path / "mail", int(os.environ.get("FLSUITE_FUZZ", "200"))
    with_text = 0
    for raw in mutants(SAMPLES, TOKENS, count, longest_run=2000):
        path.write_bytes(raw)
        with cpu_limit(3):
            with_text += any(mail.text for mail in through_every_step(path))
    assert with_text > count / 2


@pytest.mark.parametrize("kind", ["tar", "gztar", "zip"])
def test_a_damaged_archive_is_read_or_refused_in_time(tmp_path, kind):
    write_mails(tmp_path / "mail" / "spam", SAMPLES[:2])
    path = Path(shutil.make_archive(tmp_path / "packed", kind, tmp_path / "mail"))
    count, refused = int(os.environ.get("FLSUITE_FUZZ", "200")) // 4, 0
    for raw in mutants([path.read_bytes()], [b"\0", b"\xff", b"7", b"PK\x01\x02"], count):
        path.write_bytes(raw)
        try:
            with cpu_limit(3):
                through_every_step(path)
        except InputError as error:
            refused += str(path) in str(error)
    assert refused

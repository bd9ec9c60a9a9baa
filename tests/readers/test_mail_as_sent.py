import base64

import numpy as np
import pytest
from mailbox_fixtures import REPORT, in_report, made_up_text, write_mails

from flclassificationdata import own
from flclassificationdata.features.table_text import rows_as_mail
from flclassificationdata.features.tokens import Texts
from flclassificationdata.own.mends import Reading
from flclassificationdata.own.site.mail import read_folders
from flclassificationdata.readers.mail import parse_mail
from flclassificationdata.readers.tables import read_table
from flclassificationdata.settings import DataSettings

MAIL = (
    b"From: a@shop.example\nDate: Mon, 1 Jan 2024 10:00:00 +0000\nMessage-ID: <1@shop.example>\n"
    b"Subject: =?utf-8?q?g=C3=BCnstig?= offer\nContent-Type: text/html\n\n"
    b'<p>see <a href="http://shop.example/">this</a>'
)
PLAIN = "message/rfc822"
INLINE = b"SPAM: ------- Start of results -------\nSPAM: Hit! (2.1 points)\nSPAM: -------\n\n"


def read(raw):
    mail = parse_mail(raw, "m")
    return mail.subject, mail.text, mail.sender, mail.links, mail.date


def subject(written, *headers):
    return parse_mail("\n".join([*headers, f"Subject: {written}", "", "x"]).encode(), "m").subject


@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
@pytest.mark.parametrize(
    "wrapped",
    [
        in_report(MAIL),
        in_report(MAIL, "见 http://filter.example", headers="Subject: [Acme 7] other\n"),
        in_report(MAIL, kind="text/plain; x-spam-type=original"),
        in_report(in_report(MAIL)),
        in_report(MAIL, kind=f"{PLAIN}\nContent-Description: original message before SpamAssassin"),
        in_report(
            base64.encodebytes(MAIL),
            kind=f"{PLAIN}; x-spam-type=original\nContent-Transfer-Encoding: base64",
            headers="Subject: s\n",
        ),
        in_report(MAIL, kind=PLAIN, headers="Subject: {Spam?} günstig offer\n"),
        in_report(MAIL, kind=PLAIN, headers="X-Spam-Flag: YES\nSubject: günstig offer\n"),
        in_report(
            MAIL, kind=PLAIN, headers="Message-ID: <1@shop.example>\nSubject: Held: günstig offer\n"
        ),
    ],
    ids=range(9),
)
def test_a_wrapped_mail_reads_as_the_original(wrapped, end):
    assert read(wrapped.replace(b"\n", end)) == read(MAIL)
    mail = parse_mail(wrapped, "m")
    assert "report" in mail.removed
    assert "BAYES_99" in mail.cover.text or mail.cover.links == ("filter.example",)


def test_a_report_above_the_text_goes():
    mail = parse_mail(b"Subject: s\n\n" + INLINE + b"words\nSPAM: stays", "m")
    assert (mail.text, "2.1 points" in mail.cover.text) == ("words\nSPAM: stays", True)


@pytest.mark.parametrize(
    "headers",
    [
        "Subject: Fwd: günstig offer\n",
        "Subject: günstig offer\n",
        "X-Spam-Flag: YES\nSubject: [SPAM] Fwd: günstig offer\n",
        "Message-ID: <1@shop.example>\nSubject: Delivery has failed\n",
    ],
)
def test_a_forwarded_or_returned_mail_keeps_the_words_around_it(headers):
    mail = parse_mail(in_report(MAIL, "look", PLAIN, headers), "m")
    assert (mail.text, mail.cover) == ("look\n\ngünstig offer\n\nsee this", None)


@pytest.mark.parametrize(
    "tag",
    "***SPAM***|*** SPAM ***|*****SPAM(7.3)*****|**Spam**|[SPAM]|[spam: 5.1/5.0]|[SPAM] (7.3)"  # noqa: SIM905
    "|[SPAM][Score: 5.2]|{Spam?}|{Definitely Spam?}|{Disarmed}|(SPAM? 08.00)|SPAM:|Spam:*****"
    "|SPAM-LOW:|Possible spam:|[SUSPECTED SPAM]|[?? Probable Spam]|[BULK]|[JUNK]|***UNCHECKED***"
    "|[***SPAM*** Score/Req: 05.1/5.0]|*** GMX Spamverdacht ***|[Norton AntiSpam]|<<SPAM>>"
    "|--SPAM--|[EXTERNAL] [SPAM]|[Pourriel]|[СПАМ]|【垃圾邮件】|[迷惑メール]|SPAM".split("|"),
)
def test_a_tag_goes(tag):
    assert subject(f"{tag} Re: [list] 50% off") == "Re: [list] 50% off"


@pytest.mark.parametrize("written", ["Re: [SPAM] hi", "Re: hi ***SPAM***", "Re: SPAM: hi"])
def test_a_tag_goes_wherever_it_stands(written):
    assert subject(written) == "Re: hi"


@pytest.mark.parametrize(
    "written",
    "Spam filters compared|How to stop spam: a guide|[spambayes] 1.0|[Marketing team] lunch"  # noqa: SIM905
    "|***FREE*** offer|[Fwd: spam filter]|[our new spam filter is here]|Offer (no spam)"
    "|External review|[PATCH 1/2] ext".split("|"),
)
def test_a_senders_own_subject_stays(written):
    assert subject(written) == written


@pytest.mark.parametrize(
    ("previous", "sent"),
    [("a b c", "a b c"), ("a b", "a b c"), ("(nonexistent)", ""), ("other", "[Acme 7] a b c")],
)
def test_the_subject_that_a_filter_kept_counts_only_as_a_part_of_the_present_one(previous, sent):
    assert subject("[Acme 7] a b c", f"X-Spam-Prev-Subject: {previous}") == sent


def test_the_published_corpus_can_be_read_with_all_that_it_holds():
    mail = parse_mail(in_report(MAIL, headers="Subject: [SPAM] s\n"), "m", as_sent=False)
    assert (mail.subject, mail.text) == ("[SPAM] s", f"{REPORT}\n\ngünstig offer\n\nsee this")


def test_a_tables_subjects_lose_their_tags(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "subject,text\n***SPAM*** hi,some words\nho,more words\n"
    )
    table = read_table(path)
    assert [mail.subject for mail in rows_as_mail(table, "text")] == ["hi", "ho"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "said"),
    [
        (in_report, "report (20)"),
        (lambda raw: raw.replace(b"Subject:", b"Subject: ***SPAM***"), "subject tag (20)"),
        (lambda raw: raw.replace(b"Subject:", b"Subject: [Acme %d]" % len(raw)), "'[Acme 0]'"),
        (lambda raw: raw.replace(b"Subject:", b"Subject: ++ Roskaa ++"), "'++ Roskaa ++'"),
    ],
)
def test_a_study_gets_the_rows_of_the_mail_as_sent(tmp_path, change, said):
    chance = np.random.default_rng(0)
    for label in ("ham", "spam"):
        texts = [made_up_text(chance, spam=label == "spam") for _ in range(20)]
        mails = ["From: a@b.example\nSubject: {}\n\n{}\n".format(*text).encode() for text in texts]
        write_mails(tmp_path / "sent" / label, mails)
        write_mails(
            tmp_path / "kept" / label, list(map(change, mails)) if label == "spam" else mails
        )
    sent, kept = (own.read(tmp_path / name, DataSettings()) for name in ("sent", "kept"))
    np.testing.assert_equal(dict(kept.arrays), dict(sent.arrays))
    assert (sent.meta["notes"], said in kept.meta["notes"][0]) == ([], True)


def write_opening(root, **counts):
    """For each label twenty mails, of which so many have a subject that opens with [Acme]."""
    for label, count in counts.items():
        subjects = [f"{'[Acme] ' * (n < count)}{label}{n}" for n in range(20)]
        write_mails(root / label, [f"Subject: {each}\n\nwords".encode() for each in subjects])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("counts", "stays"),
    [
        ({"ham": 1, "spam": 12}, False),
        ({"ham": 10, "spam": 12}, True),
        ({"ham": 20, "spam": 0}, True),
        ({"ham": 0, "spam": 5}, True),
        ({"home": 0, "work": 20}, True),
    ],
)
def test_a_lists_name_is_no_tag(tmp_path, counts, stays):
    write_opening(tmp_path, **counts)
    assert ("acme" in Texts.load(own.read(tmp_path, DataSettings()).arrays).words) == stays


def test_a_real_site_keeps_the_tags_that_it_found_first(tmp_path):
    settings = DataSettings(remote="mail", classes=["ham", "spam"])
    write_opening(tmp_path / "first", ham=0, spam=10)
    write_opening(tmp_path / "later", ham=0, spam=9)
    meta, arrays = read_folders(tmp_path / "first", settings, Reading())
    _, later = read_folders(tmp_path / "later", settings, Reading(form=meta["form"]))
    assert "acme" not in Texts.load(arrays).words
    np.testing.assert_equal(later, arrays)

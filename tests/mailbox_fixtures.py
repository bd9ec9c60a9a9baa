"""Small made-up corpora in the layouts of the real ones."""

import gzip
import io
import re
import tarfile
import zipfile
from pathlib import Path

import numpy as np

HAM_WORDS = [
    "meeting",
    "contract",
    "schedule",
    "pipeline",
    "invoice",
    "report",
    "budget",
    "agenda",
    "forecast",
    "colleague",
    "deadline",
    "project",
    "review",
    "volume",
    "minute",
    "draft",
    "office",
    "quarter",
    "analyst",
    "desk",
]
SPAM_WORDS = [
    "winner",
    "prize",
    "lottery",
    "pill",
    "discount",
    "casino",
    "jackpot",
    "bargain",
    "miracle",
    "bonus",
    "cheap",
    "luxury",
    "watch",
    "guarantee",
    "urgent",
    "claim",
    "offer",
    "fortune",
    "secret",
    "click",
]
COMMON_WORDS = [
    "please",
    "today",
    "week",
    "thanks",
    "message",
    "people",
    "time",
    "question",
    "number",
    "morning",
]
STOP_WORDS = ["the", "and", "for", "you", "with", "this", "that", "are", "not", "have"]
NOUNS = [
    "box",
    "child",
    "city",
    "contract",
    "invoice",
    "meeting",
    "offer",
    "pill",
    "prize",
    "report",
    "watch",
    "winner",
]
OWNERS = ["farmer-d", "kaminski-v", "kitchen-l", "williams-w3", "beck-s", "lokay-m"]


def made_up_text(random: np.random.Generator, *, spam: bool) -> tuple[str, str]:
    """A subject and a body: mostly words of their own class, a few of the other."""
    own, other = (SPAM_WORDS, HAM_WORDS) if spam else (HAM_WORDS, SPAM_WORDS)
    pool = own * 5 + other + COMMON_WORDS * 2 + STOP_WORDS * 2
    words = random.choice(pool, size=random.integers(20, 50)).tolist()
    return " ".join(words[:3]), " ".join(words[3:])


REPORT = """Le filtre de mx.example.org tient ce message pour indésirable. Il est joint tel quel.

 3.5 BAYES_99 BODY: the learner rates this highly
 1.3 RDNS_NONE the relay has no reverse name"""


def in_report(mail, report=REPORT, kind="message/rfc822; x-spam-type=original", headers=None):
    """The mail as a filter attaches it to a report, by default under the same subject."""
    subject = re.search(rb"(?m)^Subject:.*\n", mail)[0] if headers is None else headers.encode()
    line = b"--=_%d" % len(mail)
    return (
        b'%sContent-Type: multipart/mixed; boundary="%s"\n\n' % (subject, line[2:])
        + b"%s\nContent-Type: text/plain; charset=utf-8\n\n%s\n\n" % (line, report.encode())
        + b"%s\nContent-Type: %s\nContent-Disposition: attachment\n\n" % (line, kind.encode())
        + b"%s\n%s--\n" % (mail, line)
    )


def write_mails(folder: Path, mails: list[bytes]) -> None:
    folder.mkdir(parents=True)
    for number, mail in enumerate(mails):
        (folder / f"{number}.eml").write_bytes(mail)


def write_archive(path: Path, members: dict[str, bytes]) -> None:
    """A .tar.gz whose bytes depend only on its members."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(packed.getvalue(), mtime=0))


def write_tiny_nltk(data_dir: Path) -> None:
    index = ["  1 An indented line is part of the licence.", *(f"{n} n 1 0 1 0 1" for n in NOUNS)]
    corpora = {
        "stopwords": {"english": STOP_WORDS},
        "wordnet": {"index.noun": index, "noun.exc": ["children child"]},
    }
    folder = data_dir / "nltk_data" / "corpora"
    folder.mkdir(parents=True, exist_ok=True)
    for corpus, members in corpora.items():
        with zipfile.ZipFile(folder / f"{corpus}.zip", "w") as archive:
            for name, lines in members.items():
                archive.writestr(zipfile.ZipInfo(f"{corpus}/{name}"), "\n".join(lines) + "\n")


def write_tiny_enron(data_dir: Path, mails_per_site: int = 60) -> None:
    """All that `enron` needs. No mail is dropped; spam is a third at three sites, else two."""
    random = np.random.default_rng(0)
    for number in range(1, 7):
        members = {f"enron{number}/Summary.txt": b"Made up for tests.\r\n"}
        for index in range(mails_per_site):
            spam = (index % 3 == 0) == (number <= 3)
            subject, body = made_up_text(random, spam=spam)
            label = "spam" if spam else "ham"
            name = f"enron{number}/{label}/{index:04}.{label}.txt"
            members[name] = f"Subject: {subject}\r\n{body} .\r\n".encode()
        write_archive(data_dir / "enron-spam" / "preprocessed" / f"enron{number}.tar.gz", members)
    write_tiny_nltk(data_dir)


def write_tiny_enron_raw(
    data_dir: Path, ham_per_owner: int = 60, spam_per_source: int = 90
) -> None:
    """All that `enron-raw` needs."""
    random = np.random.default_rng(1)
    for label, names, count in [
        ("ham", OWNERS, ham_per_owner),
        ("spam", ["GP", "BG", "SH"], spam_per_source),
    ]:
        for name in names:
            members = {}
            for index in range(count):
                subject, body = made_up_text(random, spam=label == "spam")
                headers = f"Subject: {subject}\nX-Origin: telltale\nContent-Type: text/html"
                members[f"{name}/inbox/{index}"] = f"{headers}\n\n<p>{body}</p>\n".encode()
            write_archive(data_dir / "enron-spam" / "raw" / label / f"{name}.tar.gz", members)
    write_tiny_nltk(data_dir)

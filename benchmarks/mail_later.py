"""A filter on the mail that comes after its training, and what corrections then do.

    python benchmarks/mail_later.py FOLDER

FOLDER is the data directory, with `spamassassin/*.tar.bz2` and `enron-spam/raw/`. `compare` gets
the earlier two thirds of each of SpamAssassin's archives. Its models then sort the last third, and
made-up good mail that is short or foreign. For the corrections, Enron's mail stands for a kind that
the filter has never seen: the first 30 of a mailbox that it gets wrong are corrected, and the rest
of that mailbox and the later mail are sorted again.
"""

import subprocess
import sys
import tarfile
import tempfile
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import flsuite
from flclassificationdata.own.dates import day_of
from flclassificationdata.readers.mail import parse_mail
from flsuite.system.processes.metering import hardware

FLSUITE = [sys.executable, "-m", "flsuite"]
NEW_KINDS = {"ham": "ham/beck-s.tar.gz", "spam": "spam/GP.tar.gz"}
UNFAMILIAR = """Lunch?|See you at one.
Thanks|Got it, thanks!
Call me|Please call me when you are back.
Invoice|Please find the invoice attached. Best regards, Anna
Happy birthday|All the best for your birthday! Love, Mum
Your order|Your parcel will be delivered today.
hi|Are you free tonight?
会议通知|各位同事，明天上午十点在三楼会议室开会，讨论下个季度的项目计划。请准时参加。
你好|妈妈，我这个周末回家吃饭，不用等我。
Встреча|Добрый день! Напоминаю, что завтра в десять часов состоится совещание по проекту.
Besprechung|Sehr geehrte Frau Maier, anbei erhalten Sie das Protokoll unserer Besprechung.
Réunion|Bonjour à tous, la réunion de lundi est reportée à mardi matin. Bien cordialement."""


def members(archive: Path) -> list[bytes]:
    with tarfile.open(archive) as tar:
        return [raw for each in tar if (file := tar.extractfile(each)) and (raw := file.read())]


def arrival(raw: bytes) -> int:
    return day_of((mail := parse_mail(raw, "")).received) or day_of(mail.date)


def write(folder: Path, mails: Iterable[bytes], prefix: str = "") -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for number, raw in enumerate(mails):
        (folder / f"{prefix}{number:05}.eml").write_bytes(raw)
    return folder


def labels(model: Path, folder: Path, **options: float) -> dict[str, str]:
    return {row["source"]: row["label"] for row in flsuite.predict(model, folder, **options)}


def told(found: Iterable[str]) -> str:
    counts = Counter(found)
    return ", ".join(f"{counts[label]} {label}" for label in ("spam", "unsure", "ham"))


def learn(model: Path, label: str, *paths: str) -> float:
    start = time.perf_counter()
    subprocess.run([*FLSUITE, "learn", model, label, *paths], check=True, capture_output=True)
    return time.perf_counter() - start


def correct(model: Path, label: str, kind: Path, later: dict[str, Path]) -> None:
    before = labels(model, kind) | {
        k: v for own in later.values() for k, v in labels(model, own).items()
    }
    wrong = [path for path in sorted(map(str, kind.iterdir())) if before.get(path, label) != label][
        :30
    ]
    seconds = learn(model, label, wrong[0])
    learn(model, label, *wrong[1:])
    print(f"30 corrections to {label}; the first took {seconds:.2f} s")
    after = labels(model, kind)
    print(f"  those mails: {told(map(after.pop, wrong))}")
    others = {"the rest of their kind": after}
    for name, found in (
        others | {f"later {k}": labels(model, v) for k, v in later.items()}
    ).items():
        print(f"  {name}: {told(map(before.get, found))} -> {told(found.values())}")
    learn(model, "forget", *wrong)


def main(data: Path, home: Path) -> None:
    later = {}
    for archive in sorted(data.glob("spamassassin/*.tar.bz2")):
        mails, label = sorted(members(archive), key=arrival), archive.name.split("_")[-1][:-8]
        write(home / "mail" / label, mails[: (cut := 2 * len(mails) // 3)], archive.name)
        later[label] = write(home / "later" / label, mails[cut:], archive.name)
    head = "Content-Type: text/plain; charset=utf-8\nSubject: "
    notes = (head + line.replace("|", "\n\n") for line in UNFAMILIAR.splitlines())
    unfamiliar = write(home / "unfamiliar", map(str.encode, notes))

    print(hardware(), flush=True)
    subprocess.run([*FLSUITE, "compare", "mail", "--out", "out"], cwd=home, check=True)
    for arm, options in (
        ("federated", {}),
        ("federated", {"max_fpr": 0.01}),
        ("private-shared", {}),
    ):
        print(arm, options or "")
        for name, folder in (later | {"short or foreign": unfamiliar}).items():
            print(
                f"  {name}: {told(labels(home / 'out/latest' / arm, folder, **options).values())}"
            )
    for label, name in NEW_KINDS.items():
        kind = write(home / label, members(data / "enron-spam/raw" / name)[:2000])
        correct(home / "out/latest/federated", label, kind, later)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))

"""Small and large updates of a filter: python scenarios/mail_corrections.py MAIL [MODEL...]

MAIL holds the archives of SpamAssassin's public corpus, as they were published. Their mails are
dealt at random to a first model, to its updates, and to a check that no model learns from.
"""

import argparse
import random
import shutil
import tarfile
from pathlib import Path

import flsuite

MODELS = {
    "naive-bayes": {"model.name": "naive-bayes"},
    "logistic": {"model.name": "logistic"},
    "lstm": {"model.name": "lstm"},
    "torch": {
        "model.name": "torch",
        "model.module": f"{Path(__file__).with_name('mail_net.py')}:Net",
    },
    "naive-bayes-private": {"model.name": "naive-bayes", "privacy.epsilon": 8.0},
    "logistic-private": {"model.name": "logistic", "privacy.epsilon": 8.0},
}
ENDS = {"ham": {"first": 900, "large": 1750}, "spam": {"first": 100, "large": 350}}
MISSED = 30
HEAD = (
    *("Model", "Trained on", "Good mail flagged %", "Spam caught %"),
    *("In `latest/`", "Its good mail flagged %", "With `--max-fpr 0.01`"),
)


def deal(mail: Path, out: Path) -> None:
    mails: dict[str, list[bytes]] = {"ham": [], "spam": []}
    for path in sorted(mail.glob("*.tar.bz2")):
        with tarfile.open(path) as archive:
            files = (own for own in archive if own.isfile() and not own.name.endswith("cmds"))
            mails["spam" if "spam" in path.name else "ham"] += (
                archive.extractfile(own).read() for own in files
            )
    for label, contents in mails.items():
        random.Random(0).shuffle(contents)
        for number, content in enumerate(contents):
            part = next((name for name, end in ENDS[label].items() if number < end), "check")
            (out / part / label).mkdir(parents=True, exist_ok=True)
            (out / part / label / f"{number}.eml").write_bytes(content)


def flagged(model: Path, mails: Path, **options) -> str:
    labels = [row["label"] for row in flsuite.predict(model, mails, **options)]
    return f"{100 * labels.count('spam') / len(labels):.1f}"


def corrections(model: Path, mail: Path, out: Path, module: str | None) -> Path:
    """The spam that the model thinks least like spam, and one good mail."""
    rows = flsuite.predict(model, mail / "large" / "spam", module=module, probabilities=True)
    rows.sort(key=lambda row: row["p_spam"])
    good = [min((mail / "large" / "ham").iterdir())]
    for label, files in (("spam", [row["source"] for row in rows[:MISSED]]), ("ham", good)):
        (out / label).mkdir(parents=True, exist_ok=True)
        for file in files:
            shutil.copy(file, out / label)

    return out


def measure(name: str, mail: Path, out: Path) -> None:
    keys = MODELS[name] | {"evaluate_every": 60}
    module, start = keys.get("model.module"), out / "first" / "latest" / "federated"
    for part, title in (("first", "First model"), ("small", "30 + 1"), ("large", "250 + 850")):
        path = corrections(start, mail, out / "missed", module) if part == "small" else mail / part
        update = {} if part == "first" else {"start_from": start, "disjoint": "private" in name}
        (row,) = flsuite.run(keys | update | {"data.path": path}, out / part)
        own, latest = out / part / row["model_path"], out / part / "latest" / "federated"
        ham, spam = mail / "check" / "ham", mail / "check" / "spam"
        cells = (
            *(name, title, flagged(own, ham, module=module), flagged(own, spam, module=module)),
            "the old model" if row.get("kept_aside") else "this one",
            flagged(latest, ham, module=module),
            flagged(own, ham, module=module, max_fpr=0.01),
        )
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mail", type=Path)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--out", type=Path, default=Path("flsuite-results/mail-corrections"))
    options = parser.parse_args()

    deal(options.mail, options.out / "mail")
    for cells in (HEAD, ["---"] * len(HEAD)):
        print(f"| {' | '.join(cells)} |")
    for name in options.models:
        measure(name, options.out / "mail", options.out / name)


if __name__ == "__main__":
    main()

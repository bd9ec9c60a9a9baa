"""What privacy costs a spam filter, at epsilon 1 and delta 1e-5 unless an arm names another.

python benchmarks/private_mail.py [--spamassassin FOLDER] [--no-enron] [--seeds N] [--arm NAME]...

The folder holds that corpus's archives easy_ham, hard_ham and spam. Its mail is dealt to five
sites at random. An arm that names no model is logistic regression.
"""

import argparse
import shutil
import tempfile
from pathlib import Path
from statistics import mean
from typing import Any

import flsuite
from flsuite.system.processes.metering import hardware

SHARED = {"privacy.epsilon": 1.0, "privacy.delta": 1e-5, "privacy.noise": "shared"}
TFIDF = {"data.features": "tfidf"}
SUBWORDS = {"model.name": "lstm", "data.features": "subwords"}
LSTM = {"model.name": "lstm"} | SHARED
ARMS: dict[str, dict[str, Any]] = {
    "tfidf, shared noise": TFIDF | SHARED,
    "tfidf, shared noise, 100 sites": TFIDF | SHARED | {"data.clients": 100},
    "default features, shared noise": SHARED,
    "hashed, shared noise": {"data.features": "hashed"} | SHARED,
    "tfidf, each site's own noise": TFIDF | SHARED | {"privacy.noise": "site"},
    "tfidf, no privacy": TFIDF,
    "hashed, no privacy": {"data.features": "hashed"},
    "Naive Bayes, shared noise": {"model.name": "naive-bayes"} | SHARED,
    "forest, shared noise": {"model.name": "forest"} | SHARED,
    "LSTM, shared noise": LSTM,
    "LSTM, shared noise, epsilon 0.3": LSTM | {"privacy.epsilon": 0.3},
    "LSTM, shared noise, epsilon 10": LSTM | {"privacy.epsilon": 10.0},
    "LSTM on subwords, shared noise": SUBWORDS | SHARED,
    "LSTM on subwords, no privacy": SUBWORDS,
}


def scores(study: dict[str, Any], seeds: int) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as out:
        return flsuite.run(study | {"seeds": list(range(seeds))}, out)


def measure(corpus: str, data: dict[str, str], arms: list[str], seeds: int) -> None:
    for arm in arms:
        study = {"model.name": "logistic", "evaluate_every": 1000}
        rows = scores(study | data | ARMS[arm], seeds)
        f1 = [row["f1"] for row in rows]
        print(
            f"{corpus:<13}{arm:<32}F1 {mean(f1):.4f} ({' '.join(f'{each:.4f}' for each in f1)}), "
            f"AUC {mean(row['auc'] for row in rows):.4f}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spamassassin", type=Path)
    parser.add_argument("--no-enron", action="store_true")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--arm", action="append", choices=ARMS, help="default: all")
    options = parser.parse_args()
    arms = options.arm or list(ARMS)
    print(hardware())
    if not options.no_enron:
        measure("enron", {"data.name": "enron"}, arms, options.seeds)
    if options.spamassassin:
        with tempfile.TemporaryDirectory() as mail:
            for archive in options.spamassassin.glob("*.tar.bz2"):
                folder = Path(mail, "spam" if "spam" in archive.name else "ham")
                folder.mkdir(exist_ok=True)
                shutil.copy(archive, folder)
            measure("SpamAssassin", {"data.path": mail}, arms, options.seeds)


if __name__ == "__main__":
    main()

import csv
import random

import pytest

from flclassificationdata.prepared.simulated import prepare
from flclassificationdata.settings import DataSettings

WORDS = {
    "ham": ["meeting", "agenda", "встреча", "会议", "ok", "budget"],
    "spam": ["prize", "winner", "приз", "中奖", "4u", "pills"],
    "news": ["election", "storm", "выборы", "新闻", "tv", "match"],
}


@pytest.fixture
def mails():
    """Distinct messages of a label, the same for the same arguments."""

    def make(label, count=10, site=""):
        chance = random.Random(f"{site}{label}")
        return [
            f"Subject: {chance.choice(WORDS[label])}\n\n"
            f"{' '.join(chance.choices(WORDS[label], k=8))} {site}{label}{number}\n".encode()
            for number in range(count)
        ]

    return make


@pytest.fixture
def write(tmp_path):
    """Write bytes, or rows as CSV, or messages as the files of a folder."""

    def make(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            path.write_bytes(content)
        elif isinstance(content[0], bytes):
            for number, message in enumerate(content):
                make(f"{name}/{number}.eml", message)
        else:
            with path.open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows(content)
        return path

    return make


@pytest.fixture
def patients():
    """A header and 180 rows at three clinics. Old smokers are ill. Some cells are empty."""
    chance = random.Random(0)
    rows = [["clinic", "age", "smoker", "weight", "label"]]
    for number in range(180):
        age, smoker = chance.randint(20, 80), chance.choice(["yes", "no", "gave up"])
        weight = "" if number % 7 == 0 else round(chance.gauss(75, 9), 1)
        label = "ill" if age + 25 * (smoker == "yes") > 60 else "well"
        clinic = ["north", "south", "west"][number % 3]
        rows.append([clinic, age, "" if number % 31 == 0 else smoker, weight, label])
    return rows


@pytest.fixture
def load():
    def make(path, seed=0, *, sequences=False, **keys):
        return prepare(DataSettings(path=str(path), **keys), seed, sequences=sequences)

    return make


@pytest.fixture
def contents():
    """Each site's training and held-out rows, as plain lists."""

    def make(data):
        return {
            site.casefold(): [
                ((x.toarray() if hasattr(x, "toarray") else x).tolist(), y.tolist())
                for x, y in ((rows.x, rows.y) for rows in (data.train(site), data.test(site)))
            ]
            for site in data.held
        }

    return make

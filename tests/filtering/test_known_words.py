import string

import numpy as np
import pytest

import flsuite

pytestmark = pytest.mark.slow

LETTERS = list(string.ascii_lowercase)


def words(rng, count):
    return ["".join(rng.choice(LETTERS, 9)) for _ in range(count)]


def write(folder, texts):
    folder.mkdir(parents=True)
    for number, text in enumerate(texts):
        (folder / f"{number}.eml").write_text(f"Subject: \n\n{' '.join(text)}\n")


@pytest.mark.parametrize("name", ["naive-bayes", "logistic"])
def test_new_words_are_unsure_although_training_filled_most_buckets(tmp_path, name):
    rng = np.random.default_rng(0)
    vocabulary = np.array(words(rng, 30_000))
    zipf = 1 / np.arange(1, len(vocabulary) + 1)

    def mails(label, count):
        order = vocabulary if label == "ham" else np.roll(vocabulary, 40)
        return order[rng.choice(len(order), (count, 120), p=zipf / zipf.sum())].tolist()

    for label in ("ham", "spam"):
        write(tmp_path / "mail" / label, mails(label, 150))
    write(tmp_path / "real", mails("ham", 30) + [[*words(rng, 300), *m] for m in mails("spam", 30)])
    write(tmp_path / "new", [words(rng, count) for count in (1, 3, 10, 100) * 25])
    data = {"path": str(tmp_path / "mail"), "clients": 2, "features": "hashed", "buckets": 4096}
    (row,) = flsuite.run({"data": data, "model": {"name": name}}, tmp_path / "out")

    def unsure(folder):
        rows = flsuite.predict(tmp_path / "out" / row["model_path"], tmp_path / folder, unsure=True)
        return np.mean([own["label"] == "unsure" for own in rows])

    assert unsure("real") == 0
    assert unsure("new") >= 0.93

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


@pytest.mark.parametrize(
    "keys",
    [
        {"model.name": "naive-bayes"},
        {"model.name": "logistic", "rounds": 10},
        {"model.name": "logistic", "privacy.epsilon": 10.0, "privacy.repeatable": True},
    ],
)
def test_a_short_note_of_spams_words_is_unsure_where_mail_is_long(tmp_path, keys):
    rng = np.random.default_rng(0)
    vocabulary = np.array(words(rng, 1000))
    shared, own = vocabulary[:600], {"ham": vocabulary[600:900], "spam": vocabulary[900:]}

    def mails(label, count, length):
        parts = (own[label], shared)
        return [[w for part in parts for w in rng.choice(part, length // 2)] for _ in range(count)]

    for label in own:
        write(tmp_path / "mail" / label, mails(label, 300, 120))
    write(tmp_path / "spam", mails("spam", 20, 80))
    write(tmp_path / "notes", mails("spam", 20, 10))
    (row,) = flsuite.run({"data.path": str(tmp_path / "mail")} | keys, tmp_path / "out")
    for folder, label in (("spam", "spam"), ("notes", "unsure")):
        rows = flsuite.predict(tmp_path / "out" / row["model_path"], tmp_path / folder)
        assert {own["label"] for own in rows} == {label}

import gzip
import shutil

import numpy as np
import pytest
from sklearn.feature_extraction.text import HashingVectorizer

from flclassificationdata import own
from flclassificationdata.errors import InputError
from flclassificationdata.features.encoders import load_encoder
from flclassificationdata.readers.by_path import read_inputs
from flclassificationdata.readers.mail import Mail
from flclassificationdata.resolve import data_digest, data_kind
from flclassificationdata.settings import DataSettings
from flclassificationdata.storage import parallel


def mbox(messages):
    return b"".join(b"From a@b Mon Jan  1 00:00:00 2024\n" + raw + b"\n" for raw in messages)


def pack(folder, form):
    """Replace the folder by an archive that holds it."""
    archive = shutil.make_archive(folder, form, folder.parent, folder.name)
    shutil.rmtree(folder)
    return archive


KEEPING = {
    "maildir": lambda write, to, raws: [write(f"{to}/cur", raws[:4]), write(f"{to}/new", raws[4:])],
    "only new": lambda write, to, raws: write(f"{to}/new", raws),
    "mbox": lambda write, to, raws: write(f"{to}.mbox", mbox(raws)),
    "bare mbox": lambda write, to, raws: write(to, mbox(raws)),
    "packed mbox": lambda write, to, raws: write(f"{to}.mbox.gz", gzip.compress(mbox(raws))),
    "tar": lambda write, to, raws: pack(write(to, raws[::-1]), "gztar"),
    "packed files": lambda write, to, raws: [
        write(f"{to}/{number}.gz", gzip.compress(raw)) for number, raw in enumerate(raws)
    ],
}


@pytest.mark.slow
@pytest.mark.parametrize("sites", [[""], ["a", "b"]])
@pytest.mark.parametrize("keeping", [*KEEPING, "whole zip"])
def test_every_way_to_keep_mail_gives_the_same_rows(
    tmp_path, write, mails, load, contents, keeping, sites
):
    for site in sites:
        for label in ("ham", "news", "spam"):
            raws = mails(label, site=site)
            write(f"plain/{site}/{label}", raws)
            KEEPING.get(keeping, KEEPING["maildir"])(write, f"other/{site}/{label}", raws)
    path = pack(tmp_path / "other", "zip") if keeping == "whole zip" else tmp_path / "other"
    data = load(path, buckets=64)
    assert data.schema.classes == ("ham", "news", "spam")
    assert data.sites == (sites if sites[0] else [f"site-{n}" for n in range(1, 6)])
    assert contents(data) == contents(load(tmp_path / "plain", buckets=64))
    assert (data.dropped, data.learned_from_rows) == ({}, [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("folders", "keys", "sites", "classes"),
    [
        ("a/ham a/spam b/HAM c/ham", {}, "a b c", "ham spam"),
        ("a/x a/y b/y b/z c/x c/z", {}, "a b c", "x y z"),
        ("work/2023 work/plans home/2023 home/kids", {}, "", "home work"),
        ("ham/2023 ham/2024 spam/2023 spam/2024", {}, "", "ham spam"),
        ("x/1 x/2 y/1 y/2", {"folders": "labels"}, "", "x y"),
        ("a/ham b/spam", {"folders": "sites"}, "a b", "ham spam"),
        ("new old", {}, "", "new old"),
        ("export/10 export/9", {}, "", "9 10"),
    ],
)
def test_the_first_level_is_sites_or_labels(
    tmp_path, write, mails, load, folders, keys, sites, classes
):
    for folder in folders.split():
        write(folder, mails("ham", 15, site=folder))
    data = load(tmp_path, **keys)
    assert data.schema.classes == tuple(classes.split())
    assert data.sites == (sites.split() or [f"site-{n}" for n in range(1, 6)])


def test_an_archives_own_name_is_no_label(tmp_path, write, mails, load):
    write("all/ham", mails("ham")), write("all/spam", mails("spam"))
    archive = shutil.make_archive(tmp_path / "spam", "zip", tmp_path / "all")
    assert load(archive, clients=2).schema.classes == ("ham", "spam")


def test_an_empty_label_does_not_turn_subfolders_into_labels(tmp_path, write, mails, load):
    write("ham/work", mails("ham")), write("ham/home", mails("news"))
    (tmp_path / "spam").mkdir()
    with pytest.raises(InputError, match="everything has the label 'ham'"):
        load(tmp_path)


def test_every_file_is_a_row_or_is_counted(tmp_path, write, mails, load):
    write("ham", [*mails("ham"), mails("ham")[0], b"", b"ok"])
    write("spam", mails("spam"))
    write("spam/.DS_Store", b"x")
    write("readme", b"about these folders")
    data = load(tmp_path, clients=2)
    assert data.every_row().shape[0] == 21
    assert data.dropped == {
        "duplicate": 1,
        "no word in subject or text": 1,
        "hidden": 1,
        "outside every label's folder": 1,
    }


def test_short_texts_of_any_alphabet_are_hashed_word_for_word(write, load):
    texts = ["k", "u 2", "да", "ναι 15", "לא", "हाँ", "好", "Grüße 4u", "نعم", "네"]
    rows = [["id", "SMS ", "label"], *([n, text, n % 2] for n, text in enumerate(texts))]
    path = write("sms.csv", rows)
    data = load(path, text="sms", clients=2)
    oracle = HashingVectorizer(
        n_features=8192, analyzer=lambda text: text.lower().split(), alternate_sign=False
    )
    expected = oracle.transform(texts).toarray()
    saved = load_encoder(*data.encoder.state())
    np.testing.assert_allclose(
        saved.encode(next(read_inputs(path, "mail", print))).toarray(), expected
    )
    assert sorted(data.every_row().indices) == sorted(expected.nonzero()[1])
    assert saved.encode([Mail("empty", "", "")]).shape == (1, 8192)


def test_a_table_of_mails_equals_the_folders(tmp_path, write, mails, load, contents):
    rows = [["Office", "Subject", "Body", "Label"]]
    for site, label in [("a", "ham"), ("a", "spam"), ("b", "ham"), ("b", "spam")]:
        write(f"tree/{site}/{label}", raws := mails(label, site=site))
        rows += [[site, *raw.decode()[9:].split("\n\n"), label] for raw in raws]
    table = load(write("mails.csv", rows), site="office", buckets=64)
    assert contents(table) == contents(load(tmp_path / "tree", buckets=64))


@pytest.mark.parametrize(
    ("header", "kind"),
    [
        (["id", "tweet", "", "subject"], "mail"),
        (["id", "message", "size", "subject"], "mail"),
        (["id", "remark", "size", "subject"], "table"),
    ],
)
def test_a_column_of_text_makes_a_table_mail_by_name_or_by_itself(write, load, header, kind):
    rows = [[n, f"see you at {n}", n % 4 if header[2] else "", "ab"[n % 2]] for n in range(30)]
    rows[0][2] = 7
    path = write("a.csv", [header, *rows])
    assert data_kind(DataSettings(path=str(path), label="subject")) == kind
    if kind == "mail":  # four words: the label is no part of the mail
        assert set(np.diff(load(path, label="subject").every_row().indptr)) == {4}


def test_word_vectors_need_no_download(tmp_path, write, mails, load):
    write("ham", mails("ham", 20)), write("spam", mails("spam", 20))
    data = load(tmp_path, sequences=True)
    assert data.schema.form == "sequences"
    assert {"встреча", "中奖", "ok"} <= set(data.encoder.words)
    assert data.learned_from_rows


def test_the_digest_follows_content_and_relative_names(tmp_path, write, mails):
    def digest(name):
        return data_digest(DataSettings(path=str(tmp_path / name)))

    write("a/ham", mails("ham", 2)), write("b/ham", mails("ham", 2))
    seen = {digest("a"), digest("b")}
    assert len(seen) == 1
    write("b/ham/0.eml", mails("ham")[0].upper())
    seen.add(digest("b"))
    (tmp_path / "b/ham").rename(tmp_path / "b/spam")
    assert len({*seen, digest("b")}) == 3


@pytest.mark.slow
def test_a_stream_is_read_only_a_few_batches_ahead(monkeypatch):
    monkeypatch.setattr("flclassificationdata.storage.batches._BATCH_ITEMS", 10)
    monkeypatch.setattr(parallel, "cpu_count", lambda: 2)
    source = iter(range(-1000, 0))
    results = parallel.in_order(abs, source, size=lambda item: 1)
    assert [next(results) for _ in range(15)] == list(range(1000, 985, -1))
    assert len(list(source)) > 900
    results.close()


@pytest.mark.parametrize(
    ("folders", "keys", "message"),
    [
        ("", {}, "no such file or folder"),
        ("ham", {}, "label 'ham', and a classifier needs two"),
        (".", {}, "no mail that is sorted by label"),
        ("ham spam", {"folders": "sites"}, "no mail that is sorted by label"),
        ("ham spam", {"label": "y"}, r"data\.label is for a table"),
        ("ham spam", {"name": "enron"}, r"data\.name and data\.path"),
        ("ham junk", {"classes": ["ham", "spam"]}, r"'junk' is not among data\.classes"),
    ],
)
def test_bad_folders_are_named(tmp_path, write, mails, load, folders, keys, message):
    for folder in folders.split():
        write(f"mail/{folder}", mails("ham", site=folder))
    with pytest.raises(InputError, match=message):
        load(tmp_path / "mail", **keys)


def test_a_guessed_encoding_is_noted_and_the_study_can_override_it(tmp_path, write):
    texts = {"ham": "Встреча завтра утром", "spam": "Вы выиграли приз"}
    for encoding in ("koi8-r", "utf-8"):
        for label, text in texts.items():
            write(f"{encoding}/{label}", [f"{text} {n}".encode(encoding) for n in range(2)])
    guessed = own.read(tmp_path / "koi8-r", DataSettings())
    assert "set data.encoding" in guessed.meta["notes"][0]
    told = own.read(tmp_path / "koi8-r", DataSettings(encoding="koi8-r"))
    assert told.meta["notes"] == []
    np.testing.assert_equal(told.arrays, own.read(tmp_path / "utf-8", DataSettings()).arrays)

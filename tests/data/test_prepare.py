import itertools
import os
import subprocess
import sys

import numpy as np
import psutil
import pytest
from mailbox_fixtures import write_archive, write_tiny_enron, write_tiny_enron_raw, write_tiny_nltk
from scipy import sparse
from sklearn import datasets
from sklearn.linear_model import LogisticRegression

from flclassificationdata.builtin.enron.archives import parse_preprocessed
from flclassificationdata.errors import InputError
from flclassificationdata.features.encoders import load_encoder
from flclassificationdata.prepared.simulated import prepare
from flclassificationdata.readers.mail import Mail, archive_members
from flclassificationdata.rows import Sequences, pool
from flclassificationdata.settings import DataSettings
from flclassificationdata.storage import parallel

FORMS = [("hashed", False), ("tfidf", False), ("word2vec", False), ("word2vec", True)]
FILLER = "the and for you with this that are not have"  # ten words that leave no token


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    """The folder of the preprocessed archives of a made-up corpus."""
    write_tiny_enron(tmp_path / "data")
    monkeypatch.setenv("FLSUITE_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("FLSUITE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "data" / "enron-spam" / "preprocessed"


def load(name="enron", seed=0, sequences=False, steps=None, **settings):
    progress = ([] if steps is None else steps).append
    settings = DataSettings(name=name, **settings)
    return prepare(settings, seed, sequences=sequences, progress=progress)


def as_bytes(x):
    """Each row's exact content."""
    if isinstance(x, Sequences):
        return [x.vectors[tokens].tobytes() for tokens in np.split(x.tokens, x.offsets[1:-1])]
    return [row.tobytes() for row in (x.toarray() if sparse.issparse(x) else x)]


def all_rows(data, sites=None):
    return pool([part(site) for site in sites or data.sites for part in (data.train, data.test)])


def add_ham(archive, bodies):
    extra = {f"x/ham/{n:04}.txt": f"Subject: \n{body}".encode() for n, body in enumerate(bodies)}
    write_archive(archive, dict(archive_members(archive)) | extra)


@pytest.mark.parametrize(
    ("name", "oracle"),
    [("digits", datasets.load_digits), ("breast-cancer", datasets.load_breast_cancer)],
)
def test_tables_hold_scikit_learns_rows(name, oracle):
    data, table = load(name), oracle()
    rows = all_rows(data)
    expected = zip(as_bytes(table.data.astype(np.float32)), table.target, strict=True)
    assert sorted(zip(as_bytes(rows.x), rows.y, strict=True)) == sorted(expected)
    assert data.schema.columns == data.encoder.names == tuple(table.feature_names)
    assert data.schema.classes == tuple(map(str, table.target_names))
    bounds = ((0,) * 64, (16,) * 64, 128) if name == "digits" else (None, None, None)
    assert (data.schema.low, data.schema.high, data.schema.norm) == bounds
    assert data.trainers == data.sites == ["site-1", "site-2", "site-3", "site-4", "site-5"]
    assert data.learned_from_rows == []


@pytest.mark.slow
@pytest.mark.parametrize(("features", "sequences"), FORMS)
def test_a_saved_encoder_gives_each_mail_its_cached_row(tiny, monkeypatch, features, sequences):
    data = load(features=features, sequences=sequences)
    state = data.encoder.state()
    monkeypatch.setenv("FLSUITE_DATA", str(tiny / "nowhere"))
    encoder = load_encoder(*state)
    expected = [
        (*as_bytes(encoder.encode([parse_preprocessed(raw, name)])), "/spam/" in name)
        for name, raw in archive_members(tiny / "enron3.tar.gz")
        if "Summary" not in name
    ]
    rows = all_rows(data, ["kitchen"])
    assert sorted(zip(as_bytes(rows.x), rows.y == 1, strict=True)) == sorted(expected)
    assert rows.x.shape == (60, data.schema.width)
    assert not any(*as_bytes(encoder.encode([Mail("empty", "", "")])))
    assert bool(data.learned_from_rows) == (features == "word2vec")


def test_short_mails_and_duplicates_go_before_the_split(tiny):
    add_ham(tiny / "enron1.tar.gz", [f"{FILLER} prizes children", "nine " * 9, "ten " * 10, FILLER])
    add_ham(tiny / "enron2.tar.gz", [f"PRIZE, 42 child! {FILLER}"])
    data = load(features="hashed")
    assert data.dropped == {"under 10 words": 1, "no word left after filtering": 1, "duplicate": 1}
    assert [len(all_rows(data, [site])) for site in data.sites] == [62, 60, 60, 60, 60, 60]


def test_tfidf_reads_every_word_and_mark_of_the_same_mails(tiny):
    add_ham(tiny / "enron1.tar.gz", [f"{FILLER} prizes, 4u!", f"{FILLER} prize?", FILLER])
    plain, every = (load(features=features, buckets=4096) for features in ("hashed", "tfidf"))
    assert every.dropped == plain.dropped == {"duplicate": 1, "no word left after filtering": 1}
    messages = (m for archive in sorted(tiny.iterdir()) for m in archive_members(archive))
    mails = [parse_preprocessed(raw, name) for name, raw in sorted(messages, reverse=True)]
    encoded = (as_bytes(data.encoder.encode(mails)) for data in (every, plain))
    plain_of = dict(zip(*encoded, strict=True))
    for site in plain.sites:
        for ours, theirs in ((every.train, plain.train), (every.test, plain.test)):
            assert [plain_of[row] for row in as_bytes(ours(site).x)] == as_bytes(theirs(site).x)
    (row,) = as_bytes(every.encoder.encode([Mail("", "", f"! , 4u prizes {FILLER}")]))
    assert row in as_bytes(all_rows(every, ["farmer"]).x)
    assert np.count_nonzero(np.frombuffer(row, np.float32)) == 14


@pytest.mark.slow
def test_vectors_see_only_the_training_rows_that_take_part(tiny):
    markers = [f"marker{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]
    add_ham(tiny / "enron1.tar.gz", [f"{marker} " * 20 for marker in markers])
    settings = {"sites": ["farmer", "beck"], "fraction": 0.5}
    hashed = load(features="hashed", **settings)
    rows = hashed.encoder.encode([Mail("", "", marker) for marker in markers])
    taking_part = set(as_bytes(hashed.train("farmer").x))
    expected = {m for m, row in zip(markers, as_bytes(rows), strict=True) if row in taking_part}
    assert 0 < len(expected) < len(markers)
    assert set(load(**settings).encoder.words) & set(markers) == expected
    without = load(sites=["beck"])
    assert not set(without.encoder.words) & set(markers)
    assert without.trainers == ["beck"]
    assert (len(without.train("lokay")), len(without.test("lokay"))) == (0, 12)


@pytest.mark.slow
def test_slow_steps_are_shared_and_follow_the_data(tiny):
    def steps_of(**settings):
        steps = []
        load(steps=steps, **settings)
        return [step.split()[0] for step in steps]

    assert steps_of() == ["Reading", "Training"]
    assert steps_of(sequences=True) == steps_of(clients=9, partition="quantity") == []
    assert steps_of(seed=1) == steps_of(dimensions=4) == steps_of(fraction=0.5) == ["Training"]
    assert steps_of(features="hashed") == steps_of(features="hashed", buckets=9) == ["Hashing"]
    assert steps_of(features="hashed", seed=1, validation=True) == []
    add_ham(tiny / "enron6.tar.gz", ["new " * 10])
    assert steps_of() == ["Reading", "Training"]


PREPARE = """
import hashlib, sys
from flclassificationdata.prepared.simulated import prepare
from flclassificationdata.settings import DataSettings
data = prepare(DataSettings(name="enron"), 0, sequences=False)
data.encoder.state()
print(data.test("beck").x.tobytes().hex())
print(*sorted({"gensim", "nltk", "sklearn", "torch", "flwr", "flsuite"} & set(sys.modules)))
"""


@pytest.mark.slow
def test_another_process_builds_the_same_bytes_and_a_hit_imports_little(tiny, tmp_path):
    def run(**variables):
        command = [sys.executable, "-c", PREPARE]
        return subprocess.check_output(command, env=os.environ | variables, text=True).splitlines()

    expected = load().test("beck").x.tobytes().hex()
    assert run() == [expected, ""]
    assert run(FLSUITE_CACHE=str(tmp_path / "cold"), PYTHONHASHSEED="7")[0] == expected


@pytest.mark.slow
def test_workers_give_the_same_rows_and_end(tiny, tmp_path, monkeypatch):
    alone = all_rows(load(features="hashed"))
    monkeypatch.setenv("FLSUITE_CACHE", str(tmp_path / "cold"))
    monkeypatch.setattr("flclassificationdata.storage.batches._BATCH_ITEMS", 50)
    monkeypatch.setattr(parallel, "cpu_count", lambda: 2)
    before = set(psutil.Process().children())
    assert as_bytes(all_rows(load(features="hashed")).x) == as_bytes(alone.x)
    started = [" ".join(child.cmdline()) for child in set(psutil.Process().children()) - before]
    assert [command for command in started if "resource_tracker" not in command] == []


def test_vectors_from_a_file_learn_nothing_from_the_rows(tiny, tmp_path):
    for content, width in [("offer 1 2\nmeeting -3 4\n", 2), ("offer 1 2 3\n", 3)]:
        (tmp_path / "v.txt").write_text(content)
        data = load(vectors=str(tmp_path / "v.txt"))
        assert data.train("beck").x.shape == (48, width)
    assert data.encoder.encode([Mail("", "Offers", "")]).tolist() == [[1, 2, 3]]
    assert (data.schema.low, data.schema.high) == ((0, 0, 0), (1, 2, 3))
    assert data.learned_from_rows == []


@pytest.mark.slow
def test_raw_mail_loses_headers_and_markup(tiny):
    write_tiny_enron_raw(tiny.parents[1])
    data = load("enron-raw", validation=True)
    assert "offer" in data.encoder.words
    assert not {"telltale", "html"} & set(data.encoder.words)
    assert "partial (630 of" in data.notes[0]
    assert "validation rows" in data.notes[1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": "digits", "sequences": True}, "reads mail, and 'digits' is a table"),
        ({"features": "hashed", "sequences": True}, r"data\.features: .* needs \"word2vec\""),
        ({"sites": ["beck"], "fraction": 0.001}, r"no word vectors\. Raise data\.fraction"),
    ],
)
def test_what_cannot_be_prepared_says_why(tiny, settings, message):
    with pytest.raises(InputError, match=message):
        load(**settings)


@pytest.mark.parametrize("name", ["enron4.tar.gz", "wordnet.zip"])
def test_a_cut_archive_is_named(tiny, name):
    (path,) = tiny.parents[1].rglob(name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=name):
        load()


@pytest.mark.slow
def test_real_enron_is_all_counted_and_can_be_learned(real_data):
    data = load(features="hashed")
    train, test = (pool(list(map(part, data.sites))) for part in (data.train, data.test))
    assert len(train) + len(test) + sum(data.dropped.values()) == 33_716
    assert len(train) + len(test) == pytest.approx(28_622, rel=0.01)
    assert len(test) == pytest.approx(len(train) / 4, abs=4)
    assert LogisticRegression(C=10).fit(train.x, train.y).score(test.x, test.y) > 0.975


@pytest.mark.slow
def test_a_sample_of_real_raw_mail_keeps_the_published_shares(real_data, tmp_path, monkeypatch):
    for path in real_data.glob("enron-spam/raw/*/*.tar.gz"):
        sample = dict(itertools.islice(archive_members(path), 100))
        write_archive(tmp_path / path.relative_to(real_data), sample)
    write_tiny_nltk(tmp_path)
    monkeypatch.setenv("FLSUITE_DATA", str(tmp_path))
    data = load("enron-raw", features="hashed")
    shares = [all_rows(data, [site]).y.mean() for site in data.sites]
    assert shares == pytest.approx([0.1, 0.8, 0.4, 0.4, 0.8, 0.1], abs=0.015)
    assert len(all_rows(data)) + sum(data.dropped.values()) == 900
    assert "keep their spam shares" in data.notes[0]

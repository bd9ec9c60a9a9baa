import subprocess
import sys

import numpy as np
import pytest

from flclassificationdata.errors import InputError
from flclassificationdata.prepared.remote import describe, prepare_site
from flclassificationdata.resolve import resolve_data
from flclassificationdata.settings import DataSettings

MAIL = {"remote": "mail", "sites": ["south", "North"], "classes": ["ham", "spam"], "buckets": 64}
COLUMNS = {
    "label": "label",
    "classes": ["well", "ill"],
    "columns": ["age", "smoker", "weight"],
    "categories": ["smoker=yes", "smoker=no", "Smoker = gave up"],
}
TABLE = {"remote": "table", "sites": ["west", "north", "south"], **COLUMNS}


@pytest.mark.parametrize(
    "keys", [{}, {"fraction": 0.5, "validation": True}, {"features": "tfidf"}], ids=str
)
def test_a_sites_mail_is_split_as_in_the_whole_tree(tmp_path, write, mails, load, contents, keys):
    for site, label in [("north", "ham"), ("north", "spam"), ("south", "spam")]:
        write(f"{site}/{label}", mails(label, 20, site))
    whole = contents(load(tmp_path, 3, buckets=64, holdout="hashed", **keys))
    settings = DataSettings(**MAIL, **keys)
    for site in settings.sites:
        data = prepare_site(settings, 3, site, tmp_path / site.lower(), None, sequences=False)
        assert contents(data) == {site.lower(): whole[site.lower()]}
        assert (data.held, data.sites, data.trainers) == ([site], MAIL["sites"], MAIL["sites"])
        assert data.schema == describe(settings, sequences=False).schema


def test_marks_change_neither_a_sites_digest_nor_its_split(tmp_path, write, mails):
    def site(folder, ending, features):
        for label in ("ham", "spam"):
            write(f"{folder}/{label}", [mail + ending for mail in mails(label)])
        settings = DataSettings(**MAIL | {"buckets": 4096}, features=features)
        data = prepare_site(settings, 0, "south", tmp_path / folder, None, sequences=False)
        assert data.encoder.state()[0] == describe(settings, sequences=False).encoder.state()[0]
        return data.rows_digest, np.diff(data.test("south").x.indptr).tolist()

    digest, filled = site("plain", b"", "hashed")
    assert site("plain", b"", "tfidf") == site("marked", b"?!", "hashed") == (digest, filled)
    assert site("marked", b"?!", "tfidf") == (digest, [count + 2 for count in filled])


@pytest.mark.parametrize("split", ["random", "grouped"])
def test_a_sites_table_is_split_as_in_the_whole(write, patients, load, contents, split):
    keys = {"fill": ["age=50", "weight=75"], "split": split, "holdout": "hashed"}
    whole = load(write("all.csv", patients), site="clinic", **COLUMNS, **keys)
    path = write("north.csv", [row for row in patients if row[0] in ("clinic", "north")])
    settings = DataSettings(**TABLE, **keys)
    data = prepare_site(settings, 0, "north", path, None, sequences=False)
    assert contents(data) == {"north": contents(whole)["north"]}
    assert data.encoder == describe(settings, sequences=False).encoder == whole.encoder
    assert whole.learned_from_rows == data.learned_from_rows == []


def test_without_a_fill_value_a_gap_is_zero_and_marked(write, patients):
    settings = DataSettings(**TABLE)
    data = prepare_site(settings, 0, "west", write("a.csv", patients), None, sequences=False)
    assert data.schema == describe(settings, sequences=False).schema
    assert data.every_row()[0].tolist() == [patients[1][1], 0, 0, 0, 0, 0, 1]


@pytest.mark.parametrize("sequences", [False, True])
def test_a_site_reads_its_own_copy_of_the_vectors(tmp_path, write, mails, sequences):
    write("mail/ham", mails("ham")), write("mail/spam", mails("spam"))
    servers, own = (write(name, b"meeting 1 0\nprize 0 1\n") for name in ("server.txt", "own.txt"))
    settings = DataSettings(**MAIL, features="word2vec", vectors=str(servers))
    described = describe(settings, sequences=sequences)
    servers.unlink()
    data = prepare_site(settings, 0, "south", tmp_path / "mail", own, sequences=sequences)
    assert data.schema == described.schema
    with pytest.raises(InputError, match="'south' has no file"):
        prepare_site(settings, 0, "south", tmp_path / "mail", None, sequences=sequences)


def test_a_label_outside_the_classes_is_refused(tmp_path, write, mails):
    write("ham", mails("ham")), write("news", mails("news"))
    with pytest.raises(InputError, match=r"outside the study's classes.*'news' \(10\)"):
        prepare_site(DataSettings(**MAIL), 0, "south", tmp_path, None, sequences=False)


@pytest.mark.slow
def test_a_cache_hit_imports_no_reader_or_large_library(write, mails, patients):
    folder, table = write("mail/ham", mails("ham")).parent, write("a.csv", patients)
    for keys, path in [(MAIL, folder), (TABLE, table)]:
        prepare_site(DataSettings(**keys), 0, "south", path, None, sequences=False)
    script = f"""
import sys
from pathlib import Path
from flclassificationdata.prepared.remote import DataSettings, prepare_site
for keys, path in {[(MAIL, str(folder)), (TABLE, str(table))]}:
    prepare_site(DataSettings(**keys), 1, "south", Path(path), None, sequences=False).train("south")
large = "sklearn pandas torch gensim joblib flclassificationdata.mail".split()
assert not sys.modules.keys() & set(large)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (MAIL | {"classes": None}, r"needs data\.classes"),
        (MAIL | {"sites": None}, r"needs data\.sites"),
        (MAIL | {"sites": ["a", "A "]}, "more than once"),
        (MAIL | {"clients": 2}, r"data\.clients cannot go"),
        (MAIL | {"features": "word2vec"}, "Nobody can train word vectors"),
        (TABLE | {"columns": None}, r"needs data\.columns"),
        (TABLE | {"categories": ["colour=red"]}, "'colour=red' is not COLUMN=VALUE"),
        ({"name": "digits", "label": "y"}, r"data\.label applies to your own data"),
    ],
)
def test_settings_are_checked_without_data(keys, message):
    with pytest.raises(InputError, match=message):
        resolve_data(DataSettings(**keys), features="hashed")


def test_the_digest_of_a_sites_rows_follows_their_words_and_not_their_files(tmp_path, write):
    def digest(folder, first):
        for label in ("ham", "spam"):
            write(
                f"{folder}/{label}",
                [f"Subject: {label} {first + n}\n\n".encode() for n in range(9)],
            )
        site = prepare_site(
            DataSettings(**MAIL), 0, "south", tmp_path / folder, None, sequences=False
        )
        return site.rows_digest

    write("tidied/ham/.DS_Store", b"x")
    assert digest("plain", 100) == digest("tidied", 100) != digest("other", 102)

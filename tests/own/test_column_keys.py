"""The keys that exclude, retype and relabel, persons, and sites too small to split."""

from collections import Counter

import numpy as np
import pytest
from runs import run, settings_of

from flclassificationdata.errors import InputError
from flclassificationdata.prepared import remote, shards, vertical
from flclassificationdata.prepared.simulated import prepare
from flclassificationdata.readers.tables import read_table
from flclassificationdata.resolve import resolve_data
from flclassificationdata.settings import DataSettings
from flsuite.data.summary import holding, overview
from flsuite.protocol.messages import Greeting
from flsuite.store import saved_model

REMOTE = {"remote": "table", "sites": ["north", "south"], "label": "label", "columns": ["age"]}
REMOTE["classes"] = ["ill", "well"]


def with_column(rows, name, cell):
    return [[*rows[0], name], *([*row, cell(n)] for n, row in enumerate(rows[1:]))]


def test_columns_are_excluded_and_retyped(write, patients, load):
    path = write("a.csv", with_column(patients, "stage", lambda n: n % 3 + 1))
    data = load(path, exclude=["Clinic", "smoker", "weight"], categorical=["stage"])
    assert data.schema.columns == ("age", "stage = 1", "stage = 2", "stage = 3")


@pytest.mark.parametrize(("code", "every"), [(-99, 9), ("-99.0", 9), ("refused", 9), ("lost", 1.2)])
def test_a_missing_code_is_an_empty_cell_also_for_the_saved_encoder(
    write, patients, load, code, every
):
    def rows(gap):
        return with_column(patients, "x", lambda n: gap if n % every < 1 else 20 + n % 13 / 4)

    path = write("coded.csv", rows(code))
    data = load(path, missing=[f"x={code}"])
    np.testing.assert_array_equal(data.every_row(), load(write("b.csv", rows(""))).every_row())
    np.testing.assert_array_equal(data.encoder.encode(read_table(path)), data.every_row())


def test_a_limit_counts_as_its_number(write, patients, load):
    path = write("a.csv", with_column(patients, "crp", lambda n: "<5" if n % 3 else f"{n + 5},5"))
    data = load(path)
    assert data.every_row()[:, -1].tolist() == [5 if n % 3 else n + 5.5 for n in range(180)]
    np.testing.assert_array_equal(data.encoder.encode(read_table(path)), data.every_row())


def test_many_codes_become_the_commonest_and_other(tmp_path, write):
    numbers = np.minimum(np.random.default_rng(0).zipf(1.3, 2000), 900)
    codes = [f"V{n}" if n % 5 == 0 else f"{n + 200}.83" for n in numbers]
    rows = [[code, n + 0.5, int(numbers[n] % 2)] for n, code in enumerate(codes)]
    path = write("a.csv", [["diagnosis", "row", "label"], *rows])
    data = prepare(DataSettings(path=str(path), clients=1), 0, sequences=False)
    column = data.encoder.columns[0]
    counts = Counter(codes[int(n)] for n in data.train("site-1").x[:, -1])
    assert sorted(map(counts.get, column.categories)) == sorted(counts.values())[-50:]
    assert data.every_row()[:, 50].tolist() == [code not in column.categories for code in codes]

    _, folder = run(tmp_path, {"data.path": str(path), "model.name": "naive-bayes"})
    new = write("new.csv", [["diagnosis", "row"], ["201.83", 1], ["V9999", 1], ["?", 1]])
    x = saved_model.load(folder).encoder.encode(read_table(new))
    assert (x[:, :50].sum(axis=1).tolist(), x[:, 50].tolist()) == ([1, 0, 0], [0, 1, 0])


def test_labels_are_renamed_once_and_the_rarer_is_positive(write, load, mails, tmp_path):
    labels = ["<30", ">=30", "NO", "NO"] * 10
    path = write("a.csv", [["x", "label"], *([n % 7, label] for n, label in enumerate(labels))])
    data = load(path, relabel=["<30=no", ">=30=early", "no=early"], clients=2)
    assert (data.schema.classes, data.positive) == (("early", "no"), "no")
    assert load(path, relabel=["<30=NO"], positive=">=30", clients=2).positive == ">=30"
    for label in ("ham", "news", "spam"):
        write(f"mail/{label}", mails(label))
    data = load(tmp_path / "mail", relabel=["News=ham"], clients=2)
    assert (data.schema.classes, data.positive) == (("ham", "spam"), "spam")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"exclude": ["wieght"]}, "data.exclude.*Did you mean 'weight'"),
        ({"exclude": ["age"], "columns": ["age"]}, "in data.exclude"),
        ({"categorical": ["label"]}, "not among the columns"),
        ({"missing": ["bmi=-99"]}, "'bmi=-99' is not COLUMN=VALUE"),
        ({"relabel": ["sick=ill"]}, "names no label.*ill, well"),
        ({"relabel": ["ill"]}, "not LABEL=CLASS"),
        ({"relabel": ["ill=a", "ILL=b"]}, "more than once"),
        ({"positive": "sick"}, "no class 'sick'"),
        ({"label": "clinic", "positive": "north"}, "applies to two classes"),
        ({"person": "label"}, "holds the labels"),
    ],
)
def test_a_key_that_does_not_fit_the_table_is_refused(write, patients, load, keys, message):
    with pytest.raises(InputError, match=message):
        load(write("a.csv", patients), **keys)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"name": "digits", "person": "a"}, "built in"),
        (REMOTE | {"exclude": ["a"]}, "leave them out of data.columns"),
        (REMOTE | {"categorical": ["age"]}, "data.categories"),
        ({"parties": ["a.csv", "b.csv"], "person": "a"}, "one row"),
    ],
)
def test_a_key_that_does_not_fit_the_kind_of_data_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        resolve_data(DataSettings(**keys), features="hashed")


@pytest.mark.parametrize(
    "keys",
    [{}, {"validation": True}, {"split": "grouped"}, {"clients": 4, "partition": "dirichlet"}],
    ids=str,
)
def test_a_person_stays_on_one_side_at_all_sites(tmp_path, write, patients, load, keys):
    who = np.random.default_rng(0).integers(0, 70, 180)
    rows = with_column(with_column(patients, "who", who.item), "mark", lambda n: who[n] + 0.5)
    data = load(write("a.csv", rows), site="clinic", person="who", **keys)
    assert "who" not in data.schema.columns
    train, test = (
        [set(part(site).x[:, -1]) for site in data.sites] for part in (data.train, data.test)
    )
    assert set.union(*train).isdisjoint(set.union(*test))
    assert 0.1 < sum(len(data.test(site)) for site in data.sites) / 180 < 0.3
    if "clients" in keys:
        assert sum(map(len, train + test)) == len(set(who))
    pairs = {
        p for s in data.sites for p in zip(data.persons(s), data.train(s).x[:, -1], strict=True)
    }
    assert len(pairs) == len(dict(pairs)) == len(set.union(*train))
    shards.write_for_site(tmp_path / "shard", data, site := data.sites[0])
    assert (shards.read_for_site(tmp_path / "shard").persons(site) == data.persons(site)).all()


def test_a_real_site_heeds_the_keys_as_an_experiment_does(write, patients, load, contents):
    rows = with_column(patients, "who", lambda n: f"{n % 3}-{n // 9}")
    rows[1][1] = rows[4][1] = -99
    keys = {"person": "who", "missing": ["age=-99"], "fill": ["age=50"], "relabel": ["ill=sick"]}
    keys |= {"classes": ["sick", "well"], "columns": ["age"]}
    whole = load(write("all.csv", rows), site="clinic", holdout="hashed", **keys)
    path = write("north.csv", [row for row in rows if row[0] in ("clinic", "north")])
    data = remote.prepare_site(
        DataSettings(**REMOTE | keys), 0, "north", path, None, sequences=False
    )
    assert contents(data)["north"] == contents(whole)["north"]
    assert (data.warnings, data.positive) == ([], None)
    del keys["missing"]
    data = remote.prepare_site(
        DataSettings(**REMOTE | keys), 0, "north", path, None, sequences=False
    )
    assert contents(data)["north"] == contents(whole)["north"]


def test_a_server_speaks_only_from_the_counts_that_it_gets(write, patients):
    def told(**changes):
        study = {"data": REMOTE | {"sites": list(tables)}, "model.name": "logistic"}
        study |= {
            "engine": "deployment",
            "superlink": {"address": "localhost:9093", "insecure": True},
        }
        settings = settings_of(study, **changes)
        greetings = []
        for site, rows in tables.items():
            path = write(f"{site}.csv", [patients[0], *rows])
            data = remote.prepare_site(settings.data, 0, site, path, None, sequences=False)
            counts = holding(settings, data, site, sent=True)
            greetings.append(
                Greeting(code="", data_digest=None, device="cpu", sites=[site], holding=counts)
            )
        return overview(settings, remote.describe(settings.data, sequences=False), greetings)

    well = [row for row in patients if row[4] == "well"]
    tables = {"north": patients[1:], "south": well * 2, "hut": well[:1]}
    assert told(secagg=False).warnings == [
        "The sites' classes differ: 'south' has no 'ill'. A site's scores tell only of the classes "
        "it has."
    ]
    assert told().notes == ["Too small to hold rows out, so used for training only: hut."]
    assert told().warnings == told(secagg=True).warnings == []


def test_each_party_applies_the_keys_for_its_columns(write):
    bank = [[n, n % 7 or -9, "abc"[n % 3]] for n in range(60)]
    paths = [
        write("bank.csv", [["id", "debts", "label"], *bank]),
        write("shop.csv", [["id", "aisle", "spend"], *([n, n % 2, n % 5] for n in range(60))]),
    ]
    keys = {"parties": list(map(str, paths)), "id": "id", "relabel": ["c=b"]}
    assert "bank: In 'debts', -9 means" in " ".join(vertical.describe(DataSettings(**keys)).notes)
    assert np.isnan(vertical.read_party(DataSettings(**keys), 0).x[::7]).all()
    keys |= {"missing": ["debts=-9"], "categorical": ["aisle"]}
    settings = DataSettings(**keys, exclude=["spend"])
    data = vertical.describe(settings)
    assert (data.schema.classes, data.positive, data.warnings) == (("a", "b"), "a", [])
    assert np.isnan(vertical.read_party(settings, 0).x[::7]).all()
    assert vertical.read_party(settings, 1).x[:2].tolist() == [[1, 0], [0, 1]]
    with pytest.raises(InputError, match="'spent' names no party's column"):
        vertical.describe(DataSettings(**keys, exclude=["spent"]))


@pytest.mark.slow
@pytest.mark.parametrize("model", ["logistic", "naive-bayes", "forest"])
@pytest.mark.parametrize("keys", [{}, {"secagg": True}, {"mode": "local", "site": "hut"}], ids=str)
def test_a_site_too_small_to_split_trains_and_is_not_scored(tmp_path, write, patients, model, keys):
    path = write("a.csv", [*patients, ["hut", 70, "yes", 80, "ill"]])
    study = {"data.path": str(path), "data.site": "clinic", "model.name": model}
    study |= {"logistic": {"rounds": 2}, "forest": {"model.trees": 2, "model.depth": 2}}.get(
        model, {}
    )
    record, _ = run(tmp_path, study | keys)
    hut = record.data.sites[0]
    assert (hut.name, hut.trains, hut.rows_train, hut.rows_test) == ("hut", True, 1, 0)
    held_out = sum(site.rows_test for site in record.data.sites)
    assert (record.status, record.absences, record.scores.rows) == ("complete", [], held_out)
    assert "training only: hut." in record.data.notes[-1]

"""The checks before training: what they find, and that they find nothing in a sound table."""

import re
import tomllib

import numpy as np
import pandas as pd
import pytest
from runs import saved

from flclassificationdata import own
from flclassificationdata.errors import InputError
from flclassificationdata.own.checks.cells import gives_label_away
from flclassificationdata.settings import DataSettings
from flsuite.cli.parser import main

ROWS = 240
N = np.arange(ROWS)
NORTH = N % 2 == 0


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    age = rng.integers(20, 80, ROWS)
    return pd.DataFrame(
        {
            "site": np.where(NORTH, "north", "south"),
            "age": age,
            "weight": rng.normal(75, 11, ROWS).round(1),
            "smoker": rng.choice(["yes", "no"], ROWS),
            "label": np.where(age + rng.normal(0, 12, ROWS) > 55, "ill", "well"),
        }
    )


@pytest.fixture
def read(tmp_path):
    def entry(frame, **keys):
        frame.to_csv(tmp_path / "t.csv", index=False)
        found = own.read(tmp_path / "t.csv", DataSettings(**{"site": "site"} | keys))
        assert not any("; " in warning for warning in found.meta["warnings"])
        return found

    return entry


@pytest.fixture
def check(read):
    return lambda frame, **keys: read(frame, **keys).meta


def stopped(read, frame, **keys):
    """The message, and the keys of each reading that it offers."""
    with pytest.raises(InputError, match="can be read in two ways") as caught:
        read(frame, **keys)
    blocks = re.findall(r"(?:^    data\..*\n)+", str(caught.value), re.MULTILINE)
    return str(caught.value), [tomllib.loads(block)["data"] for block in blocks]


def assert_same_rows(one, other):
    assert one.meta["classes"] == other.meta["classes"]
    for name in ("values", "labels", "sites"):
        np.testing.assert_allclose(one.arrays[name], other.arrays[name], rtol=1e-6)


def sound_table(seed):
    """Sites of unequal size and case mix, with skewed, zero-inflated and coded columns."""
    rng = np.random.default_rng(seed)
    sites, rows = rng.integers(2, 7), rng.choice([24, 40, 80, 200, 600, 1500])
    site = rng.choice(sites, rows, p=rng.dirichlet(np.full(sites, 3)))
    severity = rng.normal(0, 0.8, sites)[site] + rng.normal(size=rows)

    def by_site(*values):
        shares = rng.dirichlet(np.full(len(values), 2), sites)[site].cumsum(axis=1)
        return np.array(values)[(rng.random((rows, 1)) > shares).sum(axis=1)]

    age = np.clip(rng.normal(rng.uniform(30, 75, sites)[site], 11), 1, 99).round()
    frame = pd.DataFrame(
        {
            "site": [f"clinic {number}" for number in site],
            "age": age,
            "born": 2020 - age,
            "decade": age // 10,
            "height": rng.normal(170, 10, rows).round(),
            "pressure": rng.normal(125 + 8 * severity, 15).round(),
            "oxygen": np.minimum(rng.normal(97 - severity, 2).round(), 100),
            "crp": rng.lognormal(1 + 0.7 * severity, 1.2).round(2),
            "cost": rng.lognormal(7, 2, rows).round(),
            "balance": (300 * rng.standard_t(2.5, rows)).round(),
            "packs": (rng.random(rows) < 0.2) * rng.gamma(1, 20, rows).round(),
            "visits": rng.poisson(np.exp(0.5 * severity)),
            "change": rng.integers(-2, 3, rows),
            "gaps": np.where(rng.random(rows) < 0.7, np.nan, rng.normal(5, 1, rows).round(1)),
            "sex": rng.integers(0, 2, rows),
            "smoker": by_site("never", "former", "current"),
            "referral": by_site("doctor", "emergency", "transfer", "self", "screening"),
            "label": np.where(severity + rng.normal(0, 1, rows) > 0.5, "ill", "well"),
        }
    )
    return frame.sort_values(["age", "site", "label", "cost", "height"][seed % 5], kind="stable")


@pytest.mark.slow
@pytest.mark.parametrize("seed", [*range(30), 168, 172, 233, 242])
def test_a_sound_table_gets_no_warning_and_loses_no_column(check, seed):
    meta = check(sound_table(seed))
    assert (meta["warnings"], meta["notes"], meta["has_copies"]) == ([], [], False)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_scikit_learns_tables_are_read_as_they_are(read, name):
    from sklearn import datasets

    frame = getattr(datasets, f"load_{name}")(as_frame=True).frame
    found = read(frame, site=None)
    assert (found.meta["notes"], found.meta["has_copies"]) == ([], False)
    np.testing.assert_allclose(found.arrays["values"], frame.drop(columns="target"), rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(25))
def test_rows_that_repeat_by_chance_are_no_copies(check, seed):
    rng = np.random.default_rng(seed)
    rows, width = rng.choice([60, 300, 3000]), rng.integers(2, 12)
    trait = rng.normal(size=(rows, 1)) * rng.choice([0, 1, 3])  # as in a questionnaire
    levels = rng.integers(2, 6, width)
    answers = np.clip((trait + rng.normal(size=(rows, width)) + 1).round(), 0, levels - 1)
    frame = pd.DataFrame(answers).add_prefix("q").assign(label=rng.choice(["a", "b"], rows))
    meta = check(frame, site=None)
    assert (meta["notes"], meta["warnings"], meta["has_copies"]) == ([], [], False)


@pytest.mark.slow
@pytest.mark.parametrize(
    "cells",
    [
        np.sort(np.random.default_rng(0).choice(400, ROWS, replace=False)),
        np.random.default_rng(0).choice(1000, ROWS, replace=False),
        np.r_[np.arange(100), np.arange(60), np.arange(80)],
        np.r_[1000 + np.arange(120), 9000 + np.arange(120)],
        [10**20 + 7 * int(number) for number in N],
        N // 4 + 101,
        [f"K{number // 4}" for number in N],
        1_717_000_000 + np.random.default_rng(0).integers(0, 10**6, ROWS),
    ],
    ids=["filtered", "sampled", "stacked", "blocks", "long", "visits", "text", "time"],
)
def test_an_index_or_id_is_left_out_whatever_its_name(check, table, cells):
    meta = check(table.assign(q=cells).drop(columns="site"), site=None)
    assert [column["name"] for column in meta["columns"]] == ["age", "weight", "smoker"]
    said = "persons, by 'q'" if len(set(cells)) == ROWS // 4 else "'q' is left out"
    assert said in meta["notes"][0]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["q", "record_id"])
@pytest.mark.parametrize("form", ["{}", "P-{}", "7{:03}31"])
def test_shuffled_visits_are_found_by_what_stays_the_same(check, table, name, form):
    person = np.random.default_rng(1).integers(0, 60, ROWS)
    visits = table.iloc[person].assign(**{name: list(map(form.format, person)), "pulse": N % 7})
    meta = check(visits)
    assert [column["name"] for column in meta["columns"]] == ["age", "weight", "smoker", "pulse"]
    assert (meta["person"], meta["warnings"]) == (name, [])
    assert f"of {len(set(person))} persons, by '{name}'" in meta["notes"][-1]
    assert "person" not in check(visits, as_is=[name])


def test_sites_that_each_count_their_patients_repeat_nobody(check, table):
    assert "person" not in check(table.assign(id=N // 2))


@pytest.mark.parametrize("keys", [{}, {"person": "patient_id"}])
def test_ids_that_restart_at_each_site_are_told_by_a_trait(read, table, keys):
    visits = table.iloc[np.repeat(np.arange(48), 5)].assign(patient_id=N // 10, pulse=N % 7)
    assert len(set(read(visits, **keys).arrays["persons"])) == 48


@pytest.mark.parametrize("keys", [{}, {"person": "patient_id"}])
def test_ids_that_may_restart_stop_the_study(read, table, keys):
    visits = table.assign(patient_id=N // 10)
    message, readings = stopped(read, visits, **keys)
    assert "restart" in message
    assert [len(set(read(visits, **own).arrays["persons"])) for own in readings] == [48, 24]


def south(here, there):
    return np.where(NORTH, here, there)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("column", "change"),
    [
        ("label", lambda t: south(t.label, t.label + ".")),
        ("label", lambda t: t.label.mask(N == 3, "'" + t.label + "',")),
        ("smoker", lambda t: t.smoker.mask(N % 7 == 0, t.smoker + ";")),
        ("site", lambda t: t.site.mask(N == 3, t.site + ".")),
    ],
)
def test_names_that_differ_by_a_stray_mark_are_one(read, table, column, change):
    found = read(marked := table.assign(**{column: change(table)}))
    assert_same_rows(found, read(table))
    (note,) = found.meta["notes"]
    assert "counts as" in note
    assert read(marked, as_is=[column]).meta["notes"] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("column", "code", "rows"),
    [
        ("weight", -99, N % 9 == 0),
        ("weight", -1, N % 9 == 0),
        ("weight", -9999, N == 7),
        ("weight", 0, ~NORTH),
        ("age", 999, N % 9 == 0),
        ("change", -99, N % 9 == 0),
        ("ward", 9, N % 9 == 0),
    ],
)
def test_a_code_for_a_gap_is_a_gap(read, table, column, code, rows):
    table = table.assign(change=np.random.default_rng(1).normal(0, 60, ROWS), ward=N // 2 % 2)
    found = read(coded := table.assign(**{column: table[column].mask(rows, code)}))
    declared = read(coded, missing=[f"{column}={code}"])
    assert_same_rows(found, declared)
    assert found.meta["columns"] == declared.meta["columns"]  # so `predict` knows the code too
    (note,) = found.meta["notes"]
    assert f"'{column}', {code} means an empty cell, in {rows.sum()} of" in note
    assert code in read(coded, as_is=[column]).arrays["values"]


def test_a_code_among_the_labels_is_no_class(read, table):
    found = read(table.assign(label=np.where(N % 9 == 0, -99, table.label == "ill")))
    assert (found.meta["classes"], found.meta["dropped"]) == (["0", "1"], {"no label": 27})


def as_number(cells, one):
    return (cells == one) * 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("column", "change", "words", "factor"),
    [
        ("label", lambda t: t.label + ~NORTH * 1, "'0'/'1' at 'north' but '1'/'2' at", None),
        ("label", lambda t: south(t.label, np.where(t.label, "yes", "no")), "'no'/'yes'", None),
        ("smoker", lambda t: south(t.smoker, t.smoker.str[0]), "'n'/'y' at 'south'", None),
        ("smoker", lambda t: south(t.smoker, t.smoker.replace("yes", "Y")), "'no'/'Y' at", None),
        ("ward", lambda t: t.ward + ~NORTH * 1, "'1'/'2' at 'south'", None),
        ("weight", lambda t: south(t.weight, t.weight * 2.2), "at 'south'", "1/2.2"),
        ("age", lambda t: south(t.age, t.age * 12), "at 'south'", "1/12"),
    ],
)
def test_a_site_that_writes_otherwise_stops_the_study(read, table, column, change, words, factor):
    table = table.assign(label=as_number(table.label, "ill"), ward=N // 2 % 2).iloc[:-1]
    clean = read(table)
    full = pd.concat([table, table.iloc[-1:]], ignore_index=True)
    faulty = full.assign(**{column: change(full)}).iloc[:-1]
    message, (same, different) = stopped(read, faulty)
    assert words in message
    if factor:
        with pytest.raises(InputError, match="needs a factor"):
            read(faulty, **same)
        same = {"convert": [entry.replace("FACTOR", factor) for entry in same["convert"]]}
    assert_same_rows(read(faulty, **same), clean)
    assert read(faulty, **different).meta["notes"] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("column", "change", "words"),
    [
        ("score", lambda t: (N % 99).astype(float) + (N > 200) * (99 - N % 99), "heap of 39"),
        ("a; b'", lambda t: t.label.map({"ill": "ward", "well": "home"}), "'a, b'' alone"),
        ("dose", lambda t: t.weight.where(t.label == "ill"), "'dose' alone"),
        (
            "followup_years",
            lambda t: t.weight.to_numpy()[::-1] / 9,
            "follow-up time beside the event",
        ),
        ("OS.months", lambda t: t.age.to_numpy()[::-1], "censored"),
        ("label", lambda t: np.random.default_rng(0).negative_binomial(2, 0.4, ROWS), "a count"),
        ("label", lambda t: np.where(N % 9, t.label == "ill", 9), "is 9 in 27 rows"),
    ],
)
def test_each_line_of_a_stop_settles_it(read, table, column, change, words):
    faulty = table.assign(**{column: change(table)})
    message, readings = stopped(read, faulty)
    assert words in message
    for keys in readings[:-2]:  # another outcome. Neither 'ill' nor 'well' is an event by itself
        event = {"positive": "ill"} if "duration" in keys else {}
        assert len(read(faulty, **keys, **event).arrays["outcomes"]) == ROWS
    mended, as_is = (read(faulty, **keys) for keys in readings[-2:])
    assert mended.meta["warnings"] == as_is.meta["warnings"] == []
    with pytest.raises(AssertionError):
        assert_same_rows(mended, as_is)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["time", "duration", "months", "time_in_hospital", "age_years"])
def test_a_time_is_no_follow_up_without_an_event(check, table, name):
    assert check(table.assign(**{name: table.weight + N % 3}))["notes"] == []


@pytest.mark.parametrize(
    ("name", "stops"),
    [("time", True), ("T", True), ("tstop", True), ("month", False), ("t5", False)],
)
def test_a_time_beside_an_event(read, table, name, stops):
    table = table.assign(**{name: table.weight + N % 3}).rename(columns={"label": "status"})
    if stops:
        assert "follow-up time" in stopped(read, table, label="status")[0]
    else:
        assert read(table, label="status").meta["notes"] == []


def test_a_spreadsheets_serial_days_are_dates(check, table):
    days = 44_000 + N * 7 % 50
    meta = check(table.assign(visit_date=days, income=days))
    assert meta["notes"] == ["The column 'visit_date' is left out: it holds dates or times."]


def test_the_years_of_a_panel_are_no_persons(check, table):
    meta = check(table.assign(year=1980 + N // 8, rate=np.sin(N // 8)))
    assert (meta["notes"], len(meta["columns"])) == ([], 5)


def test_a_measurement_that_decides_the_label_is_only_warned_of(check, table):
    (warning,) = check(table.assign(dose=table.weight + 100 * (table.label == "ill")))["warnings"]
    assert "alone decides the label: 'dose'" in warning


def test_many_categories_that_decide_the_label_are_only_warned_of(check, table):
    (warning,) = check(table.assign(ward=table.label + (N % 5).astype(str)))["warnings"]
    assert "alone decides the label: 'ward'" in warning


def test_persons_who_wander_between_sites_are_the_same_everywhere(check, table):
    who = np.random.default_rng(0).integers(0, 90, ROWS)
    assert check(table.assign(who=who), person="who")["person"] == "who"


def test_a_limit_counts_as_its_number(read, table):
    found = read(table.assign(weight=table.weight.astype(str).mask(table.weight < 60, "<60")))
    assert_same_rows(found, read(table.assign(weight=table.weight.clip(60))))
    assert "counts as its number" in found.meta["notes"][0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"as_is": ["wieght"]}, "Did you mean 'weight'"),
        ({"convert": ["age@east*2"]}, "The sites are north, south"),
        ({"convert": ["smoker@south*2"]}, "holds words"),
        ({"convert": ["smoker@south:maybe=no"]}, "does not have"),
        ({"convert": ["age@south*2", "age@south*3"]}, "two factors"),
        ({"convert": ["age@south*2"], "site": None}, "data.site"),
    ],
)
def test_a_line_that_settles_nothing_is_refused(read, table, keys, words):
    with pytest.raises(InputError, match=words):
        read(table, **keys)


@pytest.mark.slow
def test_a_stop_comes_before_training_and_its_line_can_be_pasted(tmp_path, table, capsys):
    table = table.assign(row=N, age=table.age.mask(N < 9, -99), survival_days=table.weight)
    table.to_csv(tmp_path / "t.csv", index=False)
    study, out = tmp_path / "study.toml", tmp_path / "out"
    study.write_text('data.path = "t.csv"\nmodel.name = "naive-bayes"\nmode = "central"\n')
    for command in (["data", "check"], ["run", "--out", str(out)]):
        assert main([*command, str(study)]) == 2
        line = re.search(r"data.exclude = .*", capsys.readouterr().err)[0]
    assert not list(out.glob("runs/*"))
    (pasted := tmp_path / "pasted.toml").write_text(f'[data]\npath = "t.csv"\n[model]\n{line}')
    assert main(["data", "check", str(pasted), "--set", "model.name=forest"]) == 2
    assert "Write exclude under [data]" in capsys.readouterr().err
    for command in (["data", "check"], ["run", "--out", str(out)]):
        assert main([*command, str(study), "--set", line]) == 0
        printed = "".join(capsys.readouterr())
        assert "The column 'row' is left out" in printed
        assert "In 'age', -99 means an empty cell" in printed


@pytest.mark.slow
def test_a_private_run_prints_what_it_may_not_store(tmp_path, table, capsys):
    table = table.assign(
        row=N, weight=table.weight.mask(N == 7, -9999), age=table.age.mask(N < 30, -99)
    )
    table.to_csv(tmp_path / "t.csv", index=False)
    (study := tmp_path / "study.toml").write_text(
        'data.path = "t.csv"\nmodel.name = "naive-bayes"\nprivacy.epsilon = 5.0'
    )
    for command in (["data", "check"], ["run", "--out", str(tmp_path / "out")]):
        assert main([*command, str(study)]) == 0
        printed = "".join(capsys.readouterr())
        assert "In 'weight', -9999 means" in printed
        assert printed.count("The column 'row' is left out") == 1
    (record,) = (tmp_path / "out").glob("runs/*/run.json")
    assert "-9999 means" not in record.read_text()
    assert "which numbers are codes for gaps" in record.read_text()
    assert [column.missing for column in saved(record.parent).encoder.columns[1:3]] == [["-99"], []]


def test_a_table_whose_persons_are_inferred_is_read_once(table, tmp_path, monkeypatch):
    visits = table.drop(columns="site").assign(patient_id=N // 4 + 101)
    visits.to_csv(path := tmp_path / "t.csv", index=False)
    steps, given = [], DataSettings(person="patient_id")
    assert own.read(path, DataSettings(), steps.append).meta["person"] == "patient_id"
    kept = own.read(path, given, steps.append)
    assert steps == ["Reading t.csv"]
    monkeypatch.setenv("FLSUITE_CACHE", str(tmp_path / "another cache"))
    fresh = own.read(path, given)
    assert (kept.key, kept.meta) == (fresh.key, fresh.meta)
    np.testing.assert_equal(kept.arrays, fresh.arrays)


@pytest.mark.slow
def test_a_leak_is_found_as_by_a_rule_that_is_fitted_value_by_value():
    rng, found = np.random.default_rng(0), []
    for _ in range(40):
        values = rng.normal(size=400).round(rng.integers(3)).astype(np.float32)
        labels = np.digitize(values, [-0.5, 0.5]) ^ (rng.random(400) < rng.choice([0, 0.01, 0.03]))
        values[rng.random(400) < 0.005] = np.nan
        groups = pd.Series(labels).groupby(values, dropna=False)
        rule = groups.agg(lambda own: own.mode().max())
        wrong = 400 - groups.agg(lambda own: own.value_counts().max()).sum()
        turns = np.count_nonzero(np.diff(rule)) - len(set(labels))
        unproven = min((groups.size() == 1).sum(), max(turns, 0) // 2)
        found.append(wrong + unproven <= 0.03 * (400 - np.bincount(labels).max()))
        assert gives_label_away(values, labels, ordered=True) == found[-1]
    assert 0.2 < np.mean(found) < 0.8

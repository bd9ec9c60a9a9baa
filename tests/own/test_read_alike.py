"""New rows, an update's and another site's are read as the training rows were, or refused."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from runs import run, settings_of

import flsuite
from flclassificationdata.errors import InputError
from flclassificationdata.features.columns import Column
from flclassificationdata.features.trained import Trained
from flclassificationdata.features.written import Written
from flclassificationdata.own.table_files import read_tables
from flclassificationdata.readers.tables import read_table
from flclassificationdata.readers.tables.formats import read_unsettled
from flclassificationdata.settings import DataSettings
from flsuite.data.loading import load_dataset
from flsuite.prediction.warnings import TableWarnings
from flsuite.store.saved_model import ModelFile
from flsuite.store.start import with_start
from flsuite.system.files.npz import write_archive

BAYES = {"model.name": "naive-bayes", "data.clients": 2}
PRIVATE = {"privacy.epsilon": 50.0, "privacy.repeatable": True}


def people(seed=0, rows=120):
    rng = np.random.default_rng(seed)
    ef, smokes = rng.integers(20, 76, rows), rng.random(rows) < 0.5
    ill = ef - 15 * smokes + rng.normal(0, 12, rows) < 40
    return pd.DataFrame(
        {
            "ef": ef,
            "bmi": rng.normal(26, 4, rows).round(1),
            "cost": rng.integers(200, 30_000, rows),
            "fumatore": np.where(smokes, "sì", "no"),
            "label": np.where(ill, "ill", "well"),
        }
    )


def percent(frame):
    return frame.assign(ef=frame.ef.astype(str) + "%")


def italian(frame, path, encoding="cp1252", sep=";"):
    grouped = frame.assign(cost=frame.cost.map("{:,}".format).str.replace(",", "."))
    path.parent.mkdir(exist_ok=True)
    grouped.to_csv(path, sep=sep, decimal=",", index=False, encoding=encoding)
    return path


def plain(frame, path):
    path.parent.mkdir(exist_ok=True)
    frame.to_csv(path, index=False)
    return path


def chances(model, new, **options):
    return [row["p_ill"] for row in flsuite.predict(model, new, probabilities=True, **options)]


def trained_on(path, **keys):
    return run(path.parent, BAYES | {"data.path": str(path)} | keys)[1]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["remembered", "of a release", "private"])
def test_percent_signs_that_come_or_go_change_no_answer(tmp_path, kind):
    new = people(1, 4)
    for write, other in ((pd.DataFrame.copy, percent), (percent, pd.DataFrame.copy)):
        keys = PRIVATE if kind == "private" else {}
        model = trained_on(
            plain(write(people(rows=400)), tmp_path / write.__name__ / "a.csv"), **keys
        )
        if kind == "of a release":
            file = ModelFile.read(model)
            del file.header["written"]
            write_archive(file.path, file.header, file.arrays)
        right = chances(model, plain(write(new), tmp_path / "same.csv"))
        if kind == "remembered" or other is percent:
            assert chances(model, plain(other(new), tmp_path / "other.csv")) == right
        elif kind == "of a release":
            with pytest.raises(InputError, match="add its percent signs"):
                chances(model, plain(other(new), tmp_path / "other.csv"))


def test_a_range_that_noise_chose_stops_nothing_and_warns_of_nothing(write):
    table = read_table(write("new.csv", [["id", "x"], *[["a", n] for n in (1, 50, 60, 999)]]))
    for span in ((4100, 8190), (0, 1)):
        trained = Trained([Column("x")], ranges={"x": span}, is_noisy=True)
        assert trained.read(table).rows == table.rows
        assert not list(TableWarnings(trained).add(table))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cells", "unit", "span", "expected"),
    [
        (["65%", "0%"], "", (10, 80), [65, 0]),
        (["65%", "0%"], "", (0, 1), [0.65, 0]),
        (["95%"], "", (0.1, 0.8), [0.95]),
        (["95%"], "", (10, 80), [95]),
        (["65%", "-99"], "", (10, 80), [65, None]),
        (["65", "7"], "%", (0, 1), [0.65, 0.07]),
        (["0.65", "0.07"], "%", (0, 1), [0.65, 0.07]),
        (["65%"], "", (0, 100), "65% may mean 65 or 0.65"),
        (["65%"], "", None, "65% may mean 65 or 0.65"),
        (["65"], "", (0.1, 0.8), "add its percent signs"),
        (["$65"], "€", (10, 80), r"is in \$, and in training in €"),
        (["65 €"], "", (10, 80), [65]),
        (["0.65", "0.7", "0.3"], "", (10, 80), "is about 0.65"),
        (["600", "720", "540"], "", (10, 80), "is about 600"),
        (["600", "50", "40"], "", (10, 80), [600, 50, 40]),
        (["999", "999", "999", "40"], "", (10, 80), [None, None, None, 40]),
        (["999", "40"], "", (0, 2000), [999, 40]),
    ],
)
def test_a_column_is_put_on_the_training_scale_or_refused(write, cells, unit, span, expected):
    table = read_unsettled(write("new.csv", [["id", "x"], *(["a", cell] for cell in cells)]))
    column, ranges = Column("x", missing=["-99"]), {"x": span} if span else {}
    trained = Trained([column], Written(units={"x": unit}), ranges)
    if isinstance(expected, list):
        np.testing.assert_array_equal(column.values(trained.read(table)), np.float32(expected))
        return
    with pytest.raises(InputError, match=f"{expected}.*--as-is 'x'"):
        trained.read(table)
    vouched = Trained([column], trained.written, ranges, as_is=["X"])
    assert vouched.read(table).rows == table.rows


@pytest.mark.slow
def test_a_unit_after_each_number_is_read_and_remembered(tmp_path, load):
    def weighed(rows, units):
        return rows.assign(bmi=[f"{n} {units[k % len(units)]}" for k, n in enumerate(rows.bmi)])

    rows, new = people().assign(dose=["5 mg", "10 mg"] * 60), people(1, 2).assign(dose="5 mg")
    data = load(path := plain(weighed(rows, ["kg"]), tmp_path / "a.csv"))
    clean = load(plain(rows, tmp_path / "b.csv"))
    np.testing.assert_array_equal(data.every_row(), clean.every_row())
    assert "dose = 5 mg" in data.schema.columns
    model = trained_on(path)
    assert chances(model, weighed(new, ["KG"])) == chances(model, new)
    with pytest.raises(InputError, match="'bmi' is in lb, and in training in kg"):
        chances(model, weighed(new, ["lb"]))
    with pytest.raises(InputError, match="holds '1,250 kg'"):
        chances(model, new.assign(bmi="1,250 kg"))
    with pytest.raises(InputError, match="'bmi' has numbers in kg, lb"):
        load(plain(weighed(rows, ["kg", "lb"]), tmp_path / "c.csv"))


def test_percentages_beside_bare_numbers_are_no_numbers_for_a_private_model(write):
    table = read_table(write("new.csv", [["id", "x"], ["a", "65%"], ["b", "70"]]))
    with pytest.raises(InputError, match="holds '65%'"):
        Column("x", reads_limits=True).values(table)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["950", "1.250", "12.400"], None),
        (["950", "1.251", "12.437"], None),
        (["3.150 €", "1.250 €"], None),
        (["950", "1.250", "1.200.000"], [950, 1250, 1_200_000]),
        (["3.150", "1.250", "-99", "999"], [3.15, 1.25, -99, 999]),
        (["2", "1.125", "3.375"], [2, 1.125, 3.375]),
        (["950", "1.250", "0.5"], [950, 1.25, 0.5]),
    ],
)
@pytest.mark.parametrize("separator", "\t,|")
def test_points_that_may_group_thousands_are_refused(tmp_path, separator, cells, expected):
    rows = [["alter", "betrag"], *(["34", cell] for cell in cells)]
    (path := tmp_path / "a.csv").write_text("\n".join(map(separator.join, rows)), "utf-8")
    if expected:
        assert read_table(path).column("betrag") == expected
    else:
        with pytest.raises(InputError, match=r"column 'betrag': '\d\.\d+' may be"):
            read_table(path)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(20))
def test_numbers_that_a_program_wrote_are_never_taken_for_thousands(tmp_path, seed):
    rng = np.random.default_rng(seed)
    numbers = rng.lognormal(rng.uniform(0, 5), 1, rng.integers(2, 30)).round(3)
    for form in ("%.3f", None):
        pd.DataFrame({"n": 1, "x": numbers}).to_csv(
            tmp_path / "a.tsv", sep="\t", float_format=form, index=False
        )
        assert read_table(tmp_path / "a.tsv").column("x") == numbers.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_few_rows_are_read_in_the_training_files_marks_and_letters(tmp_path, capsys, encoding):
    model = trained_on(
        italian(people(), tmp_path / "a.csv", encoding), **{"data.encoding": encoding}
    )
    new = people(1, 2).assign(bmi=25, cost=[1250, 12400], fumatore="sì")  # it proves no mark
    right = chances(model, new)
    for own, sep in (("cp1252", ";"), ("utf-8", "\t"), ("utf-16", "\t"), ("utf-8-sig", ";")):
        assert chances(model, italian(new, tmp_path / "new.csv", own, sep), keep="cost") == right
    assert "'1.250' is read as 1250" in capsys.readouterr().err
    floats = new.assign(bmi=[25.125, 31.375])
    assert chances(model, plain(floats, tmp_path / "new.csv")) == chances(model, floats)

    assert chances(model, new.assign(fumatore="si")) == right
    assert "'si' is read as 'sì'" in capsys.readouterr().err
    chances(model, people(1, 6).assign(fumatore=["no", "a", "b", "c", "d", "d"]))
    assert "'d' (2 rows), 'a' (1 row), 'b' (1 row), 'c' (1 row)." in capsys.readouterr().err
    with pytest.raises(InputError, match=r"holds 'Y' .*'N' .*held 'no', 'sì'"):
        chances(model, new.assign(fumatore=["Y", "N"]))


@pytest.mark.parametrize(
    ("word", "page"),
    [("sì", "cp1252"), ("żółty", "cp1250"), ("да", "cp1251"), ("hayır", "cp1254"), ("男", "gbk")],
)
def test_one_word_in_a_code_page_is_read_by_a_model_of_unicode(tmp_path, word, page):
    (path := tmp_path / "new.csv").write_text(f"age;answer\n60;{word}\n40;no\n", page)
    trained = Trained([Column("answer", ["no", word])], Written(["utf-8"]))
    assert read_table(path, encoding=trained.encoding).column("answer") == [word, "no"]


def test_letters_that_were_guessed_wrongly_in_training_stop_a_prediction(write):
    trained = Trained([Column("answer", ["forse", "no", "sě"])], Written(["cp1250"]))
    path = write("new.csv", [["age", "answer"], [60, "sì"], [40, "no"]])
    with pytest.raises(InputError, match=r"holds 'sì'.*If letters look wrong"):
        trained.read(read_table(path, encoding=trained.encoding))


@pytest.mark.slow
def test_value_labels_read_as_in_training_whichever_codes_the_new_rows_hold(tmp_path):
    def sav(name, frame):
        labels = {"pain": {0: "none", 10: "worst", 99: "refused"}, "sex": {1: "m", 2: "f"}}
        pyreadstat.write_sav(frame, tmp_path / name, variable_value_labels=labels)
        return tmp_path / name

    rows = people()[["bmi", "label"]].assign(pain=np.arange(120) % 11.0, sex=[1.0, 2.0] * 60)
    model = trained_on(sav("a.sav", rows))
    new = rows[:3].assign(pain=[10.0, 0.0, 99.0])
    right = chances(model, new.assign(pain=[10, 0, None], sex=["m", "f", "m"]))
    assert chances(model, sav("new.sav", new)) == right
    assert chances(model, plain(new, tmp_path / "codes.csv")) == right


def test_an_array_with_a_further_column_is_refused(tmp_path, capsys):
    x = np.column_stack([people()[["ef", "bmi"]], np.full(120, np.nan)])  # the last is left out
    np.savez(tmp_path / "a.npz", x=x, y=people().label.to_numpy(str))
    model = trained_on(tmp_path / "a.npz")
    assert chances(model, x) == chances(model, x[:, :2])
    assert "x has" not in capsys.readouterr().err
    with pytest.raises(InputError, match="x has 4 columns, and in training it had 3"):
        chances(model, np.column_stack([np.arange(120), x]))


@pytest.mark.slow
def test_a_range_makes_numbers_of_a_scale_whose_steps_all_have_labels(tmp_path, load):
    rows = people()[["label"]].assign(pain=np.arange(120) % 3 + 1.0)
    labels = {"pain": {1: "mild", 2: "bad", 3: "worst"}}
    pyreadstat.write_sav(rows, tmp_path / "a.sav", variable_value_labels=labels)
    data = load(tmp_path / "a.sav", ranges=["pain=1..3"])
    assert data.every_row()[:, 0].tolist() == rows.pain.tolist()


@pytest.mark.slow
def test_one_row_changes_nothing_that_a_private_model_remembers(tmp_path):
    def written(row, **keys):
        rows = people().assign(fumatore=["yes", "no"] * 60, bmi=25, ef=np.arange(120) % 2)
        text = rows.to_csv(index=False, sep=";") + row
        (path := tmp_path / "a.csv").write_text(text, "cp1252")
        return load_dataset(settings_of(BAYES | {"data.path": str(path)} | keys)).written

    telling = "50%;25,5;900;sì;ill\n"
    assert written(telling).keys() == {"encodings", "mark", "units"}
    assert written(telling, **PRIVATE) == written("", **PRIVATE) == {}
    assert written(telling, **PRIVATE, **{"data.encoding": "cp1252"}) == {"encodings": ["cp1252"]}


@pytest.mark.slow
def test_an_updates_rows_are_read_as_its_models_were(tmp_path):
    model = trained_on(plain(people(), tmp_path / "a.csv"))

    def update(path, **keys):
        study = {"start_from": str(model), "data.path": str(path), "data.clients": 2}
        return load_dataset(settings_of(with_start(BAYES | study | keys)))

    new = people(1)
    right = update(plain(new, tmp_path / "b.csv"))
    other = update(italian(percent(new), tmp_path / "c.csv"))
    np.testing.assert_array_equal(other.every_row(), right.every_row())
    assert "units" not in other.written
    new.loc[:2, "fumatore"] = "pipa"
    assert "'pipa' (3 rows)" in " ".join(update(plain(new, tmp_path / "d.csv")).notes)
    months = plain(new.assign(ef=new.ef * 12), tmp_path / "e.csv")
    with pytest.raises(InputError, match=r"'ef' is about .*data.as_is = \[\"ef\"\]"):
        update(months)
    assert update(months, **{"data.as_is": ["ef"]}).every_row()[:, 0].max() > 800


@pytest.mark.slow
@pytest.mark.parametrize("stated", [None, "cp1252", ["bari=cp1252"], ["utf-8", "bari.csv=cp1252"]])
def test_sites_that_save_differently_are_read_alike(tmp_path, load, stated):
    bari, roma = people(1).assign(bmi=25), people(2)
    italian(percent(bari), tmp_path / "sites/bari.csv")
    italian(roma, tmp_path / "sites/roma.csv", "utf-8")
    plain(bari, tmp_path / "clean/bari.csv"), plain(roma, tmp_path / "clean/roma.csv")
    table, _ = read_tables(tmp_path / "sites", DataSettings(encoding=stated))
    assert table.rows == read_tables(tmp_path / "clean", DataSettings())[0].rows
    assert not table.units


def test_an_encoding_can_be_given_for_one_site(tmp_path, load):
    for site, word, page in (("brno", "žena", "cp852"), ("bari", "sì", "cp850")):
        italian(people().replace("sì", word), tmp_path / f"sites/{site}.csv", page)
    table, _ = read_tables(tmp_path / "sites", DataSettings(encoding=["cp850", "Brno=cp852"]))
    assert set(table.column("fumatore")) == {"no", "sì", "žena"}
    for entries, fault in (
        (["brn=cp852"], "Did you mean 'brno'"),
        (["cp850", "cp852"], "one name"),
    ):
        with pytest.raises(InputError, match=fault):
            load(tmp_path / "sites", encoding=entries, as_is=["fumatore"])


def test_sites_in_other_currencies_are_refused(tmp_path):
    for site, sign in (("bari", "€"), ("york", "£")):
        plain(
            people().assign(cost=lambda f, sign=sign: sign + f.cost.astype(str)),
            tmp_path / f"{site}.csv",
        )
    with pytest.raises(InputError, match=r"york.csv: the column 'cost' is in £, and in the other"):
        read_tables(tmp_path, DataSettings())
    assert len(read_tables(tmp_path, DataSettings(as_is=["cost"]))[0]) == 240

import random
import statistics

import numpy as np
import pytest
from data_fixtures import table_of
from hypothesis import given
from hypothesis import strategies as st
from runs import run

import flsuite
from flclassificationdata.errors import InputError
from flclassificationdata.features.columns import Column, MixedColumns
from flclassificationdata.readers.tables import read_table


def with_column(rows, name, cell):
    return [[*rows[0], name], *([*row, cell(n)] for n, row in enumerate(rows[1:]))]


def test_categories_and_fill_values_come_from_training_rows(write, patients, load):
    rows = with_column(patients, "row", lambda n: n + 0.5)  # tells which row is which
    data = load(write("a.csv", rows), site="clinic", columns=["smoker", "weight", "row"])
    train = [int(n) for site in data.sites for n in data.train(site).x[:, -1]]
    median = statistics.median(w for n in train if (w := rows[n + 1][3]) != "")
    assert data.schema.columns == (
        *("smoker = gave up", "smoker = no", "smoker = yes"),
        *("weight", "weight is empty", "row"),
    )
    expected = [
        [*(smoker == c for c in ("gave up", "no", "yes")), weight or median, weight == "", n]
        for _, _, smoker, weight, _, n in rows[1:]
    ]
    np.testing.assert_allclose(data.every_row(), expected, rtol=1e-6)
    assert all(word in " ".join(data.learned_from_rows) for word in ("categories", "medians"))

    rows[int(data.test("north").x[0, -1]) + 1][2:4] = ["pipe", 130]
    other = load(write("b.csv", rows), site="clinic", columns=["smoker", "weight", "row"])
    assert other.encoder == data.encoder
    assert other.test("north").x[0, :3].tolist() == [0, 0, 0]


@pytest.mark.parametrize("seed", range(3))
def test_spaces_and_letter_case_change_nothing(write, patients, load, contents, seed):
    chance = random.Random(seed)

    def untidy(cell):
        text = chance.choice([str.upper, str.title, str.lower])(str(cell))
        return " " * chance.randrange(3) + text.replace(" ", "  ") + " " * chance.randrange(3)

    messy = load(write("messy.csv", [list(map(untidy, row)) for row in patients]), site="clinic")
    clean = load(write("clean.csv", patients), site="clinic")
    assert contents(messy) == contents(clean)
    assert [name.lower() for name in messy.schema.classes] == ["ill", "well"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "cell", "why"),
    [
        ("patient_id", lambda n: 7 * n + 3, "an id"),
        ("entry", lambda n: n + 1, "an id"),
        ("code", lambda n: f"P-{n}", "ids or free text"),
        ("remark", lambda n: f"seen {n} times before", "ids or free text"),
        ("seen", lambda n: f"2024-01-{n % 9 + 1:02}", "dates"),
        ("seen", lambda n: f"{n % 9 + 1} March 2024", "dates"),
        ("seen", lambda n: 20240101 + n % 9, "dates"),
        ("spare", lambda n: "NA" if n % 2 else "", "is empty"),
    ],
)
def test_a_column_that_is_no_feature_is_left_out_with_a_note(
    write, patients, load, name, cell, why
):
    data = load(write("a.csv", with_column(patients, name, cell)))
    assert data.schema == load(write("b.csv", patients)).schema
    assert any(f"'{name}' is left out" in note and why in note for note in data.notes)


def test_rows_without_label_or_site_are_counted_and_numbers_are_labels(write, patients, load):
    rows = [patients[0], *([*row[:4], 10 if row[4] == "ill" else "2.0"] for row in patients[1:])]
    rows[5][4], rows[6][4], rows[7][0] = "", "NA", " "
    data = load(write("a.csv", rows), site="clinic")
    assert (data.dropped, data.schema.classes) == ({"no label": 2, "no site": 1}, ("2", "10"))
    assert len(data.every_row()) == 177


@pytest.mark.parametrize(
    ("cell", "keys", "message"),
    [
        (lambda n: "many" if n == 3 else n % 9, {}, "row 5: the column 'x' holds 'many'.*categor"),
        (lambda n: 1e39 if n == 3 else 0.5, {}, "row 5: the column 'x'.*finite"),
        (lambda n: n % 20 / 8, {"label": "x"}, "continuous"),
        (lambda n: "a", {"label": "x"}, "needs two"),
        (lambda n: f"P{n}", {"columns": ["x"]}, "'x' looks like ids.*Remove"),
        (lambda n: n % 3, {"categories": ["x=0", "x=1"]}, "row 4.*'2'.*data.categories"),
        (lambda n: 1, {"label": "lable"}, "Did you mean 'label'"),
        (lambda n: 1, {"columns": ["label"]}, "holds the labels"),
        (lambda n: 1, {"fill": ["x=much"]}, "finite number, not 'much'"),
        (lambda n: 1, {"categories": ["y=1"]}, "'y=1' is not COLUMN=VALUE"),
    ],
)
def test_an_ambiguous_table_is_refused(write, patients, load, cell, keys, message):
    with pytest.raises(InputError, match=message):
        load(write("a.csv", with_column(patients, "x", cell)), **keys)


@given(
    st.lists(
        st.tuples(
            st.sampled_from([None, "?", 0, -2.5, 7]),
            st.sampled_from([None, "a b", "A  B", "1.50", 1.5, "new"]),
        )
    )
)
def test_any_gap_or_unknown_category_gets_features(rows):
    encoder = MixedColumns((Column("n", fill=3.0, marks_gaps=True), Column("c", ["a b", "1.5"])))
    table = table_of("t.csv", ["N", "C"], list(map(list, rows)), list(range(len(rows))))
    expected = [
        [3 if n in (None, "?") else n, n in (None, "?"), c in ("a b", "A  B"), c in ("1.50", 1.5)]
        for n, c in rows
    ]
    assert MixedColumns.load(encoder.state()[0]).encode(table).tolist() == expected


@pytest.mark.slow
@pytest.mark.parametrize("model", ["logistic", "naive-bayes", "forest"])
@pytest.mark.parametrize("keys", [{}, {"secagg": True}, {"privacy.epsilon": 30.0}], ids=str)
def test_every_classifier_learns_and_its_file_predicts(tmp_path, write, patients, model, keys):
    path = write("a.csv", patients)
    study = {"data.path": str(path), "data.site": "clinic", "model.name": model}
    study |= {"logistic": {"rounds": 10}, "forest": {"model.trees": 10, "model.depth": 4}}.get(
        model, {}
    )
    private = "privacy.epsilon" in keys
    record, folder = run(tmp_path, study | keys | ({"privacy.repeatable": True} if private else {}))
    assert record.scores.accuracy > (0.6 if private else 0.75)
    assert ("smoker = (other)" in record.data.columns) == private
    path.unlink()
    new = write("new.csv", [[" Weight", "AGE", "smoker"], ["", 79, "YES"], ["n/a", 21, "pipe"]])
    answers = [row["label"] for row in flsuite.predict(folder, new)]
    assert answers == ["ill", "well"]


def test_a_listed_word_among_numbers_is_no_gap(write, load):
    words = ["none", "1", "2"]
    path = write(
        "t.csv", [["doses", "label"], *([words[(n + 1) % 3], words[n // 20]] for n in range(60))]
    )
    data = load(path, classes=words, categories=[f"doses={word}" for word in words])
    assert not data.dropped
    np.testing.assert_array_equal(data.every_row(), np.eye(3)[np.arange(1, 61) % 3])
    np.testing.assert_array_equal(data.encoder.encode(read_table(path)), data.every_row())
    assert load(path).dropped == {"no label": 20}


def test_a_study_may_spell_a_site_in_another_case(write, patients, load):
    assert load(write("t.csv", patients), site="clinic", sites=["North"]).trainers == ["north"]

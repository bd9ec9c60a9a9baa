import nbformat
import numpy as np
import pandas as pd
import pytest
from nbclient import NotebookClient
from runs import run

import flsuite
from flclassificationdata.readers.tables import read_table
from flclassificationdata.readers.tables.frames import as_csv, read_frame, save_table

QUICK = {"model": "naive-bayes", "overrides": {"seeds": range(1)}}


@pytest.fixture
def frame():
    rng, n = np.random.default_rng(0), 120
    age = rng.integers(20, 80, n)
    columns = {
        "clinic": pd.Categorical(rng.choice(["north", "south"], n), ["south", "north", "none"]),
        "age": pd.array(np.where(np.arange(n) % 9, age, None), "Int64"),
        "smoker": pd.array(rng.choice([True, False, None], n), "boolean"),
        7: rng.normal(size=n).astype(np.float32),
        "mixed": np.array([1, "2.5", None, "n/a"] * (n // 4), object),
        "code": np.array(["007", 'a,"b"\nc', None] * (n // 3), object),
        "seen": pd.date_range("2020-01-01", periods=n, tz="UTC"),
        "ill": age > 55,
    }
    return pd.DataFrame(columns).set_axis(rng.permutation(n) // 2)


def test_a_frame_is_read_as_its_csv(frame, tmp_path):
    frame.to_csv(tmp_path / "a.csv", index=False)
    ours, theirs = read_frame(frame), read_table(tmp_path / "a.csv")
    assert (ours.columns, ours.rows) == (theirs.columns, theirs.rows)
    assert read_frame(frame.set_index("clinic")).rows == theirs.rows
    assert read_frame(frame.set_index("clinic", drop=False)).rows == theirs.rows


@pytest.mark.parametrize("names", [[0, 1, 2], [400.5, 401.5, "y"], [1, 2, 3], [("a", "x"), "b", 0]])
def test_names_need_not_be_text(names, tmp_path):
    frame = pd.DataFrame(np.arange(12).reshape(4, 3) + 0.5, columns=pd.Index(names, object))
    content, header = as_csv(frame)
    saved = read_table(save_table(content, tmp_path)[0], header=header)
    assert (saved.columns, saved.rows) == (read_frame(frame).columns, frame.to_numpy().tolist())


def test_a_saved_frame_replaces_no_file(tmp_path):
    first, _ = save_table(b"a\n1\n", tmp_path)
    assert save_table(b"a\n1\n", tmp_path) == (first, False)
    first.write_bytes(b"edited")
    others = {save_table(content, tmp_path)[0] for content in (b"a\n1\n", b"a\n2\n")}
    assert (len(others - {first}), first.read_bytes()) == (2, b"edited")


@pytest.mark.slow
def test_a_frame_gives_the_results_of_its_csv(frame, tmp_path):
    rows = flsuite.compare(frame, tmp_path / "out", label="ill", site="clinic", **QUICK)
    frame.to_csv(path := tmp_path / "a.csv", index=False)
    study = {"data": {"path": path, "label": "ill", "site": "clinic"}, "model.name": "naive-bayes"}
    theirs = flsuite.run(study, tmp_path / "other", as_frame=True)
    (ours,) = (row for row in rows if row["arm"] == "federated")
    assert (list(ours), ours["auc"]) == (list(theirs.columns), theirs.auc.item())

    model = tmp_path / "out" / ours["model_path"]
    answers = flsuite.predict(model, frame, probabilities=True, keep=[7, "age"], as_frame=True)
    by_file = flsuite.predict(model, path, probabilities=True)
    assert list(answers.p_True) == [row["p_True"] for row in by_file]
    assert answers.age.equals(frame.age)
    assert answers["7"].equals(frame[7])


def test_an_empty_row_keeps_its_place(frame, tmp_path, capsys):
    frame[["age", "ill"]].to_csv(path := tmp_path / "a.csv", index=False)
    model = run(
        tmp_path, {"data.path": str(path), "data.label": "ill", "model.name": "naive-bayes"}
    )
    rows = flsuite.predict(model[1], pd.DataFrame({"age": [79, None, 20]}, index=list("abc")))
    assert [row["source"] for row in rows] == ["a", "b", "c"]
    assert (rows[0]["label"], rows[2]["label"]) == ("True", "False")
    assert "1 row empty" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.drop(columns="ill"), "no column 'ill'"),
        (lambda frame: frame.rename(columns={"code": "Age"}), "both named"),
        (lambda frame: frame.iloc[:0], "is empty"),
        (lambda frame: frame.age, "not a Series"),
        (lambda frame: [frame, frame], "one frame"),
    ],
)
def test_a_bad_frame_saves_nothing(frame, tmp_path, change, message):
    with pytest.raises(flsuite.InputError, match=message):
        flsuite.compare(change(frame), tmp_path / "out", label="ill", **QUICK)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_notebook_shows_only_plain_lines(frame, tmp_path):
    frame.to_pickle(tmp_path / "frame.pickle")
    code = f"""
import flsuite, pandas
frame = pandas.read_pickle("frame.pickle")
rows = flsuite.compare(frame, "out", label="ill", site="clinic", **{QUICK})
answers = flsuite.predict("out/" + rows[-2]["model_path"], frame, as_frame=True)
"""
    book = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    NotebookClient(book, resources={"metadata": {"path": tmp_path}}).execute()
    assert {output.output_type for output in book.cells[0].outputs} == {"stream"}
    text = "".join(output.text for output in book.cells[0].outputs)
    assert "federated, seed 0: AUC" in text
    assert [mark for mark in ("\x1b", ".py:", "INFO", "\n\n") if mark in text] == []

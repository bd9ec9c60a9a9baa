"""`predict` answers a block at a time, and judges a column by all of its rows."""

import io

import numpy as np
import pandas as pd
import pytest
from runs import run

from flclassificationdata.readers.tables import content
from flsuite.cli.parser import main
from flsuite.system.files import csv_output

ROWS = 900


def patients(rows):
    random = np.random.default_rng(rows)
    age, smoker = random.integers(20, 80, rows), random.choice(["no", "yes"], rows)
    label = np.where(age + 10 * (smoker == "yes") + random.normal(0, 15, rows) > 55, "ill", "well")
    ids = [f"{n:05}" for n in range(rows)]
    return pd.DataFrame({"id": ids, "age": age, "smoker": smoker, "label": label})


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    patients(200).to_csv((folder := tmp_path_factory.mktemp("streamed")) / "a.csv", index=False)
    return run(folder, {"data.path": str(folder / "a.csv"), "model.name": "naive-bayes"})[1]


@pytest.fixture
def predict(model, tmp_path, capsys, monkeypatch):
    """The status, standard output and standard error: at one go, and then in small blocks."""

    def both(table):
        table.to_csv(path := tmp_path / "new.csv", index=False)
        for _ in range(2):
            capsys.readouterr()
            yield main(["predict", str(model), str(path), "--keep", "id"]), *capsys.readouterr()
            monkeypatch.setattr(content, "CHUNK_BYTES", 1000)
            monkeypatch.setattr(csv_output, "_HELD", 1000)

    return both


def test_blocks_give_the_same_answers_notes_and_warnings(predict):
    table = patients(ROWS).astype({"age": object})
    table.loc[[5, 500, 800], "age"] = -99, 5000, -99
    table.loc[[7, 700], "smoker"] = "former"
    table.loc[[300, 600], ["age", "smoker"]] = None
    whole, streamed = predict(table)
    assert streamed == whole
    assert list(pd.read_csv(io.StringIO(whole[1]), dtype=str).id) == list(table.id)
    for said in ("'-99' (2 rows)", "'former' (2 rows)", "2 rows empty", "5000 in row 502"):
        assert said in whole[2]


def test_first_rows_that_are_unlike_the_rest_stop_nothing(predict):
    table = patients(ROWS)
    table.loc[:200, "smoker"] = "former"
    whole, streamed = predict(table)
    assert (streamed, whole[0]) == (whole, 0)


@pytest.mark.parametrize(("column", "cells"), [("age", 20_000), ("smoker", "Y")])
def test_a_column_that_differs_throughout_stops_before_any_answer(predict, column, cells):
    whole, streamed = predict(patients(ROWS).assign(**{column: cells}))
    assert streamed == whole
    assert whole[:2] == (2, "")
    assert f"the column '{column}'" in whole[2]


def test_a_late_stop_leaves_no_readable_table(predict):
    table = patients(ROWS)
    table.loc[300:, "age"] *= 365
    whole, (status, out, err) = predict(table)
    assert (status, err) == (2, whole[2])
    assert out.startswith("source,label,confidence,id\n")
    with pytest.raises(pd.errors.ParserError):
        pd.read_csv(io.StringIO(out))


def test_until_its_end_the_output_stops_within_a_row(monkeypatch):
    monkeypatch.setattr(csv_output, "_HELD", 10)
    file, seen = io.StringIO(), []

    def blocks():
        for number in range(3):
            yield {"source": [f"a{number}", "=b"], "confidence": [0.5, 0.25]}
            seen.append(file.getvalue())

    csv_output.write_predictions(blocks(), file)
    assert all(text.endswith("\n'") for text in seen)
    rows = "".join(f"a{number},0.500000\n'=b,0.250000\n" for number in range(3))
    assert file.getvalue() == f"source,confidence\n{rows}"

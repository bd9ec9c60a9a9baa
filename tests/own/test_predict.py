import csv
import io
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from party_fixtures import study_of, write_parties
from promises.stored import restore
from runs import run
from sklearn.datasets import load_breast_cancer

import flsuite
from flclassificationdata.features.columns import Column
from flclassificationdata.features.trained import Trained
from flclassificationdata.readers.tables import read_table
from flsuite.cli.parser import main
from flsuite.prediction.warnings import TableWarnings
from flsuite.store.saved_model import ModelFile
from flsuite.system.files.npz import write_archive

HEAD = ["age", "smoker", "weight"]
PRIVATE = {"privacy.epsilon": 50.0, "privacy.repeatable": True}
SMALL = {"logistic": {"rounds": 5}, "forest": {"model.trees": 10}, "naive-bayes": {}}


@pytest.fixture
def train(tmp_path, write, patients):
    def make(model="naive-bayes", rows=patients, **keys):
        study = {"data.path": str(write("a.csv", rows)), "data.site": "clinic"}
        return run(tmp_path, study | {"model.name": model} | SMALL[model] | keys)[1]

    return make


@pytest.fixture
def command(capsys, monkeypatch):
    """The rows that `flsuite predict` prints, and the lines on standard error."""

    def predict(*arguments, stdin=b"", status=0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        capsys.readouterr()
        assert main(["predict", *map(str, arguments)]) == status
        out, err = capsys.readouterr()
        return list(csv.DictReader(io.StringIO(out))), err.splitlines()

    return predict


def test_columns_come_when_asked_and_kept_cells_as_written(train, write, command):
    ids, sums = ["007", "1.10", "1e3", ""], ["=1+1", "-1,5", "@a", "x"]
    rows = [[i, s, "70.50", "no", 80, "ill"] for i, s in zip(ids, sums, strict=True)]
    model, new = train(), write("new.csv", [["id", "=sum", *HEAD, "label"], *rows])
    assert list(command(model, new)[0][0]) == ["source", "label", "confidence"]
    kept = [f"--keep={name}" for name in ("id", "=sum", "age", "label")]
    rows, said = command(model, new, "--probabilities", *kept)
    assert list(rows[0])[3:] == ["p_ill", "p_well", "id", "'=sum", "age", "input_label"]
    assert [row["id"] for row in rows] == ids
    assert [row["'=sum"] for row in rows] == ["'=1+1", "-1,5", "'@a", "x"]
    assert (rows[0]["age"], rows[0]["confidence"], said) == ("70.50", rows[0]["p_ill"], [])
    assert float(rows[0]["p_ill"]) + float(rows[0]["p_well"]) == pytest.approx(1, abs=2e-6)
    assert "Did you mean 'age'" in command(model, new, "--keep", "agee", status=2)[1][0]


@pytest.mark.parametrize("positive", ["ill", "well"])
def test_a_probability_at_the_threshold_is_positive(train, tmp_path, positive):
    model, path = train(**{"data.positive": positive}), tmp_path / "a.csv"
    chances = [row[f"p_{positive}"] for row in flsuite.predict(model, path, probabilities=True)]
    for threshold in (0, sorted(chances)[60], 1):
        rows = flsuite.predict(model, path, threshold=threshold, probabilities=True)
        assert [row["label"] == positive for row in rows] == [p >= threshold for p in chances]
        assert all(row["confidence"] == row[f"p_{row['label']}"] for row in rows)
    with pytest.raises(flsuite.InputError, match="from 0 to 1"):
        flsuite.predict(model, path, threshold=50)


def test_a_model_of_the_release_takes_its_positive_class_from_its_run(tmp_path, command):
    (folder,) = restore("results", tmp_path).glob("runs/logistic-federated-*")
    load_breast_cancer(as_frame=True).data.to_csv(new := tmp_path / "new.csv", index=False)
    (positive,) = {row["label"] for row in command(folder, new, "--threshold", 0)[0]}
    assert positive == "malignant"  # the rarer
    alone = shutil.copy(folder / "model.npz", tmp_path)
    assert "add --positive" in command(alone, new, "--threshold", 0, status=2)[1][-1]
    rows, _ = command(alone, new, "--threshold", 0, "--positive", positive)
    assert {row["label"] for row in rows} == {positive}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["experiment", "private", "without ranges"])
@pytest.mark.parametrize("model", SMALL)
def test_odd_rows_are_named_and_usual_ones_are_not(train, write, command, tmp_path, model, kind):
    folder = train(model, **PRIVATE if kind == "private" else {})
    file = ModelFile.read(folder)
    assert (file.header["ranges"] is None) == (kind == "private")
    if kind == "without ranges":  # as from real sites
        write_archive(file.path, file.header | {"ranges": None}, file.arrays)
    (folder / "run.json").unlink()
    assert command(folder, tmp_path / "a.csv")[1] == []

    odd = [["a", "", "", ""], ["b", 550, "no", 70], ["c", 40, "pipe", 70], ["d", 40, "no", ""]]
    rows, (unknown, empty, *far) = command(folder, write("odd.csv", [["id", *HEAD], *odd]))
    assert len(rows) == 4
    assert "1 row empty in all of the model's columns: row 2." in empty
    taken = "(other)" if kind == "private" else "empty"
    assert f"unknown values of 'smoker' count as {taken}: 'pipe' (1 row)." in unknown
    assert len(far) == (kind != "private")  # whose ranges noise has chosen
    assert all("1 row far outside the training data: 'age' is 550 in row 3" in line for line in far)
    coded = write("coded.csv", [HEAD, *[[40, n % 2, 70] for n in range(99)]])
    (said,) = command(folder, coded, status=2)[1]
    assert "'smoker' holds '0' (50 rows), '1' (49 rows), and in training it held 'gave" in said
    assert len(command(folder, coded, "--as-is", "smoker")[0]) == 99


def test_missing_codes_are_no_unknown_categories_and_rare_codes_stop_nothing(write):
    icd = Column("icd", [f"A{n}" for n in range(50)], has_other=True)
    trained = Trained([icd, Column("smoker", ["no", "yes"], missing=["9"])])

    def said(codes):
        table = read_table(write("new.csv", [["icd", "smoker"], *codes]))
        return list(TableWarnings(trained).add(trained.read(table)))

    assert said([["A1", "no"], ["A2", 9]]) == []
    assert said([["Z9", "no"], ["Z8", "no"]] * 15) == [
        "unknown values of 'icd' count as (other): 'Z9' (15 rows), 'Z8' (15 rows)"
    ]


def test_a_useless_model_says_so(train, patients, command, tmp_path):
    noise = [[*row[:4], "ill" if n % 11 == 0 else "well"] for n, row in enumerate(patients[1:])]
    model = train("logistic", [patients[0], *noise], strategy="fedavg")
    rare, said = command(model, tmp_path / "a.csv")[1]
    assert "'ill' is rare" in rare
    assert "no better than always answering the commonest class" in said


def test_standard_input_is_a_table_a_mail_or_an_mbox(train, tmp_path, write, mails, command):
    model, path = train(), tmp_path / "a.csv"
    piped = command(model, "-", stdin=path.read_bytes())[0]
    assert [row["confidence"] for row in piped] == [
        r["confidence"] for r in command(model, path)[0]
    ]
    assert piped[0]["source"] == "stdin:2"
    assert command(model, "-", stdin=b"a,b\n1,2\n", status=2)[1][0].startswith(
        "flsuite: stdin lacks"
    )

    for label in ("ham", "spam"):
        write(f"mail/{label}", mails(label, 25))
    model = run(tmp_path, {"data.path": str(tmp_path / "mail"), "model.name": "naive-bayes"})[1]
    ham, spam = b"Subject: agenda\n\nmeeting budget\n", b"Subject: prize\n\nwinner pills\n"
    mbox = b"".join(b"From a@b Thu Jan  1 00:00:00 2004\n" + raw + b"\n" for raw in (ham, spam))
    for content in (mbox, b"id,text\n1,meeting budget\n2,winner pills\n"):
        assert [row["label"] for row in command(model, "-", stdin=content)[0]] == ["ham", "spam"]
    (row,), _ = command(model, "-", "--keep", "subject", stdin=spam)
    assert (row["source"], row["label"], row["subject"]) == ("stdin", "spam", "prize")
    assert "1 mail unlike" in command(model, "-", stdin=b"From: a@b\nSubject:\n\n\n")[1][-1]


def test_new_files_are_read_as_those_in_training_were(train, patients, write, capsys):
    keys = {"data.header": patients[0], "data.label": "label", "data.missing": ["weight=-999"]}
    model, rows = train(rows=patients[1:], **keys), patients[1:30]
    expected = flsuite.predict(model, write("named.csv", [HEAD, *(row[1:4] for row in rows)]))
    coded = [[*row[:3], row[3] or -999, row[4]] for row in rows]
    for columns in (slice(5), slice(4), slice(1, 4)):
        answers = flsuite.predict(model, write("new.csv", [row[columns] for row in coded]))
        assert [row["confidence"] for row in answers] == [row["confidence"] for row in expected]
    assert "Warning" not in capsys.readouterr().err


@pytest.mark.slow
def test_a_vertical_model_takes_the_same_options_and_frames(tmp_path, command, capsys):
    paths = write_parties(tmp_path, partners=1)[0]
    model = run(tmp_path, study_of(paths), mode="central")[1]
    rows, _ = command(model, *paths, "--probabilities", "--keep", "bank_a", "--threshold", 0)
    bank, shop = (pd.read_csv(path) for path in paths)
    assert [row["bank_a"] for row in rows] == list(
        pd.read_csv(paths[0], dtype=str).bank_a.fillna("")
    )
    assert len({row["label"] for row in rows}) == 1

    bank = bank.set_index("id")
    frame = flsuite.predict(model, bank, shop, probabilities=True, keep="outcome", as_frame=True)
    assert frame.outcome.equals(bank.outcome)
    np.testing.assert_allclose(frame["p_class-1"], [float(r["p_class-1"]) for r in rows], atol=1e-6)
    with pytest.raises(flsuite.InputError, match="frame 2: the column 'shop_a' is about"):
        flsuite.predict(model, bank, shop := shop.assign(shop_a=shop.shop_a + 100))
    flsuite.predict(model, bank, shop, as_is="shop_a")
    assert "frame 2: " in capsys.readouterr().err.partition("far outside")[0]

import csv
import io
import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from mailbox_fixtures import made_up_text
from runs import BAYES, LSTM, run
from sklearn.datasets import load_digits

import flsuite as api
from flsuite.cli.parser import main
from flsuite.experiments import demo_data
from flsuite.store import saved_model
from flsuite.store.results import exclusive

STUDY = 'seeds = [0]\ndata.name = "digits"\ndata.clients = 2\nmodel.name = "naive-bayes"\n'


@pytest.fixture
def flsuite(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "study.toml").write_text(STUDY)
    return lambda *arguments: (main(list(map(str, arguments))), *capsys.readouterr())


def summary(folder):
    return list(csv.DictReader(io.StringIO((folder / "summary.csv").read_text("utf-8-sig"))))


@pytest.mark.slow
def test_help_and_planning_load_neither_torch_nor_flower(tmp_path, tiny_enron):
    (tmp_path / "s.toml").write_text('data.name = "enron"\nmodel.name = "lstm"')
    script = f"""
import contextlib, sys, flsuite, fl_lstm, fl_naivebayes, flclassificationdata
from flsuite.cli.parser import main
with contextlib.suppress(SystemExit):
    main(["--help"])
assert main(["run", {str(tmp_path / "s.toml")!r}, "--dry-run"]) == 0
sys.exit(sorted({{"torch", "flwr"}} & set(sys.modules)) or 0)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "to do" in done.stdout


@pytest.mark.slow
def test_the_demo_reaches_a_verdict_in_one_screen(flsuite, tmp_path, monkeypatch):
    keys = {"seeds": [0, 1, 2, 3, 4], "data.folds": 5, "private*:rounds": 2}  # to be quick
    monkeypatch.setattr(demo_data, "KEYS", demo_data.KEYS | keys)
    status, out, err = flsuite("demo", "--cores", "1")
    assert status == 0
    assert out.strip().startswith("Join: ")
    assert re.search(r"^village .* gains", out, re.MULTILINE)
    assert "The cost of privacy in AUC is" in out
    assert "made-up" in err
    assert len(out.splitlines()) <= 24
    assert max(map(len, (out + err).splitlines())) <= 80
    command = re.search("flsuite (predict .*)", out)[1]
    (table,) = tmp_path.glob("flsuite-results/demo/made-up*.csv")
    status, out, _ = flsuite(*command.replace("INPUT", str(table)).split())
    assert (status, len(out.splitlines())) == (0, 2_401)


@pytest.mark.slow
def test_only_what_is_missing_runs_again(flsuite, tmp_path):
    out = tmp_path / "flsuite-results" / "study"
    assert flsuite("run", "study.toml")[0] == 0
    (first,) = out.glob("runs/*/run.json")
    stamp = first.stat().st_mtime_ns

    (tmp_path / "study.toml").write_text(STUDY + '[[arms]]\nname = "renamed"')
    assert flsuite("run", "study.toml", "--set", "seeds=[0, 1]")[0] == 0
    assert first.stat().st_mtime_ns == stamp
    assert [(row["arm"], row["seed"]) for row in summary(out)] == [("renamed", s) for s in "01"]

    before = (out / "summary.csv").read_bytes()
    (out / "summary.csv").unlink()
    (out / "report.html").unlink()
    assert flsuite("report", out)[0] == 0
    assert (out / "summary.csv").read_bytes() == before
    assert (out / "report.html").exists()

    assert flsuite("report", out, "--sd")[0] == 0
    sd = np.std([100 * float(row["f1"]) for row in summary(out)], ddof=1)
    assert rf"$\pm$ {sd:.2f} &" in (out / "table.tex").read_text("utf-8")


@pytest.mark.slow
def test_a_run_that_dies_is_failed_and_is_tried_again(flsuite, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import os; os._exit(9)")
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(tmp_path))
        status, _, err = flsuite("run", "study.toml", "--out", "out")
    assert status == 1
    assert "status 9" in err
    (row,) = summary(tmp_path / "out")
    assert (row["status"], row["f1"], row["model_path"]) == ("failed", "", "")
    assert flsuite("run", "study.toml", "--out", "out")[0] == 0
    assert summary(tmp_path / "out")[0]["status"] == "complete"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "absent.toml"], "absent.toml"),
        (["run", "study.toml", "--set", "rounds"], "KEY=VALUE"),
        (["run", "study.toml", "--set", "rouns=1"], "did you mean 'rounds'"),
        (["run", "study.toml", "--set", "data.name=enron"], "flsuite data fetch enron"),
        (["run", "study.toml", "--out", "study.toml"], "cannot write to study.toml"),
        (["report", "."], "holds no runs"),
        (["predict", "study.toml", "study.toml"], "not a flsuite model"),
        (["predict", "absent.npz", "study.toml"], "cannot read absent.npz"),
        (["data", "show", "absent.csv"], "absent.csv"),
    ],
)
def test_bad_input_exits_2_before_any_work(flsuite, tmp_path, arguments, message):
    status, out, err = flsuite(*arguments)
    assert (status, out) == (2, "")
    assert message in err
    assert not list(tmp_path.rglob("run.json"))


def test_two_commands_do_not_share_a_folder(flsuite, tmp_path):
    with exclusive(tmp_path / "out"):
        status, _, err = flsuite("run", "study.toml", "--out", "out")
    assert status == 2
    assert "another flsuite command" in err


def test_predict_finds_a_tables_columns_by_name(flsuite, tmp_path):
    _, folder = run(tmp_path, BAYES)
    digits, model = load_digits(), saved_model.load(folder)
    with (tmp_path / "=rows.csv").open("w", newline="") as file:
        csv.writer(file).writerows([digits.feature_names[::-1], *digits.data[:50, ::-1]])
    status, out, _ = flsuite("predict", folder / "model.npz", "=rows.csv")
    rows = list(csv.DictReader(io.StringIO(out)))
    expected = model.classifier.predict(model.parameters, digits.data[:50])
    assert status == 0
    assert rows[0]["source"] == "'=rows.csv:2"
    assert [int(row["label"]) for row in rows] == expected.argmax(1).tolist()
    np.testing.assert_allclose(
        [float(r["confidence"]) for r in rows], np.exp(expected.max(1)), 1e-5
    )


@pytest.mark.parametrize("base", [LSTM, BAYES | {"data": {"name": "enron"}}])
def test_a_saved_model_needs_nothing_else(flsuite, tmp_path, tiny_enron, monkeypatch, base):
    shutil.copy(run(tmp_path, base)[1] / "model.npz", tmp_path / "alone.npz")
    for name in ("FLSUITE_DATA", "FLSUITE_CACHE"):
        monkeypatch.setenv(name, str(tmp_path / "nothing"))
    rng = np.random.default_rng(5)
    for name in ("ham", "spam"):
        subject, body = made_up_text(rng, spam=name == "spam")
        (tmp_path / f"{name}.eml").write_text(f"From: a@example.org\nSubject: {subject}\n\n{body}")
    (tmp_path / "empty.eml").touch()
    status, out, _ = flsuite("predict", "alone.npz", "ham.eml", "spam.eml", "empty.eml")
    rows = list(csv.DictReader(io.StringIO(out)))
    assert status == 0
    assert [row["source"] for row in rows] == ["ham.eml", "spam.eml", "empty.eml"]
    assert [row["label"] for row in rows[:2]] == ["ham", "spam"]


def test_a_model_from_a_later_release_is_refused_by_name(flsuite, tmp_path):
    arrays = dict(np.load(run(tmp_path, BAYES)[1] / "model.npz", allow_pickle=False))
    header = json.loads(arrays["header"].tobytes()) | {"format": saved_model.FORMAT + 1}
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez(tmp_path / "later.npz", **arrays)
    status, _, err = flsuite("predict", "later.npz", "study.toml")
    assert status == 2
    assert "upgrade flsuite" in err


@pytest.mark.slow
def test_the_python_api_runs_a_study_and_applies_its_model(tmp_path):
    (tmp_path / "study.toml").write_text(STUDY)
    (row,) = api.run(tmp_path / "study.toml", tmp_path / "out", overrides={"seeds": [4]})
    assert (row["status"], row["seed"]) == ("complete", 4)
    digits = load_digits()
    with (tmp_path / "rows.csv").open("w", newline="") as file:
        csv.writer(file).writerows([digits.feature_names, *digits.data[:2]])
    predictions = api.predict(tmp_path / "out" / row["model_path"], tmp_path / "rows.csv")
    assert [prediction["label"] for prediction in predictions] == ["0", "1"]
    with pytest.raises(api.InputError, match="did you mean 'rounds'"):
        api.run(tmp_path / "study.toml", tmp_path / "out", overrides={"round": 1})

"""rounds.csv, and what `flsuite report` adds for a paper."""

import csv

import pytest
from record_fixtures import arm, guarantee, record, results, store
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

from flsuite.cli.parser import main
from flsuite.report.outputs import event_files

HOSTILE = r"[1] 50% & \input{x}_ε"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    plain = [record([0.7, None, 0.9 + 0.02 * seed], seed=seed) for seed in (0, 1)]
    private = arm("private", [record(0.8, privacy=guarantee(2))], {"privacy.epsilon": 2})
    store(results(folder, arm(HOSTILE, plain), private))
    for _ in range(2):
        assert main(["report", str(folder), "--paper", "--tensorboard"]) == 0
    return folder


def rounds(folder):
    with (folder / "rounds.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_rounds_csv_has_each_scored_round(folder):
    rows = rounds(folder)
    assert list(rows[0])[:4] == ["run", "arm", "seed", "round"]
    assert [(row["seed"], row["round"], float(row["f1"])) for row in rows] == [
        *(("0", "1", 0.7), ("0", "3", 0.9), ("1", "1", 0.7), ("1", "3", 0.92), ("0", "1", 0.8))
    ]
    assert (rows[-1]["arm"], rows[-1]["privacy.epsilon"]) == ("private", "2")


@pytest.mark.slow
def test_the_table_has_the_scores_and_keeps_names_as_text(folder):
    table = (folder / "table.tex").read_text("utf-8")
    rows = [line.split(" & ") for line in table.splitlines() if line.endswith(r"\\")]
    assert len({len(row) for row in rows}) == 1
    assert rows[1][0] == r"{[}1{]} 50\% \& \textbackslash{}input\{x\}\_$\varepsilon$"
    assert rows[1][1:3] == ["--", "2"]
    assert rows[1][3] == "91.00 (78.29--100.00)"
    assert rows[2][:4] == ["private", "2", "1", "80.00"]


def test_the_figures_embed_truetype_fonts(folder):
    plots = {path.stem: path.read_bytes() for path in (folder / "figures").iterdir()}
    assert {"f1-by-round", "loss-by-round", "f1-by-epsilon", "confusion"} <= plots.keys()
    assert all(b"/FontFile2" in pdf and b"/Type3" not in pdf for pdf in plots.values())


def test_tensorboard_reads_each_round_once(folder):
    (path,) = (folder / "tensorboard" / rounds(folder)[0]["run"]).iterdir()
    values = [(e.step, v) for e in EventFileLoader(str(path)).Load() for v in e.summary.value]
    f1 = [(step, value.tensor.float_val[0]) for step, value in values if value.tag == "f1"]
    assert f1 == [(1, pytest.approx(0.7)), (3, pytest.approx(0.9))]


def test_a_missing_tensorboard_is_named(folder, monkeypatch, capsys):
    monkeypatch.setattr(event_files, "find_spec", lambda name: None)
    assert main(["report", str(folder), "--tensorboard"]) == 2
    assert "pip install tensorboard" in capsys.readouterr().err

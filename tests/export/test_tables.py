"""Models of tables give in onnxruntime what `predict` gives, cell for cell."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import runs
from export.runtime import Exported, export

import flsuite
from flsuite.store.model_archive import FORMAT
from flsuite.system.files.npz import read_archive, write_archive

pytestmark = pytest.mark.slow

COLUMNS = ["heat", "dose", "stamp", "smoker", "ward"]
PRIVATE = {"privacy": {"epsilon": 8, "repeatable": True}}
RANGES = ["heat=36..39", "dose=0..3", "stamp=1.69e9..1.71e9"]
LEVELS = ["ward=10", "ward=20", "ward=40", "smoker=yes", "smoker=no", "smoker=gave up"]
SURVIVAL = {"outcome": "survival", "duration": "days", "positive": "ill"}


def patients(rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "heat": rng.integers(360, 390, rows) / 10,
            "dose": rng.integers(0, 30, rows) / 10,
            "stamp": 1_700_000_000 + rng.integers(0, 40_000, rows),
            "smoker": rng.choice(["yes", "no", "gave up"], rows),
            "ward": rng.choice([10, 20, 40], rows),
            "clinic": rng.choice(["north", "south"], rows),
        }
    )
    risk = frame.heat - 37.5 + frame.dose / 2 + (frame.stamp - 1.7e9) / 2e4 + (frame.ward == 20)
    risk += (frame.smoker == "yes") + 1.0 * (frame.clinic == "north") + rng.normal(0, 0.5, rows) - 3
    frame["ill"] = np.where(risk > 0, "ill", "well")
    frame["rare"] = np.where(risk > 2, "ill", "well")
    frame["grade"] = np.array(["a", "b", "c"])[np.digitize(risk, [-0.7, 0.7])]
    frame["level"] = 1_000_000 + 10 * risk
    frame["falls"] = rng.poisson(np.exp(risk / 2))
    frame["days"] = np.ceil(rng.exponential(100 * np.exp(-risk)))
    frame.loc[rng.random(rows) < 0.15, "dose"] = np.nan
    return frame


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("patients")
    patients(600, 0).to_csv(folder / "train.csv", index=False)
    new = patients(300, 1)[COLUMNS]
    new.loc[:9, "heat"] = [np.nan, 999, -99, -9, 55, 20, 0, 41.3, -7, 39]
    new.loc[10:14, "dose"] = [77, 9999, 4.5, -1, 0]
    new.loc[15:16, "smoker"] = [None, "pipe"]
    new.loc[17:19, "ward"] = [30, 0, 1]
    new.loc[20, COLUMNS[:-1]] = np.nan
    new.to_csv(folder / "new.csv", index=False)
    return folder


def trained(folder, model, label="ill", data=(), **keys):
    own = {"path": str(folder / "train.csv"), "label": label, "site": "clinic", "columns": COLUMNS}
    own |= {"categories": LEVELS, "missing": ["dose=77"]} | dict(data)
    model = {"name": model} if isinstance(model, str) else model
    return runs.run(folder, {"data": own, "model": model}, cores=1, **keys)[1]


def edited(model, folder, header=(), **arrays):
    stored, own = read_archive(model / "model.npz", FORMAT)
    own |= {f"model/{name}": array for name, array in arrays.items()}
    write_archive(path := folder / "edited.npz", stored | dict(header), own)
    return path


def on_tenths(thresholds):
    return thresholds.astype(float).round(1).astype(np.float32)


FOREST = {"name": "forest", "trees": 40, "depth": 6}
BOOSTING = {"name": "boosting", "trees": 35, "depth": 3}
STUDIES = {
    "logistic": {"model": "logistic"},
    "three classes": {"model": "logistic", "label": "grade"},
    "gradient steps": {"model": "logistic", "strategy": "fedavg", "rounds": 3},
    "private logistic": {"model": "logistic", "rounds": 4, **PRIVATE},
    "public ranges": {"model": "logistic", "data": {"ranges": RANGES}, "rounds": 4, **PRIVATE},
    "least squares": {"model": "linear", "label": "level", "data": {"outcome": "number"}},
    "poisson": {"model": "linear", "label": "falls", "data": {"outcome": "count"}},
    "private poisson": {
        "model": "linear",
        "label": "falls",
        "data": {"outcome": "count", "ranges": [*RANGES, "falls=0..2"]},
        "rounds": 4,
        **PRIVATE,
    },
    "cox": {"model": "linear", "data": SURVIVAL},
    "naive bayes": {"model": "naive-bayes", "label": "grade"},
    "private naive bayes": {"model": "naive-bayes", **PRIVATE},
    "forest": {"model": FOREST, "label": "grade"},
    "merged forest": {"model": FOREST | {"trees": 6}, "strategy": "merge"},
    "private forest": {"model": FOREST, **PRIVATE},
    "boosting": {"model": BOOSTING},
    "two bins": {"model": BOOSTING | {"trees": 8, "bins": 2}, "label": "grade"},
    "boosted number": {
        "model": BOOSTING | {"trees": 8},
        "label": "level",
        "data": {"outcome": "number"},
    },
    "private boosting": {"model": BOOSTING, **PRIVATE},
}


@pytest.mark.parametrize("name", STUDIES)
def test_a_model_answers_as_predict_does(name, folder, tmp_path):
    model = trained(folder, **STUDIES[name])
    Exported(model, tmp_path).assert_as_predict(folder / "new.csv")


@pytest.fixture(scope="module")
def forest(folder):
    return trained(folder, FOREST)


def test_a_cell_that_equals_a_threshold_goes_the_same_way(forest, folder, tmp_path):
    boosting, new = trained(folder, BOOSTING | {"trees": 8}), folder / "new.csv"
    heat = pd.read_csv(new).heat.to_numpy(np.float32)
    for model, name in ((forest, "threshold"), (boosting, "edges")):
        on_cells = on_tenths(runs.parameters(model)[name])
        assert np.isin(heat, on_cells).mean() > 0.3
        Exported(edited(model, tmp_path, **{name: on_cells}), tmp_path).assert_as_predict(new)


def test_the_columns_and_classes_are_in_the_file_and_on_the_screen(forest, tmp_path, capsys):
    facts = Exported(forest, tmp_path).facts
    assert [column["name"] for column in facts["columns"]] == COLUMNS
    heat, dose, _, smoker, ward = facts["columns"]
    assert smoker["levels"] == {"yes": [0], "no": [1], "gave up": [2]}
    assert ward["levels"] == {"10": [10], "20": [20], "40": [40]}
    assert 999 in heat["gap_codes"]
    assert 77 in set(dose["gap_codes"]) - set(heat["gap_codes"])
    assert facts["classes"] == ["ill", "well"]
    printed = capsys.readouterr().out
    assert "3  smoker  0 = yes, 1 = no, 2 = gave up;" in printed
    assert "of ill, well, in turn" in printed


def test_a_row_that_predict_refuses_gets_nan_and_the_others_their_answers(forest, tmp_path):
    x = np.array([[37, 1, 1.7e9, 0, 10], [np.inf, 1, 1.7e9, 0, 10]], np.float32)
    exported = Exported(forest, tmp_path)
    chances, chosen = exported.run(x)
    np.testing.assert_array_equal(chances, [exported.run(x[:1])[0][0], [np.nan, np.nan]])
    assert chosen[1] == -1
    assert exported.run(x[:0])[0].shape == (0, 2)


def test_a_model_that_takes_no_gap_gives_nan_for_one(tmp_path):
    study = {"data": {"name": "breast-cancer"}, "model": FOREST | {"trees": 2}}
    exported = Exported(runs.run(tmp_path, study)[1], tmp_path)
    x = np.ones((2, 30), np.float32)
    x[1, 29] = np.nan
    assert np.isnan(exported.run(x)[0]).all(axis=1).tolist() == [False, True]


def test_a_rare_class_is_answered_from_the_models_own_threshold(folder, tmp_path):
    model = edited(trained(folder, "logistic", "rare"), tmp_path, decision=np.array([np.log(9)]))
    exported = Exported(model, tmp_path)
    chances = exported.assert_as_predict(folder / "new.csv")
    assert exported.facts["threshold"] == pytest.approx(0.9)
    assert ((chances[:, 1] > 0.5) & (chances[:, 1] < 0.9)).any()


def test_a_site_gets_its_own_intercept(folder, tmp_path, capsys):
    model = trained(folder, {"name": "logistic", "site_intercepts": True})
    mean = Exported(model, tmp_path)
    assert "without --site, the mean intercept" in capsys.readouterr().err
    north = Exported(model, tmp_path, site="north")
    ours, usual = (own.assert_as_predict(folder / "new.csv") for own in (north, mean))
    assert np.abs(ours - usual).max() > 0.05


def test_a_sites_tuned_copy_is_exported(folder, tmp_path):
    model = trained(folder, "logistic", rounds=2, personalise=True)
    Exported(model / "tuned" / "north.npz", tmp_path).assert_as_predict(folder / "new.csv")


def test_a_sites_copy_takes_that_sites_names_codes_and_units(forest, folder, tmp_path):
    mends = {
        "heat": {"name": "kelvin", "plus": -273.15, "recode": {"0": ""}},
        "dose": {"name": "mg", "times": 0.001, "recode": {"-5": "2500"}},
        "smoker": {"recode": {"1": "yes", "2": "no", "3": "gave up", "4": "yes"}},
    }
    new = patients(300, 2)
    new["kelvin"], new["mg"] = (new.pop("heat") + 273.15).round(2), (1000 * new.pop("dose")).round()
    new["smoker"] = np.arange(300) % 4 + 1
    new.loc[:2, "kelvin"], new.loc[3:5, "mg"] = 0, [-5, 77, 999_000]
    new.to_csv(table := tmp_path / "own.csv", index=False)
    on_cells = on_tenths(runs.parameters(forest)["threshold"])
    model = edited(forest, tmp_path, {"reading": {"columns": mends}}, threshold=on_cells)
    exported = Exported(model, tmp_path)
    assert exported.facts["columns"][3]["levels"] == {"yes": [1, 4], "no": [2], "gave up": [3]}
    exported.assert_as_predict(table)


def test_zero_is_a_gap_where_real_sites_found_it_to_be(folder, tmp_path):
    model = trained(folder, "logistic", rounds=2, **PRIVATE, data={"ranges": RANGES})
    header = read_archive(model / "model.npz", FORMAT)[0]
    for column in header["encoder"]["columns"][:3]:
        column["fill"] = 0.0
    fill = np.zeros(header["schema"]["width"], np.float32)
    fill[[0, 2, 4]] = 37.2, 2.5, 1.7e9
    model = edited(model, tmp_path, header, fill=fill, blank=np.array([2]))
    Exported(model, tmp_path).assert_as_predict(folder / "new.csv")


def test_value_labels_missing_ranges_and_rare_levels_read_as_in_training(tmp_path):
    frame, rng = patients(800, 3), np.random.default_rng(0)
    frame["smoker"] = frame.smoker.map({"yes": 1.0, "no": 2.0, "gave up": 3.0})
    frame["town"] = [f"t{n}" for n in rng.geometric(0.02, len(frame))]
    frame.loc[:9, "smoker"], frame.loc[10:19, "dose"] = 9, [4.1, 4.4] * 5
    frame.loc[20:29, "town"] = None
    frame = frame[["smoker", "dose", "town", "ill"]]
    pyreadstat.write_sav(
        frame,
        path := tmp_path / "train.sav",
        variable_value_labels={"smoker": {1: "yes", 2: "no", 3: "gave up", 9: "not known"}},
        missing_ranges={"dose": [{"lo": 4.1, "hi": 4.4}]},
    )
    study = {"data": {"path": str(path), "label": "ill"}, "model": {"name": "logistic"}}
    exported = Exported(runs.run(tmp_path, study)[1], tmp_path)
    smoker, dose, town = exported.facts["columns"]
    assert smoker["levels"] == {"yes": [1], "no": [2], "gave up": [3]}
    assert (dose["gap_ranges"], town["other_levels"]) == ([[4.1, 4.4]], "(other)")
    frame.to_csv(table := tmp_path / "new.csv", index=False)
    exported.assert_as_predict(table)
    assert flsuite.predict(exported.model, path)[0]["confidence"] == pytest.approx(
        exported.run(exported.cells(frame))[0][0].max(), abs=1e-5
    )


def test_the_manuals_program_reads_words_among_numbers_and_words_for_gaps(tmp_path, monkeypatch):
    frame, rng = patients(900, 4), np.random.default_rng(0)
    frame["smoker"] = frame.smoker.replace("no", "None")
    frame["code"] = rng.choice(["250.83", "V55", "E11", "2", "0", "401"], len(frame))
    frame["town"] = [f"Town {n}" for n in rng.geometric(0.02, len(frame))]
    frame.to_csv(tmp_path / "train.csv", index=False)
    columns = ["smoker", "dose", "code", "town"]
    model = trained(tmp_path, "logistic", data={"columns": columns, "categories": None})
    frame.loc[:5, "town"] = ["None", "N/A", "Elsewhere"] * 2
    frame.loc[6:8, "code"] = ["1", "V9", "?"]
    frame.assign(smoker=frame.smoker.str.title()).to_csv(tmp_path / "new.csv", index=False)
    monkeypatch.chdir(tmp_path)
    assert export(model, "model.onnx") == 0
    manual = (Path(__file__).parents[2] / "docs/guides/prediction.md").read_text("utf-8")
    exec(manual.split("```python")[1].partition("```")[0], found := {})
    theirs = flsuite.predict(model, "new.csv", probabilities=True, as_frame=True)
    np.testing.assert_allclose(found["probabilities"], theirs[["p_ill", "p_well"]], atol=1e-5)
    assert found["labels"] == list(theirs["label"])
    smoker, _, code, town = found["facts"]["columns"]
    assert "None" in smoker["levels"]
    assert (code["levels"]["2"], town["other_levels"]) == ([2], "(other)")

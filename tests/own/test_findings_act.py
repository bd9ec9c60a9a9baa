"""The scores of whole runs on tables with repeated persons, copied rows and codes for gaps."""

import numpy as np
import pandas as pd
import pytest
from runs import run, settings_of

from flclassificationdata.prepared.simulated import prepare
from flclassificationdata.rows import pool
from flclassificationdata.settings import DataSettings


def random_labels(rows):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, 5)).round(3)).add_prefix("x")
    return frame.assign(label=rng.choice(["ill", "well"], rows))


def visits():
    frame = random_labels(300).loc[np.repeat(np.arange(300), 5)]
    noise = np.random.default_rng(1).normal(0, 0.01, len(frame))
    return frame.assign(patient_id=frame.index + 1000, x0=frame.x0 + noise)


def copies():
    return pd.concat([random_labels(750)] * 2)


def auc(tmp_path, frame, model, **keys):
    frame.sample(frac=1, random_state=0).to_csv(tmp_path / "t.csv", index=False)
    study = {"data": {"path": str(tmp_path / "t.csv")} | keys, "model": model, "mode": "central"}
    return run(tmp_path, study, cores=1)[0].scores.auc


@pytest.mark.slow
@pytest.mark.parametrize(
    ("frame", "overruled"), [(visits, {"as_is": ["patient_id"]}), (copies, {"split": "random"})]
)
def test_random_labels_cannot_be_learnt_from_repeated_rows(tmp_path, frame, overruled):
    forest = {"name": "forest", "trees": 20}
    assert auc(tmp_path, frame(), forest) == pytest.approx(0.5, abs=0.12)
    assert auc(tmp_path, frame(), forest, **overruled) > 0.7


@pytest.mark.parametrize("frame", [visits, copies])
@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"holdout": "hashed"},
        {"holdout": "stratified", "validation": True},
        {"holdout": "hashed", "validation": True, "partition": "dirichlet"},
    ],
)
def test_repeated_rows_stay_on_one_side(tmp_path, frame, keys):
    frame().to_csv(tmp_path / "t.csv", index=False)
    data = prepare(DataSettings(path=str(tmp_path / "t.csv"), **keys), 0, sequences=False)
    train, test = (pool(list(map(part, data.sites))).x for part in (data.train, data.test))
    assert len(test) > 150
    assert not {tuple(row[1:]) for row in train} & {tuple(row[1:]) for row in test}


def test_an_epsilon_protects_the_persons_that_were_found(tmp_path):
    visits().to_csv(tmp_path / "t.csv", index=False)
    study = {"data": {"path": str(tmp_path / "t.csv")}, "model": {"name": "logistic"}}
    assert settings_of(study, privacy={"epsilon": 1.0}).protects_persons


@pytest.mark.slow
@pytest.mark.parametrize(("cell", "share"), [(-99, 0.1), (123456, 0.003)], ids=["code", "swamping"])
def test_a_column_with_wild_cells_scores_as_if_they_were_listed_as_gaps(tmp_path, cell, share):
    frame, rng = random_labels(1000), np.random.default_rng(2)
    frame["label"] = np.where(1.5 * frame.x0 + rng.logistic(size=1000) > 0, "ill", "well")
    frame["x0"] = frame.x0.mask(rng.random(1000) < share, cell)
    found = auc(tmp_path, frame, {"name": "logistic"})
    listed = auc(tmp_path, frame, {"name": "logistic"}, missing=[f"x0={cell}"])
    assert found == pytest.approx(listed, abs=0.02)
    assert found > auc(tmp_path, frame, {"name": "logistic"}, as_is=["x0"]) + 0.1

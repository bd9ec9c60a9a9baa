import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from runs import run, saved, settings_of

from flclassificationdata.rows import Rows, Schema
from flsuite.classifier import Question, State, Total
from flsuite.learning.column_survey import ColumnSurvey

SCHEMA = Schema(("a", "b"), "dense", 4, ranges=(None, (0, 1)) * 2, roles=("number", "gap") * 2)
SURVEY, ASKED = ColumnSurvey(SCHEMA, fills=True), Question(0, {})


def counts(cells):
    cells = np.array(cells, np.float32).reshape(-1, 2)
    x = np.stack([np.nan_to_num(cells), np.isnan(cells)], axis=2).reshape(-1, 4)
    return SURVEY.answer(ASKED, Rows(x, np.zeros(len(x))), None).arrays["bins"]


@given(st.lists(st.tuples(*[st.floats(width=32, allow_infinity=False)] * 2), min_size=1))
def test_a_row_moves_the_survey_by_its_declared_sensitivity(cells):
    moved = np.linalg.norm(counts(cells) - counts(cells[1:]))
    assert moved == pytest.approx(SURVEY.layout(ASKED)["bins"].sensitivity)


def test_a_gap_widens_no_range_and_noise_seldom_does():
    rng = np.random.default_rng(0)
    level = np.where(np.arange(1000) < 400, np.nan, rng.uniform(128, 256, 1000))
    exact = counts(np.column_stack([level, np.arange(1000) > 20]))
    totals = (
        Total({"bins": exact + rng.normal(0, 50, exact.shape)}, {"bins": 50}) for _ in range(200)
    )
    models = [SURVEY.update(State({}), ASKED, total).model for total in totals]

    def usual(name):
        return np.percentile([model[name].astype(float) for model in models], [10, 90], axis=0)

    assert (usual("low")[:, ::2] == [128, -(2**-20)]).all()  # the rare 0 of a code is in range
    assert (usual("high")[:, ::2] == [256, 2]).all()
    assert usual("fill")[:, 0] == pytest.approx([192] * 2, abs=10)
    assert (usual("read") == [1, 1, 1, 0]).all()


@pytest.mark.slow
@pytest.mark.parametrize("model", ["logistic", "naive-bayes", "forest", "boosting"])
def test_a_gap_is_no_low_value_to_any_private_model(tmp_path, model):
    rng = np.random.default_rng(0)
    level = rng.normal(192, 20, 3000).round()
    label = level + rng.normal(0, 5, 3000) > 192
    table = pd.DataFrame({"level": np.where(rng.random(3000) < 0.3, np.nan, level), "label": label})
    table.to_csv(tmp_path / "t.csv", index=False)
    study = {"data.path": str(tmp_path / "t.csv"), "data.clients": 2, "model.name": model}
    study |= {"privacy": {"epsilon": 2.0, "repeatable": True}}
    built = saved(run(tmp_path, study)[1])
    x = built.encoder.features([np.array([160, np.nan, 224], np.float32)])
    low, gap, high = np.exp(built.classifier.predict(built.parameters, x)[:, 1])
    assert low < 0.2 < 0.35 < gap < 0.65 < 0.8 < high


@pytest.mark.parametrize(
    ("privacy", "summed"),
    [({}, True), ({"clip": 1.0}, True), ({"steps": 2}, False), ({"updates": "local"}, False)],
)
def test_own_data_takes_local_steps_only_if_asked(tmp_path, privacy, summed):
    rng = np.random.default_rng(0)
    np.savez(
        tmp_path / "x.npz", x=rng.integers(256, size=(40, 8, 8), dtype="u1"), y=np.arange(40) % 2
    )
    for name in ("resnet18", "logistic"):
        study = {"data.path": str(tmp_path / "x.npz"), "model.name": name, "privacy.epsilon": 1.0}
        assert settings_of(study, privacy=privacy).privacy.summed == summed

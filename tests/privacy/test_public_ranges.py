import numpy as np
import pytest
from runs import assert_same_model, plan_of, run, settings_of

from flclassificationdata.errors import InputError
from flclassificationdata.rows import Rows
from flsuite.classifier import Question, State, Total
from flsuite.data.loading import load_dataset
from flsuite.learning.column_moments import ColumnMoments
from flsuite.learning.standardise import standardised

RANGES = ["age=18..90", "Dose = -0.5 .. 2.5"]
PRIVATE = {"privacy": {"epsilon": 1.0}}


@pytest.fixture
def study(tmp_path):
    rng = np.random.default_rng(0)
    lines = ["age,dose,ward,label"]
    for row in range(200):
        age = 5000 if row < 3 else rng.integers(20, 80)
        dose = f"{rng.random():.3f}" if row % 4 == 0 else ""
        lines.append(f"{age},{dose},{rng.choice(['north', 'south', 'east'])},{int(age > 50)}")
    (tmp_path / "rows.csv").write_text("\n".join(lines))
    data = {"path": str(tmp_path / "rows.csv"), "as_is": ["age"]}  # so that its 5000 stays
    return {"data": data, "model": {"name": "logistic"}}


def data_of(study, **data):
    return load_dataset(settings_of(study, data=data))


@pytest.mark.slow
@pytest.mark.parametrize("model", ["logistic", "naive-bayes", "forest"])
@pytest.mark.parametrize("given", [0, 1, 2])
def test_only_columns_without_a_range_are_surveyed(tmp_path, study, model, given):
    changes = {"data": {"ranges": RANGES[:given] or None}, "model": {"name": model}} | PRIVATE
    plan = plan_of(study, data_of(study, **changes["data"]).schema, **changes)
    layouts = [step.layout(Question(0, {})) for step in plan.classifier.surveys]
    surveyed = [layout["bins"].shape[0] for layout in layouts if "bins" in layout]
    assert surveyed == ([] if given == 2 else [2 - given])

    record, _ = run(tmp_path, study, **changes, **({"rounds": 2} if model == "logistic" else {}))
    notes = " ".join(record.data.notes)
    assert ("public bounds would help" in notes) == (given < 2)
    assert ("clips to them: 3 of 'age'." in notes) == (given > 0)
    assert not any("ranges" in warning for warning in record.data.warnings if "data." in warning)


def test_a_built_in_table_takes_ranges():
    cancer = {"data": {"name": "breast-cancer"}, "model": {"name": "naive-bayes"}}
    data = {"columns": ["mean radius", "mean area"], "ranges": ["mean area=0..3000"]}
    schema = data_of(cancer, **data).schema
    assert schema.ranges == (None, (0, 3000))
    assert plan_of(cancer, schema, data=data, **PRIVATE).classifier.surveys[0].shape[0] == 1


def test_a_column_with_a_range_takes_nothing_from_the_rows(study):
    data = data_of(study, ranges=RANGES, columns=["age", "dose"])
    assert data.learned_from_rows == []
    assert [(c.fill, c.marks_gaps) for c in data.encoder.columns] == [(54, True), (1, True)]


@pytest.mark.parametrize("model", ["logistic", "naive-bayes"])
def test_secure_sums_hold_values_outside_a_range(tmp_path, study, model):
    changes = {"data": {"ranges": RANGES, "clients": 2}, "model": {"name": model}, "rounds": 1}
    plain, masked = (run(tmp_path, study, secagg=on, **changes)[1] for on in (False, True))
    assert_same_model(plain, masked, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        *(
            ({"ranges": [f"age={text}"]}, "needs two numbers")
            for text in ["9..1", "1..1", "1-9", "0...5", "nan..1", "0..inf", "1,5..2", ""]
        ),
        ({"ranges": ["age=0..1", "AGE=0..2"]}, "more than once"),
        ({"ranges": ["height=0..1"]}, "one of the columns"),
        ({"ranges": ["age=18..90"], "fill": ["age=0"]}, "outside the range"),
        ({"ranges": ["age=0..1"], "categories": ["age=1"]}, "need no range"),
        ({"ranges": ["age=0..1"], "categorical": ["age"]}, r"data\.ranges.*data\.categorical"),
    ],
)
def test_a_faulty_range_is_named(study, data, message):
    with pytest.raises(InputError, match=message):
        data_of(study, **data)


def test_no_row_moves_the_moments_beyond_their_sensitivity(study):
    data, rng = data_of(study, ranges=RANGES), np.random.default_rng(0)
    step, question = ColumnMoments(data.schema), Question(0, {})
    wild = rng.choice([-1e30, 0, 0.5, 1, 1e30, np.nan], (200, data.schema.width))
    for x in [*data.every_row(), *wild]:
        answer = step.answer(question, Rows(x[None], np.zeros(1, int)), rng).arrays
        for name, part in step.layout(question).items():
            assert np.linalg.norm(answer[name]) <= part.sensitivity * (1 + 1e-12)
            assert np.abs(answer[name]).max() <= part.per_row


def test_moments_are_those_of_the_filled_cells_and_noise_magnifies_nothing(study):
    data, rng = data_of(study, ranges=RANGES), np.random.default_rng(0)
    step, question, x = ColumnMoments(data.schema), Question(0, {}), data.every_row()
    exact = step.answer(question, Rows(x, np.zeros(len(x), int)), rng).arrays

    def model(noise):
        noisy = {name: part + rng.normal(0, noise, part.shape) for name, part in exact.items()}
        return step.update(State({}), question, Total(noisy, dict.fromkeys(exact, noise))).model

    filled, scaled = x[:, 3] == 0, standardised(model(0), x)
    assert not scaled[~filled, 2].any()
    assert scaled[filled, 2].mean() == pytest.approx(0, abs=1e-4)
    assert scaled[filled, 2].std() == pytest.approx(scaled[:, 0].std(), rel=1e-3)
    assert np.mean(scaled**2) == pytest.approx(1, rel=1e-3)
    assert max(np.abs(standardised(model(30), x)).max() for _ in range(200)) < 12

"""A table's contributions add up to the prediction, and are what slow obvious code gives."""

from dataclasses import replace

import numpy as np
import pytest
import runs
from export.test_tables import BOOSTING, COLUMNS, FOREST, STUDIES, patients, trained
from promises.stored import RELEASE
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

from fl_boosting.reasons import node_values
from flclassificationdata.errors import InputError
from flclassificationdata.features.encoders import Pixels
from flclassificationdata.readers.tables.frames import read_frame
from flsuite.learning.column_survey import filled
from flsuite.prediction import contributions
from flsuite.prediction.contributions import Columns, Contrast, exact_form
from flsuite.prediction.leaving_out import without_columns
from flsuite.prediction.reasons import check_explainable, reasons
from flsuite.store import saved_model

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("patients")
    patients(600, 0).to_csv(folder / "train.csv", index=False)
    return folder


def encoded(model, frame=None):
    frame = patients(40, 1) if frame is None else frame
    x = model.encoder.encode(read_frame(frame[COLUMNS]))
    return filled(model.classifier.schema, model.parameters, x)


def exact(model, x, towards):
    return exact_form(model).contributions(model, x, Contrast.of(model, x, towards))


def parsed(text):
    return {name: float(v) for name, v in (own.rsplit(" ", 1) for own in text.split(", "))}


@pytest.mark.parametrize("name", STUDIES)
def test_contributions_add_up_to_the_prediction(name, folder):
    model = runs.saved(trained(folder, **STUDIES[name]))
    x, schema = encoded(model), model.classifier.schema
    model.parameters.pop("outcome_limits", None)
    predicted, rows = model.classifier.predict(model.parameters, x), np.arange(len(x))
    towards = rows % len(schema.classes) if schema.classes else None
    if "forest" in name:
        expected = np.exp(predicted[rows, towards])
    elif schema.classes:
        others = np.where(np.arange(len(schema.classes)) == towards[:, None], -np.inf, predicted)
        expected = predicted[rows, towards] - others.max(axis=1)
    else:
        expected = (np.log(predicted) if schema.outcome == "count" else predicted)[:, 0]
    base, parts = exact(model, x, towards)
    assert len(np.unique(base)) <= max(len(schema.classes) * (len(schema.classes) - 1), 1)
    by_column = Columns.of(model).summed(parts)
    np.testing.assert_allclose(by_column.sum(axis=1), expected - base, rtol=1e-5, atol=1e-4)
    assert all(reasons(model, None, x, towards))


def test_a_linear_model_has_scikit_learns_terms_from_the_training_mean(folder):
    keys = {"model": {"name": "logistic", "penalty": 0.01}, "final_fit": True}
    model, frame = runs.saved(trained(folder, **keys)), patients(600, 0)
    x = encoded(model, frame).astype(float)
    spread = model.parameters["scale"]
    z = (x - x.mean(axis=0)) / spread
    oracle = LogisticRegression(C=1 / (0.01 * len(x)), tol=1e-10).fit(z, frame.ill)
    terms = z * oracle.coef_
    for row, text in enumerate(reasons(model, None, x[:30], np.ones(30, int))):
        own = frame.iloc[row]
        names = ["heat", "dose is empty" if np.isnan(own.dose) else "dose", "stamp"]
        names += [f"smoker = {own.smoker}", f"ward = {own.ward}"]
        sums = [part.sum() for part in np.split(terms[row], [1, 3, 4, 7])]
        found = parsed(text)
        assert found.keys() <= set(names)
        assert [found.get(name, 0) for name in names] == pytest.approx(sums, abs=0.02)


def test_a_released_model_in_its_own_units_adds_up_too():
    model = saved_model.load(RELEASE.with_name("release-2") / "models" / "newton-on-table")
    arrays = model.parameters
    x = np.vstack([arrays["centre"], arrays["centre"] + arrays["scale"]])
    base, parts = exact(model, x, np.array([0, 0]))
    predicted = model.classifier.predict(arrays, x)
    np.testing.assert_allclose(base + parts.sum(axis=1), predicted @ [1, -1], atol=1e-4)
    assert not parts[0].any()


def test_naive_bayes_gives_each_features_log_likelihood_ratio(folder):
    model = runs.saved(trained(folder, "naive-bayes"))
    x, arrays = encoded(model), model.parameters
    ill, well = (norm.logpdf(x, arrays["mean"][k], arrays["variance"][k] ** 0.5) for k in (0, 1))
    np.testing.assert_allclose(exact(model, x, np.zeros(len(x), int)).parts, ill - well, atol=1e-8)


def test_a_forest_credits_each_split_with_the_change_in_its_vote(folder):
    model = runs.saved(trained(folder, FOREST | {"trees": 5}, "grade"))
    x, trees = encoded(model), model.parameters
    expected = np.zeros(x.shape)
    for row in range(len(x)):
        for node in trees["roots"]:
            while trees["jump"][node]:
                feature = trees["feature"][node]
                child = node + trees["jump"][node] + (x[row, feature] > trees["threshold"][node])
                expected[row, feature] += (trees["value"][child, 2] - trees["value"][node, 2]) / 5
                node = child
    np.testing.assert_allclose(exact(model, x, np.full(len(x), 2)).parts, expected, atol=1e-6)


def test_boosting_credits_each_split_with_the_change_in_its_margin(folder, monkeypatch):
    monkeypatch.setattr("fl_boosting.reasons._PAIRS", 100)
    model = runs.saved(trained(folder, BOOSTING))
    x, trees, columns = encoded(model), model.parameters, model.classifier.columns
    values = np.hstack(node_values(trees["value"].astype(float), trees, columns))[..., 0]
    bins, right = columns.binned(x, trees["edges"]), np.unpackbits(trees["right"], axis=2)
    expected = np.zeros((len(x), len(COLUMNS)))  # whose numbers come first, as the bins' do
    for row, tree in np.ndindex(len(x), len(values)):
        node = 0
        while node < right.shape[1]:
            column = trees["column"][tree, node]
            child = 2 * node + 1 + int(right[tree, node, bins[column, row]])
            expected[row, column] += values[tree, child] - values[tree, node]
            node = child
    parts = exact(model, x, np.ones(len(x), int)).parts
    np.testing.assert_allclose(Columns.of(model).summed(parts), expected, atol=1e-9)


def test_boosting_blames_a_rare_flag_on_its_few_rows_and_hardly_credits_the_rest(tmp_path):
    rng, frame = np.random.default_rng(0), patients(2000, 0)
    frame["stamp"] = (rng.random(2000) < 0.04).astype(int)
    frame["ill"] = np.where(rng.random(2000) < 0.1 + 0.8 * frame.stamp, "ill", "well")
    frame.to_csv(tmp_path / "train.csv", index=False)
    model = runs.saved(trained(tmp_path, BOOSTING))
    stamp = Columns.of(model).summed(exact(model, encoded(model, frame), np.zeros(2000, int)).parts)
    flagged, others = (stamp[frame.stamp == value, 2].mean() for value in (1, 0))
    assert flagged > 2
    assert -flagged / 8 < others < 0


def test_a_network_is_asked_again_with_a_column_at_its_training_mean(folder):
    model = runs.saved(trained(folder, runs.TORCH, rounds=3))
    x, towards = encoded(model), np.zeros(40, int)
    without = x.copy()
    without[:, 4:7] = model.parameters["centre"][4:7]
    odds = [model.classifier.predict(model.parameters, own) @ [1, -1] for own in (x, without)]
    falls = without_columns(model, x, Contrast.of(model, x, towards))
    np.testing.assert_allclose(falls[:, 3], odds[0] - odds[1], atol=1e-6)
    assert max(map(abs, parsed(reasons(model, None, x, towards)[0]).values())) == pytest.approx(
        abs(falls[0]).max(), abs=0.005
    )


def test_a_row_has_its_reasons_whatever_block_it_is_in(folder, monkeypatch):
    model = runs.saved(trained(folder, BOOSTING | {"trees": 8}, "grade"))
    x, towards = encoded(model), np.arange(40) % 3
    whole = reasons(model, None, x, towards)
    monkeypatch.setattr(contributions, "_CELLS", 3 * x.shape[1])
    assert reasons(model, None, x, towards) == whole
    assert reasons(model, None, x[:0], towards[:0]) == []


def test_images_and_vertical_models_are_refused_with_the_cause(folder):
    model = replace(runs.saved(trained(folder, "naive-bayes")), encoder=Pixels())
    with pytest.raises(InputError, match="reads images"):
        reasons(model, [], np.zeros((1, 784)), np.zeros(1, int))
    settings = runs.parse({"model.name": "secureboost", "data.name": "credit"})
    with pytest.raises(InputError, match="other parties' columns"):
        check_explainable(saved_model.ModelFile(folder, {}, {}, settings))

"""The default fit of logistic regression on a table, against scikit-learn on the pooled rows."""

import numpy as np
import pandas as pd
import pytest
from runs import run, settings_of
from scipy.optimize import approx_fprime
from sklearn.linear_model import LogisticRegression

import flsuite
from flclassificationdata.errors import InputError
from flclassificationdata.rows import pool
from flsuite.data.loading import load_dataset
from flsuite.experiments.study import expand
from flsuite.learning.losses import Binomial, Multinomial
from flsuite.site.answering.node import Node
from flsuite.store import saved_model


def patients(rows=300, columns=4, classes=2):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, columns)).round(3)).add_prefix("x")
    frame["clinic"] = rng.choice(["east", "north", "west"], rows)
    risk = frame.x0 - frame.x1 + 2 * (frame.clinic == "west") + rng.logistic(size=rows)
    return frame.assign(label=pd.qcut(risk, classes, labels=list("abc"[:classes])))


def study_of(folder, frame, **model):
    frame.to_csv(folder / "patients.csv", index=False)
    data = {"path": str(folder / "patients.csv"), "site": "clinic", "label": "label"}
    return {"model": {"name": "logistic"} | model, "data": data, "evaluate_every": 1000}


def assert_is_scikit_learns(folder, study, tolerance=2e-3, sites=None):
    """Its site flags are scaled so that its one penalty gives them theirs."""
    data, saved = load_dataset(settings_of(study)), saved_model.load(folder)
    names, penalty = sites or data.trainers, study["model"].get("penalty")
    rows = pool([data.train(name) for name in names])
    x, ridge = rows.x.astype(float), penalty * len(rows) if penalty else 5
    everyone = pool([data.train(name) for name in data.trainers]).x.astype(float)
    scale = np.where(everyone.std(axis=0) > 0, everyone.std(axis=0), 1)
    if not penalty:
        scale[np.array(data.schema.roles) != "number"] = 0.5
    z = (x - x.mean(axis=0)) / scale
    if study["model"].get("site_intercepts"):
        homes = np.repeat(np.eye(len(names)), [len(data.train(name)) for name in names], axis=0)
        z = np.c_[z, homes * ridge**0.5]
    oracle = LogisticRegression(C=1 / ridge, tol=1e-9, max_iter=2000).fit(z, rows.y)
    model = saved.classifier
    found = [model.predict(model.at_site(saved.parameters, n), data.train(n).x) for n in names]
    np.testing.assert_allclose(np.exp(np.vstack(found)), oracle.predict_proba(z), atol=tolerance)


@pytest.mark.parametrize(
    ("classes", "model", "changes"),
    [
        (2, {}, {}),
        (3, {"penalty": 0.05}, {"secagg": True}),
        (2, {"site_intercepts": True}, {"secagg": "pairwise"}),
        (3, {"site_intercepts": True}, {"mode": "central"}),
    ],
    ids=str,
)
def test_an_awkward_table_is_fitted_in_a_few_rounds(tmp_path, classes, model, changes):
    frame = patients(classes=classes)
    frame["twice"], frame["year"], frame["cost"] = 2 * frame.x0, 2020, 1e9 * frame.x1 + 5e9
    frame["ward"] = np.where((frame.label == "a") & (frame.index % 9 == 0), "separated", "other")
    frame.loc[::7, "x2"] = np.nan
    study = study_of(tmp_path, frame, **model)
    record, folder = run(tmp_path, study, **changes)
    assert_is_scikit_learns(folder, study)
    assert len(record.rounds) <= 6
    assert not (folder / "coefficients.csv").exists()


@pytest.mark.parametrize("model", [{}, {"site_intercepts": True}], ids=str)
def test_more_columns_than_a_hessian_has_room_for(tmp_path, model):
    study = study_of(tmp_path, patients(90, 180, 3), **model)
    record, folder = run(tmp_path, study)
    assert_is_scikit_learns(folder, study, 1e-2)
    assert len(record.rounds) <= 30


def test_a_site_of_one_class_has_finite_probabilities_alone_and_joined(tmp_path):
    frame = patients()
    frame.loc[frame.clinic == "east", "label"] = "a"
    study = study_of(tmp_path, frame, site_intercepts=True)
    assert_is_scikit_learns(run(tmp_path, study)[1], study)
    record, _ = run(tmp_path, study, mode="local", site="east")
    assert record.rounds[-1].sites["east"].scores.loss < 1e-3
    assert record.scores.loss < 10


@pytest.mark.parametrize("secagg", [False, "pairwise"])
def test_the_sites_that_remain_get_their_own_optimum(tmp_path, monkeypatch, secagg):
    def serve(node, request, *more, original=Node.serve):
        if request.site == "north" and request.question.round > 2:
            raise OSError("gone")
        return original(node, request, *more)

    monkeypatch.setattr(Node, "serve", serve)
    study = study_of(tmp_path, patients())
    assert_is_scikit_learns(run(tmp_path, study, secagg=secagg)[1], study, sites=["east", "west"])


def test_an_update_goes_on_with_the_site_intercepts(tmp_path):
    frame = patients(600)
    _, first = run(tmp_path, study_of(tmp_path, frame[:300], site_intercepts=True))
    record, folder = run(
        tmp_path, study_of(tmp_path, frame[300:]), start_from=str(first / "model.npz"), rounds=3
    )

    def chance(site):
        return flsuite.predict(folder, frame[:1], probabilities=True, site=site)[0]["p_b"]

    assert record.scores.auc > 0.8
    assert chance("west") > chance(None) > chance("east") < chance("west") - 0.2
    with pytest.raises(InputError, match="east, north, west"):
        chance("south")


@pytest.mark.parametrize(
    ("keys", "strategies"),
    [
        ({}, {"optimum"}),
        ({"model.epochs": 1, "rounds": 60}, {"optimum"}),
        ({"model.epochs": [1, 2]}, {"fedavg"}),
        ({"model.learning_rate": 0.2}, {"fedavg"}),
        ({"compress.bits": 8, "mode": ["federated", "central"]}, {"fedavg"}),
        ({"personalise": True}, {"fedavg"}),
        ({"privacy.epsilon": 1.0}, {"fedavg"}),
        ({"data.name": "mnist"}, {"fedavg"}),
    ],
    ids=str,
)
def test_a_study_that_needs_gradient_steps_keeps_them(tmp_path, keys, strategies):
    plan = expand({"model.name": "logistic", "data.name": "digits"} | keys, {}, tmp_path)
    assert {own.settings.strategy for own in plan} == strategies


@pytest.mark.parametrize(("loss", "outputs"), [(Binomial, 1), (Multinomial, 3)])
def test_a_loss_has_the_derivatives_of_its_value(loss, outputs):
    rng = np.random.default_rng(0)
    z, y = rng.normal(size=(20, 3)), rng.integers(max(outputs, 2), size=20)
    weights = rng.normal(size=3 * outputs)

    def at(weights):
        return loss(z @ weights.reshape(3, outputs), y)

    def gradient(weights):
        return (z.T @ at(weights).gradient).ravel()

    hessian = approx_fprime(weights, gradient)
    np.testing.assert_allclose(
        gradient(weights), approx_fprime(weights, lambda w: at(w).value), atol=1e-5
    )
    np.testing.assert_allclose(at(weights).hessian(z), hessian, atol=1e-5)
    np.testing.assert_allclose(
        (z.T**2 @ at(weights).curvature).ravel(), np.diag(hessian), atol=1e-5
    )


def test_a_fit_that_runs_out_of_rounds_says_so(tmp_path):
    study = study_of(tmp_path, patients())
    assert run(tmp_path, study)[0].warning is None
    assert "not converged after round 2" in run(tmp_path, study | {"rounds": 2})[0].warning

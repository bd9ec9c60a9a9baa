import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from runs import parameters, plan_of, run, settings_of
from scipy import sparse, stats
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from flclassificationdata.rows import Rows, Schema, pool
from flsuite.classifier import Question, State, Total
from flsuite.data.loading import load_dataset
from flsuite.experiments.launch import execute
from flsuite.store.records import RunRecord

CANCER = {
    "strategy": "fedavg",
    "data": {"name": "breast-cancer", "partition": "dirichlet"},
    "model": {"name": "logistic"},
}
TABLE = Schema(("a", "b", "c"), "dense", 4)
RNG = np.random.default_rng


def pooled(base):
    dataset = load_dataset(settings_of(base))
    return [pool([part(site) for site in dataset.sites]) for part in (dataset.train, dataset.test)]


@pytest.mark.parametrize("secagg", [False, True])
def test_the_federation_finds_the_scaling_of_the_pooled_rows(tmp_path, secagg):
    model = parameters(run(tmp_path, CANCER, rounds=1, secagg=secagg)[1])
    scaler = StandardScaler().fit(pooled(CANCER)[0].x.astype(float))
    np.testing.assert_allclose(model["centre"], scaler.mean_, rtol=1e-5)
    np.testing.assert_allclose(model["scale"], scaler.scale_, rtol=1e-4)


def test_federated_full_batches_reach_scikit_learns_optimum(tmp_path, real_data):
    base = CANCER | {"data": {"name": "maternal"}}
    model = {"batch_size": 1000, "learning_rate": 1.0, "schedule": "constant"}
    record, _ = run(tmp_path, base, rounds=120, strategy="fedavgm", model=model)
    train, _ = pooled(base)
    oracle = LogisticRegression(C=np.inf, tol=1e-8, max_iter=1000)
    oracle.fit(StandardScaler().fit_transform(train.x.astype(float)), train.y)
    expected = np.column_stack([oracle.coef_, oracle.intercept_])
    np.testing.assert_allclose(record.rounds[-1].coefficients, expected, atol=0.01)
    assert [entry.round for entry in record.rounds if entry.coefficients] == [1, 120]
    assert [box.column for box in record.data.boxes] == record.data.columns


@given(st.integers(0, 2**32), st.sampled_from([0.1, 1e3]), st.booleans())
def test_the_clipped_sum_equals_that_of_pytorchs_gradients_row_by_row(seed, scale, is_sparse):
    rng = RNG(seed)
    x, y = scale * rng.normal(size=(9, 4)), rng.integers(3, size=9)
    weights = torch.tensor(rng.normal(size=(5, 3)) / scale, requires_grad=True)
    expected = np.zeros(15)
    for row, label in zip(torch.tensor(x), torch.tensor(y), strict=True):
        loss = torch.nn.functional.cross_entropy(row @ weights[:4] + weights[4], label)
        gradient = torch.autograd.grad(loss, weights)[0].numpy().ravel()
        expected += gradient / max(1, np.linalg.norm(gradient) / 0.7)
    rows = Rows(sparse.csr_array(x) if is_sparse else x, y)
    ours = plan_of(CANCER, TABLE).classifier.clipped_sum(
        weights.detach().numpy().ravel(), rows, 0.7
    )
    np.testing.assert_allclose(ours, expected, atol=1e-4)


@pytest.mark.parametrize(("mechanism", "law"), [("laplace", "laplace"), ("gaussian", "norm")])
def test_the_published_noise_goes_on_at_site_and_server_with_equal_variance(mechanism, law):
    privacy = {"mechanism": mechanism, "epsilon": 2.0, "sensitivity": 0.5, "repeatable": True}
    schema = Schema(("a", "b"), "sparse", 9999, norm=1.0)
    step = plan_of(CANCER, schema, privacy=privacy).steps[1]
    state, rows = State({"weights": np.zeros(20_000, np.float32)}), 4
    question = Question(1, state.model)
    answer = step.answer(
        question, Rows(sparse.csr_array((rows, 9999)), np.arange(rows) % 2), RNG(0)
    )
    nothing = Total({"change": np.zeros(20_000), "rows": np.array([rows])}, {})
    for noise in (
        answer.arrays["change"] / rows,
        step.update(state, question, nothing).model["weights"],
    ):
        assert noise.var() == pytest.approx(2 * 0.25**2, rel=0.05)
        scale = 0.25 if law == "laplace" else 0.25 * 2**0.5
        assert stats.kstest(noise / scale, law).pvalue > 0.001
    assert answer.loss is None


def test_the_published_noise_is_labelled_as_giving_no_guarantee(tmp_path):
    privacy = run(tmp_path, CANCER, rounds=2, privacy={"mechanism": "laplace"})[0].privacy
    assert privacy.epsilon is None
    assert "no stated guarantee" in privacy.caveat


def test_a_run_with_the_published_noise_can_be_tried_again(tmp_path):
    settings = settings_of(CANCER, rounds=3, privacy={"mechanism": "gaussian"})
    for _ in range(2):
        execute(settings, tmp_path, 2)
        (path,) = tmp_path.glob("runs/*/run.json")
        assert RunRecord.load(path.parent).status == "complete"
        path.unlink()


@pytest.mark.slow
@pytest.mark.parametrize("private", [False, True])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_penalty_is_scikit_learns(tmp_path, classes, private):
    """DP-SGD takes all rows at each step, clips none, and adds next to no noise."""
    x = RNG(0).normal(size=(300, 3)).round(2)
    y = (x @ RNG(1).normal(size=(3, classes)) + RNG(2).gumbel(size=(300, classes))).argmax(axis=1)
    np.savetxt(
        path := tmp_path / "a.csv", np.c_[x, y], "%g", ",", header="a,b,c,label", comments=""
    )
    base = {"data": {"path": str(path), "clients": 2}, "model": {"name": "logistic"}}
    keys = {"model.penalty": 0.2, "model.schedule": "constant", "rounds": 40}
    if private:
        keys["privacy"] = {"epsilon": 1e7, "clip": 8.0, "sampling_rate": 1.0, "steps": 1}
        keys["privacy"] |= {"updates": "local", "learning_rate": 0.7, "repeatable": True}
    else:
        keys |= {"model.batch_size": 1000, "model.learning_rate": 0.7}
    record, folder = run(tmp_path, base, **keys)
    train, model = pooled(base | keys)[0], parameters(folder)
    oracle = LogisticRegression(C=1 / (0.2 * len(train)), tol=1e-8)
    oracle.fit((train.x - model["centre"]) / model["scale"], train.y)
    ours = np.array(record.rounds[-1].coefficients)
    ours = ours[1:] - ours[0] if classes == 2 else ours
    np.testing.assert_allclose(ours, np.c_[oracle.coef_, oracle.intercept_], atol=0.01)

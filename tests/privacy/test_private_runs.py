import json

import numpy as np
import pytest
from runs import BAYES, LSTM, assert_same_model, parameters, run, settings_of

import flsuite
from flclassificationdata.errors import RunError
from flsuite.audit.bound import epsilon_lower
from flsuite.experiments.launch import execute
from flsuite.store.records import RunRecord

ENRON_BAYES = BAYES | {"data": {"name": "enron"}}


@pytest.mark.slow
@pytest.mark.parametrize("mode", [{}, {"mode": "central"}, {"mode": "local", "site": "beck"}])
@pytest.mark.parametrize("base", [LSTM, ENRON_BAYES], ids=["lstm", "naive-bayes"])
def test_every_mode_states_its_guarantee_and_sends_no_loss(tmp_path, tiny_enron, base, mode):
    record, folder = run(tmp_path, base, privacy={"epsilon": 2.0}, **mode)
    assert (record.privacy.epsilon, record.privacy.delta) == (2.0, 1e-5)
    assert record.privacy.epsilon_nominal is None
    excludes = "; ".join(record.privacy.excludes)
    assert "exact scores, counts and timings" in excludes
    assert len(record.privacy.excludes) == 2 + (base is LSTM)
    assert ("word vectors" in excludes) == (base is LSTM)
    assert all(s.train_loss is None for r in record.rounds for s in r.sites.values())
    assert all(site.train_by_class is None for site in record.data.sites)

    other = parameters(run(tmp_path, base, privacy={"epsilon": 2.0}, **mode)[1])
    assert any(not np.allclose(value, other[name]) for name, value in parameters(folder).items())


def test_repeatable_noise_repeats_and_is_marked_as_not_private(tmp_path):
    (record, one), (_, other) = (
        run(tmp_path, BAYES, privacy={"epsilon": 1.0, "repeatable": True}) for _ in range(2)
    )
    assert_same_model(one, other)
    assert record.privacy.epsilon is None
    assert "NOT PRIVATE" in record.privacy.caveat


@pytest.mark.slow
def test_a_run_that_is_tried_again_draws_no_new_noise(tmp_path, tiny_enron):
    settings = settings_of(LSTM, privacy={"epsilon": 1.0})
    execute(settings, tmp_path, 2)
    (folder,) = (tmp_path / "runs").iterdir()
    first = parameters(folder)["weights"]
    (folder / "run.json").unlink()
    execute(settings, tmp_path, 2)
    np.testing.assert_array_equal(parameters(folder)["weights"], first)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["digits", "breast-cancer"])
def test_private_gaussian_bayes_learns_with_room_and_stays_finite_without(tmp_path, name):
    base = BAYES | {"data": {"name": name}}
    assert run(tmp_path, base, privacy={"epsilon": 100.0, "repeatable": True})[0].scores.f1 > 0.8
    record, folder = run(tmp_path, base, privacy={"epsilon": 0.01}, secagg=True)
    assert len(record.rounds) == 1
    assert all(np.isfinite(value).all() for value in parameters(folder).values())


@pytest.mark.slow
@pytest.mark.parametrize("secagg", [False, True])
def test_diffprivlib_reports_its_nominal_epsilon_and_that_none_holds(tmp_path, tiny_enron, secagg):
    privacy = {"mechanism": "diffprivlib", "epsilon": 1000.0}
    record, _ = run(tmp_path, ENRON_BAYES, rounds=2, privacy=privacy, secagg=secagg)
    assert len(record.rounds) == 2
    assert record.scores.f1 > 0.9
    assert (record.privacy.epsilon, record.privacy.epsilon_nominal) == (None, 1000)
    assert "no bound holds" in record.privacy.caveat


@pytest.mark.filterwarnings("ignore:overflow")
def test_noise_that_overflows_is_an_error_and_no_model(tmp_path, tiny_enron):
    privacy = {"mechanism": "update", "epsilon": 0.001, "sensitivity": 1e36}
    with pytest.raises(RunError, match="NaN or infinity"):
        run(tmp_path, LSTM, privacy=privacy)
    (path,) = tmp_path.glob("*/runs/*/run.json")
    assert json.loads(path.read_text())["status"] == "failed"


@pytest.mark.slow
def test_a_sweep_fills_the_summary_and_the_report(tmp_path):
    (tmp_path / "study.toml").write_text(
        'data.name = "digits"\nmodel.name = "naive-bayes"\naudit = true\nsecagg = true\n'
        "privacy.epsilon = [1, 10]\n"
    )
    rows = flsuite.run(tmp_path / "study.toml", tmp_path / "out")
    assert [(row["epsilon"], row["encrypted"]) for row in rows] == [(1, True), (10, True)]
    assert all("exact scores" in row["epsilon_excludes"] for row in rows)
    audits = [RunRecord.load(tmp_path / "out" / "runs" / row["run"]).audit for row in rows]
    for row, audit in zip(rows, audits, strict=True):
        assert row["attack_auc"] == pytest.approx(0.5, abs=0.1)
        assert row["epsilon_lower"] == pytest.approx(audit.epsilon_lower, abs=1e-4)
    assert rows[0]["epsilon_lower"] < 1 < epsilon_lower(*[audits[0].canaries] * 3, 1e-5)
    assert "added or removed" in (tmp_path / "out" / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("base", "changes", "message"),
    [
        (BAYES, {"secagg": True, "data": {"sites": ["site-1"]}}, "a sum of one"),
        (BAYES, {"secagg": True, "quorum": 2}, "more than half"),
        (BAYES, {"quorum": 6}, "5, and it needs 6"),
        (BAYES, {"privacy": {"mechanism": "record"}}, "needs privacy.epsilon"),
        (BAYES, {"privacy": {"mechanism": "update", "epsilon": 1}}, "cannot be 'update'"),
        (BAYES, {"privacy": {"epsilon": 1, "clip": 1}}, "privacy.clip.*has no effect"),
        (BAYES, {"privacy": {"epsilon": 1}, "strategy": "fedbayes-average"}, "needs strategy"),
        (BAYES, {"privacy": {"epsilon": 0}}, "privacy.epsilon cannot be 0"),
        (BAYES, {"privacy": {"epsilon": 1, "delta": 1}}, "privacy.delta cannot be 1"),
        (LSTM, {"privacy": {"mechanism": "diffprivlib", "epsilon": 1}}, "cannot be 'diffprivlib'"),
        (
            ENRON_BAYES,
            {"privacy": {"mechanism": "diffprivlib", "epsilon": 1}, "data": {"features": "hashed"}},
            "is Gaussian",
        ),
    ],
)
def test_what_is_not_supported_is_refused_before_the_run(base, changes, message):
    with pytest.raises(flsuite.InputError, match=message):
        settings_of(base, **changes)

"""A rare outcome gets a threshold, which no test row has a say in."""

import numpy as np
import pandas as pd
import pytest
from real_sites import NAMES, TABLE, Sites
from report.reading import printed
from runs import TORCH, parameters, run, settings_of
from scipy.special import expit
from sklearn.metrics import confusion_matrix, roc_curve
from sklearn.naive_bayes import GaussianNB

import flsuite
from flclassificationdata.rows import Rows, pool
from flsuite.data.loading import load_dataset
from flsuite.deploy.alone import catch_up
from flsuite.learning.threshold import KEY, Threshold, is_validation
from flsuite.site.received.models import in_service
from flsuite.store.results import load_results

BAYES = {"model": {"name": "naive-bayes"}}


def cohort(rows=3000, intercept=-3.6):
    """By default 4% have the event, and the marker gives an AUC of about 0.75."""
    rng = np.random.default_rng(0)
    marker = rng.normal(size=rows).round(4)
    event = np.where(rng.random(rows) < expit(intercept + marker), "yes", "no")
    return pd.DataFrame({"site": rng.choice([*"abc"], rows), "marker": marker, "event": event})


def study_of(folder, frame):
    frame.to_csv(folder / "rows.csv", index=False)
    return BAYES | {"data": {"path": str(folder / "rows.csv"), "site": "site", "label": "event"}}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return study_of(tmp_path_factory.mktemp("data"), cohort())


def rates(record):
    counts = np.array(record.scores.confusion)
    return counts.diagonal() / counts.sum(axis=1)


@pytest.mark.slow
def test_the_model_is_useful_and_predict_answers_as_it_was_scored(tmp_path, study):
    (row,) = flsuite.run(study | {"seeds": [0]}, tmp_path)
    results = load_results(tmp_path)
    record, folder = results.entries[0].record, tmp_path / "runs" / row["run"]
    assert (record.warning, row["threshold"]) == (None, record.threshold)
    assert rates(record).min() > 0.5
    assert "Use the" in printed(results)
    assert "chosen on validation rows" in (tmp_path / "report.html").read_text("utf-8")

    data = load_dataset(settings_of(study))
    test = pool([data.test(site) for site in data.sites])
    new = pd.DataFrame({"marker": test.x[:, 0]})
    flagged = [row["label"] == "yes" for row in flsuite.predict(folder, new)]
    assert confusion_matrix(test.y, flagged).tolist() == record.scores.confusion
    assert sum(row["label"] == "yes" for row in flsuite.predict(folder, new, threshold=0.5)) < 3


@pytest.mark.parametrize("changes", [{}, {"mode": "central"}, {"secagg": "pairwise"}], ids=str)
def test_the_threshold_is_from_rows_that_neither_train_nor_test(tmp_path, study, changes):
    record, folder = run(tmp_path, study, **changes)
    settings = settings_of(study)
    data = load_dataset(settings)
    parts = [data.train(site) for site in data.sites]
    rows = pool(parts)
    if changes.get("mode") != "central":
        spared = np.concatenate([is_validation(settings, part) for part in parts])
    else:
        spared = is_validation(settings, rows)
    oracle = GaussianNB().fit(rows.x[~spared], rows.y[~spared])
    np.testing.assert_allclose(parameters(folder)["mean"], oracle.theta_, atol=1e-4)
    assert record.threshold_rows == spared.sum() == pytest.approx(len(rows) / 5, rel=0.15)

    chances = oracle.predict_proba(rows.x[spared])[:, 1]
    false, true, _ = roc_curve(rows.y[spared], chances, drop_intermediate=False)
    errors = 1 - confusion_matrix(rows.y[spared], chances >= record.threshold, normalize="true")
    assert errors.diagonal().max() == pytest.approx(np.maximum(false, 1 - true).min(), abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "validated"),
    [
        ({"model": {"name": "logistic"}}, False),
        ({"model": {"name": "logistic"}, "strategy": "fedavg", "rounds": 10}, True),
        ({"model": {"name": "logistic"}, "strategy": "newton"}, False),
        ({"model": {"name": "forest", "trees": 10, "depth": 3}}, True),
        ({"model": {"name": "boosting", "trees": 10, "depth": 2}}, True),
        ({"model": TORCH, "rounds": 3}, True),
        ({"mode": "local", "site": "a"}, False),  # which has too few events to spare any
    ],
    ids=["logistic", "fedavg", "newton", "forest", "boosting", "torch", "local"],
)
def test_every_family_finds_the_rare_class(tmp_path, study, changes, validated):
    record, _ = run(tmp_path, study, **changes)
    assert (record.warning, bool(record.threshold_rows)) == (None, validated)
    assert rates(record).min() > 0.45


@pytest.mark.slow
@pytest.mark.parametrize("name", ["naive-bayes", "forest", "boosting", "logistic"])
def test_a_private_model_gets_one_without_a_further_question(tmp_path, study, name):
    privacy = {"epsilon": 8.0, "repeatable": True, "scores": "noisy"}
    short = {"rounds": 10} if name == "logistic" else {}
    record, _ = run(tmp_path, study, model={"name": name}, privacy=privacy, **short)
    assert record.threshold_rows == 0
    assert rates(record).min() > 0.25
    assert record.threshold == pytest.approx(record.curves.levels[4].threshold)
    assert not any(asked.exact for asked in record.privacy.questions)
    assert {"ClassCounts", "ValidationCounts"}.isdisjoint(q.step for q in record.privacy.questions)


def test_balanced_classes_keep_all_their_rows_and_the_likeliest_answer(tmp_path):
    study = study_of(tmp_path, cohort(600, intercept=-1))
    record, folder = run(tmp_path, study)
    data = load_dataset(settings_of(study))
    rows = pool([data.train(site) for site in data.sites])
    model = parameters(folder)
    np.testing.assert_allclose(model["mean"], GaussianNB().fit(rows.x, rows.y).theta_, atol=1e-6)
    assert (record.threshold, KEY in model) == (None, False)


def test_an_update_keeps_the_threshold(tmp_path, study):
    first, folder = run(tmp_path, study)
    later = study_of(tmp_path, cohort(300, intercept=-1).assign(marker=lambda t: t.marker + 1e-5))
    update, _ = run(tmp_path, later, start_from=str(folder / "model.npz"), data={"positive": "yes"})
    assert update.threshold == first.threshold


@pytest.mark.slow
def test_a_vertical_model_has_one(tmp_path):
    frame = cohort().rename_axis("id")
    frame[["event"]].assign(other=np.arange(3000) % 2).to_csv(tmp_path / "a.csv")
    frame[["marker"]].to_csv(tmp_path / "b.csv")
    parties = [tmp_path / "a.csv", tmp_path / "b.csv"]
    data = {"parties": list(map(str, parties)), "label": "event", "id": "id"}
    model = {"name": "secureboost", "trees": 4, "depth": 2, "encrypt": False}
    record, folder = run(tmp_path, {"data": data, "model": model})
    assert record.threshold_rows > 400
    assert rates(record).min() > 0.4
    found = flsuite.predict(folder, *parties, probabilities=True)
    assert all((row["label"] == "yes") == (row["p_yes"] >= record.threshold) for row in found)


@pytest.mark.slow
def test_real_sites_choose_one_under_masks_and_keep_it(tmp_path):
    sites, frame = Sites(tmp_path), cohort(4500)
    rows = [f"p{n},{50 + 8 * x:.3f},{'fm'[n % 2]},{y}" for n, _, x, y in frame.itertuples()]
    for k, name in enumerate(NAMES):
        sites.write(name, rows[k::3])
    record, folder = sites.run(TABLE, secagg="pairwise")
    assert record.threshold_rows > 600
    assert rates(record).min() > 0.5
    state = sites.state("north")
    np.testing.assert_equal(parameters(state)[KEY], parameters(folder)[KEY])
    assert in_service(state).joined == record.rounds[-1].sites["north"].scores
    assert catch_up(state)[0].alone.confusion[1][1] > 0


@pytest.mark.slow
def test_a_real_site_spares_no_rows_if_the_rest_would_show_a_few_persons(tmp_path):
    sites, frame = Sites(tmp_path), cohort(4500)
    rows = [f"p{n},{50 + 8 * x:.3f},{'fm'[n % 2]},{y}" for n, _, x, y in frame.itertuples()]
    for k, name in enumerate(NAMES):
        sites.write(name, rows[k::3])
    everyone = sites.run(TABLE)[0]
    sites.configure("north", f"rows-per-term = {everyone.data.sites[0].rows_train / 3.3}")
    logistic = sites.run(TABLE, model={"name": "logistic"}, strategy="fedavg", rounds=2)[0]
    assert logistic.threshold_rows == pytest.approx(everyone.threshold_rows * 2 / 3, rel=0.15)


def test_a_model_that_finds_the_rare_class_at_a_half_keeps_that():
    labels = np.arange(500) < 25
    logs = np.log(np.where(labels[:, None], [0.1, 0.9], [0.99, 0.01]))
    first = Threshold.of_share(0.05)
    assert first.validated(first.counted(logs, labels.astype(int))).odds == 0
    assert first.validated(first.counted(logs[22:], labels[22:].astype(int))) == first


def test_validation_rows_keep_persons_whole_and_spread_over_equal_rows(study):
    settings, rng = settings_of(study), np.random.default_rng(0)
    rows = Rows(rng.integers(2, size=(4000, 1)).astype(np.float32), rng.integers(2, size=4000))
    spared = pd.Series(is_validation(settings, rows)).groupby([rows.x[:, 0], rows.y])
    assert spared.mean().tolist() == pytest.approx([0.2] * 4, abs=0.05)
    other = rows.take(rng.permutation(4000))
    again = pd.Series(is_validation(settings, other)).groupby([other.x[:, 0], other.y])
    assert again.sum().equals(spared.sum())
    persons = rng.integers(1, 2**63, 400, np.uint64).repeat(10)
    by_person = is_validation(settings, Rows(rows.x, rows.y, persons)).reshape(400, 10)
    assert set(by_person.sum(axis=1)) == {0, 10}


@pytest.mark.slow
def test_a_real_site_too_small_to_score_says_so(tmp_path):
    sites = Sites(tmp_path)
    sites.write("west", [f"p{n},{20 + 2 * n},f,{'yes' if n > 14 else 'no'}" for n in range(30)])
    sites.run(TABLE)
    said = sites.deploy("verdict", "west")
    assert "no verdict: too few rows" in said
    assert "AUC" not in said

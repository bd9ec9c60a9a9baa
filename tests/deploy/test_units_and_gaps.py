"""Columns of real sites for which the study declares no range."""

import logging

import numpy as np
import pandas as pd
import pytest
from real_sites import TABLE, Sites
from runs import parameters, settings_of
from sklearn.naive_bayes import GaussianNB

import flsuite
from flclassificationdata.errors import ApprovalError, RefusalError
from flclassificationdata.rows import Rows, Schema
from flsuite.classifier import Question
from flsuite.deploy.site_file import policy_of
from flsuite.learning.preliminaries import POOLED_SIZES
from flsuite.learning.ranges import RangeSurvey
from flsuite.learning.sizes import ColumnSizes, apart_by_counts, apart_by_marks
from flsuite.protocol.messages import Request, StepName
from flsuite.site.answering.node import Node

pytestmark = pytest.mark.slow

STUDY = TABLE | {"data": {k: v for k, v in TABLE["data"].items() if k in ("remote", "sites")}}
STUDY["data"] |= {"label": "ill", "classes": ["no", "yes"], "columns": ["weight"]}
PRIVATE = {"privacy.epsilon": 2.0}
SCHEMA = Schema(("no", "yes"), "dense", 1, roles=("number",))


def weigh(sites, name, count=200, times=1, gaps=0.0):
    rng = np.random.default_rng(list(name.encode()))
    weights = rng.normal(75, 10, count).round(1)
    labels = np.where(rng.normal(weights, 12) > 75, "yes", "no")
    weights = np.where(rng.random(count) < gaps, np.nan, weights * times)
    table = pd.DataFrame({"weight": weights, "ill": labels})
    table.to_csv(path := sites.folder / f"{name}.csv", index=False)
    sites.hold(name, path)
    return table


@pytest.fixture
def sites(tmp_path):
    sites = Sites(tmp_path)
    for name in sites.names:
        weigh(sites, name)
    return sites


def kinds_sent(sites):
    return "".join(sites.deploy("log", name) for name in sites.names)


@pytest.mark.parametrize("secagg", ["pairwise", True])
def test_a_site_in_pounds_stops_the_run_though_it_has_most_rows(sites, secagg):
    weigh(sites, "south", count=2000, times=2.20462)
    with pytest.raises(RefusalError, match="south refused: its units differ") as stop:
        sites.run(STUDY, secagg=secagg)
    assert "weight" not in str(stop.value)
    assert "sums to train on" not in kinds_sent(sites)
    assert all("No study waits" in sites.review(name) for name in ("north", "west"))
    assert "[node.columns.weight] times = 0" in (review := sites.review("south"))
    assert "as-is = true" in review

    sites.configure("south", "[node.columns.weight]\ntimes = 0.453592")
    assert "has stopped" not in sites.review("south")
    model = parameters(sites.run(STUDY, secagg=secagg)[1])
    assert model["fill"][0] == pytest.approx(75, abs=1)


def test_only_a_word_in_site_toml_or_the_study_overrules_it(sites):
    weigh(sites, "south", times=10)
    study = STUDY | {"secagg": False}
    for _ in range(2):  # approving again is not enough
        with pytest.raises(RefusalError, match="its units differ"):
            sites.run(study)
    assert sites.run(study, **{"data.as_is": ["weight"]})[0].status == "complete"
    sites.configure("south", "[node.columns.weight]\nas-is = true")
    assert sites.run(study)[0].status == "complete"


def marks(values):
    rows = Rows(np.array(values, np.float32)[:, None], np.zeros(len(values), int))
    return ColumnSizes(SCHEMA, [0], []).answer(Question(0, {}), rows, None).arrays["sizes"][0]


@pytest.mark.parametrize(
    ("changes", "stopped"),
    [
        ([(1, 0), (1, 0), (12, 0)], [2]),
        ([(1, 0), (1, 0), (1, 0), (0.01, 0)], [3]),
        ([(1, 0), (2.54, 0)], [0, 1]),  # nobody can tell who is right
        ([(1, 0), (1, 0), (38.67, 0), (38.67, 0)], [0, 1, 2, 3]),
        ([(1, 0), (1, 0), (1.5, 0)], []),
        ([(1, 0), (1, 0), (1, 200)], []),  # another case mix has no other spread
    ],
)
def test_the_smaller_side_stops(changes, stopped):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        own = [marks(rng.normal(60, 8, 300) * times + plus) for times, plus in changes]
        assert [k for k, each in enumerate(own) if apart_by_marks(each, sum(own))] == stopped


def test_noise_alone_stops_no_site():
    rng, survey = np.random.default_rng(0), RangeSurvey(1)
    for _ in range(500):
        noise, spread, size = 10 ** rng.uniform([-1, -1.5, -2], [2, 0.3, 4])
        own = []
        for count in rng.integers(5, 2000, 3):
            x = size * rng.lognormal(rng.normal(0, 0.15), spread, (count, 1))
            exact = survey.answer(Question(0, {}), Rows(x, x), rng).arrays["bins"][0]
            own.append(rng.normal(exact, noise))
        assert not apart_by_counts(own[0], sum(own), noise, noise * 2**0.5)


def asked_with(sites, name, sizes, **changes):
    """A site that has just started is to compare its units with sizes that are made up."""
    node = Node(settings_of(STUDY, **changes), 0, 1, policy_of(sites.bundle(name)), sites.folder)
    (units,) = node.plan.named(StepName.UNITS)
    return node.serve(
        Request(name, units.name, Question(units.number, {POOLED_SIZES: sizes[None]}))
    )


@pytest.mark.parametrize("first", [1, 100])
def test_made_up_sizes_get_one_verdict_for_an_approval(sites, first):
    with pytest.raises(ApprovalError):
        sites.start(STUDY, secagg=False)
    sites.approve()
    values, told = np.arange(60.0, 90), []
    for times in (first, 1, 0.01, 100):
        try:
            asked_with(sites, "north", 5 * marks(values * times), secagg=False)
            told.append("answer")
        except RefusalError as error:
            told.append(str(error).split()[0])
    assert told == (["answer"] * 4 if first == 1 else ["its", "waiting", "waiting", "waiting"])


def test_with_its_own_noise_a_site_stops_by_its_noisy_answer(sites):
    for name in sites.names:  # of 600 rows, noise would hide the difference once in 80 runs
        weigh(sites, name, count=4000, times=1000 if name == "west" else 1)
    with pytest.raises(RefusalError, match="west refused: its units differ"):
        sites.run(STUDY, **PRIVATE)
    assert "times = 0" in sites.review("west")


@pytest.mark.parametrize(
    "privacy", [{"privacy.epsilon": 0.001}, PRIVATE | {"privacy.noise": "shared"}]
)
def test_what_noise_does_not_cover_is_never_refused(sites, privacy, caplog):
    for name in sites.names:
        weigh(sites, name, count=600, times=1000 if name == "west" else 1)
    with caplog.at_level(logging.ERROR, "flwr"):
        assert sites.run(STUDY, **privacy)[0].status == "complete"
    assert caplog.text.count("[node.columns.weight]") == ("privacy.noise" in privacy)


def test_naive_bayes_is_that_of_the_pooled_rows_with_their_gaps_filled(sites):
    table = pd.concat([weigh(sites, name, gaps=0.1) for name in sites.names])
    sites.run(STUDY, final_fit=True)
    (folder,) = [p.parent for p in sites.folder.glob("out1/runs/*/run.json") if is_final(p)]
    x = np.column_stack([table.weight.fillna(table.weight.mean()), table.weight.isna()])
    oracle, model = GaussianNB().fit(x, table.ill), parameters(folder)
    np.testing.assert_allclose(model["mean"], oracle.theta_, rtol=1e-5)
    np.testing.assert_allclose(model["variance"], oracle.var_, rtol=1e-4)


def is_final(record):
    return '"final_fit":true' in record.read_text()


def chances(folder, *weights):
    rows = pd.DataFrame({"weight": weights})
    return flsuite.predict(folder, rows, probabilities=True, as_frame=True).iloc[:, -1].to_numpy()


@pytest.mark.parametrize(
    "keys",
    [
        {"model.name": "logistic", "rounds": 3},
        {"model.name": "logistic", "strategy": "newton"},
        {"model.name": "forest", "model.trees": 5, "model.depth": 3},
    ],
)
def test_a_gap_that_training_never_saw_counts_as_the_mean(sites, keys):
    folder = sites.run(STUDY, secagg=False, **keys)[1]
    mean = parameters(folder)["fill"][0]
    assert mean == pytest.approx(75, abs=1.5)
    for model in (folder, sites.state("north")):
        gap, usual, zero = chances(model, np.nan, mean, 0)
        assert gap == pytest.approx(usual, abs=1e-4) != zero


def test_with_noise_a_gap_counts_as_the_noisy_median(sites):
    for name in sites.names:
        weigh(sites, name, count=600, gaps=0.1)
    model = parameters(sites.run(STUDY, **{"privacy.epsilon": 8.0})[1])
    assert 64 < model["fill"][0] < 128
    assert (model["mean"][:, 0] > 65).all()


def test_an_update_keeps_what_fills_a_gap(sites):
    keys = {"model.name": "logistic", "rounds": 2, "secagg": False}
    first = sites.run(STUDY, **keys)[1]
    for name in sites.names:
        weigh(sites, name, count=300, times=1.2, gaps=0.1)
    second = sites.run(STUDY, **keys, start_from=str(first / "model.npz"))[1]
    np.testing.assert_array_equal(parameters(second)["fill"], parameters(first)["fill"])


def test_a_site_that_has_0_throughout_has_gaps(sites):
    weigh(sites, "west", times=0)
    record, folder = sites.run(STUDY)
    assert parameters(folder)["fill"][0] == pytest.approx(75, abs=1.5)
    assert any("In 'weight', 0 is taken for an empty cell" in note for note in record.data.notes)
    assert len(set(chances(folder, np.nan, 0))) == 1


def test_visits_are_persons_without_noise_and_need_the_study_to_say_so_with_it(sites):
    table = weigh(sites, "north").assign(patient_id=np.arange(200) // 4)
    table.loc[:20, "weight"] = -99
    table.to_csv(sites.folder / "north.csv", index=False)
    for keys in (PRIVATE, {"model.name": "logistic", "strategy": "newton"}):
        with pytest.raises(ApprovalError):
            sites.start(STUDY, **keys)
        review = sites.review("north")
        assert "must name the column in data.person" in review
        assert "cannot be approved" in review
        sites.deploy("revoke", "north", review.partition("the ID ")[2][:10])

    sites.run(STUDY, secagg=False)
    assert len(set(chances(sites.state("north"), -99, np.nan))) == 1


def test_zeros_that_become_gaps_are_a_level_like_any_gaps(sites, caplog):
    weigh(sites, "west", times=0)
    table = weigh(sites, "north")
    table.loc[:1, "weight"] = 0
    table.to_csv(sites.folder / "north.csv", index=False)
    newton = {"model.name": "logistic", "strategy": "newton", "secagg": False}
    with pytest.raises(RefusalError, match="north refused: taking 0 for an empty cell") as stop:
        sites.run(STUDY, **newton)
    assert "weight" not in str(stop.value)
    assert "weight is empty' has 2" in caplog.text
    assert "sums to train on" not in sites.deploy("log", "north")
    assert sites.run(STUDY, **newton, **{"data.as_is": ["weight"]})[0].status == "complete"

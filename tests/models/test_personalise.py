"""`personalise`: the tuned models, the verdicts, and what a real site lets out."""

import csv

import numpy as np
import pytest
from report.reading import printed
from runs import assert_same_model, parameters, run, settings_of

import flsuite
from flclassificationdata.errors import InputError
from flsuite.classifier import Question
from flsuite.data.loading import load_dataset
from flsuite.outcomes.tally import FINAL_BINS
from flsuite.protocol.messages import Meters, Request, StepName
from flsuite.report.statistics.arms import arms_of
from flsuite.report.statistics.gains import decisions
from flsuite.report.wording.joining import remarks
from flsuite.site.answering.tuning import Tuner
from flsuite.site.approval.policy import Policy
from flsuite.site.ledger.account import Account
from flsuite.store import saved_model
from flsuite.store.results import load_results

DIGITS = {"data": {"name": "digits", "clients": 3}, "model": {"name": "logistic"}, "rounds": 2}


def test_tuning_leaves_the_joint_model_and_its_scores_and_is_outside_epsilon(tmp_path):
    private = DIGITS | {"privacy": {"epsilon": 0.3, "repeatable": True}}
    (plain, one), (record, other) = (run(tmp_path, private, personalise=p) for p in (False, True))
    assert_same_model(one, other)
    assert record.scores == plain.scores
    assert record.rounds[-1].tuned.accuracy > record.scores.accuracy + 0.1
    assert {*record.privacy.excludes} - {*plain.privacy.excludes} == {
        "each site's tuned model, and its scores"
    }
    data = load_dataset(settings_of(private))
    for site, visit in record.rounds[-1].sites.items():
        model, rows = saved_model.load(other / "tuned" / f"{site}.npz"), data.test(site)
        right = model.classifier.predict(model.parameters, rows.x).argmax(axis=1) == rows.y
        assert right.mean() == pytest.approx(visit.tuned.accuracy)


@pytest.mark.slow
def test_sites_that_disagree_lose_by_joining_unless_they_tune(tmp_path):
    rng, lines = np.random.default_rng(0), ["site,x,label"]
    for site, sign, count in (("north", 1, 400), ("south", -1, 200)):
        lines += [f"{site},{x:.4f},{int(sign * x > 0)}" for x in rng.normal(size=count)]
    (tmp_path / "rows.csv").write_text("\n".join(lines))
    study = {
        "data": {"path": str(tmp_path / "rows.csv"), "label": "label", "site": "site"},
        "model": {"name": "logistic"},
        "rounds": 3,
        "arms": [
            {"name": "local", "mode": "local"},
            {"name": "joint"},
            {"name": "tuned", "personalise": True, "model": {"tuning_rounds": 10}},
        ],
    }
    flsuite.run(study, tmp_path / "out")
    with (tmp_path / "out" / "sites.csv").open() as file:
        south = {row["arm"]: row for row in csv.DictReader(file) if row["site"] == "south"}
    assert float(south["joint"]["joined"]) < 0.2 < 0.9 < float(south["tuned"]["joined"])
    assert [south[arm]["personalised"] for arm in ("joint", "tuned")] == ["false", "true"]
    results = load_results(tmp_path / "out")
    assert "In “tuned”, a site's joined score" in " ".join(remarks(decisions(arms_of(results))))
    assert "tuned/SITE.npz" in printed(results)


@pytest.mark.parametrize(
    ("changes", "tells"), [({}, True), ({"secagg": True}, False), ({"privacy.epsilon": 1}, False)]
)
def test_a_real_site_under_protection_keeps_the_tuned_scores(tmp_path, changes, tells):
    model = parameters(run(tmp_path, DIGITS)[1])
    settings = settings_of(DIGITS | changes, personalise=True)
    policy = Policy(site="site-1", path="rows.csv", ledger_dir=str(tmp_path / "state"))
    tuner = Tuner(
        Account(settings, None, load_dataset(settings), "", policy, tmp_path / "results"), None
    )
    reply = tuner.serve(Request("site-1", StepName.TUNING, Question(4, model)), FINAL_BINS)
    assert (reply.tally is not None, reply.meters != Meters()) == (tells, tells)
    assert len(list((tmp_path / "state").rglob("site-1.npz"))) == 1
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"model": {"name": "forest"}}, "gradient steps"),
        ({"privacy": {"epsilon": 1, "scores": "noisy"}}, "depend on the training rows"),
    ],
)
def test_what_cannot_be_tuned_is_refused(changes, reason):
    with pytest.raises(InputError, match=reason):
        settings_of(DIGITS, personalise=True, **changes)

import json
import shutil

import numpy as np
import pytest
from deploy.test_site_models import finish_a_run
from privacy.sites import approve, settings_of
from promises.stored import RELEASE
from record_fixtures import tally_of
from scipy.special import log_expit
from scipy.stats import norm

import flsuite
from flclassificationdata.errors import InputError
from flsuite.outcomes.tally import FINAL_BINS, added
from flsuite.prediction.rule import ThresholdOptions, rule_for
from flsuite.site.answering.node import Node
from flsuite.site.approval.policy import Policy
from flsuite.site.received.models import in_service
from flsuite.store.operating_points import cuts_of, to_header
from flsuite.store.saved_model import ModelFile
from flsuite.system.files.npz import write_archive


def counted(odds, labels):
    return tally_of(log_expit(np.column_stack([-odds, odds])), labels, FINAL_BINS)


def stored(counts, positive):
    return cuts_of(None, json.loads(json.dumps({"cuts": to_header(counts, False)})), positive)


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("spread", [0.1, 3, 500])
def test_the_sites_summed_counts_are_those_of_the_pooled_rows(positive, spread):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=4000)
    odds = spread * rng.normal(2 * labels - 1)
    cuts = stored(
        added([counted(odds[:900], labels[:900]), counted(odds[900:], labels[900:])]), positive
    )
    own, negative = odds * (2 * positive - 1), labels != positive
    for cut in cuts.cuts:
        assert cut[1:] == ((own[negative] >= cut.odds).sum(), (own[~negative] >= cut.odds).sum())
    for rate in (0.005, 0.05, 0.3):
        assert 0.9 * rate - 0.002 < cuts.within(rate).false_positives / negative.sum() < rate


def test_new_rows_keep_to_the_rate_even_from_few_held_out_ones():
    """Allowing the observed 1 of 50 would give 2 / 51, twice the rate."""
    rng, labels = np.random.default_rng(0), np.zeros(50, int)
    found = [stored(counted(rng.normal(size=50), labels), 1).within(0.02).odds for _ in range(200)]
    assert norm.sf(found).mean() == pytest.approx(1 / 51, abs=0.004)


@pytest.mark.parametrize("centre", [-8, 2])
def test_a_rate_out_of_reach_gets_the_safest_threshold_and_at_least_a_half(centre):
    odds = np.random.default_rng(0).normal(centre, size=50)
    cuts = stored(counted(odds, np.zeros(50, int)), 1)
    assert cuts.least_rate == 1 / 51
    assert cuts.within(0.001).odds == pytest.approx(max(odds.max(), 0), abs=0.06)
    assert cuts.within(0.001).false_positives == 0


@pytest.mark.parametrize("centre", [-5, 0])
def test_spam_needs_both_the_usual_rate_and_even_odds_and_between_them_is_unsure(centre):
    rng, labels = np.random.default_rng(0), np.repeat([0, 1], 4000)
    held_out, new = (rng.normal(centre + 4 * labels) for _ in range(2))
    header, said = {"cuts": to_header(counted(held_out, labels), False)}, []
    rule = rule_for(None, header, ["ham", "spam"], 1, ThresholdOptions(), said.append, is_spam=True)
    chosen, unsure = rule.choose(log_expit(np.column_stack([-new, new])))

    low, high = sorted([0, centre + norm.isf(0.005)])
    clear = (np.abs(new - low) > 0.15) & (np.abs(new - high) > 0.15)
    assert (chosen == (new >= high))[clear].all()
    assert (unsure == ((new >= low) & (new < high)))[clear].all()
    assert chosen[labels == 0].mean() <= 0.007
    assert "for a false-positive rate of at most 0.005" in said[0]


def test_a_rate_out_of_reach_is_said(trained, office, filtered, capsysbinary):
    flsuite.predict(trained(), office / "new")
    assert b"cannot show a false-positive rate of 0.005" in capsysbinary.readouterr().err
    mail = b"Subject: prize\n\ncasino pills lottery"
    assert "The threshold is the safest" in filtered(mail, trained(), "--max-fpr=0.0001")[1]
    assert filtered(mail, trained())[1] == ""  # which a mail server would log for every mail


def test_a_copy_of_the_file_has_the_counts_of_validation_rows(trained, office, tmp_path, capsys):
    model = shutil.copy(trained(**{"data.validation": True}) / "model.npz", tmp_path)
    flsuite.predict(model, office / "new", max_fpr=0.1)
    said = capsys.readouterr().err
    assert "Of the validation rows it flags" in said
    assert "the threshold is for 'spam'" in said  # though ham is the rarer class


@pytest.mark.parametrize("positive", [0, 1])
def test_the_records_counts_fit_between_the_files(trained, tmp_path, positive):
    file = ModelFile.read(trained())
    fine, coarse = (cuts_of(file.path, header, positive) for header in (file.header, {}))
    merged = sorted(fine.cuts + coarse.cuts, reverse=True)
    assert (np.diff([cut[1:] for cut in merged], axis=0) >= 0).all()
    assert (fine.negatives, fine.positives) == (coarse.negatives, coarse.positives)

    shutil.copy(file.path.with_name("run.json"), tmp_path)
    write_archive(tmp_path / "model.npz", file.header | {"cuts": None}, file.arrays)
    assert cuts_of(tmp_path / "model.npz", {}, positive) is None  # the record is another model's


def test_without_counts_only_the_default_gives_way_to_a_half(trained, office, tmp_path, capsys):
    model = shutil.copy(trained(**{"privacy.epsilon": 20.0}) / "model.npz", tmp_path)
    flsuite.predict(model, office / "new")
    assert "the threshold is 0.5" in capsys.readouterr().err
    with pytest.raises(InputError, match="holds none"):
        flsuite.predict(model, office / "new", max_fpr=0.1)


@pytest.mark.parametrize("scores", ["exact", "noisy"])
def test_a_private_model_holds_no_counts_and_takes_its_runs(trained, office, capsys, scores):
    keys = {"privacy.epsilon": 20.0, "privacy.repeatable": True, "privacy.scores": scores}
    model = trained(**keys)
    assert "cuts" not in ModelFile.read(model).header
    flsuite.predict(model, office / "new", max_fpr=0.4, positive="spam")
    assert ("by noisy counts" in capsys.readouterr().err) == (scores == "noisy")


@pytest.mark.slow
def test_a_real_sites_private_filter_takes_that_sites_counts_from_beside_it(office, tmp_path):
    data = {"remote": "mail", "sites": ["a"], "classes": ["ham", "spam"]}
    keys = {"data": data, "model.name": "logistic", "privacy.epsilon": 1.0, "rounds": 3}
    link = {"address": "127.0.0.1:8000", "insecure": True}
    settings = settings_of(keys, engine="deployment", superlink=link)
    policy = Policy.of({"site": "a", "path": str(office / "train"), "ledger-dir": str(tmp_path)})
    approve(settings, policy)
    finish_a_run(Node(settings, 0, 1, policy, tmp_path))

    file = ModelFile.read(policy.state / "model.npz")
    counts, record = cuts_of(file.path, file.header, 1), in_service(policy.state)
    assert "cuts" not in file.header
    assert [counts.negatives, counts.positives] == list(map(sum, record.joined.confusion))


def test_a_released_run_knows_its_rate_at_a_half():
    folder = next((RELEASE / "results" / "runs").glob("naive-bayes-central-*"))
    confusion = json.loads((folder / "run.json").read_bytes())["rounds"][-1]["scores"]["confusion"]
    assert cuts_of(folder / "model.npz", {}, 1).cuts == [(0, confusion[0][1], confusion[1][1])]

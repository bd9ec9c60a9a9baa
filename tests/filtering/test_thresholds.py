import json
import shutil

import numpy as np
import pytest
from promises.stored import RELEASE
from record_fixtures import tally_of
from scipy.special import log_expit
from scipy.stats import norm

import flsuite
from flclassificationdata.errors import InputError
from flsuite.outcomes.tally import FINAL_BINS, added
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
    with pytest.raises(InputError, match=r"50 negative test rows can show is 0\.019608"):
        stored(counted(rng.normal(size=50), labels), 1).within(0.01)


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
    with pytest.raises(InputError, match="holds none"):  # the record is another model's
        cuts_of(tmp_path / "model.npz", {}, positive)


@pytest.mark.parametrize("scores", ["exact", "noisy"])
def test_a_private_model_holds_no_counts_and_takes_its_runs(trained, office, capsys, scores):
    keys = {"privacy.epsilon": 20.0, "privacy.repeatable": True, "privacy.scores": scores}
    model = trained(**keys)
    assert "cuts" not in ModelFile.read(model).header
    flsuite.predict(model, office / "new", max_fpr=0.4, positive="spam")
    assert ("by noisy counts" in capsys.readouterr().err) == (scores == "noisy")


def test_a_released_run_knows_its_rate_at_a_half():
    folder = next((RELEASE / "results" / "runs").glob("naive-bayes-central-*"))
    confusion = json.loads((folder / "run.json").read_bytes())["rounds"][-1]["scores"]["confusion"]
    assert cuts_of(folder / "model.npz", {}, 1).cuts == [(0, confusion[0][1], confusion[1][1])]

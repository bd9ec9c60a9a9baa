"""In a small experiment one site answers a noisy sum for all. The sum must not show that."""

import numpy as np
import pytest
from runs import run, settings_of

from flclassificationdata.rows import pool
from flsuite.data.loading import load_dataset
from flsuite.privacy.noisy_steps import NoisySums
from flsuite.privacy.summed_sgd import ClippedGradients

pytestmark = pytest.mark.slow

STUDY = {"data": {"name": "breast-cancer"}, "model": {"name": "logistic"}, "rounds": 60}


@pytest.mark.parametrize("noise", ["site", "shared"])
@pytest.mark.parametrize("sites", [3, 8])
def test_the_sum_has_every_row_once_and_the_stated_noise(tmp_path, monkeypatch, noise, sites):
    changes = {"privacy": {"epsilon": 30.0, "noise": noise}, "data": {"clients": sites}}
    dataset = load_dataset(settings_of(STUDY, **changes))
    rows, errors, pooled = pool([*map(dataset.train, dataset.trainers)]), [], []
    update, respond = ClippedGradients.update, NoisySums.respond

    def watched(self, state, question, total):
        exact = self.answer(question, rows, None).arrays["gradient"]
        errors.append((pooled[-1], (total["gradient"] - exact) / total.noise["gradient"]))
        return update(self, state, question, total)

    def responding(self, question, rows, site):
        pooled.append(site.holds > 1)
        return respond(self, question, rows, site)

    monkeypatch.setattr(ClippedGradients, "update", watched)
    monkeypatch.setattr(NoisySums, "respond", responding)
    record = run(tmp_path, STUDY, cores=1, evaluate_every=100, **changes)[0]
    assert record.privacy.trusted.startswith("all but one site") == (noise == "shared")
    found = np.array([error for is_pooled, error in errors if is_pooled])
    assert len(found) > 40
    assert found.std() == pytest.approx(1, rel=0.07)
    assert abs(found.mean()) < 0.1

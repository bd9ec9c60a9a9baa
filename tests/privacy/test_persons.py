import numpy as np
import pandas as pd
import pytest
from runs import plan_of, run, settings_of

from flsuite.classifier import family
from flsuite.data.loading import load_dataset
from flsuite.privacy.entropy import Entropy
from flsuite.privacy.persons import one_row_each
from flsuite.settings import POOLED, PrivacySettings
from flsuite.site.answering.training_rows import training_rows


def study(path, visits, model="naive-bayes"):
    """90 persons with two rows each, and one with so many `visits` to each of two sites."""
    rng = np.random.default_rng(0)
    persons = {"who": range(90), "site": list("abc") * 30, "label": [0, 1] * 45}
    frame = pd.DataFrame(persons | {"dose": rng.random(90).round(3)})
    often = pd.DataFrame({"who": "often", "site": ["a", "b"] * visits, "label": 1, "dose": 9.0})
    pd.concat([often, frame, frame]).to_csv(path, index=False)
    data = {"path": str(path), "site": "site", "person": "who", "ranges": ["dose=0..1"]}
    return {"data": data, "model": {"name": model}, "privacy": {"epsilon": 1.0}}


@pytest.mark.parametrize("model", ["naive-bayes", "forest"])
@pytest.mark.parametrize(("mode", "site"), [("federated", "a"), ("central", POOLED)])
def test_a_person_with_many_rows_moves_an_answer_as_one_row_does(tmp_path, model, mode, site):
    answers = []
    for visits in (0, 50):
        settings = settings_of(study(tmp_path / f"{visits}.csv", visits, model), mode=mode)
        data = load_dataset(settings)
        step, rng = family(model).build(settings, data.schema), np.random.default_rng(0)
        question = step.question(step.start(rng), 1)
        answers.append(step.answer(question, training_rows(settings, data, site, 1), rng).arrays)
    assert np.bincount(data.persons("a")).max() == 50  # the person trains
    for name, part in step.layout(question).items():
        assert 0 < np.linalg.norm(answers[1][name] - answers[0][name]) <= part.sensitivity + 1e-9


def test_each_of_a_persons_rows_is_drawn_as_often_and_not_by_the_seed():
    def draw(**privacy):
        entropy = Entropy(PrivacySettings(**privacy), np.random.default_rng(0))
        return one_row_each(np.arange(12_000) // 4, entropy)

    assert (draw() // 4 == np.arange(3000)).all()
    assert (draw() != draw()).any()
    assert (draw(repeatable=True) == draw(repeatable=True)).all()
    assert np.bincount(draw(repeatable=True) % 4) == pytest.approx([750] * 4, abs=80)


def test_the_guarantee_is_for_a_person_at_as_many_sites_as_the_rows_show(tmp_path):
    once, twice = (run(tmp_path, study(tmp_path / f"{n}.csv", n))[0].privacy for n in (0, 5))
    assert twice.unit == "one person, with all of their rows, at up to 2 sites"
    ratio = twice.noise[0]["multiplier"] / once.noise[0]["multiplier"]
    assert ratio == pytest.approx(2**0.5, rel=1e-3)  # two sites' own noises compose
    assert any("most sites that hold one person" in each for each in twice.excludes)
    assert not any("split" in each for each in twice.excludes)

    keys = study(tmp_path / "5.csv", 5)
    central = run(tmp_path, keys, mode="central", data={"holdout": "stratified"})[0].privacy
    assert central.noise == once.noise
    assert central.unit.endswith("any number of sites")
    assert any("the split" in each for each in central.excludes)


def test_only_record_level_privacy_thins_a_persons_rows(tmp_path):
    keys = study(tmp_path / "t.csv", 50)
    plain, audited = settings_of(keys, privacy={"mechanism": "none"}), settings_of(keys, audit=True)
    data = load_dataset(plain)
    assert len(training_rows(plain, data, "a", 1)) == len(data.train("a"))
    assert len(training_rows(audited, data, "a", 1)) <= len(set(data.persons("a")))


@pytest.mark.parametrize("mode", ["federated", "central"])
def test_noisy_scores_of_a_person_at_two_sites_take_a_share_of_the_budget(tmp_path, mode):
    noisy = {"mode": mode, "privacy": {"scores": "noisy"}}
    once, twice = (study(tmp_path / f"{n}.csv", n) for n in (0, 5))
    schema = load_dataset(settings_of(once, **noisy)).schema
    releases = [plan_of(keys, schema, **noisy).releases for keys in (once, twice)]
    assert len(releases[1]) == len(releases[0]) + 1

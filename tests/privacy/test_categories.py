import json
import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from runs import plan_of, run, settings_of
from scipy.stats import binom, norm

import flsuite
from flclassificationdata.errors import InputError
from flclassificationdata.features.private_columns import Candidates
from flsuite.data.loading import load_dataset
from flsuite.experiments.launch import execute
from flsuite.privacy.categories import FOLDER, CategoryThreshold
from flsuite.privacy.entropy import Entropy
from flsuite.settings import PrivacySettings
from flsuite.store import saved_model
from flsuite.store.records import RunRecord

BAYES = {"model.name": "naive-bayes", "privacy.epsilon": 1.0}
ANY = BAYES | {"data.name": "digits"}


def gaussian_delta(shift, epsilon):
    """Of two unit Gaussians that lie so far apart (Balle and Wang, 2018, Theorem 8)."""
    below = norm.logcdf(-shift / 2 - epsilon / shift)
    return norm.cdf(shift / 2 - epsilon / shift) - math.exp(epsilon + below)


def seeded(seed=0):
    return Entropy(PrivacySettings(repeatable=True), np.random.default_rng(seed))


@pytest.fixture
def study(tmp_path):
    """Twenty wards whose sizes lie around the threshold at epsilon 1, and two sexes."""
    wards = np.repeat([f"{letter} Wing" for letter in "ABCDEFGHIJKLMNOPQRST"], 70)
    rng = np.random.default_rng(0)
    sex, age = rng.choice(["F", "M"], 1400), rng.integers(20, 90, 1400)
    table = pd.DataFrame(
        {"ward": rng.permutation(wards), "sex": sex, "age": age, "label": sex == "F"}
    )
    table.to_csv(tmp_path / "t.csv", index=False)
    return BAYES | {"data.path": str(tmp_path / "t.csv"), "data.clients": 2, "data.as_is": ["sex"]}


@given(
    epsilon=st.sampled_from([0.1, 1.0, 8.0]),
    delta=st.sampled_from([1e-9, 1e-5]),
    columns=st.integers(1, 200),
    copies=st.integers(1, 3),
    mode=st.sampled_from(["federated", "central"]),
)
def test_the_threshold_and_the_rest_of_the_run_keep_to_the_budget(
    epsilon, delta, columns, copies, mode
):
    privacy = {"epsilon": epsilon, "delta": delta, "sites_per_row": copies}
    own = CategoryThreshold.of(settings_of(ANY, privacy=privacy, mode=mode), columns)
    alone = -math.expm1(columns * copies * norm.logcdf(own.rows, copies, own.noise))
    whole_run = copies * math.sqrt(columns) / own.noise / math.sqrt(1 / 5)
    assert 0.99 * delta < alone + gaussian_delta(whole_run, epsilon) <= delta * (1 + 1e-6)


def test_a_category_passes_as_often_as_its_noisy_count_would():
    own = CategoryThreshold.of(settings_of(ANY, privacy={"delta": 0.1}), 1)
    sizes, draws = np.array([1, 3, 6, 10]), 4000
    cells = np.repeat([0, 1, 2, 3, np.nan], [*sizes, 50])[:, None]
    candidates, entropy = Candidates({"c": list("abcde")}, cells, None, ""), seeded()
    passed = [name for _ in range(draws) for name in own.passed(candidates, entropy)["c"]]
    low, high = binom.interval(0.9999, draws, norm.sf(own.rows, sizes, own.noise))
    counts = np.array([passed.count(name) for name in "abcd"])
    assert ((low <= counts) & (counts <= high)).all()
    assert counts[0] / draws == pytest.approx(0.1 / 4, abs=0.01)
    assert "e" not in passed  # which only held-out rows have


def test_a_person_counts_once():
    own = CategoryThreshold.of(settings_of(ANY), 1)
    rows = Candidates({"c": ["a", "b"]}, np.repeat([0.0, 1.0], 500)[:, None], None, "")
    assert own.passed(rows, seeded()) == {"c": ["a", "b"]}
    persons = np.maximum(np.arange(1000), 499)
    assert own.passed(replace(rows, persons=persons), seeded()) == {"c": ["b"]}


def test_a_run_pays_for_its_categories_and_only_if_it_chooses_any(tmp_path, study):
    record, folder = run(tmp_path, study)
    first, *others = noise = record.privacy.noise
    shift = math.sqrt(sum(own["steps"] / own["multiplier"] ** 2 for own in noise))
    assert gaussian_delta(shift, 1) + first["threshold_delta"] == pytest.approx(1e-5, rel=1e-4)
    assert 2 * norm.sf(first["threshold"], 1, first["multiplier"] * 2**0.5) == pytest.approx(2.5e-6)
    assert len(record.privacy.excludes) == 2

    declared = {"exclude": ["ward"], "categories": ["sex=F", "sex=M"]}
    free = run(tmp_path, study, data=declared)[0].privacy.noise
    assert len(free) == len(others)
    assert gaussian_delta(math.hypot(*(1 / own["multiplier"] for own in free)), 1) > 0.999e-5

    new = pd.DataFrame({"ward": ["c wing", "Annex"], "sex": ["F", "m"], "age": [50, None]})
    assert [row["label"].lower() for row in flsuite.predict(folder, new)] == ["true", "false"]


def test_the_choice_is_secret_and_stays_with_the_results(tmp_path, study, monkeypatch):
    def columns(out, **changes):
        settings = settings_of(study, **changes)
        return load_dataset(settings, results=tmp_path / out).schema.columns

    first = columns("one")
    monkeypatch.setenv("FLSUITE_CACHE", str(tmp_path / "another machine"))
    assert columns("one") == first == columns("one", model={"name": "forest"})
    assert len({first, columns("two"), columns("three")}) > 1
    assert columns("two", privacy={"repeatable": True}) == columns(
        "3", privacy={"repeatable": True}
    )

    (kept,) = (tmp_path / "one" / FOLDER).glob("*.json")
    assert json.loads(kept.read_text())["categories"]["sex"] == ["f", "m"]
    columns("one", privacy={"epsilon": 1.1})
    columns("one", seed=1)
    assert len(list(kept.parent.glob("*.json"))) == 3
    kept.write_text("{")
    with pytest.raises(InputError, match="is damaged"):
        columns("one")


def test_a_resumed_run_has_its_categories_without_the_cache(tmp_path, study, monkeypatch):
    def fail(*_, **__):
        raise OSError("the disk has gone")

    settings, out = settings_of(study), tmp_path / "out"
    with monkeypatch.context() as patch:
        patch.setattr(saved_model, "save", fail)
        with pytest.raises(OSError, match="has gone"):
            execute(settings, out, 2)
    (folder,) = (out / "runs").iterdir()
    before = RunRecord.load(folder).data.columns
    monkeypatch.setenv("FLSUITE_CACHE", str(tmp_path / "fresh"))
    execute(settings, out, 2)
    assert RunRecord.load(folder).data.columns == before
    assert not (tmp_path / "fresh" / FOLDER).exists()  # neither the server nor a site has drawn


def test_an_update_keeps_the_categories_and_pays_for_none(tmp_path, study):
    before, folder = run(tmp_path, study)
    table = pd.read_csv(study["data.path"])
    table.assign(ward=table.ward.replace("A Wing", "Annex")).to_csv(
        tmp_path / "new.csv", index=False
    )
    changes = {"start_from": str(folder / "model.npz"), "data": {"path": str(tmp_path / "new.csv")}}
    after = run(tmp_path, study, **changes, disjoint=True)[0]
    assert after.data.columns == before.data.columns
    assert len(after.privacy.noise) == 1
    assert after.scores.accuracy > 0.9


def test_whole_clients_need_their_categories_declared(study):
    study |= {"model.name": "logistic", "privacy.unit": "client"}
    with pytest.raises(InputError, match="list those of ward, sex"):
        load_dataset(settings_of(study))
    declared = {"exclude": ["ward"], "categories": ["sex=F", "sex=M"]}
    schema = load_dataset(settings_of(study, data=declared)).schema
    assert schema.columns == ("sex = F", "sex = M", "age", "age is empty")
    assert not plan_of(study, schema, data=declared).releases

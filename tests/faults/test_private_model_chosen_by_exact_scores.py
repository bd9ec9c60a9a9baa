"""No score of the rows has a say in `compare`'s private arms, or in its study for real sites."""

import csv
import tomllib

import numpy as np
import pytest

from flsuite.experiments import selection, starter_study
from flsuite.experiments.starter_study import write_study
from flsuite.experiments.study import read_study
from flsuite.store.results import load_results


def table(folder, sites=3):
    """200 rows of 100 persons, whose label only trees can learn."""
    x = np.random.default_rng(0).normal(size=(200, 2)).round(2)
    wards = ["nine-persons"] * 18 + ["ten-persons"] * 20 + ["common"] * 162
    with (path := folder / "rows.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [["clinic", "person", "ward", "a", "b", "label"]]
            + [
                [f"c{n // 2 % sites}", f"p{n // 2}", wards[n], a, b, a * b > 0]
                for n, (a, b) in enumerate(x.tolist())
            ]
        )
    return path


def compare(folder, keys, said=None, sites=3):
    keys = {"data.site": "clinic", "data.person": "person", "seeds": [0]} | keys
    note = print if said is None else said.append
    study = write_study([table(folder, sites)], folder / "out", keys, 1, note)
    study.rename(study := study.with_name("taken.toml"))
    arms = {run.arm: run.settings for run in read_study(study, {})}
    return arms, study.with_name("real-sites.toml").read_text()


@pytest.mark.slow
def test_no_private_model_is_trained_for_the_choice(tmp_path, monkeypatch):
    models = {name: {"model.name": name} for name in ("logistic", "forest")}
    monkeypatch.setitem(selection.CANDIDATES, "table", models)
    said = []
    arms, _ = compare(tmp_path, {}, said, sites=2)
    tried = load_results(tmp_path / "out" / "selection")
    assert not tried.superseded
    assert not any(entry.record.privacy for entry in tried.entries)
    assert (arms["federated"].model.name, arms["private"].model.name) == ("forest", "logistic")
    assert any(line.endswith("with privacy noise: logistic") for line in said)
    assert "logistic. By rule, not by scores" in (tmp_path / "out" / "taken.toml").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{}, {"private:model.name": "naive-bayes"}])
def test_the_private_arms_are_the_same_whichever_model_wins(tmp_path, monkeypatch, keys):
    found = []
    for name, own in selection.CANDIDATES["table"].items():
        choice = selection.Choice(name, own, "It scores best.")
        monkeypatch.setattr(starter_study, "choose_models", lambda *_, won=choice: (won, won))
        arms, real = compare(tmp_path, keys)
        assert arms["federated"].model.name == own["model.name"]
        found.append((arms["private"], arms["private-shared"], tomllib.loads(real)))
    assert all(each == found[0] for each in found)


def test_a_key_of_the_private_arms_settles_their_model_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(selection, "load_dataset", lambda _: pytest.fail("a trial has begun"))
    keys = {"priv*:model.batch": 2, "[lcf]*:model.penalty": 0.5}
    monkeypatch.delitem(selection.CANDIDATES["table"], "penalised logistic")
    arms, _ = compare(tmp_path, keys)
    assert (arms["federated"].model.name, arms["private"].model.name) == ("logistic", "boosting")


@pytest.mark.parametrize(("sites", "noise"), [(2, None), (3, "shared")])
def test_the_study_for_real_sites_asks_for_noise(tmp_path, sites, noise):
    keys = {"model.name": "logistic", "privacy.epsilon": 2.0, "secagg": True}
    real = tomllib.loads(text := compare(tmp_path, keys, sites=sites)[1])
    assert (real["privacy"]["epsilon"], real["privacy"].get("noise")) == (2.0, noise)
    assert "secagg" not in real

    lines = [line for line in text.splitlines() if not line.startswith("privacy.")]
    (exact := tmp_path / "exact.toml").write_text("\n".join(lines))
    (run,) = read_study(exact, {})
    assert (run.settings.privacy.mechanism, run.settings.secagg) == (None, "pairwise")


def test_it_names_no_category_of_few_persons_unless_the_user_has(tmp_path):
    _, text = compare(tmp_path, {"model.name": "logistic"})
    assert sorted(tomllib.loads(text)["data"]["categories"]) == ["ward=common", "ward=ten-persons"]
    assert "nine-persons" not in text
    assert "fewer than 10 persons are left out, in ward" in text

    declared = ["ward=common", "ward=ten-persons", "ward=nine-persons", "ward=nobody"]
    _, text = compare(tmp_path, {"model.name": "logistic", "data.categories": declared})
    assert tomllib.loads(text)["data"]["categories"] == declared


@pytest.mark.parametrize("given", [{}, {"data.ranges": ["a=-9..9"]}])
def test_its_ranges_are_the_users_and_the_rest_are_ready_to_fill_in(tmp_path, given):
    _, text = compare(tmp_path, {"model.name": "logistic"} | given)
    assert tomllib.loads(text)["data"].get("ranges") == given.get("data.ranges")
    lines = [
        line.replace("# ", "").replace("LOW..HIGH", "-9..9") if "LOW..HIGH" in line else line
        for line in text.splitlines()
    ]
    (filled := tmp_path / "filled.toml").write_text("\n".join(lines))
    (run,) = read_study(filled, {})
    assert run.settings.data.ranges == ["a=-9..9", "b=-9..9"]

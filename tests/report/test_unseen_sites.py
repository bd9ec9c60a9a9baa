import csv
import json

import numpy as np
import pandas as pd
import pytest
from report.reading import printed
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score

import flsuite
from flclassificationdata.errors import InputError
from flsuite.data.loading import load_dataset
from flsuite.experiments.study import expand
from flsuite.store.identity import run_name
from flsuite.store.results import load_results

SITES = ["east", "north", "south"]
COLUMNS = ["a", "b", "c"]


def patients(rows=450, sites=SITES):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(rows, 3)).round(4), columns=COLUMNS)
    frame["clinic"] = random.choice(sites, rows)
    frame["a"] += (frame["clinic"] == "south") * 1.5
    odds = frame["a"] - frame["b"] + (frame["clinic"] == "east") * frame["c"] * 2 - 0.5
    return frame.assign(ill=(random.random(rows) < expit(odds)).astype(int))


def study(folder, frame=None, **keys):
    (patients() if frame is None else frame).to_csv(folder / "t.csv", index=False)
    data = {"data.path": str(folder / "t.csv"), "data.label": "ill", "data.site": "clinic"}
    return data | {"model.name": "logistic", "leave_site_out": True} | keys


def left_out(keys, folder):
    runs = (run.settings for run in expand(keys, {}, folder))
    return {own.unseen_site: own for own in runs if own.unseen_site}


def rows_of(file):
    with file.open(encoding="utf-8") as lines:
        return list(csv.DictReader(lines))


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{}, {"secagg": "pairwise"}, {"mode": "central"}])
def test_the_scores_are_those_of_leave_one_group_out(tmp_path, keys):
    frame = patients()
    flsuite.run(study(tmp_path, strategy="newton", **keys), tmp_path / "out")
    oracle = cross_val_score(
        LogisticRegression(C=1e12, tol=1e-10),
        *(frame[COLUMNS], frame["ill"]),
        groups=frame["clinic"],
        cv=LeaveOneGroupOut(),
        scoring="roc_auc",
    )
    found = {row["site"]: row for row in rows_of(tmp_path / "out" / "sites.csv")}
    assert [float(found[site]["unseen"]) for site in SITES] == pytest.approx(oracle, abs=5e-4)
    assert {s: int(row["unseen_rows"]) for s, row in found.items()} == dict(
        frame["clinic"].value_counts()
    )


@pytest.mark.slow
def test_so_are_those_of_a_number(tmp_path):
    frame = patients().assign(ill=lambda own: own["a"] * 30 + own["ill"] * 50 + own.index % 7)
    keys = {"data.outcome": "number", "model.name": "linear", "model.penalty": 0.0}
    flsuite.run(study(tmp_path, frame, **keys), tmp_path / "out")
    oracle = cross_val_score(
        LinearRegression(),
        *(frame[COLUMNS], frame["ill"]),
        groups=frame["clinic"],
        cv=LeaveOneGroupOut(),
        scoring="neg_root_mean_squared_error",
    )
    found = {row["site"]: row["unseen"] for row in rows_of(tmp_path / "out" / "sites.csv")}
    assert [float(found[site]) for site in SITES] == pytest.approx(-oracle, rel=1e-4)


@pytest.mark.slow
def test_the_interval_is_about_that_of_a_bootstrap(tmp_path):
    frame, random = patients(900), np.random.default_rng(1)
    flsuite.run(study(tmp_path, frame), tmp_path / "out")
    ratios = []
    for row in rows_of(tmp_path / "out" / "sites.csv"):
        own, others = (frame[(frame["clinic"] == row["site"]) == side] for side in (True, False))
        odds = (
            LogisticRegression().fit(others[COLUMNS], others["ill"]).decision_function(own[COLUMNS])
        )
        draws = random.integers(len(own), size=(200, len(own)))
        error = np.std([roc_auc_score(own["ill"].to_numpy()[each], odds[each]) for each in draws])
        ratios.append((float(row["unseen_high"]) - float(row["unseen_low"])) / (2 * 1.96 * error))
    assert np.mean(ratios) == pytest.approx(1, abs=0.25)  # three of the mean's standard errors


@pytest.mark.slow
@pytest.mark.parametrize("model", [{"model.site_intercepts": True}, {"model.name": "boosting"}])
def test_no_cell_of_the_site_has_a_say_in_its_model(tmp_path, model):
    frame = patients().assign(ward=lambda own: np.where(own["b"] > 0, "upper", "lower"))
    frame["ill"] *= frame.index % 3 == 0  # so rare that a threshold is chosen
    frame.loc[::7, "c"] = np.nan
    other, south = frame.copy(), frame["clinic"] == "south"
    other.loc[south, COLUMNS] = other.loc[south, COLUMNS] * 1.2 - 0.5
    other.loc[south, "ill"] = other.loc[south, "ill"].to_numpy()[::-1]
    other.loc[south & (other["b"] > 1), "ward"] = "annex"
    answers = []
    for name, own in {"one": frame, "other": other}.items():
        (folder := tmp_path / name).mkdir()
        flsuite.run(study(folder, own, leave_site_out="south", **model), folder / "out")
        (run,) = folder.glob("out/runs/*-without-south-*")
        rows = flsuite.predict(run, frame[~south], probabilities=True)
        answers.append((rows, json.loads((run / "run.json").read_text())["threshold"]))
    assert answers[0] == answers[1]
    assert answers[0][1]


@pytest.mark.slow
def test_a_person_of_the_site_is_left_out_everywhere(tmp_path):
    frame = patients().assign(patient=lambda own: own.index // 2)
    runs = left_out(study(tmp_path, frame, **{"data.person": "patient"}), tmp_path)
    data, there = load_dataset(runs["north"]), frame["clinic"] == "north"
    strangers = frame[~frame["patient"].isin(frame["patient"][there])]
    assert data.training_rows_by_site == dict(strangers["clinic"].value_counts())
    assert data.training_rows < (~there).sum()
    assert [len(data.test(site)) for site in SITES] == [0, there.sum(), 0]


@pytest.mark.slow
def test_the_runs_change_no_verdict_advice_or_latest_model(tmp_path):
    arms = [{"name": "alone", "mode": "local"}, {"name": "joined"}]
    keys, out = study(tmp_path, seeds=[0, 1, 2], arms=arms), tmp_path / "out"

    def told():
        verdicts = [list(row.values())[:-4] for row in rows_of(out / "sites.csv")]
        files = [path.read_bytes() for path in sorted(out.glob("latest/*/*"))]
        return verdicts, files, (out / "summary.csv").read_text()

    flsuite.run(keys | {"leave_site_out": False}, out)
    before, lines = told(), printed(load_results(out)).splitlines()
    flsuite.run(keys, out)
    assert told() == before
    (added,) = (line for line in printed(load_results(out)).splitlines() if line not in lines)
    scores = sorted(float(row["unseen"]) for row in rows_of(out / "sites.csv"))
    assert f"never saw, “joined” has an AUC of {scores[0]:.3f} to {scores[2]:.3f}." in added
    assert 'id="unseen"' in (out / "report.html").read_text("utf-8")

    (out / "study.json").unlink()  # as after `flwr run`
    assert len(load_results(out).left_out) == 3


@pytest.mark.slow
def test_each_run_spends_its_own_epsilon(tmp_path):
    flsuite.run(study(tmp_path, rounds=2, **{"privacy.epsilon": 2.0}), tmp_path / "out")
    pages = [page.read_text("utf-8") for page in tmp_path.glob("out/runs/*/privacy.html")]
    assert len(pages) == 4
    assert all("4 runs with a guarantee on these data</th><td>8</td>" in page for page in pages)
    assert sum("was left out of training" in page for page in pages) == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sites", "keys", "said"),
    [
        (SITES[:2], {"secagg": "pairwise"}, "without 'east': secagg .* a sum of one hides nothing"),
        (SITES, {"quorum": 3}, "without 'east': quorum"),
        (SITES, {"data.sites": ["east"]}, "needs another site that trains"),
        (SITES, {"leave_site_out": "souht"}, "did you mean 'south'"),
        (SITES, {"data.validation": True}, "would score the test rows too"),
        (SITES, {"data.clients": 101}, "over 100 sites"),
    ],
)
def test_what_cannot_be_left_out_is_refused(tmp_path, sites, keys, said):
    with pytest.raises(InputError, match=said):
        expand(study(tmp_path, patients(sites=sites), **keys), {}, tmp_path)


def test_the_key_renames_no_other_run(tmp_path):
    keys = {"data.name": "digits", "model.name": "naive-bayes", "seeds": [3, 4]}
    plain, more = (
        [run_name(run.settings, "") for run in expand(keys | own, {}, tmp_path)]
        for own in ({}, {"leave_site_out": True})
    )
    assert more[:2] == plain
    assert [name.rpartition("-")[0] for name in more[2:]] == [
        f"naive-bayes-federated-without-site-{number}-seed3" for number in range(1, 6)
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("sites", "runs"), [(SITES, 3), (SITES[:2], 0)])
def test_compare_leaves_out_each_of_three_sites_or_more(tmp_path, sites, runs):
    keys = {"seeds": [0], "rounds": 2}
    frame = patients(sites=sites)
    flsuite.compare(frame, tmp_path, label="ill", site="clinic", model="logistic", overrides=keys)
    assert [own.label.arm for own in load_results(tmp_path).left_out] == ["federated"] * runs
    assert "leave_site_out" not in (tmp_path / "real-sites.toml").read_text()

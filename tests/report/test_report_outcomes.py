"""Verdicts, pages and `compare` for a number, a count and survival."""

import csv
import re
import tomllib

import numpy as np
import pandas as pd
import pytest
from report.reading import cells, page, printed
from scipy import stats

import flsuite
from flclassificationdata.errors import InputError
from flsuite.report import arms_of, figures
from flsuite.report.outputs.paper import write_paper
from flsuite.store.results import load_results

pytestmark = pytest.mark.slow

COLUMNS = [f"x{number}" for number in range(60)]
ARMS = [{"name": "alone", "mode": "local"}, {"name": "joined"}]
OF_CLASSES = re.compile(
    r"\bclass|AUC|threshold|sensitivity|confusion|accuracy|logit", re.IGNORECASE
)
KEYS = {
    "number": {"data.label": "y", "data.exclude": ["visits", "days", "died"]},
    "count": {"data.label": "visits", "data.exclude": ["y", "days", "died"]},
    "survival": {"data.label": "died", "data.duration": "days", "data.exclude": ["y", "visits"]},
}


def patients(unit=1.0):
    """`small` has too few rows for a good model, and at `odd` six columns act the other way."""
    random, sizes = np.random.default_rng(0), {"large": 700, "odd": 200, "small": 60, "tiny": 9}
    x = random.normal(size=(sum(sizes.values()), len(COLUMNS))).round(3)
    frame = pd.DataFrame(x, columns=COLUMNS).assign(clinic=np.repeat([*sizes], [*sizes.values()]))
    mean = x.sum(axis=1) / 3 - (frame["clinic"] == "odd") * 2 / 3 * x[:, :6].sum(axis=1)
    event, end = random.exponential(np.exp(-mean)), random.exponential(2, len(x))
    return frame.assign(
        y=unit * (50 + mean + random.normal(size=len(x))).round(3),
        visits=random.poisson(np.exp(mean / 2)),
        days=np.ceil(1000 * np.minimum(event, end)),
        died=(event < end).astype(int),
    )


def run(folder, frame, outcome="number", **keys):
    folder.mkdir(exist_ok=True)
    frame.to_csv(folder / "t.csv", index=False)
    data = {"data.path": str(folder / "t.csv"), "data.site": "clinic", "data.outcome": outcome}
    flsuite.run(data | KEYS[outcome] | {"model.name": "linear"} | keys, folder / "out")
    return load_results(folder / "out")


def rows_of(results, name):
    with (results.folder / name).open(encoding="utf-8") as lines:
        return list(csv.DictReader(lines))


def test_a_lower_error_is_a_gain_and_no_verdict_depends_on_the_unit(tmp_path):
    keys, found = {"seeds": list(range(5)), "data.folds": 5, "arms": ARMS}, {}
    for unit in (1e-7, 1, 1e9):
        results = run(tmp_path / f"{unit}", patients(unit), **keys)
        found[unit] = {row["site"]: row for row in rows_of(results, "sites.csv")}
        shown = printed(results)
        assert max(len(line) for line in shown.splitlines() if "/" not in line) <= 80
        assert re.search(r"^small .* \+[.0]*[1-9].* gains", shown, re.MULTILINE)
    for unit, sites in found.items():
        verdicts = {site: sites[site]["verdict"] for site in ("small", "odd", "tiny")}
        assert verdicts == {"small": "gains", "odd": "loses", "tiny": "too few rows"}
        alone, joined, gain = (float(sites["small"][key]) for key in ("alone", "joined", "gain"))
        assert gain / unit == pytest.approx((alone - joined) / unit)


def test_on_one_split_the_interval_is_that_of_the_paired_rows(tmp_path):
    frame = patients().assign(fold=lambda own: np.where(own.index % 2, "train", "test"))
    results = run(tmp_path, frame, seeds=[0, 1, 2], metric="mae", arms=ARMS)
    ratios = []
    for row in rows_of(results, "sites.csv")[:3]:
        held = frame[(frame["clinic"] == row["site"]) & (frame["fold"] == "test")]
        models = (results.folder / "latest" / name for name in (f"alone-{row['site']}", "joined"))
        alone, joined = (
            abs(flsuite.predict(model, held, as_frame=True)["prediction"] - held["y"])
            for model in models
        )
        low, high = stats.ttest_rel(alone, joined).confidence_interval()
        assert float(row["gain"]) == pytest.approx((low + high) / 2, abs=1e-5)
        ratios.append((float(row["gain_high"]) - float(row["gain_low"])) / (high - low))
    assert ratios == pytest.approx([1, 1, 1], abs=0.35)  # a jackknife's own error is 13%
    (pair,) = rows_of(results, "comparisons.csv")
    assert float(pair["high"]) - float(pair["low"]) > 0.01  # though all seeds agree


def test_on_one_split_copies_of_a_person_do_not_narrow_the_interval(tmp_path):
    frame = patients().assign(fold=lambda own: np.where(own.index % 2, "train", "test"))
    frame, widths = frame.assign(patient=frame.index), []
    for name, visits in {"once": 1, "often": 4}.items():
        own = frame.loc[frame.index.repeat(np.where(frame["fold"] == "test", visits, 1))]
        (arm,) = arms_of(run(tmp_path / name, own, **{"data.person": "patient"}))
        widths.append(arm.score("rmse").margin)
    assert widths[1] == pytest.approx(widths[0], rel=1e-3)


@pytest.mark.parametrize(
    ("outcome", "arms"),
    [
        ("number", []),
        ("count", [{"name": "pooled", "mode": "central"}, ARMS[1]]),
        ("survival", ARMS),
    ],
)
def test_no_output_speaks_of_classes(tmp_path, outcome, arms):
    results = run(tmp_path, patients(), outcome, seeds=[0, 1], leave_site_out=True, arms=arms)
    write_paper(results)
    document, key = page(results, drawn=True), "c_index" if outcome == "survival" else "rmse"
    assert len(document.find(id="answer").text.split()) < 250
    for said in (document.body.text, printed(results), (results.folder / "table.tex").read_text()):
        assert not OF_CLASSES.findall(said.replace(str(tmp_path), ""))
    assert {"scores.pdf", "sites.pdf", "unseen.pdf"} <= {
        path.name for path in results.folder.glob("figures/*")
    }
    for name in ("summary.csv", "rounds.csv"):
        last = rows_of(results, name)[-1]
        assert "rmse,mae,r2,c_index,balanced_accuracy" in ",".join(last)
        assert (float(last[key]), last["auc"]) == (
            getattr(results.entries[-1].record.scores, key),
            "",
        )
    assert [*cells(document.find(id="errors").table)][:2] == ["large", "odd"]
    with pytest.raises(InputError, match="this plot is of classes"):
        figures.confusion_figure(arms_of(results)[0])


def test_the_arm_with_the_lower_error_is_advised(tmp_path):
    arms = [{"name": "shrunk", "model.penalty": 3.0}, {"name": "free"}]
    results = run(tmp_path, patients(1e-4), seeds=[0, 1, 2], arms=arms)
    (pair,) = rows_of(results, "comparisons.csv")
    assert (pair["arm"], pair["verdict"], float(pair["difference"]) < 0) == ("free", "better", True)
    assert "Use the free model" in printed(results)


def test_arms_that_predict_different_things_are_not_compared(tmp_path):
    arms = [{"name": name, "data.outcome": name} | keys for name, keys in KEYS.items()]
    results = run(tmp_path, patients(), arms=arms)
    assert [arm.metric.key for arm in arms_of(results)] == ["rmse", "rmse", "c_index"]
    assert not (results.folder / "comparisons.csv").exists()
    assert len(page(results).find(id="scores")("table")) == 3


@pytest.mark.parametrize("scores", ["exact", "noisy"])
def test_the_page_for_the_officer_names_what_a_number_sends(tmp_path, scores):
    keys = {"privacy.epsilon": 3.0, "privacy.scores": scores, "data.ranges": ["y=40..60"]}
    results = run(tmp_path, patients(), rounds=5, **keys)
    (file,) = results.folder.glob("runs/*/privacy.html")
    said = re.sub(r"<style.*</style>|<[^>]*>", " ", file.read_text("utf-8"), flags=re.DOTALL)
    assert not OF_CLASSES.findall(said)
    assert "mean of the outcome" in said
    assert not re.findall(r"“[a-z ]+” \(", said)  # an array under its name in the code
    assert "RMSE" in page(results, drawn=True).find(id="answer").text


def compare(folder, frame, label="y", **keys):
    keys = {"seeds": [0, 1, 2], "data.exclude": KEYS["number"]["data.exclude"]} | keys
    flsuite.compare(frame, folder, label=label, site="clinic", overrides=keys)
    return tomllib.loads((folder / "study.toml").read_text("utf-8"))


def test_compare_recognises_a_number_and_says_how_to_get_private_arms(tmp_path, capsys):
    frame = patients(1e-4).query("clinic != 'tiny'")
    study = compare(tmp_path / "plain", frame)
    assert (study["data"]["outcome"], study["model"]["name"]) == ("number", "linear")
    assert [arm["name"] for arm in study["arms"]] == ["local", "central", "federated"]
    assert 'data.ranges=["y=LOW..HIGH"]' in capsys.readouterr().err
    real = tomllib.loads((tmp_path / "plain" / "real-sites.toml").read_text("utf-8"))
    assert (real["data"]["outcome"], "privacy" in real) == ("number", False)

    keys = {"data.ranges": ["y=0.004..0.006"], "model.name": "linear", "private*:rounds": 2}
    study = compare(tmp_path / "private", frame, **keys)
    assert [arm["name"] for arm in study["arms"]][3:] == ["private", "private-shared"]
    with pytest.raises(InputError, match="lacks its public range"):
        compare(tmp_path / "asked", frame, **{"privacy.epsilon": 2.0})


def test_compare_takes_boosting_for_a_number_that_no_line_fits(tmp_path):
    frame = patients().query("clinic == 'large'").assign(y=lambda own: abs(own["x0"]) * 1e-4)
    frame = frame.assign(clinic=np.resize(["north", "south"], len(frame)))
    study = compare(tmp_path, frame, seeds=[0], **{"data.as_is": ["x0"]})
    assert study["model"]["name"] == "boosting"


def test_compare_takes_survival_by_key(tmp_path, capsys):
    study = compare(
        tmp_path, patients(), "died", **KEYS["survival"], **{"data.outcome": "survival"}
    )
    assert study["model"]["name"] == "linear"
    assert "no noise can cover" in capsys.readouterr().err
    assert "C-index alone" in printed(load_results(tmp_path))

"""Analyses at real sites: one approval, masks, and the least counts."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import runs
from real_sites import TABLE, Sites
from trials import SITES, assert_equal_fits, oracle, trial, with_analyses

from flclassificationdata.errors import ApprovalError, InputError, RunError
from flsuite.analyses import AnalysisSettings
from flsuite.flower.apps import server_app
from flsuite.flower.proposing import propose

pytestmark = pytest.mark.slow
TRIALS = Path(os.environ.get("FLSUITE_DATA", "")) / "trials"
ARMS = ["arm=control", "arm=drug"]


def sites_with(folder, frame, by="site"):
    sites = Sites(folder, sorted(set(frame[by])))
    for name, rows in frame.groupby(by):
        rows.drop(columns=by).to_csv(path := folder / f"{name}.csv", index=False)
        sites.hold(name, path)
    return sites


def study(sites, *analyses, **data):
    real = {key: TABLE[key] for key in ("engine", "superlink")}
    return with_analyses(
        real | {"data": {"remote": "table", "sites": sites.names, **data}}, *analyses
    )


def waiting(sites, plan):
    with pytest.raises(ApprovalError):
        sites.start(plan)
    return sites.review(sites.names[-1])


def test_one_approval_covers_a_plan_whose_tables_are_those_of_an_experiment(tmp_path):
    frame = trial(0, 1200)
    analyses = [
        ("describe", "~ age + cost + ill | arm"),
        ("linear", "weight ~ arm * age + site"),
        ("poisson", "falls ~ arm + offset(log(years))"),
        ("kaplan-meier", "Surv(weeks, died) ~ arm + strata(site)"),
        ("cox", "Surv(weeks, died) ~ arm + cost"),
    ]
    sites = sites_with(tmp_path, frame)
    plan = study(sites, *analyses, categories=ARMS)
    assert all(formula in waiting(sites, plan) for _, formula in analyses)
    sites.approve()
    record = sites.start(plan)[0]
    assert record.encrypted
    frame.to_csv(tmp_path / "all.csv", index=False)
    here = runs.run(tmp_path, with_analyses({"data.path": str(tmp_path / "all.csv")}, *analyses))[0]
    for own, other in zip(record.analyses, here.analyses, strict=True):
        for ours, theirs in zip(flat(own.table), flat(other.table), strict=True):
            assert ours == (pytest.approx(theirs, 1e-9) if isinstance(theirs, float) else theirs)
    assert not list(sites.state("east").glob("**/model.npz"))
    changed = study(sites, *analyses[:-1], ("cox", "Surv(weeks, died) ~ arm"), categories=ARMS)
    assert "can be approved" in waiting(sites, changed)


def flat(value):
    if hasattr(value, "__dataclass_fields__"):
        value = list(vars(value).values())
    return [x for own in value for x in flat(own)] if isinstance(value, list | tuple) else [value]


def test_a_site_can_keep_its_own_results_to_itself(tmp_path):
    sites = sites_with(tmp_path, trial())
    sites.configure("north", "own-results = false")
    found = sites.run(study(sites, ("linear", "cost ~ years"), ("describe", "~ cost")))[0].analyses
    assert [own.site for own in found[0].table.terms[1].own] == ["east", "west"]
    assert [own.name for own in found[1].table.strata] == ["all", "east", "north + west"]


@pytest.mark.parametrize(
    ("change", "analyses", "obstacle"),
    [
        ({"arm": ["drug"] * 3 + ["control"]}, [("linear", "cost ~ arm")], "'arm = drug' has 3"),
        ({"ill": [1, 1, 0]}, [("logistic", "ill ~ arm")], "'ill' = 1 has 2"),
        ({"years": [9.0, 1.0]}, [("linear", "cost ~ arm + I(years > 3)")], "= yes' has 1"),
        ({"falls": [2, 1]}, [("describe", "~ falls | arm")], "'falls' = 2 has 1"),
        ({"years": [1, 2, 3, 4, 0.5]}, [("describe", "~ years | arm")], "other than 0.5 has 4"),
        (
            {"years": [1.0] * 20 + [2.0] + [3.0] * 9 + [4.0] * 9 + [5.0]},
            [("linear", "cost ~ arm + I(years >= 2) + I(years > 2)")],
            "single out has 1",
        ),
        (
            {"weeks": [999] * 20 + [*range(1, 30)]},
            [("linear", "weeks ~ arm")],
            "a code for an empty",
        ),
        (
            {"falls": [0, 1]},
            [("linear", "cost ~ arm + log(falls)")],
            "is undefined or huge in 1 row",
        ),
        (
            {"years": [np.nan, 1.5]},
            [("describe", "~ cost | arm"), ("linear", "cost ~ years")],
            "differ by only 1",
        ),
        (
            {},
            [("linear", "cost ~ arm * years * year * trace * falls * weeks")],
            "needs 3 rows for each term",
        ),
    ],
    ids=lambda own: own if isinstance(own, str) else "",
)
def test_a_plan_that_would_show_a_few_persons_cannot_be_approved(
    tmp_path, change, analyses, obstacle
):
    frame = trial()
    frame["falls"] += 1
    west = frame.index[frame.site == "west"]
    for name, cells in change.items():  # the last stands for all further rows
        frame.loc[west, name] = cells + cells[-1:] * (len(west) - len(cells))
    sites = sites_with(tmp_path, frame)
    review = waiting(sites, study(sites, *analyses, categories=ARMS))
    assert "It cannot be approved" in review
    assert obstacle in review


def test_a_site_whose_persons_repeat_has_the_study_name_them(tmp_path):
    frame = trial().assign(patient_id=lambda own: own.site + (own.index % 40).astype(str))
    sites = sites_with(tmp_path, frame)
    assert "data.person" in waiting(sites, study(sites, ("linear", "cost ~ years")))


def test_a_site_refuses_a_formula_with_code_that_a_server_sends_all_the_same(tmp_path):
    sites, made = sites_with(tmp_path, trial()), tmp_path / "made"
    plan = study(sites, ("linear", "cost ~ years"))
    sites.run(plan)
    for call in (f"open('{made}', 'w')", f"__import__('os').mkdir('{made}')"):
        with pytest.raises(InputError, match="is none of its functions"):
            sites.start(study(sites, ("linear", f"cost ~ years + {call}")))
        analysis = AnalysisSettings(name="a0", model="linear", formula=f"cost ~ years + {call}")
        settings = runs.settings_of(plan).changed("model", analyses=[analysis])
        grid, context = sites.grid(settings, tmp_path / "out")
        with pytest.raises((ApprovalError, RunError)):
            propose(grid, "analyses", [settings])
        assert "is none of its functions" in sites.review("east")
        assert "It cannot be approved" in sites.review("east")
        context.node_config["marks"] = "{}"  # as if it had been approved
        with pytest.raises((InputError, RunError), match="is none of its functions"):
            server_app("analyses")(grid, context)
    assert not made.exists()


def test_the_sums_of_the_others_are_not_shown_while_a_site_is_away(tmp_path):
    sites = sites_with(tmp_path, trial())
    plan = study(sites, ("linear", "cost ~ years")) | {"deadline": 1.0}
    sites.run(plan)
    sites.gone = lambda site, message: (
        site == SITES[0] and bool(message and "roster" in message.content)
    )
    with pytest.raises(RunError, match="the analysis needs every site"):
        sites.start(plan)


@pytest.mark.skipif(not TRIALS.is_dir(), reason="needs the trials")
@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("name", ["indo_rct", "cdystonia", "tcga_brca"])
def test_three_trials_give_the_estimates_of_their_pooled_rows(tmp_path, name, real):
    frame, by = pd.read_csv(TRIALS / f"{name}.csv"), "site"
    if name == "indo_rct":
        model, formula = "logistic", "outcome ~ rx + age + risk + gender + site"
        names = ("outcome", "rx", "gender")
        data = {"categories": [f"{n}={level}" for n in names for level in sorted(set(frame[n]))]}
        rows = frame.assign(outcome=1 * (frame.outcome == "1_yes")).query("site != '4_Case'")
        expected = oracle(rows, model, formula)  # the site of three is separated
    elif name == "cdystonia":
        model, formula, data = "logistic", "twstrs >= 45 ~ age + sex + week", {"person": "id"}
        rows, persons = frame.assign(y=1 * (frame.twstrs >= 45)), frame.groupby(["site", "id"])
        expected = oracle(rows, model, "y ~ age + sex + week", groups=persons.ngroup())
        frame["site"], data = frame.site.astype(int).astype(str), data if real else {}
    else:
        frame.columns = frame.columns.str.replace(r"\W", "_", regex=True)
        stage = "ajcc_pathologic_stage_Stage_III"
        right = f"age_at_index + {stage}A + {stage}C + treatment_or_therapy_yes"
        model, formula, by = "cox", f"Surv(T, E) ~ {right} + strata(site)", "region"
        expected = oracle(frame.assign(weeks=frame["T"], died=frame.E), model, right, strata=by)
        data = {} if real else {"site": by}
    if real:
        sites = sites_with(tmp_path, frame, by)
        for site in sites.names:  # the small sites consent to sums over a few of their patients
            sites.configure(site, "least-count = 1\nrows-per-term = 0")
        record = sites.run(study(sites, (model, formula), **data))[0]
    else:
        frame.to_csv(path := tmp_path / "trial.csv", index=False)
        record = runs.run(
            tmp_path, with_analyses({"data": {"path": str(path), **data}}, (model, formula))
        )[0]
    (found,) = record.analyses
    assert_equal_fits(found.table, expected)
    assert (found.exchanges <= 12, found.table.rows, record.encrypted) == (True, len(frame), real)
    assert np.isfinite(found.table.deviance)

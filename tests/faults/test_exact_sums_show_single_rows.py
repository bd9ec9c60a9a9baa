import numpy as np
import pandas as pd
import pytest
from real_sites import HEADER, NAMES, SHARED, TABLE, patients
from runs import settings_of
from statsmodels.discrete.discrete_model import Logit

from flclassificationdata.errors import ApprovalError
from flclassificationdata.prepared.remote import prepare_site
from flsuite.learning.losses import Loss
from flsuite.learning.standardise import Moments

THIRD = {"data.categories": ["sex=f", "sex=m", "sex=x"]}
LOGISTIC = {"model.name": "logistic"}


def waits(sites, **changes):
    with pytest.raises(ApprovalError):
        sites.start(**changes)
    return sites.review("north")


@pytest.mark.slow
def test_a_class_of_one_row_needs_noise(sites):
    sites.write("north", [*patients("north"), "n,77,f,maybe"])
    classes = {"data.classes": ["no", "yes", "maybe"]}
    review = waits(sites, **classes)
    assert review.startswith("This study has no noise, so it trusts the server to follow the")
    assert "the class 'maybe' has 1" in review
    assert "deploy approve" not in review
    assert sites.run(**classes, **SHARED)[0].status == "complete"


@pytest.mark.slow
def test_a_level_of_one_row_keeps_newtons_method_out_until_the_site_recodes_it(sites):
    sites.write("north", [*patients("north"), "n,77,x,yes"])
    newton = THIRD | {"model.name": "logistic", "strategy": "newton"}
    assert "the level 'sex = x' has 1" in waits(sites, **newton)
    sites.configure("north", '[node.columns.sex]\nrecode = { x = "f" }')
    assert sites.run(**newton)[0].fit.converged


@pytest.mark.parametrize(("row", "column"), [("n,,f,yes", "age"), ("n,77,,yes", "sex")])
def test_one_empty_cell_keeps_the_default_regression_out(sites, row, column):
    """Its Hessian would hold that row."""
    sites.write("north", [*patients("north"), row])
    assert f"the level '{column} is empty' has 1" in waits(sites, **{"model.name": "logistic"})


@pytest.mark.slow
def test_a_site_sends_no_sums_over_fewer_rows_beside_those_for_odds_ratios(sites, monkeypatch):
    """Their difference would be a sum over the held-out rows, of which a level may have one."""
    read, respond = set(), Moments.answer
    monkeypatch.setattr(Moments, "answer", lambda *a: read.add(len(a[2])) or respond(*a))
    record, folder = sites.run(**{"model.name": "logistic", "strategy": "newton"})
    assert read == {200}
    assert "scored on rows that it has trained on" in record.warning
    rows = pd.concat(pd.read_csv(sites.folder / f"{name}.csv") for name in sites.names)
    x = pd.DataFrame({"intercept": 1, "age": rows.age, "sex = m": rows.sex == "m"}).astype(float)
    oracle = Logit(rows.ill == record.fit.positive, x).fit(disp=0)
    found = pd.read_csv(folder / "coefficients.csv", index_col="term")
    np.testing.assert_allclose(
        found[["estimate", "std_error"]].T, [oracle.params, oracle.bse], 1e-5
    )
    assert "sums for the estimates" in sites.deploy("log", "north")


def test_persons_count_and_not_rows_and_the_site_sets_the_number(sites):
    sites.write("north", [*patients("north"), *(f"n{k % 2},{50 + k},x,yes" for k in range(12))])
    study = THIRD | {"data.person": "patient_id"}
    assert "the level 'sex = x' has 2" in waits(sites, **study)
    sites.configure("north", "least-count = 2")
    assert "deploy approve" in sites.review("north")


def test_a_regression_needs_three_rows_for_each_term(sites):
    columns = [f"x{k}" for k in range(20)]
    for name in NAMES:
        rows = enumerate(patients(name, 60))
        wide = [",".join([row, *(str(n * (k + 3) % 61) for k in range(20))]) for n, row in rows]
        sites.write(name, wide, ",".join([HEADER, *columns]))
    study = {"model.name": "logistic", "data.columns": ["age", "sex", *columns]}
    assert "This one has 23 terms" in waits(sites, **study)


@pytest.mark.slow
def test_one_new_row_is_not_shown_by_the_difference_of_two_runs(sites):
    sites.run()
    sites.write("north", patients("north", 201))
    assert "has changed by fewer than 5 rows" in waits(sites)
    assert sum(site.rows_train + site.rows_test for site in sites.run()[0].data.sites) == 601


@pytest.mark.slow
def test_nor_is_one_patient_of_a_class_among_many_new_rows(sites):
    sites.run()
    others = [f"m{age},{age},{'fm'[age % 2]},no" for age in range(20, 60)]
    sites.write("north", [*patients("north"), *others, "n1,77,m,yes", "n2,78,m,yes", "n3,79,m,yes"])
    assert "has changed by fewer than 5 rows" in waits(sites)


def test_an_epsilon_or_delta_that_protects_nothing_lifts_no_limit(sites):
    sites.write("north", [*patients("north"), "n,77,x,yes"])
    review = waits(sites, **THIRD, **{"privacy.epsilon": 1e6})
    assert review.startswith("This study has too little noise to hide a row")
    assert "the level 'sex = x' has 1" in review
    assert "at most delta 1e-05" in waits(sites, **THIRD, privacy={"epsilon": 1.0, "delta": 0.99})


def rare_level(sites, count, held_out):
    """North gets so many rows of the third sex, of which so many are held out."""
    data, usual = settings_of(TABLE, **THIRD).data, patients("north")
    sites.write("north", [*usual, *(f"n{age},{age},x,yes" for age in range(20, 80))])
    read = prepare_site(data, 0, "north", sites.folder / "north.csv", None, sequences=False)
    held, trained = (
        own.x[own.x[:, -1] == 1, 0].astype(int) for own in (read.test("north"), read.train("north"))
    )
    ages = [*held[:held_out], *trained[: count - held_out]]
    sites.write("north", [*usual, *(f"n{age},{age},x,yes" for age in ages)])


@pytest.mark.parametrize("changes", [{"strategy": "newton"}, {"final_fit": True}])
def test_a_held_out_row_that_trains_too_counts_once(sites, changes):
    rare_level(sites, count=3, held_out=2)
    review = waits(sites, **THIRD, **LOGISTIC, **changes)
    assert "the level 'sex = x' has 3" in review
    assert "uses 203 rows" in review


@pytest.mark.slow
def test_the_hessians_of_a_sites_studies_are_of_one_set_of_rows(sites, monkeypatch):
    """The difference of two would hold the one held-out row of a level, or its one with a gap."""
    rare_level(sites, count=6, held_out=1)
    gaps = [f"g{k},,{'fm'[k % 2]},no" for k in range(9)]
    sites.write("south", [*patients("south"), *gaps])
    read, hessian = set(), Loss.hessian
    monkeypatch.setattr(Loss, "hessian", lambda loss, z: read.add(len(z)) or hessian(loss, z))
    study = TABLE | {"data": TABLE["data"] | {"ranges": None}}
    assert sites.run(study, **THIRD, **LOGISTIC)[0].scores.auc > 0.9
    sites.run(study, **THIRD, **LOGISTIC, strategy="newton", **{"model.complete_cases": True})
    assert read == {200, 206}


def test_a_level_is_counted_among_the_complete_cases(sites):
    gaps = [f"g{k},,x,no" for k in range(9)]
    sites.write("north", [*patients("north"), *gaps, "n,77,x,yes"])
    review = waits(sites, **THIRD, **LOGISTIC, strategy="newton", **{"model.complete_cases": True})
    assert "the level 'sex = x' has 1 among the rows that train" in review


def test_the_review_says_what_site_intercepts_show_through_masks(sites):
    own = LOGISTIC | {"model.site_intercepts": True}
    assert "how common each class is here." in waits(sites, **own)
    review = waits(sites, **own, strategy="newton")
    assert "how common each class is here, and each column's mean." in review
    assert "Each site trains on all of its rows" in review

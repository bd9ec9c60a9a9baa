"""What a real site's steward is told of a study of analyses."""

import re

import pytest
from real_sites import NAMES, TABLE, Sites, said

from flclassificationdata.errors import ApprovalError

pytestmark = pytest.mark.slow

FORMULAS = {
    "patients": ("describe", "~ age + sex | ill"),
    "odds": ("logistic", "ill ~ age + sex"),
    "curves": ("kaplan-meier", "Surv(age, ill) ~ sex"),
}


def study(formulas):
    analyses = [{"name": n, "model": m, "formula": f} for n, (m, f) in formulas.items()]
    data = {
        "remote": "table",
        "sites": NAMES,
        "categories": ["sex=f", "sex=m", "ill=no", "ill=yes"],
    }
    return TABLE | {"model.name": "analyses", "model.analyses": analyses, "data": data}


def proposed(tmp_path, formulas, **changes):
    sites = Sites(tmp_path)
    sites.configure("south", "own-results = false")
    with pytest.raises(ApprovalError):
        sites.start(study(formulas), secagg="pairwise", **changes)
    return sites


def test_the_page_lists_the_analyses_and_what_leaves_under_the_name_of_the_site(tmp_path):
    sites = proposed(tmp_path, FORMULAS)
    page = sites.review("north")
    for name, (model, formula) in FORMULAS.items():
        assert f"'{name}' is {model}: {formula}" in page
    assert "own estimates and its column of Table 1 will leave under its name" in page
    assert "set `own-results = false` under [node] in site.toml" in page
    assert "No patient's own time" in page
    assert "The quartiles are found from these counts" in page
    assert "The study uses 200 rows of it." in page
    assert not re.search(
        r"class|held-out|model|predict|train|score|site is a term", page.replace(str(tmp_path), "")
    )
    assert "This site holds back its own estimates and its column" in sites.review("south")

    _, folder = sites.run(study(FORMULAS), secagg="pairwise")
    assert "sums for the estimates" in sites.deploy("log", "north")
    said("report", folder.parent.parent)
    report = (folder.parent.parent / "report.html").read_text("utf-8")
    assert "Each site approved the analysis plan, kept its own rows" in report
    assert "No estimate came from south:" in report


def test_a_term_of_the_site_is_said_to_show_its_means_whatever_it_holds_back(tmp_path):
    formulas = {
        "odds": ("logistic", "ill ~ age + site"),
        "by site": ("describe", "~ age | site"),
        "hazards": ("cox", "Surv(age, ill) ~ sex + strata(site)"),
    }
    page = proposed(tmp_path, formulas).review("south")
    assert (
        "The site is a term in 'odds'. That shows the server this site's counts and means" in page
    )


def test_a_private_study_has_words_for_each_sum_and_no_result_of_the_site_itself(tmp_path):
    formulas = {name: FORMULAS[name] for name in ("patients", "odds")}
    page = proposed(tmp_path, formulas, **{"privacy.epsilon": 1.0}).review("north")
    assert "whoever gets the results can learn of any one row" in page
    assert "For a regression, counts of rows by outcome and level: once, with noise" in page
    assert not re.search("Sums for the estimates|own-results|own estimates", page)

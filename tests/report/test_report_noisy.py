"""Runs whose sites tell no score and no count of their own."""

import csv
import re
from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from record_fixtures import arm, guarantee, record, results
from report.reading import cells, page, printed

import flsuite
from flclassificationdata.errors import InputError
from flsuite.report import arms_of, figures, summary_rows
from flsuite.report.officer import officer_pages
from flsuite.report.outputs.latex import table_tex
from flsuite.store.results import load_results

RELEASED = Path(__file__).parents[1] / "promises" / "release-2"
STUDY = {
    "data": {"name": "breast-cancer", "clients": 3},
    "model.name": "naive-bayes",
    "metric": "auc",
    "arms": [
        {"name": "alone", "mode": "local"},
        {"name": "plain"},
        {"name": "noisy", "privacy": {"epsilon": 4, "noise": "shared", "scores": "noisy"}},
    ],
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("noisy")
    flsuite.run(STUDY, out)
    return out


@pytest.fixture
def run(folder):
    return load_results(folder).entries[-1].record


def words(tag):
    return " ".join(tag.get_text(" ").split())


def officer(study):
    return BeautifulSoup(next(officer_pages(study))[1], "html.parser")


@pytest.mark.slow
def test_the_headline_has_its_interval_wherever_it_is_the_answer(folder, run, tmp_path):
    low, high = run.intervals["auc"]
    study = results(tmp_path, arm("noisy", [run]))
    span = "{:.2f}–{:.2f}".format(*(100 * end for end in run.intervals["f1"]))
    for shown in (words(page(study).find(id="scores")), " ".join(printed(study).split())):
        assert span in shown
        assert "no interval" not in shown
    assert f"({low:.3f}--{high:.3f})" in table_tex(load_results(folder))
    with (folder / "summary.csv").open(newline="", encoding="utf-8") as file:
        head, *exact, noisy = csv.reader(file)
    ends = slice(at := head.index("score_low"), at + 2)
    assert head[ends] == ["score_low", "score_high"]
    assert [float(cell) for cell in noisy[ends]] == [low, high]
    assert {tuple(row[ends]) for row in exact} == {("", "")}


@pytest.mark.slow
def test_no_site_gets_a_verdict_or_a_score_from_nothing(folder):
    study = load_results(folder)
    shown = page(study)
    for said in (words(shown.body), " ".join(printed(study).split())):
        assert "“noisy” are noisy sums over the sites" in said
        assert "– of CPU" not in said
        assert "CPU is –" not in said
    assert [words(heading) for heading in shown.select("#sites h3")] == ["plain"]
    with (folder / "sites.csv").open(newline="", encoding="utf-8") as file:
        assert {row["arm"] for row in csv.DictReader(file)} == {"plain"}


@pytest.mark.parametrize("estimate", [450, 0])
def test_withheld_counts_are_never_shown_as_zero(run, tmp_path, estimate):
    run.totals.rows_train = estimate
    study = results(tmp_path, arm("noisy", [run]))
    shown = page(study)
    assert not re.search(r"\b0 (training|held-out)|about 0", words(shown) + words(officer(study)))
    assert not shown.select("#data table, #sites table")
    assert ("about 450 training rows" in words(shown.find(id="data"))) == bool(estimate)
    assert "slowest site" not in words(shown.find(id="costs"))
    assert summary_rows(study)[0]["rows_train"] == (estimate or None)
    assert "Training rows" not in cells(officer(study).select("#sent table")[1])["site-1"]
    with pytest.raises(InputError, match="no counts by site"):
        figures.split_figure(run.data)


def test_seeds_still_allow_for_the_overlap_of_their_splits(folder):
    _, plain, noisy = arms_of(load_results(folder))
    assert noisy.design == plain.design


@pytest.mark.parametrize("failed", [False, True])
def test_the_officer_sees_what_a_real_site_sent(run, tmp_path, failed):
    run.settings["data"]["remote"] = "table"
    if failed:
        run.status, run.privacy.questions, run.rounds, run.totals = "failed", [], [], None
    study = results(tmp_path, arm("noisy", [run]))
    table = officer(study).select_one("#sent table")
    (scores,) = (row for row in table("tr") if "held-out rows" in row.text)
    assert words(scores).endswith("A share of the noise, pairwise masks")
    greeting = cells(table)["Greeting"]["What it held"]
    assert "public key" in greeting
    assert "whether its rows have changed" in greeting
    assert ("own exact verdict: `flsuite deploy" in " ".join(printed(study).split())) != failed


def test_noisy_scores_by_site_of_the_second_release_are_shown_as_they_were_sent():
    study = load_results(RELEASED / "deployment" / "server" / "results" / "shared")
    messages, sites = map(cells, officer(study).select("#sent table"))
    assert messages["Scores"]["Protection"] == "All of the noise, no mask"
    assert "public key" not in messages["Greeting"]["What it held"]
    assert (sites["north"]["Training rows"], sites["north"]["Scorings"]) == ("about 120", "1")
    shown = " ".join(printed(study).split())
    assert "standard deviation of 6.46" in shown
    assert "none by site" not in shown


EXACT = "the exact scores, counts and timings in the experiment's results"


@pytest.mark.parametrize(
    ("excludes", "held"),
    [
        ([EXACT, "other runs on the same rows"], "nothing that the noise does not cover"),
        (["the word vectors", EXACT], "none of them"),
        (["the lists of categories", "evaluation scores"], None),
    ],
)
def test_exact_scores_of_an_experiment_are_explained_once(tmp_path, excludes, held):
    runs = [record(privacy=guarantee(epsilon)) for epsilon in (1, 2)]
    for each in runs:
        stored = each.privacy.model_dump(exclude={"kinds"}) | {"excludes": excludes}
        each.privacy = each.privacy.model_validate(stored)  # as from an earlier release
    study = results(tmp_path, arm("a", runs[:1]), arm("b", runs[1:]))
    shown = words(page(study))
    assert shown.count("All rows are on one machine") == bool(held)
    assert re.findall(r"The model holds ([^.]*)", shown) == ([held] if held else [])
    assert "timings" not in shown

from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from record_fixtures import SITES, arm, attack, guarantee, record, results
from report.reading import cells, page

import flsuite
from flsuite.report.officer import budget, officer_pages
from flsuite.report.statistics.arms import arms_of
from flsuite.report.wording.advice import privacy_cost
from flsuite.store.results import load_results

RELEASED = Path(__file__).parents[1] / "promises" / "release-1" / "results"


def private(epsilon=1.0, *, given=None, keys=None, table=None, **settings):
    run = record(privacy=given or guarantee(epsilon), **settings)
    run.settings["privacy"] |= keys or {}
    run.settings["data"] |= table or {}
    return run


def shared(colluders=1, **settings):
    return private(keys={"noise": "shared", "colluders": colluders}, secagg="pairwise", **settings)


def read(run, *others):
    study = results(Path("out"), arm("private", [run]), *others)
    return BeautifulSoup(next(officer_pages(study))[1], "html.parser")


def words(tag):
    return " ".join(tag.text.split())


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("out").mkdir()


CASES = {
    "own noise": (
        private(),
        ["at most 2.72 times", "1 in 100,000", "No masks", "however many", "an experiment"],
        ["SecAgg", "pairwise", "share of the"],
    ),
    "SecAgg+": (private(secagg=True), ["SecAgg+ masks", "unmask one site"], ["pairwise"]),
    "pairwise": (private(secagg="pairwise"), ["Noise, pairwise masks"], ["SecAgg", "share of the"]),
    "shared": (shared(2), ["A share of the noise", "Up to 2 sites may"], ["however many"]),
    "no colluder": (shared(0), ["does not hold against a site"], ["Up to"]),
    "two sites": (private(sites=SITES[:2], secagg=True), ["each can work out"], []),
    "central": (private(mode="central"), ["Every training row, in full"], ["never with the rows"]),
    "local": (private(mode="local", site="east"), ["One site, east,"], ["sum of the sites'"]),
    "real": (private(table={"remote": "table"}), ["kept its own data"], ["experiment", "ledgers"]),
    "person": (private(table={"person": "id"}), ["any one person"], ["with several rows"]),
    "noisy scores": (private(keys={"scores": "noisy"}), ["noisy counts"], ["Exact", "Meters"]),
    "no bound": (
        private(given=guarantee(None, "laplace", nominal=1, caveat="nothing <b>bounds</b> it")),
        ["no privacy guarantee", "ε = 1, which does not hold: nothing <b>bounds</b> it"],
        ["ε limits", "times as likely"],
    ),
    "weak": (
        private(given=guarantee(2341.2, "update", nominal=1, caveat="it is for one round")),
        ["ε = 2,342, is too weak"],
        ["ε limits"],
    ),
    "repeatable": (
        private(given=guarantee(None, nominal=1, caveat="the seed tells")),
        ["not private", "which the seed gives away"],
        ["ε limits"],
    ),
    "failed": (private(error="boom"), ["whole budget counts as spent", "of which 1 failed"], []),
    "audit": (private(audit=attack(0.9, 2.5)), ["contradicts this", "at least 2.5"], []),
}


@pytest.mark.parametrize(("run", "said", "unsaid"), CASES.values(), ids=CASES)
def test_the_page_says_what_holds_and_no_more(run, said, unsaid):
    text = words(read(run).body)
    assert [phrase for phrase in said if phrase not in text] == []
    assert [phrase for phrase in unsaid if phrase in text] == []


def test_the_budget_adds_up_all_that_was_spent_on_the_same_rows():
    first, died = private(), private(0.25, seed=2, error="killed", keys={"delta": 1e-5})
    died.privacy = died.data = None
    study = results(
        Path("out"),
        arm("private", [first, private(0.5, seed=1, error="boom"), died]),
        arm("the same run", [first]),
        arm("alone", [private(2.0, mode="local", site=site) for site in SITES]),
        arm("plain", [record()]),
        arm("elsewhere", [private(8.0, data="other")]),
    )
    spent = budget.of(study)[first.run]
    assert (spent.runs, spent.failed, spent.unbounded) == (6, 2, 1)
    assert (spent.epsilon, spent.delta) == (1 + 0.5 + 0.25 + 2, pytest.approx(4e-5))
    shown = words(read(first, arm("plain", [record()])).select_one("#budget"))
    assert "No ε holds for the study as a whole" in shown


@pytest.mark.slow
def test_a_real_run_lists_its_questions_and_the_report_links_to_its_page():
    study = {"data.name": "digits", "data.clients": 3, "model.name": "naive-bayes"}
    flsuite.run(study | {"privacy.epsilon": 2, "privacy.noise": "shared"}, Path("out"))
    report = BeautifulSoup(Path("out/report.html").read_bytes(), "html.parser")
    (link,) = report.select("a[href$='privacy.html']")
    shown = BeautifulSoup(Path("out", link["href"]).read_bytes(), "html.parser")
    messages, sites = map(cells, shown.select("#sent table"))
    answer = messages["Training answer"]
    assert "(10 numbers); sums of values (640 numbers)" in answer["What it held"]
    assert (answer["How often"], answer["Protection"]) == (
        "Once",
        "A share of the noise, pairwise masks",
    )
    assert [site["Sent in all"][-2:] for site in sites.values()] == ["kB"] * 3
    assert "ledgers" not in words(shown)
    assert not Path("out/ledgers").exists()
    assert not shown.select("[href], [src], script")


def test_the_releases_private_runs_get_a_page():
    studies = [load_results(index.parent) for index in RELEASED.rglob("study.json")]
    wanted = {e.record.run for study in studies for e in study.entries if e.record.privacy}
    pages = {path.parent.name: text for study in studies for path, text in officer_pages(study)}
    assert wanted
    assert pages.keys() == wanted
    assert all("This record lists none" in text for text in pages.values())


def test_shared_noise_is_set_beside_no_noise_and_each_sites_own():
    seeds = (0, 1)
    alone = [record(0.8, seed=seed, mode="local", site=site) for seed in seeds for site in SITES]
    study = results(
        Path("out"),
        arm("local", alone),
        arm("federated", [record(0.9, seed=seed, model={"name": "forest"}) for seed in seeds]),
        arm("private", [private(f1=0.7, seed=seed) for seed in seeds]),
        arm("private-shared", [shared(f1=0.85, seed=seed) for seed in seeds]),
    )
    assert privacy_cost(arms_of(study)) == (
        "The cost of privacy in F1, with lstm in place of forest, is 20.00 ± 0.00 points at ε = 1 "
        "(every site loses), and 5.00 ± 0.00 points at ε = 1 with shared noise (every site gains)."
    )
    shown = words(page(study).body)
    assert "Trusted: each site, with its own rows" in shown
    assert "pairwise masks" in shown
    assert "SecAgg" not in shown

"""The folders of `deploy init`, with what their sites have spent.

Each site of the first release has a lifetime budget of 8, and has spent 5 on the study of its name.
Those of the second have paid for the studies `at-sites-*.toml`.
"""

import shutil
import sqlite3
import tomllib
from contextlib import closing

import pytest
from promises.real_federation import SECRETS, running
from promises.stored import (
    DATA,
    FLSUITE,
    SECOND,
    STUDIES,
    command,
    restore,
    restore_federation,
    select,
)
from real_sites import Sites
from runs import assert_same_model

from flclassificationdata.errors import ApprovalError, RefusalError

pytestmark = pytest.mark.slow

ROWS = {"office": DATA / "mail", "clinic": DATA / "patients.csv"}
ANSWERS = "SELECT run, round, question, answer FROM answers"


@pytest.fixture
def federation(tmp_path):
    return restore("deployment", tmp_path)


def first_release(federation, site):
    sites = Sites(federation.parent, [site], federation)
    sites.hold(site, ROWS[site])
    return sites, tomllib.loads((STUDIES / f"{site}.toml").read_text())


def second_release(tmp_path, name):
    study = tomllib.loads((SECOND / "studies" / f"at-sites-{name}.toml").read_text())
    return Sites(tmp_path, study["data"]["sites"], restore_federation(tmp_path)), study


def answers(sites, site):
    return set(select(sites.state(site) / "ledger.sqlite", ANSWERS))


@pytest.mark.parametrize("site", ROWS)
def test_the_budget_stays_spent_and_the_rest_is_usable(federation, site):
    sites, study = first_release(federation, site)
    with pytest.raises(ApprovalError):
        sites.start(study, **{"privacy.epsilon": 3.5})
    assert "to epsilon 8.5" in sites.review(site)
    assert sites.run(study, **{"privacy.epsilon": 3})[0].status == "complete"
    assert sites.spent(site) == [5, 3]


@pytest.mark.parametrize("site", ROWS)
def test_a_study_that_the_first_release_was_paid_for_is_not_paid_again(federation, site):
    sites, study = first_release(federation, site)
    before = answers(sites, site)
    with pytest.raises(ApprovalError):
        sites.start(study)
    assert "has paid for this study on these rows" in sites.review(site)
    assert (sites.spent(site), answers(sites, site)) == ([5], before)


@pytest.mark.parametrize("name", ["masked", "unmasked"])
def test_one_of_the_second_release_gives_its_model_again_for_nothing(tmp_path, name):
    sites, study = second_release(tmp_path, name)
    spent, before = sites.spent("north"), answers(sites, "north")
    with pytest.raises(ApprovalError):
        sites.start(study)
    assert "is paid already" in sites.review("north")
    folder = sites.run(study)[1]
    assert_same_model(
        folder, sites.federation / f"server/results/{name}/latest/federated", atol=1e-5
    )
    assert sites.spent("north") == spent
    assert [number for _, number, _, _ in answers(sites, "north") - before] == [6]  # its scores


def test_shared_noise_of_the_second_release_goes_on_with_the_shares_that_were_stored(tmp_path):
    sites, study = second_release(tmp_path, "shared")
    spent = sites.spent("west")
    with pytest.raises(ApprovalError):
        sites.start(study)
    review = sites.review("west")
    assert "approved each of these keys before" in review
    assert "has paid for this study on these rows" in review

    for site in sites.names:  # as if the run had stopped before its scores
        with closing(sqlite3.connect(sites.state(site) / "ledger.sqlite")) as book, book:
            book.execute("DELETE FROM answers WHERE round = 6")
    folder = sites.run(study)[1]
    assert_same_model(folder, sites.federation / "server/results/shared/latest/federated")
    assert sites.spent("west") == spent


def test_new_rows_at_one_site_of_the_second_release_are_paid_for_at_all(tmp_path):
    sites, study = second_release(tmp_path, "masked")
    path, spent = sites.bundle("south") / "data/patients.csv", sites.spent("north")
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-10]))
    sites.run(study)
    assert sites.spent("north") == [*spent, 2]


def test_the_second_releases_record_of_sums_still_holds_a_site_to_one_roster(tmp_path):
    sites, study = second_release(tmp_path, "shared")
    for site in sites.names:
        with closing(sqlite3.connect(sites.state(site) / "ledger.sqlite")) as book, book:
            book.execute("DELETE FROM answers WHERE round = 6")
    with closing(sqlite3.connect(sites.state("west") / "sums.sqlite")) as book, book:
        book.execute("UPDATE rosters SET roster = 'of other sites'")
    with pytest.raises(RefusalError, match="was answered for other sites"):
        sites.run(study)


@pytest.fixture
def with_keys(federation, tmp_path):
    fresh = tmp_path / "fresh"
    arguments = ["--sites", "office,clinic", "--host", "fl.example.org", "--port", 8443]
    assert command("deploy", "init", fresh, *arguments) == 0
    for path in [path for pattern in SECRETS for path in fresh.rglob(pattern)]:
        target = federation / path.relative_to(fresh)
        target.parent.mkdir(exist_ok=True)
        shutil.copy(path, target)
    return federation


def test_the_servers_first_study_plans(with_keys, capsys):
    assert command("run", with_keys / "server" / "study.toml", "--dry-run") == 0
    assert "naive-bayes-federated-seed0-" in capsys.readouterr().out


def test_the_stored_server_and_site_start_and_train(with_keys, nginx, tmp_path):
    arguments = [STUDIES / "office.toml", "--set", "privacy.epsilon=3", "--out", tmp_path / "out"]
    sites = Sites(tmp_path, ["office"], with_keys)
    with running(FLSUITE, with_keys, {"office": ROWS["office"]}) as link:
        assert command("run", *arguments, *link) == 3
        sites.approve()
        assert command("run", *arguments, *link) == 0
    assert sites.spent("office") == [5, 3]

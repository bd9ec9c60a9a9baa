"""The steward's commands."""

import shutil
import stat

import pytest
from real_sites import NAMES, SHARED, Sites, patients

from flclassificationdata.errors import ApprovalError, RefusalError
from flsuite.deploy.site_file import policy_of
from flsuite.flower import wire
from flsuite.site.approval import records
from flsuite.site.approval.review import review

pytestmark = pytest.mark.slow


@pytest.fixture
def sites(tmp_path):
    return Sites(tmp_path)


def propose(sites, **changes):
    """The ID under which the study waits at north."""
    with pytest.raises(ApprovalError):
        sites.start(**changes)
    return sites.review("north").rpartition("has the ID ")[2][:10]


def test_the_review_says_what_would_leave_and_all_sites_see_one_fingerprint(sites):
    name = propose(sites, **SHARED)
    reviews = [sites.review(site) for site in NAMES]
    assert len({text.partition("3 keys: ")[2][:79] for text in reviews}) == 1
    assert "fingerprint of 3 keys: " in reviews[0]
    for words in (
        "can be approved",
        "age (18 to 100) and sex (f, m)",
        "once, with a share of the noise and under masks",
        "at most 1 of the other sites",
        "costs epsilon 1 and delta 1e-05 in 1 run",
        "The study uses 200 rows",
    ):
        assert words in reviews[0]
    last = sites.deploy("review", "north").splitlines()[-1]
    assert last == f"flsuite deploy approve {sites.bundle('north')} {name}"


def test_an_id_outlasts_a_second_proposal_and_not_a_change_of_the_reading(sites):
    name = propose(sites)
    assert propose(sites) == name
    sites.configure("north", "[node.columns.age]\nplus = 1")
    sites.deploy("approve", "north", name, status=2)
    sites.run()
    sites.configure("north", '[node.columns.sex]\nrecode = { f = "m", m = "f" }')
    assert propose(sites) != name


def test_revoking_stops_a_run_under_way_and_turns_a_waiting_study_down(sites):
    study = {"model.name": "logistic", "rounds": 5}
    name = propose(sites, **study)
    sites.approve()

    def revoke_in_round_three(site, message):
        if message and (site, message.metadata.group_id) == ("north", "3"):
            sites.deploy("revoke", "north", name)
        return False

    sites.gone = revoke_in_round_three
    with pytest.raises(RefusalError, match="north refused: waiting for approval"):
        sites.start(**study)
    sites.deploy("revoke", "north", propose(sites, **study))
    assert sites.review("north") == "No study waits at north."
    sites.deploy("revoke", "north", name, status=2)


def test_the_log_lists_what_left_under_which_approval(sites):
    assert sites.deploy("log", "north") == "Nothing has left north.\n"
    name = propose(sites, **SHARED, rounds=4, **{"model.name": "logistic"})
    record, _ = sites.run(**SHARED, rounds=4, **{"model.name": "logistic"})
    log = sites.deploy("log", "north")
    assert f"{record.run}, to the SuperLink, under approval {name}" in log
    assert "sums to train on (a share of the noise, pairwise masks): 4 messages" in log
    assert "scores on the held-out rows (a share of the noise, pairwise masks): 1 message" in log


def test_the_log_goes_by_what_was_sent_whatever_else_a_request_holds(sites, monkeypatch):
    def with_a_hello(request, content, node, message=wire.message):
        content.update(wire.pack_hello())
        return message(request, content, node)

    monkeypatch.setattr(wire, "message", with_a_hello)
    sites.run()
    assert "sums to train on (exact, pairwise masks)" in sites.deploy("log", "north")


def test_no_approval_passes_a_ceiling(sites):
    sites.configure("north", "max-epsilon = 1.0\nlifetime-epsilon = 1.5")
    sites.run(**SHARED)
    for changes, why in [
        ({}, "does not keep to an epsilon"),
        ({"privacy.epsilon": 2.0}, "at most epsilon 1"),
        ({"privacy.epsilon": 0.6}, "past its lifetime budget of 1.5"),
    ]:
        name = propose(sites, **changes)
        assert why in sites.review("north")
        sites.deploy("approve", "north", name, status=2)
        sites.deploy("revoke", "north", name)


def test_a_new_key_of_another_site_needs_a_new_approval(sites):
    sites.run()
    shutil.rmtree(sites.state("west"))
    sites.write("west", patients("west"))
    propose(sites)
    assert "THE KEY OF west HAS CHANGED" in sites.review("north")


def test_a_servers_words_cannot_steer_the_terminal_or_forge_the_command(sites):
    forged = "x\x1b[2J\nflsuite deploy approve / 0"
    propose(sites, **{"data.columns": ["age", "sex", forged]})
    page = sites.deploy("review", "north")
    assert "\x1b" not in page
    assert not any(line.startswith("flsuite") for line in page.splitlines())


def test_only_its_owner_can_read_what_a_site_stores(sites):
    sites.run(**SHARED)
    state = sites.state("north")
    for path in [state, *state.glob("*.sqlite"), *state.glob("*.key"), *state.glob("approved/*")]:
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077, path


@pytest.mark.parametrize("stranger", ["a\n0000 0000 0000", "a\u2028b", "east"])
def test_no_key_is_pinned_or_shown_for_a_site_outside_the_study(sites, stranger):
    propose(sites)
    (own,) = records.waiting(sites.state("north"))
    forged = own.proposal.model_copy(update={"keys": own.proposal.keys | {stranger: "0" * 64}})
    found = review(own.model_copy(update={"proposal": forged}), policy_of(sites.bundle("north")))
    assert stranger not in found.keys
    assert bool(found.obstacles) == (stranger != "east")


def test_a_paid_run_can_be_approved_again_at_a_spent_lifetime_budget(sites):
    sites.configure("north", "lifetime-epsilon = 1.0")
    name = propose(sites, **SHARED)
    first, _ = sites.run(**SHARED)
    sites.deploy("revoke", "north", name)
    assert sites.run(**SHARED)[0].run == first.run
    assert sites.spent("north") == [1]

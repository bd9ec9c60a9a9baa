"""What the three real sites of the second release keep, read with no server running."""

import json
import tomllib

import pytest
from promises.stored import DATA, command, read_csv, restore_federation

import flsuite
from flsuite.site.answering.identity_key import public_key

PAID = {
    "north": ["masked", "unmasked", "shared"],
    "south": ["masked", "unmasked", "shared"],
    "west": ["shared"],
}


@pytest.fixture
def federation(tmp_path):
    return restore_federation(tmp_path)


def at_server(federation, study):
    (row,) = read_csv(federation / "server" / "results" / study / "summary.csv")
    return row


@pytest.mark.parametrize("site", PAID)
def test_a_site_lists_the_runs_that_it_has_paid_for(federation, site, capsys):
    assert command("deploy", "budget", federation / "sites" / site) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    charged = [float(words[1]) for words in lines if words[:1] == ["epsilon"]]
    paid = [float(at_server(federation, study)["epsilon"]) for study in PAID[site]]
    assert sorted(charged) == sorted(paid)


@pytest.mark.parametrize("site", PAID)
def test_a_sites_model_predicts_as_the_servers_latest(federation, site):
    rows, server = DATA / "new-patients.csv", federation / "server" / "results" / "shared"
    ours = flsuite.predict(federation / "sites" / site / "state" / "model.npz", rows)
    assert ours == flsuite.predict(server / at_server(federation, "shared")["model_path"], rows)


def test_a_stored_verdict_is_shown_as_it_was(federation, capsys):
    bundle = federation / "sites" / "north"
    stored = (bundle / "state" / "verdict.txt").read_text()
    assert command("deploy", "verdict", bundle) == 0
    assert stored in capsys.readouterr().out


def test_a_site_works_out_the_verdict_that_it_had_left_for_later(federation):
    state = federation / "sites" / "south" / "state"
    assert json.loads((state / "scores.json").read_text())["pending"]
    assert command("deploy", "verdict", state.parent) == 0
    record = json.loads((state / "scores.json").read_text())
    assert (record["pending"], record["failure"]) == (False, None)
    assert record["alone"]["rows"] == record["joined"]["rows"] > 0
    assert not list(state.rglob("*.job"))


@pytest.mark.parametrize("site", PAID)
def test_the_keys_that_are_put_back_are_those_that_the_sites_pinned(federation, site):
    roster = tomllib.loads((federation / "sites" / site / "state" / "roster.toml").read_text())
    assert roster == {name: public_key(federation / "sites" / name / "state") for name in PAID}

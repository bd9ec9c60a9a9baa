"""The sites' keys, which the server hands round and each steward reviews."""

import re

import pytest
from privacy.sites import approve, patients, reviewed, study, write_table

from flclassificationdata.errors import InputError
from flsuite.deploy import bundles, site_file
from flsuite.report.wording.review import review_text
from flsuite.site.answering.identity_key import KEY_FILE, public_key
from flsuite.site.approval import records, review
from flsuite.site.approval.policy import Policy

NAMES = ["north", "south", "west"]


@pytest.fixture
def settings():
    return study({"sites": NAMES})


@pytest.fixture
def sites(tmp_path):
    return {n: Policy.of(write_table(tmp_path / n, patients()) | {"site": n}) for n in NAMES}


@pytest.fixture
def keys(sites):
    return {name: public_key(policy.state) for name, policy in sites.items()}


def shown(settings, policy, keys):
    return " ".join(review_text(reviewed(settings, policy, keys), policy, policy.state).split())


def test_sites_see_one_fingerprint_only_for_the_same_keys(settings, sites, keys):
    def fingerprint(name, keys):
        return re.search(r"([0-9a-f]{4} ){15}[0-9a-f]{4}", shown(settings, sites[name], keys))[0]

    agreed = fingerprint("north", keys)
    assert fingerprint("south", dict(reversed(keys.items()))) == agreed
    assert fingerprint("west", keys | {"north": keys["south"], "south": keys["north"]}) != agreed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("forge", "obstacle"),
    [
        (lambda keys: {name: keys[name] for name in NAMES[1:]}, "another key for this site"),
        (
            lambda keys: keys | {"north": keys["west"], "west": keys["north"]},
            "another key for this",
        ),
        (lambda keys: keys | {"west": keys["south"]}, "one key for two sites"),
        (lambda keys: keys | {"west": keys["south"].upper()}, "key for west would not keep"),
        (lambda keys: keys | {"south": keys["south"][:-2]}, "key for south would not keep"),
        (lambda keys: keys | {"south": "0" * 64}, "key for south would not keep"),
    ],
)
def test_a_faulty_roster_is_named_and_the_approved_one_stays(
    settings, sites, keys, forge, obstacle
):
    north = sites["north"]
    approve(settings, north, keys)
    found = reviewed(settings, north, forge(keys))
    assert obstacle in " ".join(found.obstacles)
    with pytest.raises(InputError, match="cannot be approved"):
        review.approve(found, north)
    assert records.approval_for(north.state, settings).keys == keys


def test_a_review_tells_keys_that_it_knows_from_one_that_has_changed(
    settings, sites, keys, tmp_path
):
    north, known = sites["north"], "approved each of these keys before"
    assert known not in shown(settings, north, keys)
    approve(settings, north, keys)
    assert known in shown(study({"sites": NAMES}, seed=1), north, keys)
    text = shown(settings, north, keys | {"west": public_key(tmp_path / "the server's")})
    assert known not in text
    assert "THE KEY OF west HAS CHANGED" in text


def test_a_site_makes_its_own_key_beside_its_ledger(tmp_path):
    bundles.init(tmp_path, ["north"], "127.0.0.1", 8443)
    assert not list(tmp_path.rglob(KEY_FILE))
    with (tmp_path / "sites/north/site.toml").open("a") as file:
        file.write('ledger-dir = "kept"\n')
    state = site_file.policy_of(tmp_path / "sites/north").state
    assert public_key(state) == public_key(state)
    assert (tmp_path / "sites/north/kept" / KEY_FILE).stat().st_mode & 0o077 == 0

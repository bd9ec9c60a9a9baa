"""A server and a real site that are not of the same release."""

import json

import pytest
from flwr.app import ConfigRecord, Error, RecordDict
from privacy.sites import study
from real_sites import Sites

from flclassificationdata.errors import InputError, RefusalError, RunError, UnknownError
from flsuite.flower import apps, internals, proposing, wire
from flsuite.flower.config import from_run_config, study_keys, to_run_config
from flsuite.protocol.messages import Greeting
from flsuite.protocol.releases import release_fault
from flsuite.resolve import flatten


@pytest.fixture
def sites(tmp_path):
    return Sites(tmp_path)


@pytest.mark.parametrize(
    ("hello", "older"), [({}, "server"), ({"hello": ConfigRecord({"protocol": 99})}, "site")]
)
def test_both_sides_hear_who_must_upgrade(sites, monkeypatch, hello, older):
    logged = []
    monkeypatch.setattr(wire, "pack_proposal", lambda _: RecordDict(hello))
    monkeypatch.setattr(apps._log, "warning", lambda _, error, **__: logged.append(str(error)))
    with pytest.raises(RunError, match=f"this site speaks .* upgrade flsuite at the {older}"):
        sites.run()
    assert logged[0].endswith(f"upgrade flsuite at the {older}")
    assert not (sites.state("north") / "ledger.sqlite").exists()


def test_a_site_that_lacks_a_key_of_the_study_must_upgrade(sites, monkeypatch):
    monkeypatch.setattr(proposing, "flatten", lambda keys: flatten(keys) | {"new_key": 1})
    with pytest.raises(RunError, match=r"unknown key .* upgrade flsuite at the site"):
        sites.run()


def test_advice_follows_a_refusals_kind_and_not_its_words():
    def heard(error):
        with pytest.raises(RefusalError) as refusal:
            wire.reason_in(error, "north")
        return str(refusal.value)

    assert heard(wire.pack_error(InputError("unknown key 'x'"))) == "north refused: unknown key 'x'"
    assert heard(wire.pack_error(UnknownError("no"))).endswith("upgrade flsuite at the site")
    assert heard(Error(internals.REFUSED, "a sentence")).endswith("upgrade flsuite at the site")


def test_a_greeting_without_a_number_is_of_the_first_protocol():
    old = json.dumps({"code": "0.1.0", "data_digest": None, "device": "cpu", "sites": ["a"]})
    assert wire.unpack_greeting(RecordDict({"greeting": ConfigRecord({"json": old})})).protocol == 1


def test_the_lower_revision_must_upgrade():
    def fault(site, server):
        hello = Greeting(code=f"r{site}", revision=site, data_digest=None, device="", sites=["a"])
        return release_fault(hello, f"r{server}", server)

    assert fault(1, 2).endswith("at the site")
    assert fault(10, 9).endswith("at the server")
    assert fault(2, 2) is None


def test_every_resolved_key_reaches_real_sites(tmp_path):
    settings = study(**{"model.name": "logistic", "model.penalty": 0.5})
    config = to_run_config(settings, tmp_path)
    assert study_keys(config) == flatten(settings.model_dump(exclude_none=True))
    assert from_run_config(config, "logistic", own_data=True).model_dump() == settings.model_dump()

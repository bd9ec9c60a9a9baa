"""A real site runs only its own copies of files, which it lists by digest."""

import hashlib

import pytest
from federation import write_mail
from flwr.app import Context, Message, MessageType, RecordDict
from privacy.sites import reviewed
from runs import settings_of

from flclassificationdata.errors import InputError
from flsuite.deploy import bundles, serving
from flsuite.flower import apps, internals, wire
from flsuite.flower.config import to_run_config
from flsuite.protocol.proposals import WAITING
from flsuite.protocol.refusals import Refusal
from flsuite.site.approval.policy import Policy
from flsuite.site.approval.review import approve
from flsuite.system import user_code

NETWORK = """
from pathlib import Path
from torch import nn

Path(__file__).with_suffix(".ran").touch()

def Network(shape, classes):
    return nn.Linear(shape[0], classes)

def Failing(shape, classes):
    raise ValueError("what only the site may know")
"""
DIGEST = hashlib.sha256(NETWORK.encode()).hexdigest()
STUDY = {
    "engine": "deployment",
    "superlink": {"address": "127.0.0.1:1", "insecure": True},
    "data": {"remote": "mail", "classes": ["ham", "spam"], "sites": ["north"], "buckets": 16},
}


@pytest.fixture
def greet(tmp_path, monkeypatch):
    """The site's reply to a study of the server's file, given the files that the site lists.

    Its steward approves what can be approved, and the review's obstacles go into `greet.obstacles`.
    """
    write_mail(tmp_path / "mail", 0, 20)
    for name in ("server.py", "site.py"):
        (tmp_path / name).write_text(NETWORK)

    def reply(listed, model, pinned=True, **keys):
        config = to_run_config(settings := settings_of(STUDY, model=model, **keys), tmp_path)
        config["set"] = config["set"] if pinned else config["set"].replace(f"@{DIGEST}", "")
        monkeypatch.setattr(user_code, "_held", {})  # a site is a process of its own
        monkeypatch.setattr(apps, "_nodes", {})
        user_code._run.cache_clear()
        node = {"site": "north", "path": str(tmp_path / "mail"), "ledger-dir": str(tmp_path)}
        node["code"] = {str(tmp_path / name): DIGEST for name in listed}
        found = reviewed(settings, policy := Policy.of(node))
        reply.obstacles = " ".join(found.obstacles)
        if not found.obstacles:
            approve(found, policy)
        internals.identify(1, 1)
        message = Message(wire.pack_hello(), 2, MessageType.QUERY)
        return apps.client_app("torch")(message, Context(1, 2, node, RecordDict(), config))

    return reply


def network(folder, name="Network"):
    return {"name": "torch", "module": f"{folder}/server.py:{name}"}


def test_a_site_runs_its_own_copy_and_never_the_path_in_the_study(tmp_path, greet):
    assert wire.unpack_greeting(greet(["site.py"], network(tmp_path)).content).sites == ["north"]
    assert [path.name for path in tmp_path.glob("*.ran")] == ["site.ran"]


def test_a_file_that_is_not_listed_or_has_changed_is_refused(tmp_path, greet):
    assert f'"server.py" = "{DIGEST}"' in str(
        Refusal.read(greet([], network(tmp_path)).error.reason)
    )
    assert f'"server.py" = "{DIGEST}"' in greet.obstacles
    (tmp_path / "rule.py").write_text("from flsuite.plugins import FedAvg")
    reply = greet(["site.py"], network(tmp_path), strategy=f"{tmp_path}/rule.py:FedAvg")
    assert "a copy of rule.py" in reply.error.reason
    (tmp_path / "site.py").write_text(NETWORK + "# edited")
    assert greet(["site.py"], network(tmp_path)).error.code == internals.REFUSED
    assert not list(tmp_path.glob("*.ran"))


def test_a_file_that_is_named_without_its_digest_is_refused(tmp_path, greet):
    reply = greet(["site.py"], network(tmp_path), pinned=False)
    assert "only the files that it lists" in reply.error.reason


def test_only_the_steward_hears_that_the_code_fails(tmp_path, greet):
    sent = greet(["site.py"], network(tmp_path, "Failing")).error.reason
    assert Refusal.read(sent).reason == WAITING
    assert "server.py:Failing raised ValueError" in greet.obstacles


def test_a_site_does_not_start_with_a_wrong_digest(tmp_path):
    bundles.init(tmp_path, ["north"], "127.0.0.1", 8443)
    bundle = tmp_path / "sites" / "north"
    (bundle / "net.py").write_text(NETWORK)
    with (bundle / "site.toml").open("a") as file:
        file.write('[node.code]\n"net.py" = "abc"\n')
    with pytest.raises(InputError, match=f"its digest is {DIGEST}"):
        serving.serve_site(bundle, None, None)

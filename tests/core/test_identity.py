"""What changes a run's name, and what does not."""

import importlib
from dataclasses import replace
from importlib.metadata import EntryPoint

import pytest
from runs import BAYES, run, settings_of

import fl_naivebayes
from flclassificationdata.errors import RunError
from flsuite.classifier import registered
from flsuite.site.answering.node import Node
from flsuite.store import identity

PLUGIN = """from dataclasses import replace
import fl_naivebayes
FAMILY = replace(fl_naivebayes.FAMILY, classifier="flsuite.classifier:Classifier")
"""


def name(**changes):
    identity._source_digest.cache_clear()
    return identity.run_name(settings_of(BAYES, **changes), "data")


def test_the_suites_source_is_provenance_and_its_revision_is_identity(monkeypatch):
    before = identity.run_name(settings_of(BAYES), "data")
    monkeypatch.setattr(identity, "_source_digest", lambda _: "edited")
    assert identity.versions("naive-bayes")["flsuite"].endswith("+edited")
    assert identity.run_name(settings_of(BAYES), "data") == before
    monkeypatch.setattr(fl_naivebayes, "FAMILY", replace(fl_naivebayes.FAMILY, revision=99))
    assert identity.run_name(settings_of(BAYES), "data") != before


def test_a_key_of_a_later_release_counts_once_it_is_set():
    logistic = {"model": {"name": "logistic"}}
    assert name(**logistic) == name(**logistic, fault_tolerant=False)
    assert name(**logistic) != name(**logistic, fault_tolerant=True)


@pytest.mark.parametrize("file", ["own_single.py", "own_package/__init__.py"])
def test_a_plug_ins_own_code_counts_and_its_neighbours_do_not(tmp_path, monkeypatch, file):
    module, path = file.removesuffix(".py").partition("/")[0], tmp_path / file
    path.parent.mkdir(exist_ok=True)
    path.write_text(PLUGIN)
    monkeypatch.syspath_prepend(tmp_path)
    importlib.invalidate_caches()
    monkeypatch.setitem(registered(), "own", EntryPoint("own", f"{module}:FAMILY", "group"))
    before = name(model={"name": "own"})
    (tmp_path / "neighbour.py").write_text("x = 1")
    assert name(model={"name": "own"}) == before
    path.write_text(PLUGIN + "# edited")
    assert name(model={"name": "own"}) != before


def test_a_site_with_another_protocol_is_told_who_must_upgrade(tmp_path, monkeypatch):
    greet = Node.greet
    monkeypatch.setattr(Node, "greet", lambda node: greet(node).model_copy(update={"protocol": 99}))
    with pytest.raises(RunError, match=r"speaks protocol 99.*upgrade flsuite at the server"):
        run(tmp_path, BAYES)


def test_a_plug_in_of_one_file_runs(tmp_path, monkeypatch):
    (tmp_path / "own_whole.py").write_text(
        "from fl_naivebayes import FAMILY\n"
        "from flsuite.flower.apps import client_app, server_app\n"
        "server, client = server_app('own'), client_app('own')\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(registered(), "own", EntryPoint("own", "own_whole:FAMILY", "group"))
    assert run(tmp_path, BAYES, model={"name": "own"})[0].scores == run(tmp_path, BAYES)[0].scores

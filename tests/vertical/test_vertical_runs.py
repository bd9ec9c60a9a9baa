import csv
import io
import json
import shutil
import subprocess
from pathlib import Path

import pytest
import tomli_w
from federation import FLSUITE, OFFICES, Federation, change_toml, only_run
from party_fixtures import assert_same_trees, person, study_of, write_parties
from privacy.sites import approve, reviewed
from real_sites import Sites
from runs import run, settings_of

import flsuite
from fl_secureboost.party import SecureBoost
from flclassificationdata.errors import ApprovalError, RunError
from flclassificationdata.features.trained import Trained
from flclassificationdata.prepared.vertical import read_new_rows
from flsuite.cli.parser import main
from flsuite.experiments.launch import execute
from flsuite.experiments.study import read_study
from flsuite.flower.apps import server_app
from flsuite.site.approval import records
from flsuite.site.approval.clearance import UnapprovedError
from flsuite.site.approval.policy import Policy
from flsuite.store.saved_model import ModelFile
from flsuite.vertical.node import PartyNode
from flsuite.vertical.party import Task

REMOTE = {
    "data": {"remote": "table", "sites": ["bank", "shop"], "classes": ["class-0", "class-1"]},
    "data.label": "outcome",
    "model": {"name": "secureboost", "trees": 1, "depth": 1, "bins": 4},
    "engine": "deployment",
    "superlink": {"address": "127.0.0.1:8000", "insecure": True},
}


@pytest.fixture
def paths(tmp_path):
    return write_parties(tmp_path)[0]


def run_command(tmp_path, study):
    (tmp_path / "study.toml").write_text(tomli_w.dumps(study))
    return main(["run", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out")])


@pytest.mark.slow
def test_a_study_fills_the_summary_and_marks_plaintext(tmp_path, paths, capsys):
    arms = [{"name": mode, "mode": mode} for mode in ("local", "central", "federated")]
    arms.append({"name": "quick", "model": {"encrypt": False}})
    study = study_of([Path(path).name for path in paths]) | {"arms": arms}
    assert run_command(tmp_path, study) == 0
    with (tmp_path / "out" / "summary.csv").open(encoding="utf-8-sig") as file:
        local, central, federated, quick = rows = list(csv.DictReader(file))
    assert [row["encrypted"] for row in rows] == ["false", "false", "true", "false"]
    assert [row["warning"][:9] for row in rows[1:]] == ["", "", "PLAINTEXT"]
    assert "better than" in rows[0]["warning"]  # the label holder's columns alone
    assert (local["site"], federated["rounds"]) == ("bank", "3")
    assert central["auc"] == federated["auc"] == quick["auc"] != local["auc"]
    assert int(federated["bytes_received"]) > 4 * int(quick["bytes_received"])
    assert float(federated["train_cpu_s"]) > float(quick["train_cpu_s"])
    said = " ".join("".join(capsys.readouterr()).split())
    for phrase in ("PLAINTEXT", "ids are common to all parties", "Use the"):
        assert phrase in said
    report = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert "<small>PLAINTEXT</small>" in report
    assert "only its own columns" in report


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["simulation", "deployment"])
def test_every_engine_grows_the_same_trees(tmp_path, ray_installed, engine):
    study = study_of(write_parties(tmp_path, partners=1)[0], trees=2, depth=2)
    assert run_command(tmp_path, study | {"engine": engine}) == 0
    assert_same_trees(only_run(tmp_path / "out")[1], run(tmp_path, study, mode="central")[1])


@pytest.mark.slow
@pytest.mark.parametrize("task", [Task.MATCH, 2, Task.STORE])
def test_a_party_that_fails_is_named_and_the_run_goes_on_later(tmp_path, paths, monkeypatch, task):
    settings, follow = settings_of(study_of(paths)), SecureBoost.follow

    def failing(party, number, message):
        reply = follow(party, number, message)
        assert number != task or "insurer_a" not in str(party.table.columns)
        return reply

    with monkeypatch.context() as patch:
        patch.setattr(SecureBoost, "follow", failing)
        with pytest.raises(RunError, match="insurer: AssertionError"):
            execute(settings, tmp_path / "out", 2)
    execute(settings, tmp_path / "out", 2)
    record, folder = only_run(tmp_path / "out")
    assert record.resumed == {Task.MATCH: [], 2: [1], Task.STORE: [3]}[task]
    assert_same_trees(folder, run(tmp_path, study_of(paths), mode="central")[1])


def test_duplicate_ids_and_an_empty_intersection_are_named(tmp_path, paths, capsys):
    shop = Path(paths[1])
    text = shop.read_text()
    shop.write_text(text + text.splitlines()[1].strip() + "\n")
    assert run_command(tmp_path, study_of(paths)) == 2
    assert "shop.csv: rows 2 and 242 have the same id" in capsys.readouterr().err
    shop.write_text(text.replace("customer", "shopper"))
    assert run_command(tmp_path, study_of(paths)) == 2
    assert "no id in common" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"secagg": True}, "cannot go with secagg"),
        ({"privacy.epsilon": 1.0}, "privacy.mechanism for secureboost"),
        ({"data.clients": 3}, "data.clients has no effect"),
        ({"mode": "local", "site": "shop"}, "only the label holder"),
        ({"data.parties": None, "data.name": "digits"}, "A vertical study joins"),
        ({"model": {"name": "forest"}}, "several parties' tables"),
    ],
)
def test_what_does_not_go_with_vertical_data_is_refused(paths, changes, message):
    base = {"data.parties": paths} if "model" in changes else study_of(paths)
    with pytest.raises(flsuite.InputError, match=message):
        settings_of(base, **changes)


@pytest.mark.slow
def test_prediction_answers_for_every_id_and_checks_its_parts(tmp_path, paths, capsys):
    folder = run(tmp_path, study_of(paths), mode="central")[1]
    names = "id,bank_a,bank_b,shop_a,shop_b,insurer_a,insurer_b"
    tables = {"bank": "id,bank_b,bank_a\nnew,1,2\nrare,1,2", "shop": "ID,shop_a,shop_b\n new ,3,4"}
    tables |= {"insurer": "id,insurer_a,insurer_b\nrare,5,6\nnew,5,6"}
    for name, text in (tables | {"joined": f"{names}\nnew,2,1,3,4,5,6\nrare,2,1,,,5,6"}).items():
        (tmp_path / f"new-{name}.csv").write_text(text)
    apart = flsuite.predict(folder, *(tmp_path / f"new-{name}.csv" for name in tables))
    assert "shop lacks 1 of the ids" in capsys.readouterr().err
    assert [row["source"] for row in apart] == ["new", "rare"]
    assert apart == flsuite.predict(folder, tmp_path / "new-joined.csv")

    with pytest.raises(flsuite.InputError, match="a table from each of bank, shop, insurer"):
        flsuite.predict(folder, *paths[:2])
    shutil.copy(run(tmp_path, study_of(paths), mode="central")[1] / "part-1.npz", folder)
    with pytest.raises(flsuite.InputError, match="is not a part of the model"):
        flsuite.predict(folder, *paths)


@pytest.mark.parametrize(
    "changes",
    [
        {"data.id": "bank_a"},
        {"data.label": "bank_a"},
        {"data.sites": ["shop", "bank"]},
        {"data.test_fraction": 0.9},
    ],
)
def test_a_real_party_keeps_to_the_role_that_it_has_approved(tmp_path, paths, changes):
    """Whoever could choose the roles could make a label an ordinary feature, and read it."""
    policy = Policy.of({"site": "bank", "path": paths[0], "ledger-dir": str(tmp_path)})
    approve(settings_of(REMOTE), policy)
    assert PartyNode(settings_of(REMOTE), 0, 1, policy, tmp_path).greet().sites == ["bank"]
    with pytest.raises(UnapprovedError):
        PartyNode(settings_of(REMOTE, **changes), 0, 1, policy, tmp_path)


def test_a_party_with_a_ceiling_on_epsilon_cannot_approve_a_vertical_study(tmp_path, paths):
    config = {"site": "bank", "path": paths[0], "ledger-dir": str(tmp_path), "max-epsilon": 1.0}
    (obstacle,) = reviewed(settings_of(REMOTE), Policy.of(config)).obstacles
    assert "does not keep to an epsilon" in obstacle


@pytest.mark.slow
def test_a_run_and_a_prediction_wait_for_the_approval_of_every_party(tmp_path, paths):
    sites = Sites(tmp_path / "sites", ["bank", "shop"])
    for name, path in zip(sites.names, paths, strict=False):
        sites.hold(name, Path(path))
        sites.configure(name, f"new-rows = {json.dumps(path)}")
    with pytest.raises(ApprovalError, match="at bank, shop"):
        sites.start(REMOTE)
    sites.approve("bank")
    with pytest.raises(ApprovalError, match="at shop"):
        sites.start(REMOTE)
    sites.approve("shop")
    token = ModelFile.read(sites.start(REMOTE)[1]).header["token"]

    def predict():
        grid, context = sites.grid(settings_of(REMOTE), tmp_path / "out")
        context.run_config["predict"] = token  # which the parties' contexts share
        server_app("secureboost")(grid, context)

    sites.hold("bank", tmp_path / "gone.csv")  # a prediction reads no training row
    predict()
    (predictions := sites.state("bank") / "predictions.csv").unlink()
    sites.deploy("revoke", "shop", records.approvals(sites.state("shop"))[0].id)
    with pytest.raises(ApprovalError, match="at shop"):
        predict()
    assert not predictions.exists()


def test_ids_are_text_even_if_they_look_like_numbers(tmp_path):
    (tmp_path / "t.csv").write_text("id,x\n1.10,1\n1.1,2\n12e3,3\n+49 30,4\n 7.0 ,5\nNA,6\n")
    ids = read_new_rows(tmp_path / "t.csv", "ID", Trained([])).ids
    assert ids == ["1.10", "1.1", "12e3", "+49 30", "7", "NA"]


@pytest.mark.slow
def test_real_parties_train_and_predict_with_nothing_at_the_server(tmp_path, paths, nginx):
    federation, out = Federation(tmp_path), tmp_path / "out"
    study = study_of(paths, trees=2, depth=2, key_bits=2048)
    data = {"remote": "table", "sites": OFFICES, "classes": ["class-0", "class-1"]}
    data["label"] = "outcome"
    own = {"data": data, "model": study["model"], "secagg": False}
    change_toml(federation.study, lambda content: content.update(own))
    for office, path in zip(OFFICES, paths, strict=True):
        federation.data[office], new = path, {"new-rows": path}
        site = federation.folder / "sites" / office / "site.toml"
        change_toml(site, lambda content, new=new: content["node"].update(new))
    assert main(federation.arguments(out, "model.encrypt=false")) == 2
    try:
        federation.start_server()
        federation.start_sites(*OFFICES)
        assert main(federation.arguments(out)) == 0
        record, folder = only_run(out)
        subprocess.run([*FLSUITE, "predict", folder], check=True, timeout=200)
    finally:
        federation.stop()
    central, central_folder = run(tmp_path, study, mode="central")
    assert record.scores == central.scores
    assert not list(out.rglob("part*"))
    assert person(1)[:8].encode() not in (folder / "run.json").read_bytes()
    text = (federation.folder / "sites/north/state/predictions.csv").read_text()
    expected = flsuite.predict(central_folder, *paths)
    assert [(row["source"], row["label"]) for row in csv.DictReader(io.StringIO(text))] == [
        (row["source"], row["label"]) for row in expected
    ]


def test_a_trial_grows_two_trees_and_a_dry_run_finds_a_wrong_column(tmp_path, paths, capsys):
    (study := tmp_path / "study.toml").write_text(tomli_w.dumps(study_of(paths, trees=40)))
    assert [planned.settings.rounds for planned in read_study(study, {}, quick=True)] == [2]
    assert main(["run", str(study), "--dry-run", "--set", "data.label=outcom"]) == 2
    assert "Did you mean 'outcome'?" in capsys.readouterr().err

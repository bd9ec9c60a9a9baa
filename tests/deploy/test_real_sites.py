import csv
import io
import os
import shlex
import shutil
import signal
import subprocess
import sysconfig
from http.client import HTTPSConnection
from pathlib import Path

import pytest
from federation import FLSUITE, OFFICES, Federation, change_toml, only_run, rounds_done, until
from flwr.proto.control_pb2 import ListRunsRequest
from runs import assert_same_model, run

from flclassificationdata.errors import RunError
from flsuite.cli.parser import main
from flsuite.deploy import keys, serving
from flsuite.deploy.site_file import policy_of
from flsuite.experiments.study import read_study
from flsuite.flower.config import to_run_config
from flsuite.flower.engines import superlink
from flsuite.flower.engines.connections import site_tls
from flsuite.resolve import parse, resolve
from flsuite.site.ledger.budget import charges
from flsuite.store.identity import package_folder
from flsuite.system.processes import children

pytestmark = pytest.mark.slow

LOGISTIC = ("model.name=logistic", "secagg=false", "rounds=30")


@pytest.fixture(scope="module")
def offices(tmp_path_factory, nginx):
    federation = Federation(tmp_path_factory.mktemp("offices"))
    try:
        federation.start_server()
        federation.start_sites(*OFFICES)
        yield federation
    finally:
        federation.stop()


def in_process(offices, tmp_path, model, **changes):
    return run(tmp_path, {"data": {"path": str(offices.mail)}, "model": {"name": model}}, **changes)


def stored_bytes(out):
    return b"".join(path.read_bytes() for path in out.rglob("*") if path.is_file())


def test_offices_train_on_their_own_mail_and_use_the_model(offices, tmp_path, capsys):
    assert main(offices.arguments(tmp_path / "out", "model.alpha=0.01", "secagg=true")) == 0
    record, folder = only_run(tmp_path / "out")
    ours, our_folder = in_process(
        offices, tmp_path, "naive-bayes", secagg=True, **{"model.alpha": 0.01}
    )
    assert_same_model(folder, our_folder, atol=1e-9)
    assert record.encrypted
    assert record.scores == ours.scores
    held = [(site.rows_train, site.rows_test) for site in record.data.sites]
    assert held == [(site.rows_train, site.rows_test) for site in ours.data.sites]
    assert [sum(rows) for rows in held] == [90, 40, 40]
    assert not any(site.train_by_class for site in record.data.sites)
    assert all(site.peak_rss_mb > 50 for site in record.rounds[0].sites.values())
    assert b"zebrafinch" not in stored_bytes(tmp_path / "out")

    capsys.readouterr()
    assert main(["predict", str(folder), str(offices.mail / "west" / "spam")]) == 0
    labels = [row["label"] for row in csv.DictReader(io.StringIO(capsys.readouterr().out))]
    assert labels.count("spam") > 0.8 * len(labels)


def test_each_office_holds_the_model_and_one_has_its_verdict(offices, tmp_path, capsys):
    assert main(offices.arguments(tmp_path)) == 0
    record, folder = only_run(tmp_path)
    assert record.settings["secagg"] == "pairwise"
    assert_same_model(folder, in_process(offices, tmp_path, "naive-bayes")[1], atol=1e-4)
    for office in OFFICES:
        assert main(["deploy", "promote", str(offices.folder / "sites" / office), record.run]) == 0
        assert_same_model(offices.folder / "sites" / office / "state", folder, atol=0)
        assert f"{office} joins a federated run of naive-bayes" in offices.log(office).read_text()
    verdict = offices.folder / "sites" / "north" / "state" / "verdict.txt"
    assert record.run in verdict.read_text()
    until(lambda: "95% interval" in verdict.read_text(), offices.processes["north"])
    assert "Run is finished" not in offices.log("server").read_text()


def test_a_running_server_bars_a_site_and_admits_it_with_a_new_key(offices, capsys):
    def state_of_west():
        assert main(["deploy", "status", str(offices.server)]) == 0
        return capsys.readouterr().out.splitlines()[-1].split()[1]

    assert state_of_west() == "connected"
    assert main(["deploy", "bar", str(offices.folder), "west"]) == 0
    assert offices.processes["west"].wait(60) == 1
    assert "its key is not registered" in offices.log("west").read_text()
    assert state_of_west() == "barred"
    assert main(["deploy", "add", str(offices.folder), "west"]) == 0
    until(lambda: "west is admitted" in offices.log("server").read_text())
    offices.start_sites("west")
    assert state_of_west() == "connected"


def test_the_first_study_waits_for_approval_outlasts_a_killed_site_and_starts_once(
    offices, tmp_path, capsys
):
    def restart_west():
        offices.stop("west")
        offices.start_sites("west", flags=())

    def arguments(out):
        changes = ("--set", "model.name=logistic", "--set", "rounds=30")
        return ["run", str(offices.private_study), "--out", str(tmp_path / out), *changes]

    restart_west()
    try:
        assert main(arguments("out")) == 3
        assert "waiting for approval at west." in capsys.readouterr().err
        assert main(["deploy", "review", str(offices.folder / "sites" / "west")]) == 0
        assert main(shlex.split(capsys.readouterr().out.splitlines()[-1])[1:]) == 0
        with subprocess.Popen([*FLSUITE, *arguments("out")], stderr=subprocess.PIPE) as command:
            until(lambda: rounds_done(tmp_path / "out") >= 2, command)
            offices.processes["west"].kill()
            assert main(arguments("second")) == 2
            restart_west()
            said = command.communicate()[1]
    finally:
        offices.stop("west")
        offices.start_sites("west")
    assert command.returncode == 0
    assert b"waiting for west to connect again" in said
    record = only_run(tmp_path / "out")[0]
    assert [entry.round for entry in record.rounds] == list(range(1, 31))
    assert record.privacy.excludes == ["other runs on the same rows"]


def test_a_further_office_adds_its_counts_to_the_servers_model(offices, tmp_path):
    first = in_process(offices, tmp_path, "naive-bayes", **{"data.sites": ["north"]})[1]
    later = f"start_from={first}", "data.sites=[south, west]"
    assert main(offices.arguments(tmp_path / "out", *later)) == 0
    record, folder = only_run(tmp_path / "out")
    assert_same_model(folder, in_process(offices, tmp_path, "naive-bayes")[1], atol=1e-4)
    assert record.rounds[-1].start.rows == record.scores.rows


def test_a_model_too_large_to_travel_is_refused_before_any_site_pays(
    offices, tmp_path, monkeypatch
):
    monkeypatch.setattr("flsuite.server.asking._MOST_VALUES", 100)
    north = policy_of(offices.folder / "sites" / "north")
    before = charges(north)
    (planned,) = read_study(offices.study, {"secagg": False, "privacy.epsilon": 1})
    link = serving.link_to(offices.server, offices.link_port)
    with pytest.raises(RunError, match="a deployment carries at most 100"):
        superlink.run_on(link, "fl_naivebayes", to_run_config(planned.settings, tmp_path), {})
    assert charges(north) == before


def test_an_unregistered_node_is_refused(offices, tmp_path):
    bundle = shutil.copytree(offices.folder / "sites" / "north", tmp_path / "stranger")
    (bundle / "node.key").unlink()
    keys.write_node_key(bundle / "node.key", tmp_path / "unregistered.pub")
    done = subprocess.run([*FLSUITE, "deploy", "site", bundle], capture_output=True, timeout=100)
    assert done.returncode == 1
    assert b"its key is not registered" in done.stderr


def test_a_site_refuses_a_server_of_another_federation(offices, tmp_path):
    assert main(["deploy", "init", str(tmp_path / "other"), "--sites", "north"]) == 0
    command = ["deploy", "site", tmp_path / "other/sites/north"]
    command += ["--superlink", f"127.0.0.1:{offices.port}"]
    done = subprocess.run([*FLSUITE, *command], capture_output=True, timeout=100)
    assert done.returncode == 1
    assert b"is not the server that" in done.stderr


def test_no_run_can_be_started_through_the_published_port(offices, tmp_path, capsys):
    def status(port, path):
        north = offices.folder / "sites" / "north"
        trust = site_tls(north / "ca.crt", keys.read_private(north / "node.key"))
        connection = HTTPSConnection("127.0.0.1", port, context=trust)
        body = ListRunsRequest().SerializeToString()
        connection.request("POST", path, body, {"content-type": "application/protobuf"})
        with connection.getresponse() as response:
            return response.status

    assert status(offices.link_port, "/v1/control/list-runs") == 200
    for path in (
        "/v1/control/list-runs",
        "/v1/runtime/acquire-task",
        "/v1/fleet/../control/list-runs",
        "/v1/fleet/%2e%2e%2fcontrol%2flist-runs",
        "//v1/control/list-runs",
    ):
        assert status(offices.port, path) == 403, path
    assert status(offices.port, "/v1/control/list-runs/../../fleet/get-run") == 401

    published = f"superlink.address=127.0.0.1:{offices.port}"
    assert main(offices.arguments(tmp_path, published)) == 1
    assert "403" in capsys.readouterr().err


def test_a_site_runs_no_code_that_comes_with_a_run(offices, tmp_path, monkeypatch):
    shipped, mark = tmp_path / "shipped", tmp_path / "it-ran"
    shipped.mkdir()
    project = (package_folder("fl_naivebayes") / "pyproject.toml").read_text()
    project = project.replace("fl-naivebayes", "shipped").replace("fl_naivebayes.app", "app")
    (shipped / "pyproject.toml").write_text(project)
    (shipped / "app.py").write_text(f"open({str(mark)!r}, 'w')\nserver = client = None\n")
    monkeypatch.setattr(superlink, "package_folder", lambda _: shipped)

    settings = resolve(parse({"data.name": "digits", "model.name": "naive-bayes"}))
    link = serving.link_to(offices.server, offices.link_port)
    with pytest.raises(RunError, match="only the apps that are installed"):
        superlink.run_on(link, "fl_naivebayes", to_run_config(settings, tmp_path), {})
    assert not mark.exists()


def test_what_a_site_cannot_read_is_named_only_in_its_own_log(offices, tmp_path, capsys):
    secret = offices.mail / "south" / "merger-with-acme"
    shutil.copytree(offices.mail / "south" / "ham", secret)
    (secret / "new.eml").write_text("Subject: the merger\n\nNobody may hear of the merger yet.")
    try:
        assert main(offices.arguments(tmp_path)) == 3
    finally:
        shutil.rmtree(secret)
    said = capsys.readouterr().err
    assert "waiting for approval at south." in said
    assert "merger" not in said
    assert b"merger" not in stored_bytes(tmp_path) + offices.log("server").read_bytes()
    assert "merger-with-acme" in offices.log("south").read_text()


def test_sites_that_die_or_hang_are_left_out_and_named(offices, tmp_path):
    arguments = offices.arguments(tmp_path, *LOGISTIC, "quorum=1", "deadline=10")
    with subprocess.Popen([*FLSUITE, *arguments]) as command:
        until(lambda: rounds_done(tmp_path) >= 1, command)
        offices.child("north", "spawn_main").send_signal(signal.SIGSTOP)
        offices.child("south", "spawn_main").kill()
        until(lambda: rounds_done(tmp_path) >= 20, command)
        offices.processes["west"].kill()
        offices.stop("west")
        offices.start_sites("west")
    assert command.returncode == 0
    record = only_run(tmp_path)[0]
    reasons = {(absence.site, absence.reason) for absence in record.absences}
    assert ("north", "gave no reply within 10 s") in reasons
    assert ("south", "its app died with status -9") in reasons
    assert all(record.rounds[-1].sites[office].scores for office in ("north", "south"))


def test_a_site_that_is_down_is_named_and_without_a_quorum_the_run_fails(offices, tmp_path, capsys):
    offices.stop("west")
    try:
        assert main(offices.arguments(tmp_path / "enough", "deadline=5", "quorum=2")) == 0
        assert main(offices.arguments(tmp_path / "short", "deadline=5")) == 1
    finally:
        offices.start_sites("west")
    assert {absence.site for absence in only_run(tmp_path / "enough")[0].absences} == {"west"}
    assert "west did not connect" in capsys.readouterr().err


def test_the_same_command_goes_on_after_the_superlink_was_killed(offices, tmp_path):
    out = tmp_path / "out"
    with subprocess.Popen([*FLSUITE, *offices.arguments(out, *LOGISTIC)]) as command:
        until(lambda: rounds_done(out) >= 3, command)
        offices.child("server", "flower-superlink").kill()
    assert command.returncode == 1
    assert "no connection to the SuperLink" in only_run(out)[0].error
    assert offices.processes["server"].wait(60) == 1

    offices.start_server()
    assert main(offices.arguments(out, *LOGISTIC)) == 0
    record, folder = only_run(out)
    assert record.resumed[0] >= 2
    assert not record.absences
    assert_same_model(folder, in_process(offices, tmp_path, "logistic", rounds=30)[1], atol=1e-7)


def test_flowers_own_supernode_needs_approval_too(offices, tmp_path, monkeypatch, capsys):
    offices.stop("west")
    bundle, scripts = offices.folder / "sites" / "west", Path(sysconfig.get_path("scripts"))
    config = f"site='west' path='{offices.mail / 'west'}' ledger-dir='{bundle / 'state'}'"
    monkeypatch.setenv("PATH", f"{scripts}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("FLWR_HOME", str(tmp_path / "flwr"))
    offices.start(
        "west",
        *("flower-supernode", "--superlink", f"127.0.0.1:{offices.link_port}"),  # no certificate
        *("--root-certificates", bundle / "ca.crt", "--port", str(children.free_port())),
        *("--auth-supernode-private-key", bundle / "node.key", "--node-config", config),
    )
    try:
        arguments = offices.arguments(tmp_path / "out", "privacy.epsilon=2.0")
        assert main(arguments) == 3
        capsys.readouterr()
        assert main(["deploy", "review", str(bundle)]) == 0
        assert main(shlex.split(capsys.readouterr().out.splitlines()[-1])[1:]) == 0
        assert main(arguments) == 0
    finally:
        offices.stop("west")
        offices.start_sites("west")
    record = only_run(tmp_path / "out")[0]
    assert not record.absences
    assert f"{record.run}/west" in charges(policy_of(bundle))


def test_a_slip_in_a_sites_policy_stops_the_site(offices, tmp_path, capsys):
    bundle = shutil.copytree(offices.folder / "sites" / "north", tmp_path / "north")
    change_toml(bundle / "site.toml", lambda content: content["node"].update({"max-eps": 1.0}))
    done = subprocess.run([*FLSUITE, "deploy", "site", bundle], capture_output=True, timeout=100)
    assert done.returncode == 2
    assert b"unknown node configuration 'max-eps'" in done.stderr

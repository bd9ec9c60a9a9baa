import json
import shutil
from types import SimpleNamespace

import pytest
from promises.stored import DATA, PLACE, RELEASE, SECOND, command, only_run, read_csv, restore

from flsuite.experiments.runner import name_runs
from flsuite.experiments.study import read_study
from flsuite.store import identity

pytestmark = pytest.mark.slow

SUMMARY = read_csv(RELEASE / "results" / "summary.csv")
FOLDERS = sorted([RELEASE / "results", *(path.parent for path in SECOND.rglob("summary.csv"))])


def assert_summary_as_released(out, stored):
    rows, released = read_csv(out / "summary.csv"), read_csv(stored / "summary.csv")
    for ours, theirs in zip(rows, released, strict=True):
        assert list(ours.items())[: len(theirs)] == list(theirs.items())


def files_of_runs(out):
    paths = [path for path in out.glob("runs/*/*") if path.suffix != ".html"]  # not the reports
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths if path.is_file()}


@pytest.mark.parametrize("stored", FOLDERS, ids=lambda path: "-".join(path.parts[-2:]))
def test_the_report_is_rebuilt_with_the_same_summary(stored, tmp_path):
    out = restore(stored.name, tmp_path, stored.parent)
    (out / "summary.csv").unlink()
    assert command("report", out) == 0
    assert_summary_as_released(out, stored)
    page = (out / "report.html").read_text(encoding="utf-8")
    assert all(row["arm"] in page for row in read_csv(stored / "summary.csv"))


@pytest.mark.parametrize("release", [RELEASE, SECOND], ids=lambda path: path.name)
def test_finished_runs_are_not_redone(release, tmp_path, capsys):
    """With the upgrade step that keeps FedAvg. Only odds ratios are fitted anew, on all rows."""
    out, study = restore("results", tmp_path, release), release / "studies" / "results.toml"
    before, stored = files_of_runs(out), read_csv(out / "summary.csv")
    arms = ["logistic"] if release == RELEASE else ["local", "federated"]
    arguments = ["run", study, "--out", out, *(f"--set={arm}:strategy=fedavg" for arm in arms)]
    assert command(*arguments, "--dry-run") == 0
    listed = [line.split()[:2] for line in capsys.readouterr().out.splitlines()]
    assert {row["arm"] for row in stored if ["complete", row["run"]] not in listed} <= {"newton"}

    assert command(*arguments) == 0
    assert files_of_runs(out).items() >= before.items()
    rows = {row["run"]: list(row.items()) for row in read_csv(out / "summary.csv")}
    for row in (row for row in stored if row["arm"] != "newton"):
        assert rows[row["run"]][: len(row)] == list(row.items())


def test_runs_on_a_users_data_are_redone_since_the_checks_act_on_them(tmp_path, monkeypatch):
    """A name holds the data's path, so the copy here has to pass for the one that was read."""
    shutil.copytree(DATA, tmp_path / "data")
    study = restore("studies", tmp_path, SECOND) / "own-results.toml"
    as_then = {"table:strategy": "fedavg", "mail-tfidf:data.buckets": 65_536}
    plan = [run for run in read_study(study, as_then) if run.arm != "private"]

    def as_there(value, dumps=json.dumps, **options):
        return dumps(value, **options).replace(str(tmp_path.resolve()), str(PLACE))

    monkeypatch.setattr(identity, "json", SimpleNamespace(dumps=as_there))
    stored = read_csv(SECOND / "own-results" / "summary.csv")
    names = [row["run"] for row in stored if row["arm"] != "private"]
    assert set(name_runs(plan)).isdisjoint(names)
    monkeypatch.setattr(identity, "_era", lambda settings: "0.2")  # and for no other reason
    assert name_runs(plan) == names


@pytest.fixture(scope="module")
def written_today(tmp_path_factory):
    """One run of the stored study, with privacy, an audit and the same swept key."""
    folder = tmp_path_factory.mktemp("today")
    (folder / "study.toml").write_text(
        'data = {name = "breast-cancer", clients = 2, fraction = [1.0]}\n'
        'model.name = "naive-bayes"\nprivacy.epsilon = 3\naudit = true\n'
    )
    assert command("run", folder / "study.toml", "--out", folder / "out") == 0
    return folder / "out"


def test_a_new_summary_begins_with_the_released_columns(written_today):
    (ours,) = read_csv(written_today / "summary.csv")
    second = list(read_csv(SECOND / "results" / "summary.csv")[0])
    assert [column for column in ours if column != "data.fraction"][: len(second)] == second
    theirs = next(row for row in SUMMARY if row["arm"] == "private")
    assert list(ours)[: len(theirs)] == list(theirs)
    assert [column for column in theirs if theirs[column] and not ours[column]] == []


def keys_in(tree, prefix=""):
    if isinstance(tree, list):
        return {key for item in tree for key in keys_in(item, prefix)}
    if not isinstance(tree, dict):
        return {prefix}
    return {key for name, item in tree.items() for key in keys_in(item, f"{prefix}/{name}")}


def test_new_records_have_every_released_key(written_today, tmp_path):
    out = restore("results", tmp_path)
    run = next(row["run"] for row in SUMMARY if row["arm"] == "private")
    for ours, theirs in [
        (only_run(written_today)[0] / "run.json", out / "runs" / run / "run.json"),
        (written_today / "study.json", out / "study.json"),
    ]:
        now, then = (keys_in(json.loads(path.read_bytes())) for path in (ours, theirs))
        assert then - now == set()

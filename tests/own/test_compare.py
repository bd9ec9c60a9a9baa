import csv
import io
import mailbox
import re
import tarfile
import tomllib

import numpy as np
import pytest
from bs4 import BeautifulSoup

from flsuite.cli.parser import main
from flsuite.experiments import selection
from flsuite.experiments.starter_study import write_study
from flsuite.experiments.study import read_study
from flsuite.experiments.study_draft import Draft
from flsuite.store.results import load_results


def study_of(path, out, said, **keys):
    keys = {"model.name": "logistic", "seeds": [0, 1, 2]} | keys
    return write_study([path], out, keys, None, said.append)


def only_arms(study, *names):
    """Cut a saved study down to one seed and some arms, as its user might."""
    head, *arms = study.read_text().replace("[0, 1, 2]", "[0]").split("[[arms]]")
    kept = [arm for arm in arms if any(f'name = "{name}"' in arm for name in names)]
    study.write_text("[[arms]]".join([head, *kept]))


def test_the_study_has_six_arms_and_the_user_hears_what_was_found(tmp_path, write, patients):
    patients[3][4], said = "", []
    study = study_of(
        write("a.csv", patients),
        tmp_path / "out",
        said,
        data={"site": "Clinic"},
        privacy={"epsilon": 2.0},
    )
    runs = [run.settings for run in read_study(study, {}) if run.settings.seed == 2]
    assert [(run.mode, run.site, run.privacy.epsilon) for run in runs] == [
        *(("local", site, None) for site in ("north", "south", "west")),
        ("central", None, None),
        *[("federated", None, None)] * 2,
        *[("federated", None, 2.0)] * 2,
    ]
    assert [run.model.site_intercepts for run in runs[4:]] == [False, True, False, False]
    assert {run.data.folds for run in runs} == {None}  # the seeds are the user's own
    protections = [(run.privacy.noise, run.secagg) for run in runs[-2:]]
    assert protections == [("site", False), ("shared", "pairwise")]
    for finding in ("179 rows", "north (60)", "categories: smoker", "Skipped 1: no label"):
        assert finding in "\n".join(said)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "winner"),
    [(lambda x: x[:, 0] * x[:, 1] > 0, "forest"), (lambda x: x[:, 0] > x[:, 1], "logistic")],
)
def test_the_model_is_chosen_on_validation_rows(tmp_path, write, monkeypatch, rule, winner):
    models = {name: {"model.name": name} for name in ("logistic", "forest")}
    monkeypatch.setitem(selection.CANDIDATES, "table", models)
    x = np.random.default_rng(0).normal(size=(400, 2)).round(2)
    rows = [[*row, label] for row, label in zip(x.tolist(), rule(x).tolist(), strict=True)]
    path, said = write("a.csv", [["a", "b", "label"], *rows]), []
    keys = {"seeds": [0, 1], "data.clients": 2}
    study = write_study([path], tmp_path / "out", keys, None, said.append)
    models = {run.arm: run.settings.model.name for run in read_study(study, {})}
    assert {models[arm] for arm in ("local", "central", "federated")} == {winner}
    reason = f"Model: {winner}. It scores best. Validation AUC: {winner} "
    assert any(line.startswith(f"Model: {winner}") for line in said)
    assert "site-intercepts" not in models  # the sites are made up
    assert f"# {reason}" in study.read_text()
    tried = load_results(tmp_path / "out" / "selection").entries
    assert {entry.record.settings["data"]["validation"] for entry in tried} == {True}


@pytest.mark.slow
def test_a_key_that_only_one_model_takes_settles_the_choice(tmp_path, write, patients):
    study = write_study([write("a.csv", patients)], tmp_path / "out", {"model.batch": 2}, 1, print)
    assert {run.settings.model.name for run in read_study(study, {})} == {"boosting"}
    splits = {(run.settings.data.folds, run.settings.seed) for run in read_study(study, {})}
    assert splits == {(5, seed) for seed in range(20)}
    assert "folds" not in study.with_name("real-sites.toml").read_text()
    assert set(study.parent.iterdir()) == {study, study.with_name("real-sites.toml")}


def test_keys_go_to_the_arms_that_take_them():
    keys = {"fed*:secagg": False, "secagg": True, "privacy": {"clip": 2.0}, "rounds": 3}
    keys |= {"privacy.colluders": 2}
    draft = Draft.of(keys | {"central:model.name": "naive-bayes"})
    penalised = {"model.name": "logistic", "model.penalty": 0.1}
    text = draft.with_models(penalised, {"model.name": "forest"}, penalised).text()
    assert tomllib.loads(text) == {
        "rounds": 3,
        "model": {"name": "logistic"},
        "arms": [
            {"name": "local", "mode": "local", "model": {"name": "forest"}},
            {"name": "central", "mode": "central", "model": {"name": "naive-bayes"}},
            {"name": "federated", "secagg": False, "model": {"penalty": 0.1}},
            {"name": "site-intercepts", "secagg": True}
            | {"model": {"penalty": 0.1, "site_intercepts": True}},
            {"name": "private", "secagg": True, "model": {"penalty": 0.1}}
            | {"privacy": {"epsilon": 1.0, "clip": 2.0}},
            {"name": "private-shared", "model": {"penalty": 0.1}}
            | {"privacy": {"epsilon": 1.0, "noise": "shared", "clip": 2.0, "colluders": 2}},
        ],
    }


def test_the_private_arms_can_have_another_model_than_the_rest(tmp_path, write, patients):
    draft = Draft.of({})
    draft.top |= {"data.path": str(write("a.csv", patients)), "data.site": "clinic"}
    penalised = {"model.name": "logistic", "model.penalty": 0.1}
    runs = draft.with_models(penalised, penalised, {"model.name": "forest"}).runs()
    forests = {run.arm for run in runs if run.settings.model.name == "forest"}
    assert forests == {"private", "private-shared"}
    assert {run.settings.model.penalty for run in runs if run.arm not in forests} == {0.1}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "why"),
    [
        ({"privacy.colluders": 3}, "colluders"),
        ({"data.sites": ["north"]}, "site"),
        ({"privacy.steps": 3}, "local steps"),
        ({"privacy.mechanism": "laplace"}, "other than 'record'"),
        ({"privacy.noise": "site"}, "no shared noise"),
    ],
)
def test_shared_noise_is_left_out_where_it_cannot_run(tmp_path, write, patients, keys, why):
    said, keys = [], keys | {"data.site": "clinic"}
    study = study_of(write("a.csv", patients), tmp_path / "out", said, **keys)
    assert {run.arm for run in read_study(study, {})} - {"site-intercepts"} == {
        "local",
        "central",
        "federated",
        "private",
    }
    (line,) = (line for line in said if "'private-shared' is left out" in line)
    assert why in line


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys", [{"model.name": "forest"}, {"model.name": "logistic", "strategy": "fedavg"}], ids=str
)
def test_intercepts_and_folds_give_way_to_the_users_keys(tmp_path, write, patients, keys):
    keys |= {"data.site": "clinic", "data.test_fraction": 0.3}
    study = write_study([write("a.csv", patients)], tmp_path / "out", keys, 1, print)
    assert not re.search("intercepts|folds", study.read_text().replace(str(tmp_path), ""))


def test_a_bad_key_is_refused_before_the_data_are_read(tmp_path, capsys):
    assert main(["compare", str(tmp_path / "absent.csv"), "--set", "runds=3"]) == 2
    assert "did you mean 'rounds'" in capsys.readouterr().err


def test_a_study_of_mail_tells_how_to_correct_the_guess_on_folders(tmp_path, write, mails):
    for label in ("ham", "spam"):
        write(f"mail/{label}", mails(label, 25))
    assert 'data.folders = "sites"' in study_of(tmp_path / "mail", tmp_path / "out", []).read_text()


def test_an_edited_study_is_kept(tmp_path, write, patients):
    path, said = write("a.csv", patients), []
    study = study_of(path, tmp_path / "out", said)
    study_of(path, tmp_path / "out", said)
    assert set(study.parent.iterdir()) == {study, study.with_name("real-sites.toml")}
    study.write_text("# mine")
    study_of(path, tmp_path / "out", said)
    assert study.with_name("study-earlier-1.toml").read_text() == "# mine"
    assert any("study-earlier-1.toml" in line for line in said)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--label, or with data.label in a study. The columns are: clinic, age"),
        (["--label", "weight", "--set", "data.outcome=classes"], "continuous"),
        (["--label", "state", "--site", "town"], "no column 'town'"),
        (["--label", "state", "--model", "lstm"], "reads mail"),
        (["--label", "state", "--model", "tree"], "--model cannot be 'tree': choose from"),
        (["--label", "state", "--set", "model.treees=3"], "unknown key 'model.treees'"),
        (["--label", "state", "--set", "privacy.clip=-1"], "privacy.clip cannot be -1"),
        (["--label", "state", "--set", "pooled:rounds=2"], "no arm matches"),
        (["--label", "state", "--set", "mode=local"], "compare sets mode itself"),
        (["--label", "state", "--set", "quorum=99"], "it needs 99"),
        (["--label", "state", "--encoding", "klingon"], "no known encoding"),
        (["--label", "state", "--cores", "0"], "--cores"),
        (["--label", "state", "--epsilon", "0"], "epsilon"),
    ],
)
def test_bad_input_exits_2_and_saves_nothing(tmp_path, write, patients, capsys, arguments, message):
    patients[0][4] = "state"
    path, out = write("a.csv", patients), tmp_path / "out"
    assert main(["compare", str(path), "--out", str(out), *arguments]) == 2
    assert message in capsys.readouterr().err
    assert not out.exists()


@pytest.mark.slow
def test_a_saved_study_goes_on_in_its_folder_and_its_models_are_told_apart(
    tmp_path, write, patients, capsys, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    path, out = write("a.csv", patients), tmp_path / "clinics"
    study = study_of(path, out, [], data={"site": "clinic"}, model={"name": "naive-bayes"})
    only_arms(study, "federated", "private")
    assert main(["run", str(study), "--out", str(out)]) == 0
    assert "<h1>clinics</h1>" in (out / "report.html").read_text("utf-8")
    assert main(["run", str(study)]) == 0
    assert "5 of 5 runs are complete already" in capsys.readouterr().err

    (plain,) = out.glob("runs/naive-bayes-federated-seed0-*")
    (private,) = out.glob("runs/naive-bayes-federated-epsilon1-seed0-*")
    assert main(["predict", str(plain), str(private), str(path)]) == 2
    assert "are both models" in capsys.readouterr().err


@pytest.mark.slow
def test_names_stay_text(tmp_path, write, patients):
    tag, out = "<script>x</script>", tmp_path / "out"
    names = {"north": "=1+1", "south": "../$x^$/[/b]", "ill": tag, "well": '@"a"\\$_$'}
    names |= {"clinic": '{site}"', "age": f"$\\no${tag}", "yes": f"=1{tag}"}
    path = write(
        "<b>$^$.csv", [[names.get(c, c) for c in row] for row in patients if row[0] != "west"]
    )
    study = study_of(path, out, [], data={"site": names["clinic"]})
    only_arms(study, "local", "federated")
    assert main(["run", str(study), "--out", str(out), "--set", "rounds=2"]) == 0

    page = BeautifulSoup((out / "report.html").read_text(), "lxml")
    assert not page.find_all("script", string="x")
    assert all(names[key] in page.get_text() for key in ("north", "south", "ill", "well", "age"))
    rows = list(csv.DictReader(io.StringIO((out / "summary.csv").read_text("utf-8-sig"))))
    assert {row["site"] for row in rows} == {"'=1+1", names["south"], ""}


@pytest.mark.slow
def test_spamassassin_gives_a_model_for_an_mbox(tmp_path, real_data, monkeypatch, capsys):
    monkeypatch.setenv("FLSUITE_DATA", str(tmp_path / "nothing"))
    inbox, out = mailbox.mbox(tmp_path / "inbox.mbox"), tmp_path / "out"
    for label, name in [("ham", "easy_ham"), ("spam", "spam")]:
        (tmp_path / "mail" / label).mkdir(parents=True)
        with tarfile.open(real_data / "spamassassin" / f"20030228_{name}.tar.bz2") as archive:
            raws = [archive.extractfile(member).read() for member in archive if member.isfile()]
        for number, raw in enumerate(raws[:500]):
            if number % 10:
                (tmp_path / "mail" / label / str(number)).write_bytes(raw)
            else:
                inbox.add(raw)
    inbox.close()
    study = study_of(tmp_path / "mail", out, [])
    only_arms(study, "federated")
    assert main(["run", str(study), "--out", str(out)]) == 0
    model = out / "latest" / "federated"
    capsys.readouterr()
    assert main(["predict", str(model), str(tmp_path / "inbox.mbox")]) == 0
    labels = [row["label"] for row in csv.DictReader(io.StringIO(capsys.readouterr().out))]
    assert len(labels) == 100
    assert labels[:50].count("ham") + labels[50:].count("spam") >= 93

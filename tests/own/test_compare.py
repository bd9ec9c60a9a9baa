import csv
import io
import mailbox
import tarfile

import pytest
from bs4 import BeautifulSoup

from flsuite.experiments.cli import main
from flsuite.experiments.compare import write_study
from flsuite.experiments.study import read_study


def study_of(path, out, said, **choices):
    usual = {"model": None, "label": None, "site": None, "epsilon": 1.0}
    return write_study(path, out, said.append, **usual | choices)


def only_arms(study, *names):
    """Cut a saved study down to one seed and some arms, as its user might."""
    head, *arms = study.read_text().replace("[0, 1, 2]", "[0]").split("[[arms]]")
    kept = [arm for arm in arms if any(f'name = "{name}"' in arm for name in names)]
    study.write_text("[[arms]]".join([head, *kept]))


def test_the_study_has_four_arms_and_the_user_hears_what_was_found(tmp_path, write, patients):
    patients[3][4], said = "", []
    study = study_of(write("a.csv", patients), tmp_path / "out", said, site="Clinic", epsilon=2.0)
    runs = [run.settings for run in read_study(study, {}) if run.settings.seed == 2]
    assert [(run.mode, run.site, run.privacy.epsilon) for run in runs] == [
        *(("local", site, None) for site in ("north", "south", "west")),
        *(("central", None, None), ("federated", None, None), ("federated", None, 2.0)),
    ]
    for finding in ("179 rows", "north (60)", "categories: smoker", "Skipped 1: no label"):
        assert finding in "\n".join(said)


def test_an_edited_study_is_kept(tmp_path, write, patients):
    path, said = write("a.csv", patients), []
    study = study_of(path, tmp_path / "out", said)
    study_of(path, tmp_path / "out", said)
    assert list(study.parent.iterdir()) == [study]
    study.write_text("# mine")
    study_of(path, tmp_path / "out", said)
    assert study.with_name("study-earlier-1.toml").read_text() == "# mine"
    assert any("study-earlier-1.toml" in line for line in said)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--label, or with data.label in a study. The columns are: clinic, age"),
        (["--label", "weight"], "continuous"),
        (["--label", "state", "--site", "town"], "no column 'town'"),
        (["--label", "state", "--model", "lstm"], "reads mail"),
        (["--label", "state", "--model", "tree"], "--model cannot be 'tree': choose from logistic"),
        (["--label", "state", "--epsilon", "0"], "epsilon"),
    ],
)
def test_bad_input_exits_2_and_saves_nothing(tmp_path, write, patients, capsys, arguments, message):
    patients[0][4] = "state"
    path, out = write("a.csv", patients), tmp_path / "out"
    assert main(["compare", str(path), "--out", str(out), *arguments]) == 2
    assert message in capsys.readouterr().err
    assert not out.exists()


def test_a_saved_study_goes_on_in_its_folder_and_its_models_are_told_apart(
    tmp_path, write, patients, capsys, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    path, out = write("a.csv", patients), tmp_path / "clinics"
    study = study_of(path, out, [], site="clinic", model="naive-bayes")
    only_arms(study, "federated", "private")
    assert main(["run", str(study), "--out", str(out)]) == 0
    assert "<h1>clinics</h1>" in (out / "report.html").read_text("utf-8")
    assert main(["run", str(study)]) == 0
    assert "2 of 2 runs are complete already" in capsys.readouterr().err

    (plain,) = out.glob("runs/naive-bayes-federated-seed0-*")
    (private,) = out.glob("runs/naive-bayes-federated-epsilon1-seed0-*")
    assert main(["predict", str(plain), str(private), str(path)]) == 2
    assert "are both models" in capsys.readouterr().err


def test_names_stay_text(tmp_path, write, patients):
    tag, out = "<script>x</script>", tmp_path / "out"
    names = {"north": "=1+1", "south": "../$x^$/[/b]", "ill": tag, "well": '@"a"\\$_$'}
    names |= {"clinic": '{site}"', "age": f"$\\no${tag}", "yes": f"=1{tag}"}
    path = write(
        "<b>$^$.csv", [[names.get(c, c) for c in row] for row in patients if row[0] != "west"]
    )
    study = study_of(path, out, [], site=names["clinic"], model="logistic")
    only_arms(study, "local", "federated")
    assert main(["run", str(study), "--out", str(out), "--set", "rounds=2"]) == 0

    page = BeautifulSoup((out / "report.html").read_text(), "lxml")
    assert not page.find_all("script", string="x")
    assert all(names[key] in page.get_text() for key in ("north", "south", "ill", "well", "age"))
    rows = list(csv.DictReader(io.StringIO((out / "summary.csv").read_text("utf-8-sig"))))
    assert {row["site"] for row in rows} == {"'=1+1", names["south"], ""}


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
    (model,) = out.glob("runs/*/model.npz")
    capsys.readouterr()
    assert main(["predict", str(model), str(tmp_path / "inbox.mbox")]) == 0
    labels = [row["label"] for row in csv.DictReader(io.StringIO(capsys.readouterr().out))]
    assert len(labels) == 100
    assert labels[:50].count("ham") + labels[50:].count("spam") >= 93

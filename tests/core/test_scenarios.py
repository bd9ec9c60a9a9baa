import csv
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
import tomli_w
from federation import FLSUITE, only_run
from nbclient import NotebookClient
from runs import BAYES, assert_same_model, run

from flsuite import InputError
from flsuite.cli.parser import main
from flsuite.experiments.study import expand, read_study

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def named(pattern):
    return pytest.mark.parametrize("path", sorted(ROOT.glob(pattern)), ids=lambda path: path.stem)


@named("scenarios/*.toml")
def test_a_scenario_is_a_valid_study_with_a_script_and_recorded_results(path):
    whole, quick = read_study(path, {}), read_study(path, {}, quick=True)
    assert {run.arm for run in quick} == {run.arm for run in whole}
    assert {run.settings.seed for run in quick} == {0}
    assert os.access(path.with_suffix(".sh"), os.X_OK)
    assert f"scenarios/{path.stem}.sh" in (ROOT / "results" / path.stem / "README.md").read_text()


def test_a_script_passes_its_arguments_on(tmp_path, real_data):
    arguments = ["--quick", "--set", "central:rounds=3", "--out", tmp_path]
    subprocess.run([ROOT / "scenarios/maternal.sh", *arguments], check=True, capture_output=True)
    with (tmp_path / "summary.csv").open(encoding="utf-8-sig") as file:
        assert [row["rounds"] for row in csv.DictReader(file)] == ["3", "2", "2", "2", "2"]


def test_overrides_win_over_quick_keys_and_those_over_an_arms():
    arms = [{"name": "a", "rounds": 9}, {"name": "b", "quick": {"rounds": 4}}, {"name": "c:d"}]
    study = BAYES | {"rounds": 7, "seeds": [1, 2], "quick": {"rounds": 3}, "arms": arms}

    def rounds(quick, **overrides):
        return [run.settings.rounds for run in expand(study, overrides, Path(), quick)]

    assert rounds(False) == [9, 9, 7, 7, 7, 7]
    assert rounds(True) == [3, 4, 3]
    assert rounds(True, **{"c:*:rounds": 6, "rounds": 5}) == [5, 5, 6]
    with pytest.raises(InputError, match="no arm's name matches"):
        rounds(False, **{"x*:rounds": 1})


def test_the_plain_command_of_a_dry_run_gives_the_same_model(
    tmp_path, capsys, monkeypatch, ray_installed
):
    monkeypatch.setenv("FLWR_HOME", str(tmp_path / "flwr"))
    study, out = BAYES | {"seed": 3, "secagg": True}, tmp_path / "it's out"
    (tmp_path / "study.toml").write_text(tomli_w.dumps(study))
    assert main(["run", str(tmp_path / "study.toml"), "--dry-run", "--out", str(out)]) == 0
    program, *arguments = shlex.split(capsys.readouterr().out.splitlines()[1])
    assert [program, arguments[0]] == ["flsuite", "offline"]
    subprocess.run([*FLSUITE, *arguments], check=True, capture_output=True, timeout=300)
    assert_same_model(only_run(out)[1], run(tmp_path, study)[1], atol=1e-9)


@named("results/*.ipynb")
def test_a_notebook_draws_its_figures(path):
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": path.parent}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) >= 2


def test_the_manuals_classifier_needs_no_change_to_the_suite(tmp_path, tiny_enron):
    blocks = re.findall(
        r"```python\n(.*?)```",
        (ROOT / "docs/development/adding-a-classifier.md").read_text(),
        re.DOTALL,
    )
    package, record = tmp_path / "fl_centroid", tmp_path / "centroid-1.dist-info"
    package.mkdir()
    record.mkdir()
    for name, code in zip(("__init__", "model", "app"), blocks, strict=True):
        (package / f"{name}.py").write_text(code)
    (record / "METADATA").write_text("Name: centroid\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[flsuite.classifiers]\ncentroid = fl_centroid:FAMILY")
    arms = [{"mode": "central"}, {"secagg": True}, {"privacy": {"epsilon": 100.0}}]
    study = {"data": {"name": "enron"}, "model": {"name": "centroid"}, "arms": arms}
    (tmp_path / "study.toml").write_text(tomli_w.dumps(study))
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    subprocess.run([*FLSUITE, "run", "study.toml", "--out", "."], cwd=tmp_path, env=env, check=True)
    with (tmp_path / "summary.csv").open(encoding="utf-8-sig") as file:
        central, masked, private = (float(row["f1"]) for row in csv.DictReader(file))
    assert central == masked > 0.9
    assert private > 0.7


def test_every_link_in_the_docs_leads_somewhere():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("results/**/*.md")]
    link = re.compile(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)")
    links = [(path, *found) for path in pages for found in link.findall(path.read_text())]
    assert len(links) > 50
    assert [found for found in links if not leads_somewhere(*found)] == []


def leads_somewhere(path, target, anchor):
    page = path.parent / target if target else path
    if not (anchor and page.exists()):
        return page.exists()
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return anchor in {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_the_readme_lists_every_page_of_the_manual():
    listed = set(re.findall(r"\]\((docs/[^)#]*\.md)", (ROOT / "README.md").read_text()))
    assert listed == {path.relative_to(ROOT).as_posix() for path in ROOT.glob("docs/**/*.md")}

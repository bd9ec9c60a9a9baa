"""The commands and flags that the release's manual shows."""

import json
import os
import re
from pathlib import Path

import pytest
from promises.stored import DATA, RELEASE, STUDIES, command, only_run, read_csv

import flsuite

FLAGS = {
    "demo": "--out --cores",
    "run": "--set --out --quick --dry-run --cores",
    "compare": "--model --label --site --epsilon --out --cores",
    "report": "",
    "predict": "",
    "data fetch": "",
    "data show": "",
    "deploy init": "--sites --host --port",
    "deploy server": "",
    "deploy site": "--data --superlink --own-network",
    "offline": "",
}
SCENARIOS = """all digits digits-mobilenet mail-1-baseline mail-2-secagg mail-3-privacy mail-4-both
mail-5-alone mail-6-three-sites mail-7-less-data mail-enough-data mail-more-sites mail-tuned
mail-tuning maternal vertical vertical-fate"""


@pytest.mark.parametrize("name", FLAGS)
def test_a_command_takes_its_flags(name, capsys):
    assert command(*name.split(), "--help") == 0
    assert set(FLAGS[name].split()) <= set(re.findall(r"--[a-z-]+", capsys.readouterr().out))


def test_the_version_is_printed(capsys):
    assert command("--version") == 0
    assert capsys.readouterr().out == f"flsuite {flsuite.__version__}\n"


def test_bad_input_has_status_2(tmp_path):
    assert command("run", tmp_path / "missing.toml") == 2
    assert command("data", "fetch", "no-such-data") == 2


@pytest.mark.slow
def test_a_quick_run_takes_its_overrides(tmp_path):
    study = tmp_path / "study.toml"
    keys = (STUDIES / "plain.toml").read_text()
    study.write_text(f'seeds = [3, 4]\nquick.data.clients = 2\n{keys}[[arms]]\nname = "federated"')
    flags = ["--quick", "--cores", 1, "--set", "fed*:data.fraction=0.5", "--set", "model.epochs=2"]
    assert command("run", study, "--out", tmp_path / "out", *flags) == 0
    settings = only_run(tmp_path / "out")[1]["settings"]
    assert (settings["rounds"], settings["model"]["epochs"]) == (2, 2)
    assert (settings["data"]["clients"], settings["data"]["fraction"]) == (2, 0.5)


@pytest.mark.slow
def test_compare_runs_the_four_arms_with_three_seeds(tmp_path):
    head, *lines = (DATA / "patients.csv").read_text().splitlines()
    lines = [f"{line},{('north', 'south')[n % 2]}" for n, line in enumerate(lines)]
    table, out = tmp_path / "patients.csv", tmp_path / "out"
    table.write_text("\n".join([head.replace("label", "risk,clinic"), *lines]))
    flags = ["--label", "risk", "--site", "clinic", "--epsilon", 3, "--model", "naive-bayes"]
    assert command("compare", table, *flags, "--out", out) == 0
    assert (out / "study.toml").exists()
    arms = [
        ("local", "north"),
        ("local", "south"),
        ("central", ""),
        ("federated", ""),
        ("private", ""),
    ]
    rows = read_csv(out / "summary.csv")
    assert {(row["arm"], row["site"], row["seed"]) for row in rows} >= {
        (arm, site, seed) for arm, site in arms for seed in "012"
    }
    assert {float(row["epsilon"]) for row in rows if row["arm"] == "private"} == {3}


@pytest.mark.parametrize("name", ["inbox.mbox", "new-patients.csv"])
def test_data_show_prints_what_it_did(name, monkeypatch, capsys):
    monkeypatch.chdir(DATA)
    assert command("data", "show", name) == 0
    released = (RELEASE / "shown" / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()
    for ours, theirs in zip(capsys.readouterr().out.splitlines(), released, strict=True):
        assert json.loads(ours).items() >= json.loads(theirs).items()


def test_the_scenarios_scripts_are_there():
    folder = Path(__file__).parents[2] / "scenarios"
    assert [
        name for name in SCENARIOS.split() if not os.access(folder / f"{name}.sh", os.X_OK)
    ] == []

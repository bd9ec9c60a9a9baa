"""A user's Flower app, run unchanged."""

import csv
import json
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import flsuite
from flsuite.experiments import launch
from flsuite.report import closing_table, load_results, write_paper, write_report

pytestmark = pytest.mark.slow
needs_ray = pytest.mark.skipif(find_spec("ray") is None, reason="needs Ray")

PROBE, OLDER = (Path(__file__).with_name(name) for name in ("probe", "older"))
MANUAL = Path(__file__).parents[2] / "docs" / "guides" / "flower-apps.md"
SAMPLED = {"app": PROBE, "data.clients": 2, "app_config.fraction": 0.5}


def read(path, **where):
    with path.open(newline="", encoding="utf-8") as file:
        return [row for row in csv.DictReader(file) if where.items() <= row.items()]


def column(rows, name):
    return [float(row[name]) for row in rows if row[name]]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Its folder, and its rows of `summary.csv` by arm."""
    cases = ("strategy", "loop", "one raises", "all raise", "server raises", "waits")
    arms = [
        {"name": case, "app": PROBE, "data.clients": 3, "app_config.case": case} for case in cases
    ]
    arms[0] |= {"seeds": [5], "app_config.seed": "{seed}"}
    arms += [{"name": "sampled", **SAMPLED}, {"name": "older", "app": OLDER}]
    arms += [{"name": "older waits", "app": OLDER, "app_config.least": 4}]
    out = tmp_path_factory.mktemp("apps")
    return out, {row["arm"]: row for row in flsuite.run({"arms": arms}, out)}


def test_metrics_and_traffic_by_round_are_the_apps_own(study):
    out, rows = study
    rounds = read(out / "rounds.csv", arm="strategy")
    assert column(rounds, "round") == [0, 1, 2, 3]
    # Node k has k + 1 rows, and adds 3k.
    step = np.average([0, 3, 6], weights=[1, 2, 3])
    assert column(rounds, "total") == pytest.approx(step * np.arange(4))
    assert column(rounds, "calls") == pytest.approx([1, 2, 3])
    assert column(rounds, "sent_bytes") == column(rounds, "weighed")
    row = rows["strategy"]
    assert (row["status"], row["rounds"], row["server.seed"]) == ("complete", 3, 5)
    assert (row["total"], row["nodes"]) == pytest.approx((3 * step, 3))
    assert row["sent_bytes"] == row["weighed"] == pytest.approx(9 * row["bytes_sent"], rel=0.01)
    assert min(row[name] for name in ("train_cpu_s", "eval_cpu_s", "peak_rss_mb")) > 0
    assert [file.name for file in (out / "runs" / row["run"] / "files").iterdir()] == [
        "result.json"
    ]
    assert "no single number: matrix" in (out / "report.html").read_text("utf-8")


def test_no_run_finds_the_modules_or_files_of_another(study):
    rows = [study[1][arm] for arm in ("strategy", "one raises", "sampled")]
    assert {(row["imports"], row["found"]) for row in rows} == {(1, 0)}
    assert not (PROBE / "result.json").exists()


def test_a_seed_fixes_the_draws_of_the_server_and_the_nodes(study):
    out, rows = study
    assert rows["strategy"]["draw"] != rows["one raises"]["draw"]
    first, again = (read(out / "rounds.csv", arm=arm) for arm in ("one raises", "server raises"))
    assert column(first, "draw")[:2] == column(again, "draw")
    draws = column(read(out / "rounds.csv", arm="loop"), "train.draw")
    assert draws[0] == pytest.approx(column(again, "train.draw")[0])
    assert draws[0] != draws[1]


def test_pytorch_is_seeded_whenever_it_is_imported():
    script = """if True:
        from flsuite.system.seeding import kept, seed_all
        seed_all(1)
        with kept():
            seed_all(2)
            import torch
            drawn = [torch.rand(1)]
        drawn.append(torch.rand(1))
        with kept():
            seed_all(3)
            drawn.append(torch.rand(1))
        drawn.append(torch.rand(1))
        own = {seed: torch.Generator().manual_seed(seed) for seed in (1, 2, 3)}
        assert drawn == [torch.rand(1, generator=own[seed]) for seed in (2, 1, 3, 1)]
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_loop_without_a_strategy_gets_the_weighted_means_of_its_replies(study):
    rounds = read(study[0] / "rounds.csv", arm="loop")
    assert column(rounds, "calls") == column(rounds, "round") == [1, 2]
    assert column(rounds, "node") == pytest.approx([8 / 6] * 2)


def test_errors_show_their_cause_and_the_line_in_the_apps_own_folder(study):
    out, rows = study
    for arm, cause, line in [
        ("all raise", "failed on 9 of 9 train messages", "step /= 0"),
        ("server raises", "The ServerApp raised KeyError: 'no such layer'", "raise KeyError"),
    ]:
        assert (rows[arm]["status"], rows[arm]["total"]) == ("failed", None)
        for text in (cause, "Traceback", f'File "{PROBE / "probe.py"}"', line):
            assert text in rows[arm]["error"]
    row = rows["one raises"]
    assert row["status"] == "complete"
    assert "1 of 9 train messages, first at partition-id 1: ZeroDivisionError" in row["warning"]
    assert row["calls"] == pytest.approx(np.average([3, 2, 3], weights=[1, 2, 3]))
    said = "".join(map(str, closing_table(load_results(out)).renderables))
    assert "step /= 0" in said


def test_an_app_that_waits_for_more_nodes_fails_and_does_not_hang(study):
    for arm in ("waits", "older waits"):
        assert "more than the 3 nodes that it has. Raise data.clients" in study[1][arm]["error"]


@needs_ray
def test_the_older_api_gives_the_metrics_of_flowers_own_simulation(study, tmp_path):
    script = """if True:
        import pathlib, sys
        from flsuite.flower.engines.simulation import run_simulation
        run_simulation(pathlib.Path(sys.argv[1]), {"results": sys.argv[2], "least": 3}, 3, 1, None)
    """
    app = shutil.copytree(OLDER, tmp_path / "older")  # `flwr run` rewrites its federations
    arguments = [sys.executable, "-c", script, app, file := tmp_path / "flower.json"]
    subprocess.run([*launch.OFFLINE, *arguments], check=True)
    theirs, ours = json.loads(file.read_text()), read(study[0] / "rounds.csv", arm="older")
    assert column(ours, "evaluate.error") == pytest.approx([own["error"] for own in theirs])
    assert column(ours, "messages") == [own["messages"] for own in theirs] == [2, 4, 6]
    assert (len(column(ours, "loss")), len(column(ours, "server.loss"))) == (3, 4)


@pytest.mark.parametrize("engine", [pytest.param("simulation", marks=needs_ray), "deployment"])
def test_a_seed_gives_the_same_run_on_every_engine(study, tmp_path, engine):
    (row,) = flsuite.run(SAMPLED | {"engine": engine}, tmp_path)
    assert row["status"] == "complete", row["error"]
    here, there = read(study[0] / "rounds.csv", arm="sampled"), read(tmp_path / "rounds.csv")
    for name in ("total", "node", "calls", "draw", "train.draw"):
        assert column(there, name) == column(here, name)
    assert column(there, "sent_bytes") == column(there, "weighed")
    assert row["peak_rss_mb"] > study[1]["sampled"]["peak_rss_mb"]


def test_the_manuals_example(tmp_path):
    blocks = re.findall(r"```\w+\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)
    (tmp_path / "slope").mkdir()
    for name, text in zip(
        ("slope/pyproject.toml", "slope/slope.py", "study.toml"), blocks, strict=True
    ):
        (tmp_path / name).write_text(text)
    rows = flsuite.run(tmp_path / "study.toml", out := tmp_path / "out")
    xs = np.array([np.random.default_rng(node).normal(size=50) for node in range(4)])
    for row in rows:
        start, shrink = (
            np.random.RandomState(row["seed"]).normal(),
            1 - row["app_config.rate"] * np.mean(xs**2),
        )
        assert row["loss"] == pytest.approx(((start - 3) * shrink**4) ** 2 * np.mean(xs**2))
    (pair,), losses = read(out / "comparisons.csv"), [row["loss"] for row in rows]
    assert (pair["arm"], pair["other"], pair["metric"]) == ("rate = 0.5", "rate = 0.1", "loss")
    ends = stats.ttest_rel(losses[2:], losses[:2]).confidence_interval()
    assert (float(pair["low"]), float(pair["high"])) == pytest.approx(ends)

    page = (out / "report.html").read_bytes()
    assert b'aria-label="loss by round"' in page
    (out / "report.html").unlink()
    write_report(results := load_results(out))
    assert (out / "report.html").read_bytes() == page
    write_paper(results, sd=True)
    assert f"{np.std(losses[:2], ddof=1):.3f}" in (out / "table.tex").read_text("utf-8")
    assert (out / "figures" / "loss-by-round.pdf").is_file()
    assert flsuite.run(tmp_path / "study.toml", out) == rows  # with the timings of the first time

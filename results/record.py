"""Run a scenario, and keep its results here: python results/record.py FOLDER SCENARIO [ARGUMENT...]

The arguments go to the scenario's script. The notebooks read the results with `load`.
"""

import gzip
import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from flsuite.experiments.report import figures, text
from flsuite.experiments.report.arms import Arm, arms_of
from flsuite.experiments.report.findings import caveats, findings
from flsuite.experiments.report.guarantees import claim
from flsuite.experiments.report.summary import summary_csv
from flsuite.experiments.report.tables import site_costs_table
from flsuite.experiments.store import Entry, Label, Results, load_results
from flsuite.records import RunRecord

HERE = Path(__file__).parent
RUNS = "runs.json.gz"


def load(name: str) -> list[Arm]:
    return arms_of(recorded(name))


def recorded(name: str) -> Results:
    stored = json.loads(gzip.decompress((HERE / name / RUNS).read_bytes()))
    entries = [Entry(Label(**label), RunRecord(**record)) for label, record in stored]
    return Results(HERE / name, name, entries, 0, 0)


def keep(out: Path, name: str) -> None:
    """Scenarios may share `out`, so that a run which several need is done once."""
    results, folder = load_results(out), HERE / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    (folder / "summary.csv").write_text(summary_csv(results), encoding="utf-8", newline="")
    stored = [[entry.label.model_dump(), slim(entry.record)] for entry in results.entries]
    (folder / RUNS).write_bytes(gzip.compress(json.dumps(stored).encode(), mtime=0))


def write_page(name: str, command: str) -> None:
    """The folder's README and pictures, from nothing but the runs that are kept there."""
    results, folder = recorded(name), HERE / name
    arms, drawn = arms_of(results), {}
    if lines := [arm for arm in arms if len(arm.runs[0].rounds) > 1 and not is_forest(arm)]:
        drawn["f1-by-round.png"] = figures.curve_figure(lines[: figures.MOST_LINES])
    if len({arm.epsilon for arm in arms} - {None}) > 2:
        drawn["f1-by-epsilon.png"] = figures.epsilon_figure(arms)
    for file, figure in drawn.items():
        figure.savefig(folder / file, dpi=90, facecolor="white")
    pictures = [f"![{file.removesuffix('.png').replace('-', ' ')}]({file})" for file in drawn]
    notes = [finding.score for finding in findings(arms)] + caveats(results, arms)
    parts = [f"# {name}", f"```sh\n{command}\n```", where(results), table(arms), *notes, *pictures]
    for arm in (arm for arm in arms if arm.settings["engine"] == "docker"):
        costs = site_costs_table(arm)
        parts += [f"## Each container of {arm.title}", markdown(costs.head, costs.rows)]
    (folder / "README.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")


def is_forest(arm: Arm) -> bool:
    """Its rounds are the levels of its trees."""
    return arm.settings["model.name"] == "forest"


def slim(record: RunRecord) -> dict:
    """Without paths, and with only as much of the middle rounds as the curves need."""
    content = {"format": record.format} | record.model_dump(exclude_defaults=True)
    settings = record.model_dump(include={"settings"})["settings"]
    if parties := settings["data"]["parties"]:
        settings["data"]["parties"] = [Path(path).name for path in parties]
    content["settings"] = settings
    whole = record.settings["seed"] == 0 or record.settings["engine"] == "docker"
    for entry in content["rounds"][1:-1]:
        entry["sites"] = entry["sites"] if whole and len(entry["sites"]) <= 10 else {}
        for holder in (entry, *entry["sites"].values()):
            holder.get("scores", {}).update({"confusion": []} if "scores" in holder else {})
    return json.loads(json.dumps(content), parse_float=lambda number: float(f"{float(number):.6g}"))


def where(results: Results) -> str:
    first = results.entries[0].record
    machine, versions = first.hardware, first.versions
    return (
        f"Run on {first.started[:10]} on an {machine['cpu']} with {machine['cores']} cores, "
        f"{machine['memory_gb']} GB and no GPU, with flsuite {versions['flsuite']}, Python "
        f"{versions['python']} and PyTorch {versions['torch']}. Data: {first.data.credit}."
    )


def table(arms: list[Arm]) -> str:
    columns = {
        "Arm": lambda arm: arm.title,
        "Seeds": lambda arm: str(len(arm.seeds)),
        "Rounds": lambda arm: str(len(arm.runs[0].rounds)),
        "Accuracy %": lambda arm: text.interval(arm.score("accuracy")),
        "F1 %": lambda arm: text.interval(arm.score("f1")),
        "AUC": lambda arm: text.fraction(arm.score("auc"), margin=False),
        "ε that holds": claim,
        "Training CPU": lambda arm: text.seconds(arm.total("train_cpu_s")),
        "Wall": lambda arm: text.seconds(arm.total("wall_s")),
        "RAM": lambda arm: text.megabytes(arm.total("peak_rss_mb")),
        "Sent": lambda arm: text.size(arm.total("bytes_sent")),
        "Received": lambda arm: text.size(arm.total("bytes_received")),
    }
    return markdown(list(columns), [[show(arm) for show in columns.values()] for arm in arms])


def markdown(head: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))


def main(name: str, scenario: str, *arguments: str) -> None:
    script, out = f"scenarios/{scenario}.sh", Path("flsuite-results/recorded").absolute()
    subprocess.run([HERE.parent / script, *arguments, "--out", out], check=True)
    keep(out, name)
    write_page(name, shlex.join([script, *arguments]))


if __name__ == "__main__":
    main(*sys.argv[1:])

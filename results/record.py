"""Run a scenario, and keep its results here: python results/record.py FOLDER SCENARIO [ARGUMENT...]

The arguments go to the scenario's script. A folder that a notebook names also gets an archive of
its run records, which the notebook reads with `load`, and that notebook is stored with new plots.
With no arguments, this only draws all notebooks again.
"""

import gzip
import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from flsuite.outcomes.metrics import BACKDOOR
from flsuite.report import figures
from flsuite.report.outputs.csv_files import summary_csv
from flsuite.report.outputs.tables import site_costs_table
from flsuite.report.statistics.arms import Arm, arms_of, further_metrics
from flsuite.report.statistics.comparisons import against_best
from flsuite.report.statistics.races import is_timed
from flsuite.report.wording import advice, formatting
from flsuite.report.wording.epsilon_text import claim
from flsuite.report.wording.findings import caveats
from flsuite.store.records import RunRecord
from flsuite.store.results import Label, LabelledRun, Results, load_results

HERE = Path(__file__).parent
RUNS = "runs.json.gz"


def load(name: str) -> list[Arm]:
    stored = json.loads(gzip.decompress((HERE / name / RUNS).read_bytes()))
    entries = [LabelledRun(Label(**label), RunRecord(**record)) for label, record in stored]
    return arms_of(Results(HERE / name, name, entries, 0, 0))


def notebooks_of(name: str) -> list[Path]:
    def reads(path: Path) -> bool:
        return any(f'"{name}"' in cell.source for cell in nbformat.read(path, 4).cells)

    return list(filter(reads, sorted(HERE.glob("*.ipynb"))))


def draw(path: Path) -> None:
    """Run a notebook, and store it with its outputs but no times or versions."""
    notebook = nbformat.read(path, 4)
    NotebookClient(notebook, record_timing=False).execute(cwd=path.parent)
    del notebook.metadata["language_info"]
    nbformat.write(notebook, path)


def keep(results: Results, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    (folder / "summary.csv").write_text(summary_csv(results), encoding="utf-8", newline="")
    if notebooks_of(folder.name):
        stored = [[entry.label.model_dump(), slim(entry.record)] for entry in results.entries]
        (folder / RUNS).write_bytes(gzip.compress(json.dumps(stored).encode(), mtime=0))


def write_page(results: Results, folder: Path, command: str) -> None:
    """The folder's README and pictures."""
    name, arms, drawn = folder.name, arms_of(results), {}
    lines = [arm for arm in arms if len(arm.runs[0].rounds) > 1 and not is_forest(arm)]
    if lines := lines[: figures.MOST_LINES]:
        drawn["f1-by-round.png"] = figures.curve_figure(lines)
    if len({arm.epsilon for arm in arms} - {None}) > 2:
        drawn["f1-by-epsilon.png"] = figures.epsilon_figure(arms)
    if any(map(is_timed, lines)):
        drawn["score-by-simulated-time.png"] = figures.curve_figure(
            lines, lines[0].metric.key, "simulated_s"
        )
    if BACKDOOR in further_metrics(lines):
        drawn["backdoor-by-round.png"] = figures.curve_figure(lines, BACKDOOR.key)
    for file, figure in drawn.items():
        figure.savefig(folder / file, dpi=90, facecolor="white")
    pictures = [f"![{file.removesuffix('.png').replace('-', ' ')}]({file})" for file in drawn]
    notes = [advice.headline(results, arms), advice.privacy_cost(arms) or ""]
    notes += [f"“{pair.arm.title}” {advice.gap(pair)}." for pair in against_best(arms)]
    notes = [*filter(None, notes), *caveats(results, arms)]
    if any(arm.resplit and len(arm.seeds) > 1 for arm in arms):
        notes.append("Intervals are corrected for overlapping splits (Nadeau and Bengio, 2003).")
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
        "Accuracy %": lambda arm: formatting.interval(arm.score("accuracy")),
        "F1 %": lambda arm: formatting.interval(arm.score("f1")),
        "AUC": lambda arm: formatting.fraction(arm.score("auc"), margin=False),
        BACKDOOR.head: lambda arm: formatting.interval(arm.score(BACKDOOR.key)),
        "ε that holds": claim,
        "Training CPU": lambda arm: formatting.seconds(arm.total("train_cpu_s")),
        "Wall": lambda arm: formatting.seconds(arm.total("wall_s")),
        "RAM": lambda arm: formatting.megabytes(arm.total("peak_rss_mb")),
        "Sent": lambda arm: formatting.size(arm.total("bytes_sent")),
        "Received": lambda arm: formatting.size(arm.total("bytes_received")),
    }
    if BACKDOOR not in further_metrics(arms):
        del columns[BACKDOOR.head]
    return markdown(list(columns), [[show(arm) for show in columns.values()] for arm in arms])


def markdown(head: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))


def main(name: str, scenario: str, *arguments: str) -> None:
    """All scenarios share one results folder, so that a run which several need is done once."""
    script, out = f"scenarios/{scenario}.sh", Path("flsuite-results/recorded").absolute()
    subprocess.run([HERE.parent / script, *arguments, "--out", out], check=True)
    results = load_results(out)
    keep(results, HERE / name)
    write_page(results, HERE / name, shlex.join([script, *arguments]))
    for path in notebooks_of(name):
        draw(path)


if __name__ == "__main__":
    if sys.argv[1:]:
        main(*sys.argv[1:])
    else:
        for notebook_path in sorted(HERE.glob("*.ipynb")):
            draw(notebook_path)

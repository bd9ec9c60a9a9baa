import runpy
from pathlib import Path

import nbformat
import pytest
from record_fixtures import arm, record, results

RESULTS = Path(__file__).parents[2] / "results"


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(RESULTS / "record.py")


def test_exactly_the_folders_that_a_notebook_reads_have_an_archive(script):
    folders = [path.parent for path in RESULTS.glob("*/summary.csv")]
    archived = [folder.name for folder in folders if (folder / "runs.json.gz").exists()]
    assert archived == [folder.name for folder in folders if script["notebooks_of"](folder.name)]
    assert script["load"]("vertical")[0].score("auc").mean > 0.5


@pytest.mark.parametrize("path", sorted(RESULTS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_is_stored_with_its_plots(path):
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    outputs = [output for cell in cells for output in cell.outputs]
    assert all(cell.execution_count for cell in cells)
    assert {output.output_type for output in outputs} <= {"display_data", "execute_result"}
    assert sum("image/png" in output.data for output in outputs) >= 2


def test_a_folder_that_no_notebook_reads_is_recorded_without_an_archive(script, tmp_path):
    run = record([0.5, 0.9])
    run.hardware["memory_gb"], run.versions = 4, dict.fromkeys(("flsuite", "python", "torch"), "1")
    study, folder = results(tmp_path, arm("a", [run])), tmp_path / "unread"
    script["keep"](study, folder)
    script["write_page"](study, folder, "scenario.sh")
    kept = {path.name for path in folder.iterdir()}
    assert kept == {"README.md", "f1-by-round.png", "summary.csv"}
    assert "| 90.00 |" in (folder / "README.md").read_text("utf-8")

import ast
import sys
from pathlib import Path

import flsuite

ROOT = Path(flsuite.__file__).parent.parent


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def test_imports_run_one_way_and_only_one_package_touches_flower():
    files = [path for path in ROOT.glob("fl*/**/*.py") if not path.is_relative_to(ROOT / "flwr")]
    assert len(files) > 30
    for path in files:
        parts = path.relative_to(ROOT).parts
        for top in {name.partition(".")[0] for name in imports(path)}:
            if top.startswith("fl_"):
                assert top == parts[0], path
            elif top == "flsuite":
                assert parts[0] != "flclassificationdata", path
            elif top == "flwr":
                assert parts[:2] == ("flsuite", "flower"), path


def test_within_the_suite_no_layer_imports_one_above_it():
    layers = {"flower": 1, "deploy": 2, "experiments": 3}  # all else is the core, at 0
    for path in (ROOT / "flsuite").rglob("*.py"):
        first = path.relative_to(ROOT).parts[1]
        if first not in ("__init__.py", "__main__.py"):  # the ways in
            used = {name.split(".")[1] for name in imports(path) if name.startswith("flsuite.")}
            assert all(layers.get(name, 0) <= layers.get(first, 0) for name in used), path


def test_no_module_of_a_flower_project_shadows_the_standard_library():
    """Flower puts the project's folder on the path of Ray's processes."""
    assert not {path.stem for path in ROOT.glob("fl_*/*.py")} & sys.stdlib_module_names

"""Imports run one way. docs/development/architecture.md draws the same order."""

import ast
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import flsuite

pytestmark = pytest.mark.slow

ROOT = Path(flsuite.__file__).parent.parent
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.glob("fl*/**/*.py")
}

# A room imports only itself and the rooms before it.
ROOMS = {
    "flclassificationdata": [
        "errors limits settings rows seeds names outcomes source",
        *("storage", "readers", "features", "builtin", "own", "origins resolve"),
        *("splits", "prepared"),
    ],
    "flsuite": [
        *(
            "system",
            "outcomes",
            "settings classifier resolve",
            "learning plugins",
            "analyses",
            "store",
            "protocol",
            "privacy",
        ),
        *("audit", "data", "site", "server", "vertical", "prediction", "filtering"),
        *("exporting", "flower", "deploy", "report", "experiments", "cli __main__"),
    ],
}


def imports(module):
    """Also those inside functions and under TYPE_CHECKING."""
    for node in ast.walk(ast.parse(MODULES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                below = f"{node.module}.{alias.name}"
                yield below if below in MODULES else node.module


def test_the_packages_import_each_other_one_way_and_only_one_room_touches_flower():
    assert len(MODULES) > 100
    for module in MODULES:
        package = module.partition(".")[0]
        for top in {name.partition(".")[0] for name in imports(module)}:
            if top.startswith("fl_"):
                assert top == package, module
            elif top == "flsuite":
                assert package != "flclassificationdata", module
            elif top == "flwr":
                assert module.startswith("flsuite.flower."), module


@pytest.mark.parametrize("package", ROOMS)
def test_no_room_imports_a_later_one(package):
    place = {name: number for number, row in enumerate(ROOMS[package]) for name in row.split()}
    inside = {
        module: module.split(".")[1] for module in MODULES if module.startswith(f"{package}.")
    }
    assert set(inside.values()) == place.keys()
    for module, room in inside.items():
        for other in inside.keys() & set(imports(module)):
            assert place[inside[other]] <= place[room], f"{module} imports {other}"


def test_no_files_import_each_other_in_a_cycle():
    graph = {module: MODULES.keys() & set(imports(module)) - {module} for module in MODULES}
    graph["flsuite"] = set()  # the public functions, which import only when they are called
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)


def test_no_module_of_a_flower_project_shadows_the_standard_library():
    """Flower puts the project's folder on the path of Ray's processes."""
    assert not {path.stem for path in ROOT.glob("fl_*/*.py")} & sys.stdlib_module_names

"""Federated learning experiments on Flower.

The public Python API is what `__all__` names. Every module below this one is internal.
"""

import sys
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from flclassificationdata.errors import InputError

__version__ = "0.1.0"
__all__ = ["InputError", "__version__", "predict", "run"]


def run(
    study: str | PathLike[str],
    out: str | PathLike[str],
    *,
    overrides: Mapping[str, Any] | None = None,
) -> list[dict[str, Any]]:
    """Do as `flsuite run`, and return the rows of `summary.csv`, failed runs included."""
    from flsuite.experiments import commands, report
    from flsuite.experiments.study import read_study

    plan = read_study(Path(study), overrides or {})
    results = commands.run_plan(plan, Path(study).stem, Path(out), None)
    return report.summary_rows(results)


def predict(model: str | PathLike[str], *inputs: str | PathLike[str]) -> list[dict[str, Any]]:
    """Do as `flsuite predict`, and return `source`, `label` and `confidence` for each input."""
    from flsuite import models

    paths = list(map(Path, inputs))
    for path in paths:  # as when a shell's pattern matches two runs
        if path.name == models.FILE_NAME or (path / models.FILE_NAME).exists():
            raise InputError(f"{model} and {path} are both models: name one, and then the inputs")
    predictions = models.load(model).classify_all(paths, lambda note: print(note, file=sys.stderr))
    return list(map(vars, predictions))

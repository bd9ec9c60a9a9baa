"""`tune`: each arm's best values are chosen on validation rows."""

from collections.abc import Callable
from pathlib import Path

from flsuite.experiments.study import StudyRun
from flsuite.store.results import Results


def check_tuning(plan: list[StudyRun]) -> None:
    """Refuse what cannot be tuned, before anything runs."""


def chosen(
    plan: list[StudyRun], out: Path, tried: Callable[[list[StudyRun], str, Path], Results]
) -> list[StudyRun]:
    """The runs with the best values. `tried` carries out trials, under a title and in a folder."""
    raise NotImplementedError

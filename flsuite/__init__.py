"""Federated learning experiments on Flower.

The public Python API is what `__all__` names, and the imports that the manual shows.
"""

import sys
from collections.abc import Hashable, Mapping, Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from flclassificationdata.errors import InputError, RunError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray
    from pandas import DataFrame

__version__ = "0.3.0"
__all__ = ["InputError", "__version__", "compare", "predict", "run"]

_Path: TypeAlias = str | PathLike[str]
_Keys: TypeAlias = Mapping[str, Any]
_Data: TypeAlias = (
    "_Path | Sequence[_Path] | DataFrame | NDArray[Any] | Sequence[ArrayLike] | _Keys"
)
_Rows: TypeAlias = Any  # a list of dicts, or with `as_frame` a pandas frame


def run(
    study: _Path | _Keys, out: _Path, *, overrides: _Keys | None = None, as_frame: bool = False
) -> _Rows:
    """Do as `flsuite run`, on a study file or a mapping of its keys.

    In a mapping, `data.x` may stand for `data.path`: a frame, or an array beside `data.y`.
    Returns the rows of `summary.csv`, failed runs included: a list of dicts, or a pandas frame.
    A study of `[[analyses]]` returns those of each analysis by its name, and raises if it fails.
    """
    from flsuite.experiments.given_arrays import without_arrays
    from flsuite.experiments.planning import plan_study
    from flsuite.experiments.runner import run_plan
    from flsuite.report import summary_rows
    from flsuite.report.analyses import record_of, rows

    with ExitStack() as stack:

        def plain(keys: _Keys) -> Any:
            return _plain(without_arrays(keys, Path(out), stack))

        source = plain(study) if isinstance(study, Mapping) else Path(study)
        plan = plan_study(source, plain(overrides or {}), _note)
    title = source.stem if isinstance(source, Path) else Path(out).resolve().name
    results = run_plan(plan, title, Path(out), None)
    if (record := record_of(results)) is None:
        return _rows(summary_rows(results), as_frame)
    if record.error:
        raise RunError(record.error)
    return {own.name: _rows(rows.estimates(own.table), as_frame) for own in record.analyses}


def compare(
    data: "_Data",
    out: _Path,
    *,
    label: "Hashable | ArrayLike" = None,
    site: "Hashable | ArrayLike" = None,
    model: str | None = None,
    epsilon: float | None = None,
    encoding: str | None = None,
    overrides: _Keys | None = None,
    as_frame: bool = False,
) -> _Rows:
    """Do as `flsuite compare`, and return what `run` does.

    Arrays come as `(x, y)`, as `(x, y, site)`, or as `x` with `label=y`. They are saved in `out`,
    and so is a frame.
    """
    from flclassificationdata.names import column_name
    from flsuite.experiments.given_arrays import arrays_in
    from flsuite.experiments.starter_study import run_comparison
    from flsuite.report import summary_rows

    given: Any = [data] if isinstance(data, str | PathLike) else data
    columns = {"label": label, "site": site}
    if (arrays := arrays_in(data, label, site)) is not None:
        given, columns = arrays, {flag: n for flag, n in columns.items() if isinstance(n, str)}
    if isinstance(given, Sequence) and not all(isinstance(each, str | PathLike) for each in given):
        raise InputError("give paths, or one frame with a column that names each row's site")
    flags = {"model": model, "epsilon": epsilon, "encoding": encoding}
    flags |= {flag: column_name(name) for flag, name in columns.items() if name is not None}
    source = list(map(Path, given)) if isinstance(given, Sequence) else given
    keys = _plain(overrides or {})
    results = run_comparison(source, Path(out), keys, None, _note, **_plain(flags))
    return _rows(summary_rows(results), as_frame)


def predict(
    model: _Path,
    *inputs: "_Path | DataFrame | NDArray[Any]",
    encoding: str | None = None,
    probabilities: bool = False,
    explain: bool = False,
    keep: str | Sequence[Hashable] = (),
    as_is: str | Sequence[Hashable] = (),
    threshold: float | None = None,
    max_fpr: float | None = None,
    unsure: bool = False,
    unsure_from: float | None = None,
    positive: str | int | None = None,
    site: str | int | None = None,
    module: _Path | None = None,
    as_frame: bool = False,
) -> _Rows:
    """Do as `flsuite predict`, and return `source`, `label` and `confidence` for each input.

    With `as_frame`, the answers for a frame are on its index.
    """
    from flclassificationdata.names import column_name
    from flsuite.prediction.answers import answer
    from flsuite.prediction.rule import ThresholdOptions

    def names(given: str | Sequence[Hashable]) -> list[str]:
        return [column_name(name) for name in ([given] if isinstance(given, str) else given)]

    answers = answer(
        model,
        [Path(each) if isinstance(each, str | PathLike) else each for each in inputs],
        _note,
        encoding=encoding,
        probabilities=probabilities,
        explain=explain,
        keep=names(keep),
        as_is=names(as_is),
        wishes=ThresholdOptions(threshold, max_fpr, unsure_from),
        unsure=unsure,
        positive=None if positive is None else str(positive),
        site=None if site is None else str(site),
        module=module,
    )
    return answers.frame() if as_frame else answers.rows()


def _plain(value: Any) -> Any:
    """As TOML would give it: a path as text, a tuple or range as a list, NumPy's as Python's."""
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | range):
        return list(map(_plain, value))
    if isinstance(value, PathLike):
        return str(Path(value))
    return value.tolist() if hasattr(value, "tolist") else value


def _rows(rows: list[dict[str, Any]], as_frame: bool) -> _Rows:
    if not as_frame:
        return rows
    from pandas import DataFrame

    return DataFrame(rows)


def _note(text: str) -> None:
    print(text, file=sys.stderr)

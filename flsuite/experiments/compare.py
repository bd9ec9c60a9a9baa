"""`flsuite compare`: the standard study of a user's own data, as a file that they can edit."""

import tomllib
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from flclassificationdata import own
from flclassificationdata.cache import Entry
from flclassificationdata.catalog import DEFAULT_CLIENTS
from flclassificationdata.errors import InputError
from flclassificationdata.files import atomic_write, printable_name
from flclassificationdata.names import listed
from flclassificationdata.settings import DataSettings
from flsuite.classifier import registered
from flsuite.experiments.report.text import counted, printable
from flsuite.experiments.store import STUDY
from flsuite.experiments.study import plan
from flsuite.resolve import validated

_MODELS = {"mail": "logistic", "table": "forest"}
_LEAST_ROWS_A_SITE = 20  # where rows are dealt

_STUDY = """\
# Written by `flsuite compare`. After an edit, run it with `flsuite run`.
seeds = [0, 1, 2]

[model]
# Also: {others}.
{model}
[data]
{data}
# Each site trains alone.
[[arms]]
name = "local"
mode = "local"

# All rows are pooled in one place.
[[arms]]
name = "central"
mode = "central"

# The sites train one model, and their rows stay where they are.
[[arms]]
name = "federated"

# The same, with differential privacy for each training row. A smaller epsilon is more private.
[[arms]]
name = "private"
privacy.{epsilon}"""
_MAIL_SMOOTHING = """\
# On a few thousand mails, the default of 1 drowns the words of the rarer label.
alpha = 0.01
"""
_MAIL_STEPS = """\
# For logistic regression on hashed words, which hardly moves at the default of 1.
privacy.learning_rate = 10.0
"""


def write_study(
    path: Path,
    out: Path,
    note: Callable[[str], None],
    *,
    model: str | None,
    label: str | None,
    site: str | None,
    epsilon: float,
) -> Path:
    """Look at the data, say what they hold, and save the study. Bad input saves nothing."""
    path = path.resolve()
    if printable_name(str(path)) != str(path):
        raise InputError(f"{printable_name(str(path))}: a study file needs a path in UTF-8.")
    if out.resolve().is_relative_to(path):
        raise InputError(f"{out} lies inside the data, and would be read as mail. Set --out.")
    settings = validated(DataSettings, {"label": label, "site": site}, "--")
    content = own.read(path, settings, note)
    kind = content.meta["kind"]
    model = model or _MODELS[kind]
    clients = None
    if not content.meta["sites"]:
        clients = int(
            np.clip(len(content.arrays["labels"]) // _LEAST_ROWS_A_SITE, 2, DEFAULT_CLIENTS)
        )

    models = ["logistic", "naive-bayes", "forest", *(["lstm"] if kind == "mail" else [])]
    if model not in registered():
        raise InputError(f"--model cannot be {model!r}: choose from {', '.join(models)}")
    smoothing = _MAIL_SMOOTHING if (kind, model) == ("mail", "naive-bayes") else ""
    steps = _MAIL_STEPS if (kind, model) == ("mail", "logistic") else ""
    text = _STUDY.format(
        others=", ".join(other for other in models if other != model),
        model=_line("name", model) + smoothing,
        data="".join(_data_lines(path, content, site, clients)),
        epsilon=_line("epsilon", epsilon) + steps,
    )
    plan(tomllib.loads(text), {}, out)
    for finding in _findings(content, clients):
        note(printable(finding))
    _save(out / STUDY, text.encode(), note)
    note(f"Model: {model}. The study is saved as {out / STUDY}")
    return out / STUDY


def _line(key: str, value: Any) -> str:
    return tomli_w.dumps({key: value})


def _data_lines(path: Path, content: Entry, site: str | None, clients: int | None) -> Iterator[str]:
    yield _line("path", str(path))
    if "label" in content.meta:
        columns = {"label": content.meta["label"], "site": site, "text": content.meta.get("text")}
        yield from (_line(key, name) for key, name in columns.items() if name)
    else:
        guess, other = ("labels", "sites") if clients else ("sites", "labels")
        yield f'# The first-level folders are taken for {guess}. If not, add: folders = "{other}"\n'
    if clients:
        yield '# The data name no sites, so the rows are dealt. "dirichlet" gives unequal sites.\n'
        yield _line("clients", clients) + _line("partition", "iid")


def _findings(content: Entry, clients: int | None) -> Iterator[str]:
    meta, arrays = content.meta, content.arrays

    def sizes(names: list[str], key: str) -> str:
        counts = np.bincount(arrays[key], minlength=len(names))
        return listed([f"{name} ({n:,})" for name, n in zip(names, counts, strict=True)])

    rows = counted(len(arrays["labels"]), "mail" if meta["kind"] == "mail" else "row")
    column = f", from the column '{meta['label']}'" if "label" in meta else ""
    yield f"Found {rows}. Labels{column}: {sizes(meta['classes'], 'labels')}"
    if clients:
        hint = " (--site names a column of real ones)" if column else ""
        yield f"Sites: none in the data, so {clients} are made up by dealing at random{hint}"
    else:
        yield f"Sites: {sizes(meta['sites'], 'sites')}"
    for what, categorical in (("numbers", False), ("categories", True)):
        names = [c["name"] for c in meta.get("columns", []) if bool(c["categories"]) == categorical]
        if names:
            yield f"Columns of {what}: {listed(names)}"
    yield from (f"Skipped {n:,}: {reason}" for reason, n in meta["dropped"].items())
    yield from meta["notes"]


def _save(file: Path, content: bytes, note: Callable[[str], None]) -> None:
    try:
        if file.exists() and file.read_bytes() != content:
            spares = (file.with_stem(f"{file.stem}-earlier-{number}") for number in count(1))
            kept = file.rename(next(spare for spare in spares if not spare.exists()))
            note(f"{file} held another study, which is kept as {kept.name}")
        with atomic_write(file) as stream:
            stream.write(content)
    except OSError as error:
        raise InputError(f"cannot write {file}: {error.strerror}") from error

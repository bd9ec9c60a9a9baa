"""`flsuite compare`: the standard study of a user's own data, as a file that they can edit."""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from flclassificationdata import own
from flclassificationdata.errors import InputError, NumberLabelError
from flclassificationdata.features.columns import outcome_range
from flclassificationdata.names import listed
from flclassificationdata.origins import source_of
from flclassificationdata.outcomes import MEASURED, QUANTITIES
from flclassificationdata.resolve import DEFAULT_CLIENTS, resolve_data
from flclassificationdata.settings import DataSettings
from flclassificationdata.splits.latest import ORIGINS, holds_out_latest
from flclassificationdata.storage.cache import Entry
from flclassificationdata.storage.files import printable_name, write_file
from flsuite.classifier import check_installed, family
from flsuite.classifier import models as installed
from flsuite.data.loading import load_dataset
from flsuite.experiments import dated_mail, real_sites
from flsuite.experiments.data_checks import only_warnings, privacy_advice
from flsuite.experiments.given_arrays import saved_arrays, saved_frame
from flsuite.experiments.planning import plan_study
from flsuite.experiments.pool import workers
from flsuite.experiments.runner import check_cores, run_plan
from flsuite.experiments.selection import (
    CANDIDATES,
    Choice,
    Keys,
    choose_models,
    private_candidates,
    private_model,
)
from flsuite.experiments.study import StudyRun, is_sweep
from flsuite.experiments.study_draft import INTERCEPTS, PRIVATE, SHARED, Draft
from flsuite.report.wording.formatting import counted, printable
from flsuite.report.wording.outcome_text import WORDS
from flsuite.resolve import flatten, parse, unused_keys
from flsuite.settings import MOST_ROUNDS
from flsuite.store.results import STUDY, Results
from flsuite.system.shell import quoted

if TYPE_CHECKING:
    from pandas import DataFrame

Note = Callable[[str], None]

_LEAST_ROWS_A_SITE = 20  # where rows are partitioned
_FOLDS = 5
_FIXED_SEEDS = 5  # on one split, where seeds differ only in the luck of training
_LEFT_OUT = range(3, 21)  # sites. Of more, leaving each out would cost as much as all other runs
_OPTIONAL = (INTERCEPTS, SHARED)  # arms that are left out where they cannot run
_CURVE_POINTS = 10  # on small data, scoring a round costs as much as training it
_UNSEEN = "Each site is left out of one more run, and scores a model that never saw it."

_FLAGS = {
    "model": "model.name",
    "label": "data.label",
    "site": "data.site",
    "encoding": "data.encoding",
    "epsilon": "privacy.epsilon",
}


@workers()  # the trials' workers go on to the study
def run_comparison(
    data: "Sequence[Path] | DataFrame | Mapping[str, Any]",
    out: Path,
    keys: Keys,
    cores: int | None,
    note: Note,
    **flags: Any,
) -> Results:
    """Each of the `flags` is short for a key, or None."""
    check_cores(cores)
    keys = {_FLAGS[flag]: value for flag, value in flags.items() if value is not None} | keys
    if isinstance(data, Sequence):
        study = write_study(data, out, keys, cores, note)
    elif isinstance(data, Mapping):
        with saved_arrays(data, out) as path:
            study = write_study([path], out, keys, cores, note)
    else:
        with saved_frame(data, out) as (path, own_keys):
            study = write_study([path], out, own_keys | keys, cores, note)
    return run_plan(plan_study(study, {}, note), out.resolve().name, out, cores, only_warnings)


def write_study(
    paths: Sequence[Path], out: Path, keys: Keys, cores: int | None, note: Note
) -> Path:
    """Look at the data, say what they hold, and save the study. Bad input saves nothing.

    `keys` are dotted study keys, as `--set` takes them.
    """
    draft = Draft.of(keys)
    top = draft.top
    top |= _location(paths, out)
    settings, content = _read(draft, note)
    meta, rows = content.meta, len(content.arrays["labels"])

    clients = None
    if not meta["sites"]:
        clients = settings.clients or int(np.clip(rows // _LEAST_ROWS_A_SITE, 2, DEFAULT_CLIENTS))
        top.setdefault("data.clients", clients)
        if top.keys().isdisjoint(["data.partition", "data.partitioner"]):
            top["data.partition"] = "iid"
            draft.remarks["data.partition"] = 'No sites are named. "dirichlet" gives unequal ones.'
    top |= {f"data.{key}": meta[key] for key in ("label", "text") if meta.get(key)}
    if meta["kind"] == "mail" and "label" not in meta and not settings.folders:
        guess, other = ("labels", "sites") if clients else ("sites", "labels")
        draft.remarks["data.path"] = (
            f'The first-level folders are taken for {guess}. If not, add: data.folders = "{other}"'
        )
    for finding in _findings(content, settings, clients):
        note(printable(finding))
    if meta["kind"] == "mail":
        settings = dated_mail.hold_out_latest(draft, settings, content, note)
    if settings.outcome in MEASURED:
        draft = draft.without(INTERCEPTS)
        if why := _against_privacy(keys, settings, meta["label"]):
            draft = draft.without(PRIVATE, SHARED)
            note(printable(why))

    sites = clients or len(meta["sites"])
    if "evaluate_every" not in top:  # its rounds say nothing of the federation's
        draft.arms["local"].setdefault("evaluate_every", MOST_ROUNDS)
    if holds_out_latest(content, settings):
        top.setdefault("seeds", list(range(ORIGINS)))
    if "seeds" not in top:
        is_fixed = settings.test_since or source_of(settings).test_fraction is None
        top["seeds"] = list(range(_FIXED_SEEDS if is_fixed else _splits(rows, sites)))
        if not is_fixed:
            _cross_validate(draft, settings)
    if "model.name" not in top:
        kind = "measured" if settings.outcome in MEASURED else meta["kind"]
        draft = _with_chosen_models(draft, content, kind, out, cores, note)
        if meta["kind"] == "image":
            note("No network was tried. --model resnet18 downloads a pretrained one, of 47 MB.")
    plan = draft.without(*_OPTIONAL).runs()
    if clients or sites < 2 or not _fits_intercepts(draft.without(SHARED)):
        draft = draft.without(INTERCEPTS)
    if SHARED in draft.arms and (obstacle := _against_shared_noise(draft)):
        draft = draft.without(SHARED)
        note(printable(f"The arm {SHARED!r} is left out: {obstacle}"))
    load_dataset(plan[0].settings)
    if not clients and sites >= _LEFT_OUT.start:
        _leave_sites_out(draft, sites, note)
    if holds_out_latest(content, settings):
        dated_mail.add_final_fits(draft)
    if "evaluate_every" not in draft.top:
        _space_scores(draft, plan)
    draft.remarks[PRIVATE] = " ".join([draft.remarks.get(PRIVATE, ""), *privacy_advice(plan)])
    _save_studies(draft, plan[0].settings.data, content, out, note)
    return out / STUDY


def _read(draft: Draft, note: Note) -> tuple[DataSettings, Entry]:
    """A label with too many numbers to be classes is a number, unless the user has said which."""
    settings, path = _checked_keys(draft.without(INTERCEPTS)), Path(draft.top["data.path"])
    try:
        return settings, own.read(path, settings, note)
    except NumberLabelError:
        if settings.outcome:
            raise
    draft.top["data.outcome"] = "number"
    draft.remarks["data.outcome"] = 'The label has many numbers. If it counts events: "count"'
    settings = _checked_keys(draft.without(INTERCEPTS))
    return settings, own.read(path, settings)


def _save_studies(draft: Draft, data: DataSettings, content: Entry, out: Path, note: Note) -> None:
    _save(out / STUDY, draft.text().encode(), note)
    if holds_out_latest(content, data):  # at a real site no mail may move another across the split
        draft = replace(draft, top={k: v for k, v in draft.top.items() if k != "data.time"})
    try:
        real = real_sites.study_text(draft, data, content)
    except InputError as error:
        note(f"The study is saved as {out / STUDY}")
        note(printable(f"No study for real sites is written: {error}"))
    else:
        _save(out / real_sites.FILE_NAME, real.encode(), note)
        note(f"The study is saved as {out / STUDY}, and for real sites as {real_sites.FILE_NAME}")


def _cross_validate(draft: Draft, data: DataSettings) -> None:
    """Unless the keys hold rows out in a way of their own."""
    if data.folds or any(key.startswith("data.") for arm in draft.arms.values() for key in arm):
        return
    with suppress(InputError):
        resolve_data(data.model_copy(update={"folds": _FOLDS}), features="hashed")
        draft.top["data.folds"] = _FOLDS
        draft.remarks["data.folds"] = "So many seeds in a row hold each row out once."


def _leave_sites_out(draft: Draft, sites: int, note: Note) -> None:
    """In the federated arm, unless the user has decided that, or it cannot be done."""
    if any("leave_site_out" in arm for arm in draft.arms.values()):
        return
    if sites not in _LEFT_OUT:
        draft.remarks["federated"] = "leave_site_out = true would add a run for each site."
        return
    arm = draft.arms["federated"] | {"leave_site_out": True}
    try:
        for run in replace(draft, arms={"federated": arm}).runs():
            if run.settings.unseen_site:
                load_dataset(run.settings)
    except InputError as error:
        note(printable(f"No site is left out of training: {error}"))
    else:
        draft.arms["federated"], draft.remarks["federated"] = arm, _UNSEEN


def _fits_intercepts(draft: Draft) -> bool:
    """Whether that arm can run, and is then the only one with site intercepts."""
    try:
        plan = draft.runs(seeds=[0])
    except InputError:
        return False
    key = "model.site_intercepts"
    fitted = {run.arm for run in plan if key in run.given - unused_keys(run.settings).keys()}
    return fitted == {INTERCEPTS}


def _checked_keys(draft: Draft) -> DataSettings:
    """Refuse a key or a value that no model takes, before the data are read."""
    named = draft.top.get(
        "model.name", [own["model.name"] for kind in CANDIDATES.values() for own in kind.values()]
    )
    models = named if isinstance(named, list) else [named]
    usable = [name for name in installed() if not family(name).vertical]
    if unknown := [name for name in models if name not in usable]:
        raise InputError(f"--model cannot be {unknown[0]!r}: choose from {', '.join(usable)}")
    for name in [*models, *(arm.get("model.name") for arm in draft.arms.values())]:
        if name in usable:
            check_installed(name)

    def check(keys: Keys) -> DataSettings:
        errors = []
        for model in models or usable:
            try:
                return parse(dict(_first_point({"model.name": model} | keys))).data
            except InputError as error:
                errors.append(error)
        raise errors[0]

    for arm in draft.arms.values():
        check(arm)
    return check(draft.top)


def _first_point(keys: Keys) -> Iterator[tuple[str, Any]]:
    for given, value in keys.items():
        key = "seed" if given == "seeds" else given
        yield key, value[0] if value and is_sweep(key, value, keys) else value


def _against_privacy(keys: Keys, data: DataSettings, label: str) -> str | None:
    """Why there is no private arm. Where the user asks for one, a rule refuses it instead."""
    if any(key.startswith("priva") or ":privacy." in key for key in flatten(keys)):
        return None
    if data.outcome not in QUANTITIES:
        return "There is no private arm, since no noise can cover a model of survival."
    if outcome_range(data.model_copy(update={"label": label})):
        return None
    line = quoted(f"data.ranges={json.dumps([f'{label}=LOW..HIGH'], ensure_ascii=False)}")
    return f"For private arms, give the outcome's public range: --set {line}"


def _against_shared_noise(draft: Draft) -> str | None:
    """Why its arm cannot run, in a study whose other arms can."""
    try:
        plan = draft.runs(seeds=[0])
    except InputError as error:
        return str(error)
    shares = any(run.settings.privacy.shared for run in plan if run.arm == SHARED)
    return None if shares else "these settings ask for no shared noise"


def _space_scores(draft: Draft, plan: list[StudyRun]) -> None:
    """The private arms go by their own rounds, which no choice on exact scores has touched."""
    every, private = (
        max([1, *((run.settings.rounds or 1) // _CURVE_POINTS for run in plan if run.arm == arm)])
        for arm in ("federated", PRIVATE)
    )
    if every > 1:
        draft.top["evaluate_every"] = every
    if private != every:
        for arm in draft.arms.keys() & {PRIVATE, SHARED}:
            draft.arms[arm].setdefault("evaluate_every", private)


def _with_chosen_models(
    draft: Draft, content: Entry, kind: str, out: Path, cores: int | None, note: Note
) -> Draft:
    candidates = _fitting(draft.without(PRIVATE, *_OPTIONAL), CANDIDATES[kind])
    first = next(iter(candidates.values()))
    private = _private_model(draft, kind) if PRIVATE in draft.arms else None
    trial = draft.without(*_OPTIONAL).with_models(first, first, private.keys if private else first)
    plan = trial.runs(seeds=[0])
    load_dataset(plan[0].settings)  # or what is wrong with the data would pass for a lack of rows
    names, homes = content.meta["sites"], content.arrays["sites"]
    sizes = dict(zip(names, np.bincount(homes, minlength=len(names)), strict=True)) if names else {}
    sites = dict.fromkeys(run.settings.site for run in plan if run.settings.site)
    rows = len(content.arrays["labels"])
    seeds = min(np.size(draft.top["seeds"]), 5 if rows <= 2_000 else 2 if rows <= 20_000 else 1)
    largest_first = sorted(sites, key=lambda site: -sizes.get(site, 0))
    joined, alone = choose_models(candidates, draft.top, largest_first, seeds or 1, out, cores)

    private = private or joined
    chosen = draft.with_models(joined.keys, alone.keys, private.keys)
    said = {"model.name": f"Model: {joined.name}. {joined.reason}"}
    if alone is not joined and "model.name" not in draft.arms["local"]:
        said["local"] = f"Model of a site alone: {alone.name}. {alone.reason}"
    unruled = (arm for arm, keys in draft.arms.items() if "model.name" not in keys)
    if ruled := [arm for arm in unruled if arm in (PRIVATE, SHARED)]:
        said[ruled[0]] = f"Model with privacy noise: {private.name}. {private.reason}"
    chosen.remarks |= said
    others = {"alone": alone, "with privacy noise": private}
    others = {how: own for how, own in others.items() if own.name != joined.name}
    note("; ".join([f"Model: {joined.name}", *(f"{how}: {o.name}" for how, o in others.items())]))
    return chosen


def _private_model(draft: Draft, kind: str) -> Choice:
    alone = draft.without(*draft.arms.keys() - {PRIVATE})
    return private_model(kind, _fitting(alone, private_candidates(kind)))


def _fitting(draft: Draft, candidates: Mapping[str, Keys]) -> dict[str, Keys]:
    """Those with which every arm can run. If there is none, the first one's fault is raised."""
    fitting, errors = {}, []
    for name, keys in candidates.items():
        if keys.keys().isdisjoint(draft.top):
            try:
                draft.with_models(keys, keys, keys).runs(seeds=[0])
                fitting[name] = keys
            except InputError as error:
                errors.append(error)
    if not fitting:
        raise errors[0]
    return fitting


def _splits(rows: int, sites: int) -> int:
    """Small data needs many for a verdict, and can afford them. They are whole repeats of folds."""
    wanted = 20 if rows <= 2_000 else 10 if rows <= 20_000 else 5
    return max(min(wanted, 400 // sites) // _FOLDS, 1) * _FOLDS


def _location(paths: Sequence[Path], out: Path) -> Keys:
    if not (paths := [path.resolve() for path in paths]):
        raise InputError("name the data to compare on")
    for path in paths:
        if printable_name(str(path)) != str(path):
            raise InputError(f"{printable_name(str(path))}: a study file needs a path in UTF-8.")
        if out.resolve().is_relative_to(path):
            raise InputError(f"{out} lies inside the data, and would be read with it. Set --out.")
    if len(paths) == 1:
        return {"data.path": str(paths[0])}
    if wrong := [path for path in paths if not path.is_file()]:
        raise InputError(f"{wrong[0]} is no file: several paths must each be one site's table.")
    if len(set(paths)) < len(paths):
        raise InputError(f"{max(paths, key=paths.count)} is named twice.")
    folder = Path(os.path.commonpath([path.parent for path in paths]))
    files = [path.relative_to(folder).as_posix() for path in paths]
    return {"data.path": str(folder), "data.files": files}


def _findings(content: Entry, data: DataSettings, clients: int | None) -> Iterator[str]:
    meta, arrays = content.meta, content.arrays

    def sizes(names: list[str], key: str) -> str:
        counts = np.bincount(arrays[key], minlength=len(names))
        return listed([f"{name} ({n:,})" for name, n in zip(names, counts, strict=True)])

    rows = counted(len(arrays["labels"]), "row" if meta["kind"] == "table" else meta["kind"])
    column = f", from the column '{meta['label']}'" if "label" in meta else ""
    if data.outcome in MEASURED:
        yield f"Found {rows}. {_outcome(content, data)}"
    else:
        yield f"Found {rows}. Labels{column}: {sizes(meta['classes'], 'labels')}"
    if clients:
        hint = " (--site names a column of real ones)"
        if meta["kind"] == "image":
            hint = " (real ones are folders, as in SITE/LABEL/, or an array named site)"
        elif not column:
            hint = " (if the first-level folders are sites: --set data.folders=sites)"
        yield f"Sites: none in the data, so {clients} are made up by a random partition{hint}"
    else:
        yield f"Sites: {sizes(meta['sites'], 'sites')}"
    if columns := meta.get("columns"):
        words = [column["name"] for column in columns if column["categories"]]
        said = f"Columns: {len(columns) - len(words):,} of numbers"
        yield f"{said}, and of categories: {listed(words, 6)}" if words else said
    yield from (f"Skipped {n:,}: {reason}" for reason, n in meta["dropped"].items())
    yield from meta["notes"]


def _outcome(content: Entry, data: DataSettings) -> str:
    values = content.arrays["outcomes"].reshape(len(content.arrays["labels"]), -1)[:, 0]
    name, what = data.duration or content.meta["label"], WORDS[str(data.outcome)].what
    low, middle, high = np.percentile(values, [0, 50, 100])
    return f"'{name}' is predicted as {what}: {low:,.6g} to {high:,.6g}, median {middle:,.6g}"


def _save(file: Path, content: bytes, note: Note) -> None:
    try:
        if file.exists() and file.read_bytes() != content:
            spares = (file.with_stem(f"{file.stem}-earlier-{number}") for number in count(1))
            kept = file.rename(next(spare for spare in spares if not spare.exists()))
            note(f"{file} held another study, which is kept as {kept.name}")
        write_file(file, content)
    except OSError as error:
        raise InputError(f"cannot write {file}: {error.strerror}") from error

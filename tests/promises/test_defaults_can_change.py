"""No run's name, no stored file and no site's view of a study rests on today's defaults."""

import itertools
import json
from contextlib import contextmanager
from pathlib import Path

import pytest
from promises.stored import DATA, RELEASE, SECOND, restore
from pydantic import BaseModel
from runs import TORCH

from flsuite.classifier import family, models, registered
from flsuite.experiments.study import expand, read_study
from flsuite.flower.config import from_run_config, study_keys, to_run_config
from flsuite.resolve import flatten
from flsuite.settings import Settings
from flsuite.store import first_release
from flsuite.store.absent import ABSENT, stored_settings
from flsuite.store.identity import run_name

BUILT_IN = sorted(name for name in models() if registered()[name].dist.name == "flsuite")


def fields_of(table, prefix=""):
    """Each dotted key, with the class that holds its default."""
    for name, field in table.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from () if name == "model" else fields_of(field.annotation, f"{name}.")
        else:
            yield prefix + name, table, field


FIELDS = [
    *fields_of(Settings),
    *(each for name in BUILT_IN for each in fields_of(family(name).options, "model.")),
]
# A default of None is filled in by resolving, or stands for a feature that is off.
WITH_DEFAULT = [
    each for each in FIELDS if not each[2].is_required() and each[2].default is not None
]
SINGLE = [each for each in WITH_DEFAULT if not each[2].default_factory]  # not the table `params`


def test_every_key_is_of_the_first_release_or_has_a_frozen_absent_value():
    later = {key for key, _, _ in WITH_DEFAULT} - first_release.KEYS
    assert later | {"model.penalty"} == set(ABSENT)  # whose default now follows the strategy


def other_than(value):
    return (
        not value if isinstance(value, bool) else "other" if isinstance(value, str) else value + 1
    )


@contextmanager
def default_of(table, field, value):
    """As if the source gave that default."""
    original, field.default = field.default, value
    try:
        table.model_rebuild(force=True)
        yield
    finally:
        field.default = original
        table.model_rebuild(force=True)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Each finished run on built-in data, of both releases, but for odds ratios."""
    folders = [
        restore("results", tmp_path_factory.mktemp("out"), each) for each in (RELEASE, SECOND)
    ]
    runs = (
        json.loads(path.read_bytes()) for out in folders for path in out.glob("runs/*/run.json")
    )
    return [run for run in runs if run["settings"]["strategy"] != "newton"]


def test_a_changed_default_renames_no_stored_run(stored):
    def names():
        return [run_name(stored_settings(run["settings"]), run["data"]["digest"]) for run in stored]

    for key, table, field in SINGLE:
        with default_of(table, field, other_than(field.default)):
            assert names() == [run["run"] for run in stored], key


def with_value(settings, key, value):
    table, _, name = key.rpartition(".")
    if not table:
        return settings.model_copy(update={name: value})
    inner = getattr(settings, table).model_copy(update={name: value})
    return settings.model_copy(update={table: inner})


@pytest.mark.slow
def test_a_run_under_a_changed_default_never_takes_the_name_of_one_under_the_old():
    """Whom a run connects to changes no result, and so no name."""
    plain = {
        family(name).options: stored_settings(
            {"model": TORCH if name == "torch" else {"name": name}}
        )
        for name in BUILT_IN
    }
    for key, table, field in SINGLE:
        if not key.startswith("superlink."):
            old, new = (
                plain.get(table, plain[family("logistic").options]),
                other_than(field.default),
            )
            before = run_name(old, "data", read_files=False)
            with default_of(table, field, new):
                assert run_name(old, "data", read_files=False) == before, key
                assert run_name(with_value(old, key, new), "data", read_files=False) != before, key


REAL = {"engine": "deployment", "superlink.address": "127.0.0.1:8000", "superlink.ca": "ca.crt"}
REAL |= {"data.sites": ["a", "b", "c"], "data.classes": ["well", "ill"]}
COLUMNS = {"data.label": "label", "data.columns": ["age"], "data.ranges": ["age=18..90"]}
TABLES = [
    {"data.name": "breast-cancer"},
    {"data.path": str(DATA / "patients.csv")},
    REAL | COLUMNS | {"data.remote": "table"},
]
MAIL = [{"data.path": str(DATA / "mail")}, REAL | {"data.remote": "mail"}]
MODELS = [{"model.name": "logistic"}, {"model.name": "naive-bayes"}, flatten({"model": TORCH})]
TREES = [{"model.name": "forest"}, {"model.name": "boosting"}]
PROTECTIONS = [
    {},
    {"mode": "local"},
    {"secagg": True},
    {"secagg": False},
    {"privacy.epsilon": 1},
    {"privacy.epsilon": 1, "mode": "local"},
    {"privacy.epsilon": 1, "privacy.noise": "shared"},
]
PARTIES = {"data.parties": [str(DATA / "clinic.csv"), str(DATA / "lab.csv")]}
STUDIES = [
    *itertools.product(TABLES, MODELS + TREES, PROTECTIONS),
    *itertools.product(MAIL, MODELS, PROTECTIONS),
    *itertools.product(MAIL[:1], [{"model.name": "lstm"}, TREES[0]], PROTECTIONS[:4]),
    *itertools.product(
        [PARTIES, REAL | {"data.remote": "table", "data.id": "id", "data.label": "label"}],
        [{"model.name": "secureboost"}],
    ),
]


def assert_travels_whole(settings):
    config = to_run_config(settings, Path())
    resolved = flatten(settings.model_dump())
    assert study_keys(config) == {k: value for k, value in resolved.items() if value is not None}
    assert flatten(from_run_config(config, settings.model.name).model_dump()) == resolved


@pytest.mark.slow
def test_a_site_is_sent_every_resolved_value_and_resolves_them_to_the_same():
    for parts in STUDIES:
        keys = {key: value for part in parts for key, value in part.items()}
        assert_travels_whole(expand(keys, {}, Path())[0].settings)


SCENARIOS = sorted((Path(__file__).parents[2] / "scenarios").glob("*.toml"))


@pytest.mark.parametrize(
    "study", [SECOND / "studies" / "results.toml", *SCENARIOS], ids=lambda path: path.stem
)
def test_so_it_is_for_each_arm_of_a_study(study, real_data):
    for run in {run.arm: run for run in read_study(study, {"seeds": [0]})}.values():
        assert_travels_whole(run.settings)

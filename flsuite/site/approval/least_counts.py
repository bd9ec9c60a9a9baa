"""Without noise, a sum over a few persons shows them: the mean of a class of one is that row."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

import numpy as np

from flclassificationdata.outcomes import QUANTITIES
from flclassificationdata.prepared.dataset import Dataset
from flclassificationdata.rows import Array, Rows, Schema, pool
from flsuite.learning.column_survey import filled
from flsuite.learning.gradient_settings import GradientSettings
from flsuite.settings import Settings
from flsuite.site.approval.policy import Policy

_MOST_NAMED = 8


def count_obstacles(
    settings: Settings,
    dataset: Dataset,
    policy: Policy,
    spared: Array | None = None,
    blank: Array | None = None,
) -> list[str]:
    """`spared` marks training rows that are kept out of the fit. In `blank` features 0 is a gap.

    Surveys read the spared rows too, so the difference of two sums is a sum over those.
    """
    site, least = str(policy.site), policy.least_count
    train = dataset.train(site)
    fitted = np.arange(len(train)) if spared is None else np.flatnonzero(~spared)
    rows = every_row(settings, dataset, site)
    persons = np.arange(len(rows))
    if (known := dataset.persons(site)) is not None:
        persons = np.r_[known, dataset.test_persons(site)][: len(rows)]
    if blank is not None:
        gaps = {"fill": np.zeros(dataset.schema.width), "blank": blank}
        rows = replace(rows, x=filled(dataset.schema, gaps, rows.x))
    if settings.model.has_analysis(settings) and getattr(settings.model, "complete_cases", False):
        for _, empty in _gaps(dataset.schema, rows.x):
            fitted = fitted[~empty[fitted]]
    groups = _groups(settings, dataset.schema, rows)
    few = []
    if spared is not None and 0 < (apart := len(np.unique(persons[: len(train)][spared]))) < least:
        few.append(f"the validation rows are of {apart}")
    if dataset.schema.outcome in QUANTITIES:  # whose scores hold the sum of the outcome
        tested = dataset.test_persons(site)
        scored = len(dataset.test(site)) if tested is None else len(np.unique(tested))
        few += [f"the held-out rows are of {scored}"] * (0 < scored < least / 2)
    for name, members in groups:
        held = len(np.unique(persons[members]))
        trained = len(np.unique(persons[fitted][members[fitted]]))
        if 0 < held < least:
            few.append(f"{name} has {held}")
        elif 0 < trained < least / 2:
            few.append(f"{name} has {trained} among the rows that train")
    return [
        *few_obstacles(few, least),
        *_term_obstacles(settings, dataset, train.x[fitted], policy),
        *_step_obstacles(settings, len(train)),
    ]


def every_row(settings: Settings, dataset: Dataset, site: str) -> Rows:
    """Each once, and those that train first."""
    train = dataset.train(site)
    return train if settings.trains_on_all_rows else pool([train, dataset.test(site)])


def training_counts(settings: Settings, dataset: Dataset, site: str) -> dict[str, int]:
    """The rows that go into the sums, in each class and level."""
    groups = _groups(settings, dataset.schema, dataset.train(site))
    return {name: int(members.sum()) for name, members in groups}


def _groups(settings: Settings, schema: Schema, rows: Rows) -> list[tuple[str, Array]]:
    groups = [(f"the class '{name}'", rows.y == k) for k, name in enumerate(schema.classes)]
    if not schema.classes:
        groups += _of_outcome(rows.y)
    if schema.roles:
        groups += _levels(schema, rows.x)
    if schema.roles and settings.strategy in ("optimum", "newton"):  # whose sums single them out
        groups += _gaps(schema, rows.x)
    return groups


def _of_outcome(y: Array) -> list[tuple[str, Array]]:
    """A sum weighs each row by its event or its number, so a few that stand out would show."""
    groups = [("the file", np.ones(len(y), bool))]
    if y.ndim == 2:
        return [*groups, ("the event", y[:, 1] > 0)]
    values, counts = np.unique(y, return_counts=True)
    usual = values[counts.argmax()] if len(y) else 0
    is_usual = 2 * counts.max(initial=0) > len(y)
    return [*groups, *[(f"an outcome other than {usual:g}", y != usual)] * bool(is_usual)]


def few_obstacles(few: list[str], least: int) -> list[str]:
    more = f", and {len(few) - _MOST_NAMED:,} more have as few" if len(few) > _MOST_NAMED else ""
    sentence = (
        f"Without noise, a class or level of fewer than {least} persons would show them, and here "
        f"{', '.join(few[:_MOST_NAMED])}{more}. Ask for a study with privacy.epsilon, or recode "
        "such a level into another. data.fill gives a number to empty cells."
    )
    return [sentence] if few else []


def _levels(schema: Schema, x: Array) -> Iterator[tuple[str, Array]]:
    """A column of two numbers has levels too."""
    for place, (name, role) in enumerate(zip(schema.columns or (), schema.roles, strict=True)):
        values = x[:, place]
        if role == "number":
            marked = schema.roles[place + 1 : place + 2] == ("gap",)
            known = x[:, place + 1] == 0 if marked else np.ones(len(x), bool)
            if len(kinds := np.unique(values[known])) <= 2:
                yield from ((f"the level '{name} = {k:g}'", known & (values == k)) for k in kinds)
        elif role != "gap":
            yield f"the level '{name}'", values == 1


def _gaps(schema: Schema, x: Array) -> Iterator[tuple[str, Array]]:
    for place, (name, role) in enumerate(zip(schema.columns or (), schema.roles, strict=True)):
        if role == "gap":
            yield f"the level '{name}'", x[:, place] == 1
        elif role == "first category":  # an empty cell sets none of the column's flags
            others = len([*takewhile("category".__eq__, schema.roles[place + 1 :])])
            empty = x[:, place : place + 1 + others].sum(axis=1) == 0
            yield f"the level '{name.rpartition(' = ')[0]} is empty'", empty


def _step_obstacles(settings: Settings, rows: int) -> list[str]:
    """The other limits count on each sum's being over all of the rows that train."""
    model = settings.model
    if not (isinstance(model, GradientSettings) and model.steps):
        return []
    if (read := model.steps * model.batch_size) >= rows:
        return []
    return [
        f"Without noise, an update must rest on all {rows:,} rows that train here, or it could "
        f"show a few of them, and model.steps reads only {read:,}. Ask for a study with "
        "model.epochs, or with privacy.epsilon."
    ]


def _term_obstacles(settings: Settings, dataset: Dataset, x: Array, policy: Policy) -> list[str]:
    is_regression = settings.model.name in ("logistic", "linear")
    if not is_regression or not dataset.schema.roles or not x.shape[0]:
        return []
    # The intercept stands for each column's first category.
    varying = np.count_nonzero(
        np.ptp(x, axis=0)[np.array(dataset.schema.roles) != "first category"]
    )
    if (terms := 1 + varying) * policy.rows_per_term <= len(x):
        return []
    return [
        f"Without noise, a regression needs {policy.rows_per_term:g} rows for each term, or it "
        f"would show them. This one has {terms:,} terms, and {len(x):,} rows train here. Ask for a "
        "study with fewer columns, or with privacy.epsilon."
    ]

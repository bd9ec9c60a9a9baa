"""A study of `[[analyses]]`: what it states, and the defaults that follow from its formulas."""

import re
from typing import Annotated, cast

from pydantic import Field

from flclassificationdata.errors import InputError
from flclassificationdata.features.columns import entries_for
from flclassificationdata.names import check_once, header_key
from flclassificationdata.settings import Section
from flclassificationdata.storage.windows import no_device
from flsuite.classifier import ANALYSES, Family
from flsuite.outcomes.tables import Models
from flsuite.resolve.traits import AUDIT, PRIVACY, key
from flsuite.settings import CPU_ONLY, ModelSettings, Settings, Trait

_PRIVATE = ("describe", "linear", "logistic")
_MOST_ANALYSES = 100
_NAME = re.compile(r"\w([\w .+()=-]{0,58}[\w)])?")  # which is a file's too
_STUDY = Trait("[[analyses]]", lambda s: True)
_ALL_ROWS = "an analysis is of all rows, and predicts nothing"
_FOR_MODELS = (
    *("rounds", "strategy", "evaluate_every", "metric", "quorum", "faults.dropout"),
    *(f"data.{name}" for name in ("test_fraction", "split", "holdout", "exclude", "label")),
)


class AnalysisSettings(Section):
    """One `[[analyses]]` table."""

    name: str
    """Names the analysis and its files."""
    model: Models
    """The kind of analysis."""
    formula: str
    """A formula, as in R."""
    times: list[Annotated[float, Field(ge=0)]] | None = Field(None, min_length=1, max_length=100)
    """The time grid of `kaplan-meier`. Default: round steps."""


def _under_noise(settings: Settings) -> str | None:
    exact = (own for own in analyses_of(settings) if own.model not in _PRIVATE)
    return next((f"'{own.name}' is {own.model}" for own in exact), None)


class AnalysesSettings(ModelSettings):
    rules = (
        _STUDY.needs(key("mode", "federated"), "its result is that of the pooled rows already"),
        _STUDY.excludes(key("data.name"), "a formula names the columns of your own table"),
        _STUDY.excludes(key("data.clients"), "made-up sites would change a fit by site"),
        *(
            _STUDY.excludes(trait, _ALL_ROWS)
            for trait in (
                *(AUDIT, Trait("data.fraction", lambda s: s.data.fraction < 1)),
                *map(key, ("final_fit", "leave_site_out", "data.folds", "data.validation")),
                *map(key, ("data.test_since", "data.duration", "data.text")),
            )
        ),
        _STUDY.excludes(
            key("data.relabel"), "it has no label", "Write a comparison, as in `grade > 0 ~ arm`"
        ),
        PRIVACY.excludes(
            Trait("an analysis of counts or survival", _under_noise),
            f"intervals that count the noise exist for {', '.join(_PRIVATE)}",
            "Put it into a study without privacy.epsilon",
        ),
    )

    analyses: list[AnalysisSettings] = Field(min_length=1, max_length=_MOST_ANALYSES)

    def has_analysis(self, settings: Settings) -> bool:
        return True

    def cannot_go_on(self, settings: Settings) -> str | None:
        return "an analysis is of all of its rows at once"

    def unused_keys(self, settings: Settings) -> dict[str, str]:
        return CPU_ONLY | dict.fromkeys(_FOR_MODELS, _ALL_ROWS)


def analyses_of(settings: Settings) -> list[AnalysisSettings]:
    return cast(AnalysesSettings, settings.model).analyses


def site_keys(settings: Settings) -> set[str]:
    """The names under which a formula knows the site."""
    return {"site", header_key(settings.data.site or "site")}


def named_in_formulas(settings: Settings, kind: str) -> dict[str, str]:
    """By `header_key`, as `Formula.named`. The site is none of them."""
    from flsuite.analyses.formula import parsed

    found: dict[str, str] = {}
    for own in analyses_of(settings):
        try:
            names = parsed(own.formula, own.model).named(kind)
        except InputError as error:
            raise InputError(f"analysis {own.name!r}: {error}") from None
        found = {header_key(name): name for name in names} | found
    return {key: found[key] for key in sorted(found.keys() - site_keys(settings))}


def _adjust(settings: Settings) -> Settings:
    """The formulas say which columns are read, and which of their numbers are categories."""
    _check_each(analyses_of(settings))
    data = settings.data
    if not (columns := named_in_formulas(settings, "column")):
        raise InputError("no formula names a column")
    factors = named_in_formulas(settings, "factor")
    categories = data.categories or []
    if data.label and data.classes and not entries_for(categories, [data.label]):
        categories = [*categories, *(f"{data.label}={name}" for name in data.classes)]
    undeclared = {key: name for key, name in factors.items() if not entries_for(categories, [name])}
    if data.remote and undeclared:
        name = min(undeclared.values())
        raise InputError(
            f"a formula takes '{name}' as categories, and the server sees no rows: list them, as "
            f'in data.categories = ["{name}=FIRST", "{name}=SECOND"]'
        )
    names = list(columns.values())
    retyped = [name for name in data.categorical or [] if header_key(name) in columns]
    wrapped = [name for key, name in undeclared.items() if key not in map(header_key, retyped)]
    changes = {
        **{"outcome": "none", "columns": names, "label": None, "classes": None, "exclude": None},
        "categorical": retyped or None,
        "factors": wrapped or None,
        "categories": categories or None,
    }
    if data.remote:  # where each entry must be for a column that is read
        read = [*names, *filter(None, [data.person])]
        _check_known(settings, [*read, *(data.columns or []), *filter(None, [data.label])])
        entries = {"fill": data.fill, "ranges": data.ranges, "missing": data.missing}
        entries["categories"] = categories
        changes |= {name: entries_for(own, read) or None for name, own in entries.items()}
    return settings.changed("data", **changes)


def _check_known(settings: Settings, names: list[str]) -> None:
    for name in ("categories", "fill", "ranges", "missing"):
        entries = getattr(settings.data, name) or []
        for entry in sorted(set(entries) - set(entries_for(entries, names))):
            raise InputError(f"data.{name}: '{entry}' is for no column that a formula names")


def _check_each(analyses: list[AnalysisSettings]) -> None:
    check_once("[[analyses]]", [own.name for own in analyses])
    for own in analyses:
        if not _NAME.fullmatch(own.name) or no_device(own.name) != own.name:
            raise InputError(
                f"{own.name!r} cannot name an analysis and its file: use up to 60 letters, digits, "
                "spaces and dashes"
            )
        if own.times and own.model != "kaplan-meier":
            raise InputError(f"analysis {own.name!r}: only kaplan-meier has times")


FAMILY = Family(
    options=AnalysesSettings,
    classifier="flsuite.analyses.plan:Analyses",
    strategies=(ANALYSES,),
    rounds=1,
    reads=("table",),
    features=("",),
    mechanisms={"record": {}},
    outcomes=("none",),
    adjust=_adjust,
)

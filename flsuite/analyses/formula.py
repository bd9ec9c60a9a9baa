"""A formula as in R, as data. formulaic expands its operators, and evaluates nothing."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from flclassificationdata.errors import InputError
from flsuite.analyses.expressions import Expression, Names, as_factor, as_python

MOST_TERMS = 1000  # an answer holds half their square
_MOST_LETTERS, _HIGHEST_POWER = 20_000, 20
_SURVIVAL = ("cox", "kaplan-meier")
_GROUPS = re.compile(r"\|([^|()]*(?:\([^()]*\))?)$")


@dataclass(frozen=True)
class Formula:
    outcome: tuple[Expression, ...]  # none for `describe`, and for survival the time and the event
    terms: tuple[tuple[Expression, ...], ...]  # main effects first
    intercept: bool
    offsets: tuple[Expression, ...] = ()
    strata: tuple[Expression, ...] = ()
    by: Expression | None = None  # the groups of `describe` or `kaplan-meier`

    @property
    def factors(self) -> list[Expression]:
        return list(dict.fromkeys(own for term in self.terms for own in term))

    def walk(self) -> Iterator[Expression]:
        whole = (*self.outcome, *self.factors, *self.offsets, *self.strata, self.by)
        for own in filter(None, whole):
            yield from own.walk()

    def named(self, kind: str) -> list[str]:
        """The columns that it reads, or with "factor" those that it takes as categories."""
        return [own.label for own in self.walk() if own.kind == kind]


@lru_cache(maxsize=256)
def parsed(text: str, model: str) -> Formula:
    from formulaic.errors import FormulaicError

    try:
        if len(text) > _MOST_LETTERS:
            raise InputError(f"it has over {_MOST_LETTERS:,} characters")
        return _checked(_parse(Names(text), model), model)
    except InputError as error:
        fault = str(error)
    except (FormulaicError, SyntaxError, ValueError, TypeError, KeyError, AttributeError):
        fault = "an operator or a bracket is missing or out of place"
        fault += ". A comparison as a term is written I(age > 65)" * bool(re.search("[<>=]", text))
    except (RecursionError, MemoryError):
        fault = "it is nested too deeply"
    raise InputError(f"the formula {text!r:.200} cannot be read: {fault}")


def _parse(names: Names, model: str) -> Formula:
    left, tilde, right = names.plain.partition("~")
    if not tilde or "~" in right:
        raise InputError("it needs one ~, as in `outcome ~ arm + age`")
    if model == "describe" and not left.strip() and (groups := _GROUPS.search(right)):
        left, right = groups[1], right[: groups.start()]
    if re.search(r"(?<!\w)\([^()]*\|", right):
        raise InputError("there are no random effects. Add `+ site`, or name data.person")
    expanded = _expanded(as_python(right))
    terms = [tuple(map(names.expression, term)) for term in expanded if term != ["1"]]
    inside = {
        kind: tuple(term[0].parts[0] for term in terms if [own.kind for own in term] == [kind])
        for kind in ("offset", "strata")
    }
    terms = [term for term in terms if len(term) > 1 or term[0].kind not in inside]
    outcome = [names.expression(left)] if left.strip() else []
    if (model in _SURVIVAL) != ([own.kind for own in outcome] == ["Surv"]):
        raise InputError(
            f"{model} begins with Surv(TIME, EVENT)"
            if model in _SURVIVAL
            else f"Surv() is for {' and '.join(_SURVIVAL)}"
        )
    return Formula(
        outcome[0].parts if model in _SURVIVAL else tuple(outcome),
        tuple(sorted(terms, key=len)),
        intercept=["1"] in expanded,
        offsets=inside["offset"],
        strata=tuple(map(_grouping, inside["strata"])),
    )


def _expanded(right: str) -> list[list[str]]:
    from formulaic.parser import DefaultFormulaParser

    parser: Any = DefaultFormulaParser()
    if _most_terms(parser.get_ast(right)) > 10 * MOST_TERMS:
        raise InputError(f"it has more than {MOST_TERMS:,} terms")
    return [[factor.expr for factor in term.factors] for term in parser.get_terms(right).root]


def _most_terms(node: Any) -> float:
    """Before they are written out, which for a high power would never end."""
    if not hasattr(node, "operator"):
        return 1
    symbol, sizes = node.operator.symbol, list(map(_most_terms, node.args))
    if symbol == "**":
        if (power := int(node.args[1].token)) > _HIGHEST_POWER:
            raise InputError(f"^ crosses at most {_HIGHEST_POWER} terms. A power is I(x^{power})")
        return float(min(sizes[0], 1e6) ** power)
    return (0 if symbol == ":" else sum(sizes)) + (sizes[0] * sizes[-1] if symbol in "*:" else 0)


def _checked(formula: Formula, model: str) -> Formula:
    for own in formula.walk():
        if own.kind in ("offset", "strata", "Surv"):
            raise InputError(f"'{own.label}' must stand by itself")
    for own in (*formula.outcome, *formula.factors):
        if not any(part.kind == "column" for part in own.walk()):
            raise InputError(f"'{own.label}' is no column. Put a name like that between backticks")
    if formula.strata and model not in _SURVIVAL:
        raise InputError(f"strata() is for {' and '.join(_SURVIVAL)}. Add the column as a term")
    is_regression = model not in ("describe", "kaplan-meier")
    if not is_regression and (formula.offsets or any(term[1:] for term in formula.terms)):
        raise InputError(f"{model} takes no interaction and no offset")
    if model == "kaplan-meier":
        if formula.terms[1:]:
            raise InputError("kaplan-meier compares the groups of one column")
        return replace(formula, terms=(), by=next(map(_grouping, formula.factors), None))
    if not (formula.terms or (is_regression and formula.intercept and model != "cox")):
        raise InputError("it has no term after the ~")
    if model == "describe":
        return replace(formula, outcome=(), by=next(map(_grouping, formula.outcome), None))
    if not formula.outcome:
        raise InputError("it has no outcome before the ~")
    return formula


def _grouping(own: Expression) -> Expression:
    return as_factor(own) if own.kind == "column" else own

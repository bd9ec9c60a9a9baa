"""A formula is data, and a study of analyses says what is wrong with it."""

import builtins
from pathlib import Path

import numpy as np
import pytest
from trials import summed, trial

from flclassificationdata.errors import InputError
from flsuite.analyses.formula import parsed
from flsuite.experiments.study import expand
from flsuite.flower.config import from_run_config, to_run_config


def terms(formula, model="linear"):
    return [":".join(own.label for own in term) for term in parsed(formula, model).terms]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("y ~ a * b + c", ["a", "b", "c", "a:b"]),
        ("y~(a+b+c)^2 - a:c", ["a", "b", "c", "a:b", "b:c"]),
        ("y ~ a / b", ["a", "a:b"]),
        ("y ~ log(`a b`) + log(`a.b`) + `a`:`a ~ b`", ["log(a b)", "log(a.b)", "a:a ~ b"]),
        (
            "y ~ I(a + b^2) + größe + lambda + v0 + 1st",
            ["I(a + b^2)", "größe", "lambda", "v0", "1st"],
        ),
        ("y ~\n  a +\n  offset(log(t))", ["a"]),
        ("y ~ I(a >= 1e2 & b == 'x|y')", ['I(a >= 100.0 & b == "x|y")']),
    ],
)
def test_the_terms_are_those_of_r(formula, expected):
    assert terms(formula) == expected


def test_arithmetic_has_the_precedence_of_r():
    frame = trial().assign(own=lambda f: -(f.years**2) + f.age / 2 * 3)
    frame["both"] = 1 * ((frame.years > 2) & (frame.arm == "drug") | (frame.falls == 0))
    written = "I(-years^2 + age / 2 * 3) + I(years > 2 & arm == 'drug' | falls == 0)"
    fits = [summed(frame, "linear", f"weight ~ {right}")[0] for right in (written, "own + both")]
    np.testing.assert_allclose(*([term.estimate for term in fit.terms] for fit in fits))


@pytest.mark.parametrize(
    "call",
    [
        "__import__('pathlib').Path('{}').touch()",
        "open('{}', 'w')",
        "log(open('{}', 'w'))",
        "I((open)('{}', 'w'))",
        "I(`open`('{}', 'w'))",
        "{{open('{}', 'w')}}",
        "I([open('{}', 'w') for a in b])",
        "factor(a, ref = open('{}', 'w'))",
        "I(log(a).__class__('{}'))",
        "I(ｏｐｅｎ('{}', 'w'))",
    ],
)
@pytest.mark.parametrize("place", ["y ~ {}", "{} ~ a"])
def test_a_formula_that_calls_anything_else_is_refused_and_nothing_runs(tmp_path, call, place):
    with pytest.raises(InputError, match="cannot be read"):
        parsed(place.format(call.format(tmp_path / "made")), "linear")
    assert not list(tmp_path.iterdir())


def test_no_part_of_a_sound_formula_is_evaluated_either(monkeypatch):
    summed(trial(), "linear", "weight ~ age")  # whatever is imported on the way may call these
    with monkeypatch.context() as patch:
        for name in ("eval", "exec"):
            patch.setattr(builtins, name, None)
        fit = summed(trial(), "linear", "log(weight) ~ I(age^2) * factor(arm)")[0]
    assert len(fit.terms) == 4


@pytest.mark.parametrize("seed", range(5))
def test_any_text_is_a_formula_or_a_clear_refusal(seed):
    rng, sound = np.random.default_rng(seed), 0
    pieces = [
        *"ab~+-*:/^()|,=<&!.01`' ",
        "log(",
        "I(",
        "factor(",
        "Surv(",
        "offset(",
        "ref=",
        "a+b",
    ]
    for _ in range(400):
        text = rng.choice(["y ~ ", ""]) + "".join(rng.choice(pieces, rng.integers(1, 7)))
        try:
            sound += bool(parsed(text, rng.choice(["linear", "describe", "cox"])))
        except InputError:
            continue
    assert sound


@pytest.mark.parametrize(
    ("model", "formula", "message"),
    [
        ("linear", "y ~ a +", "an operator or a bracket"),
        ("linear", "y a", "needs one ~"),
        ("linear", "~ a", "no outcome"),
        ("linear", "y ~ .", "name each column"),
        ("linear", "y ~ a + (1 | site)", "no random effects"),
        ("linear", "y ~ poly(a, 2)", "'poly' is none of its functions: log"),
        ("linear", "y ~ a:offset(b)", "must stand by itself"),
        ("linear", "y ~ a + strata(b)", "strata"),
        ("linear", "y ~ 2:a", "'2' is no column"),
        ("linear", "y ~ (" + "+".join("abcdefghijklmnop") + ")^16", "more than 1,000 terms"),
        ("linear", "y ~ " + "*".join(f"a{k}" for k in range(40)), "more than 1,000 terms"),
        ("linear", "y ~ I(" + "-" * 5000 + "a)", "nested too deeply"),
        ("linear", "y ~ a^999999999", "A power is I"),
        ("logistic", "y = 'a' ~ b", "y == VALUE"),
        ("logistic", "Surv(t, e) ~ a", "is for cox"),
        ("cox", "t ~ a", r"begins with Surv\(TIME, EVENT\)"),
        ("cox", "Surv(start, stop, e) ~ a", "a time and an event"),
        ("kaplan-meier", "Surv(t, e) ~ a + b", "one column"),
        ("describe", "~ a * b", "no interaction"),
    ],
    ids=lambda text: text[:30],
)
def test_a_formula_that_cannot_be_fitted_says_why(model, formula, message):
    with pytest.raises(InputError, match=message):
        parsed(formula, model)


def study(**keys):
    first = {"name": "main", "model": "linear", "formula": 'y ~ `a "b"` + I(arm == "it\'s")'}
    real = {"engine": "deployment", "superlink": {"address": "127.0.0.1:1", "insecure": True}}
    data = {"remote": "table", "sites": ["a", "b"], "categories": ["arm=it's", "arm=other"]}
    return real | {"data": data, "analyses": [first | keys.pop("analysis", {})]} | keys


def test_a_study_reaches_the_sites_as_it_was_written_and_has_masks():
    (run,) = expand(study(), {}, Path())
    sent = from_run_config(to_run_config(run.settings, Path()), "logistic", own_data=True)
    assert sent.model_dump() == run.settings.model_dump()
    assert (sent.secagg, sent.data.columns) == ("pairwise", ['a "b"', "arm", "y"])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"analyses": {"name": "a"}}, "double brackets"),
        ({"analyses": ["a"]}, "double brackets"),
        ({"analyses": [{"name": "a", "model": "cox"}]}, "'a', formula is missing"),
        ({"analysis": {"formla": "y ~ a"}}, "formla is no key"),
        ({"analysis": {"model": "glm"}}, "'describe'"),
        ({"analysis": {"name": "../a"}}, "cannot name an analysis"),
        ({"analysis": {"times": [1]}}, "only kaplan-meier"),
        ({"analysis": {"formula": "y ~ arm + factor(dose)"}}, 'data.categories = ."dose=FIRST'),
        ({"analysis": {"formula": "y ~ a"}}, "'arm=it's' is for no column that a formula names"),
        ({"model": {"name": "logistic"}}, "in place of arms and a model"),
        ({"seeds": [0, 1]}, "one answer"),
        ({"final_fit": True}, "predicts nothing"),
        ({"privacy": {"noise": "shared"}}, "no effect without privacy.epsilon"),
        ({"privacy": {"epsilon": 1.0}, "analysis": {"model": "poisson"}}, "'main' is poisson"),
    ],
    ids=str,
)
def test_a_study_that_cannot_run_says_why(keys, message):
    with pytest.raises(InputError, match=message):
        expand(study(**keys), {}, Path())

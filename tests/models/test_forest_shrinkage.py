"""The forest's own choice of depth and shrinkage."""

import numpy as np
import pytest
from runs import plan_of

from fl_forest.bootstrap import Bootstrap
from fl_forest.shrinkage import STRENGTHS
from flclassificationdata.rows import Rows, Schema
from flsuite.classifier import Total

FOREST = {"data": {"name": "digits"}, "model": {"name": "forest", "trees": 20}}


def schema(classes=2):
    return Schema(tuple(map(str, range(classes))), "dense", 4, low=(-3.0,) * 4, high=(3.0,) * 4)


def made_up(count, noise, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, 4)).astype(np.float32)
    return Rows(x, (x[:, 0] + x[:, 1] + rng.normal(0, noise, count) > 0).astype(int))


def grow(rows, **model):
    """The forest, its model, and the last question with its answer."""
    plan, rng = plan_of(FOREST, schema(), model={"depth": 9} | model), np.random.default_rng(0)
    state = plan.classifier.start(rng)
    for number, step in plan.steps.items():
        question = step.question(state, number)
        answer = step.answer(question, rows, rng).arrays
        sums = {name: array.astype(float) for name, array in answer.items()}
        state = step.update(state, question, Total.of(sums, step.layout(question), 1))
    return plan.classifier, state.model, question.arrays, answer


def test_no_person_is_out_of_a_bag_that_has_their_other_visits():
    """Their labels are random, so only a forest that is judged on those visits grows deep."""
    rng, first = np.random.default_rng(0), made_up(150, noise=100)
    x = np.tile(first.x, (5, 1)) + rng.normal(0, 1e-3, (750, 4)).astype(np.float32)
    persons, sure = np.tile(rng.integers(1, 2**63, 150, np.uint64), 5), []
    for own in (persons, None):
        forest, model, *_ = grow(Rows(x, np.tile(first.y, 5), own))
        sure.append(np.exp(forest.predict(model, first.x)).max(axis=1).mean())
    assert sure[0] < 0.65 < 0.75 < sure[1]


def vote(model, node, row, strength):
    """Equation 1 of the paper."""
    value = model["value"][node].astype(float)
    while model["jump"][node]:
        child = (
            node + model["jump"][node] + (row[model["feature"][node]] > model["threshold"][node])
        )
        value += (model["value"][child] - model["value"][node]) / (
            1 + strength / model["rows"][node]
        )
        node = child
    return value


def test_the_errors_are_those_of_the_trees_that_did_not_draw_a_row():
    rows = made_up(60, noise=1)
    forest, model, asked, answer = grow(rows, trees=5)
    unseen = Bootstrap(0, 5, rows.x).draws(slice(5)).T == 0
    assert not unseen.any(axis=1).all()  # a row that every tree drew has no say
    expected = [
        sum(
            (
                (np.mean([vote(asked, t, x, s) for t in np.flatnonzero(own)], 0) - np.eye(2)[y])
                ** 2
            ).sum()
            for x, y, own in zip(rows.x, rows.y, unseen, strict=True)
            if own.any()
        )
        for s in STRENGTHS
    ]
    np.testing.assert_allclose(answer["errors"] / 1024, expected, atol=0.02)
    best = STRENGTHS[np.argmin(expected)]
    votes = [np.mean([vote(asked, tree, x, best) for tree in range(5)], 0) for x in rows.x]
    np.testing.assert_allclose(np.exp(forest.predict(model, rows.x)), votes, atol=1e-5)
    fixed = grow(rows, trees=5, shrinkage=best)[1]
    assert fixed.keys() == model.keys() == {"roots", "feature", "threshold", "jump", "value"}
    np.testing.assert_array_equal(fixed["value"], model["value"])


def test_noisy_labels_get_much_shrinkage_and_gain_by_it_and_clean_ones_get_little():
    assert STRENGTHS[grow(made_up(1000, noise=0))[3]["errors"].argmin()] <= 4
    rows, new = made_up(1000, noise=3), made_up(3000, noise=3, seed=1)
    shrunk, plain = grow(rows), grow(rows, shrinkage=0)
    assert STRENGTHS[shrunk[3]["errors"].argmin()] >= 64
    ours, theirs = (
        np.mean((np.exp(forest.predict(model, new.x)[:, 1]) - new.y) ** 2)
        for forest, model, *_ in (shrunk, plain)
    )
    assert ours < theirs - 0.005


@pytest.mark.parametrize(
    ("classes", "changes", "depth", "rounds"),
    [
        (2, {}, 16, 17),
        (26, {}, 31, 32),
        (500, {"model": {"bootstrap": False}}, 32, 32),
        (26, {"model": {"depth": 5, "shrinkage": 8}}, 5, 5),
        (26, {"model": {"depth": 16, "shrinkage": 0}}, 16, 16),
        (26, {"strategy": "merge"}, 16, 1),
        (26, {"privacy": {"epsilon": 1.0}}, 8, 1),
    ],
)
def test_depth_follows_the_classes_only_in_a_jointly_grown_forest(classes, changes, depth, rounds):
    forest = plan_of(FOREST, schema(classes), **changes).classifier
    assert (forest.depth, forest.rounds) == (depth, rounds)

"""Boosting, against slow and obvious versions and against scikit-learn."""

import csv
from itertools import combinations

import numpy as np
import pytest
from runs import assert_same_model, parameters, plan_of, run, settings_of
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

import flsuite
from fl_boosting import BoostingSettings
from fl_boosting.columns import BinnedColumns
from fl_boosting.splits import best_splits
from flclassificationdata.errors import InputError, RefusalError
from flclassificationdata.rows import Rows, Schema
from flsuite.classifier import Question, Total
from flsuite.protocol.checks import add_up

BOOSTING = {
    "data": {"name": "breast-cancer", "partition": "dirichlet", "clients": 3},
    "model": {"name": "boosting", "depth": 3, "batch": 4},
}
ROLES = ("number", "number", "gap", "first category", *["category"] * 4)
PRIVATE = {"epsilon": 1.0}


def schema_of(classes):
    return Schema(tuple("abcd"[:classes]), "dense", len(ROLES), roles=ROLES)


def made_up(count, classes=2, seed=0):
    """The rows, and the same as three columns: a number, one with gaps, and a category."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, count))
    gap, category = rng.random(count) < 0.2, rng.integers(5, size=count)
    score = np.where(gap, 2, a * b) + np.array([1, -1, 0, 1, -1])[category]
    y = np.digitize(score + rng.logistic(0, 0.5, count), np.linspace(-2, 2, classes + 1)[1:-1])
    x = np.column_stack([a, np.where(gap, 0, b), gap, np.eye(5)[category]]).astype(np.float32)
    return Rows(x, y), np.column_stack([a, np.where(gap, np.nan, b), category])


def grow(sites, classes=2, forgetful=False, **model):
    """The classifier, its model and its rounds. Forgetful sites start each round afresh."""
    plan, rng = plan_of(BOOSTING, schema_of(classes), model=model), np.random.default_rng(0)
    state, rounds = plan.classifier.start(rng), 0
    for number, step in plan.steps.items():
        if plan.classifier.finished(state):
            break
        if forgetful:
            step = plan_of(BOOSTING, schema_of(classes), model=model).steps[number]
        question, rounds = step.question(state, number), number
        layout = step.layout(question)
        sums = add_up([step.answer(question, rows, rng).arrays for rows in sites], layout)
        state = step.update(state, question, Total.of(sums, layout, len(sites)))
    return plan.classifier, state.model, rounds


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 4])
def test_it_scores_as_scikit_learn_on_gaps_and_categories(classes):
    (train, plain), (test, plain_test) = made_up(3000, classes), made_up(3000, classes, seed=1)
    boosting, model, _ = grow([train], classes, depth=6, batch=8)
    theirs = HistGradientBoostingClassifier(
        max_iter=30, learning_rate=0.2, max_leaf_nodes=15, categorical_features=[2]
    ).fit(plain, train.y)
    ours, reference = (
        roc_auc_score(np.eye(classes)[test.y], chances)
        for chances in (np.exp(boosting.predict(model, test.x)), theirs.predict_proba(plain_test))
    )
    assert ours > reference - 0.01 > 0.8


@pytest.mark.parametrize("classes", [2, 3])
def test_neither_who_holds_a_row_nor_a_restarted_site_changes_a_bit(classes):
    rows, _ = made_up(400, classes)
    by_class = [rows.take(np.flatnonzero(rows.y == label)) for label in range(classes)]
    pooled = grow([rows], classes, trees=16)[1]
    for other in (grow(by_class, classes, trees=16), grow([rows], classes, True, trees=16)):
        assert all(np.array_equal(pooled[name], other[1][name]) for name in pooled)


@pytest.mark.parametrize("seed", range(10))
def test_a_split_is_the_best_of_all_cuts_and_sides_for_the_gaps(seed):
    rng, columns = np.random.default_rng(seed), BinnedColumns(schema_of(2), 5)
    # With equal Hessians, the order by effect holds the best of all subsets of the categories.
    hessians, gradients = np.full((3, 6), 50.0), rng.normal(0, 9, (3, 6))
    hessians[0], gradients[0, 5] = [60] * 5 + [0], 0
    gradients[:, 0] -= gradients.sum(axis=1)
    ordered = [tuple(range(cut)) for cut in range(6)]
    subsets = [left for size in range(1, 6) for left in combinations(range(6), size)]
    lefts = {0: ordered[1:], 1: ordered[1:] + [(*left, 5) for left in ordered], 2: subsets}

    def gain(column, left):
        sides = np.isin(range(6), left), ~np.isin(range(6), left)
        return sum(gradients[column, s].sum() ** 2 / (hessians[column, s].sum() + 1) for s in sides)

    sums = np.stack([gradients, hessians])[:, None, None]
    for drawn in ([0], [0, 1], [0, 1, 2]):
        split = best_splits(
            sums[..., drawn, :], np.array([drawn]), columns, BoostingSettings(name="boosting", l2=1)
        )
        best = max(gain(column, left) for column in drawn for left in lefts[column])
        assert gain(split.column[0], np.flatnonzero(~split.right[0])) == pytest.approx(best)


def test_a_stump_takes_one_newton_step_from_the_prior():
    rows, _ = made_up(500)
    keys = {"trees": 1, "depth": 1, "learning_rate": 1.0, "column_share": 1.0, "l2": 3.0}
    boosting, model, rounds = grow([rows], **keys)
    margins, chance = np.diff(boosting.predict(model, rows.x))[:, 0], (rows.y.sum() + 0.5) / 501
    assert (rounds, len(set(margins.round(9)))) == (1, 2)
    for leaf in (margins > margins.mean(), margins < margins.mean()):
        step = np.sum(rows.y[leaf] - chance) / (leaf.sum() * chance * (1 - chance) + 3)
        assert margins[leaf] == pytest.approx(np.log(chance / (1 - chance)) + step, abs=1e-4)


def test_it_stops_early_on_labels_that_are_noise():
    rows, _ = made_up(2000)
    noise = Rows(rows.x, np.random.default_rng(0).permutation(rows.y))
    _, stopped, rounds = grow([noise], trees=40)
    assert len(stopped["value"]) <= 8
    assert rounds <= 10
    _, whole, rounds = grow([noise], trees=40, validation=0.0)
    assert (len(whole["value"]), rounds) == (40, 30)


def test_it_stops_early_though_each_person_repeats_a_random_label():
    rng, (first, _) = np.random.default_rng(0), made_up(300)
    x = np.tile(first.x, (5, 1))
    x[:, 0] += rng.normal(0, 1e-3, len(x))
    y, persons = np.tile(rng.integers(2, size=300), 5), rng.integers(1, 2**63, 300, np.uint64)
    together, apart = (grow([Rows(x, y, own)])[1] for own in (np.tile(persons, 5), None))
    assert len(together["value"]) <= 16 < 64 <= len(apart["value"])


@pytest.mark.slow
def test_masked_and_central_runs_give_the_same_model(tmp_path):
    small = {"trees": 8, "depth": 2, "bins": 7}
    record, federated = run(tmp_path, BOOSTING, model=small)
    assert record.scores.auc > 0.97
    for changes in ({"mode": "central"}, {"secagg": True}, {"secagg": "pairwise"}):
        assert_same_model(federated, run(tmp_path, BOOSTING, model=small, **changes)[1])


def test_it_grows_on_though_sites_miss_rounds(tmp_path):
    record, _ = run(tmp_path, BOOSTING, faults={"dropout": 0.2}, quorum=1, model={"trees": 12})
    assert record.absences
    assert record.scores.auc > 0.95


@pytest.mark.parametrize("privacy", [{}, {"epsilon": 50.0, "repeatable": True}])
def test_a_table_of_categories_alone_with_more_than_the_bins(tmp_path, privacy):
    wards = [f"ward-{letter}" for letter in "abcdefg"]
    with (tmp_path / "t.csv").open("w", newline="") as file:
        rows = [(ward, "f", "ill" if ward[-1] in "bcg" else "well") for ward in wards] * 40
        csv.writer(file).writerows([("ward", "sex", "label"), *rows])
    data = {"path": str(tmp_path / "t.csv"), "label": "label", "clients": 2, "split": "random"}
    model = {"name": "boosting", "bins": 4, "depth": 3, "trees": 16, "column_share": 1.0}
    _, folder = run(tmp_path, {"data": data}, model=model, privacy=privacy)
    assert parameters(folder)["edges"].shape == (0, 3)
    guesses = flsuite.predict(folder, tmp_path / "t.csv")
    assert [guess["label"] for guess in guesses] == [label for *_, label in rows]


def private_question(classes, rng):
    plan = plan_of(BOOSTING, schema_of(classes), privacy=PRIVATE, model={"batch": 5})
    boosting, ends = plan.classifier, {"low": np.full(8, -2.0), "high": np.full(8, 2.0)}
    state = boosting.start(rng)
    state.model.update(ends)
    first = boosting.question(state, 1)
    layout = boosting.layout(first)
    sums = {name: rng.normal(0, 9, part.shape) for name, part in layout.items()}
    return boosting, boosting.question(boosting.update(state, first, Total.of(sums, layout, 1)), 2)


@pytest.mark.parametrize("classes", [2, 3, 4])
def test_one_row_nearly_reaches_the_sensitivity_and_never_passes_it(classes):
    rng, (rows, _) = np.random.default_rng(0), made_up(60, classes)
    boosting, honest = private_question(classes, rng)
    layout, reached = boosting.layout(honest), {"gradients": [], "hessians": [], "rows": []}
    for row in range(len(rows)):
        values = rng.normal(size=honest.arrays["value"].shape) * rng.choice([0, 0.3, 1, 9, 1e300])
        question = Question(2, honest.arrays | {"value": values})
        for name, array in boosting.answer(question, rows.take([row]), rng).arrays.items():
            reached[name].append(np.linalg.norm(array) / layout[name].sensitivity)
    assert all(0.9 < max(shares) <= 1 for shares in reached.values())


@pytest.mark.parametrize(
    "change",
    [
        {"column": lambda old: old + 3},
        {"prior": lambda old: np.zeros((9, 1))},
        {"edges": lambda old: old[:1]},
        dict.fromkeys(("column", "right", "value"), lambda old: old[:2]),
    ],
)
def test_trees_that_could_mix_up_rows_are_refused(change):
    rng = np.random.default_rng(0)
    boosting, honest = private_question(2, rng)
    arrays = honest.arrays | {name: alter(honest.arrays[name]) for name, alter in change.items()}
    with pytest.raises(RefusalError):
        boosting.answer(Question(2, arrays), made_up(9)[0], rng)


def test_the_number_of_rows_changes_no_other_rows_margin():
    """With 1,024 rows, 32 trees are added at once, and with one more row 31."""
    rng, (rows, _) = np.random.default_rng(0), made_up(1025)
    boosting, honest = private_question(2, rng)
    arrays = honest.arrays | boosting.blank(40)
    arrays["value"][30:33] = np.array([1e30, -1e30, 5])[:, None, None]
    question, fewer = Question(2, arrays), rows.take(np.arange(1024))
    whole, rest = (boosting.answer(question, some, rng).arrays for some in (rows, fewer))
    for name, part in boosting.layout(question).items():
        assert np.linalg.norm(whole[name] - rest[name]) <= part.sensitivity
    assert (boosting.predict(arrays, rows.x)[:-1] == boosting.predict(arrays, fewer.x)).all()


def test_a_private_arm_has_the_model_settings_of_its_twin():
    assert settings_of(BOOSTING, privacy=PRIVATE).model == settings_of(BOOSTING).model


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": {"trees": 5000, "depth": 10}}, "Lower model.depth or model.trees"),
        ({"data": {"name": "enron", "partition": "iid"}}, "mail"),
    ],
)
def test_what_it_cannot_do_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        settings_of(BOOSTING, **changes)

"""The forest's mathematics, against slow and obvious ways to the same results."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from runs import plan_of
from scipy import stats
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from fl_forest.bootstrap import MOST_DRAWS, Bootstrap
from flclassificationdata.errors import InputError, RefusalError
from flclassificationdata.rows import Rows, Schema
from flsuite.classifier import Question, State, Total
from flsuite.learning.bins import TOP, binned, edge_surveys
from flsuite.protocol.checks import add_up, fault_in

FOREST = {
    "data": {"name": "digits"},
    "model": {"name": "forest", "trees": 4, "depth": 4, "shrinkage": 0},
}
SCHEMA = Schema(("a", "b", "c"), "dense", 5, low=(-3.0,) * 5, high=(3.0,) * 5)
PRIVATE = {"epsilon": 1.0, "repeatable": True}


def made_up(count, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, 5)).astype(np.float32)
    return Rows(x, (x[:, :3] + rng.normal(0, 0.3, (count, 3))).argmax(axis=1))


def by_class(rows):
    return [rows.take(np.flatnonzero(rows.y == k)) for k in range(3)]


def ask(steps, state, sites, asked=None):
    """The state after the numbered steps. `asked` collects the questions."""
    rng = np.random.default_rng(0)
    for number, step in steps.items():
        question = step.question(state, number)
        layout = step.layout(question)
        answers = [step.answer(question, rows, rng).arrays for rows in sites]
        for answer in answers:
            assert (fault_in(answer, layout) or step.fault_in(answer)) is None
        state = step.update(state, question, Total.of(add_up(answers, layout), layout, len(sites)))
        if asked is not None and number >= 1:
            asked.append(question.arrays)
    return state


def grow(sites, asked=None, **changes):
    plan = plan_of(FOREST, SCHEMA, **changes)
    start = plan.classifier.start(np.random.default_rng(0))
    return plan.classifier, ask(plan.steps, start, sites, asked).model


def edges_of(column, bins):
    x = np.asarray(column, np.float32)[:, None]
    sites = [Rows(part, np.zeros(len(part), int)) for part in np.array_split(np.sort(x, 0), 3)]
    edges = ask(dict(enumerate(edge_surveys(1, bins), -3)), State({}), sites).memory["edges"]
    return edges[0], binned(x, edges)[:, 0]


def path(model, tree, row):
    nodes = [model["roots"][tree]]
    while model["jump"][node := nodes[-1]]:
        right = row[model["feature"][node]] > model["threshold"][node]
        nodes.append(node + model["jump"][node] + right)
    return nodes


def gini(y, weights):
    counts = np.bincount(y, weights, minlength=3)
    return counts.sum() * (1 - ((counts / counts.sum()) ** 2).sum())


@pytest.mark.parametrize(
    "shape",
    [
        lambda z: z,
        lambda z: z * 1e-20,
        lambda z: np.exp(8 * z),
        lambda z: 52.5 + z / 100,
        lambda z: np.r_[-1e30, 1025 + z[1:] / 10],
    ],
    ids=["normal", "tiny", "heavy tail", "offset", "outlier"],
)
def test_bins_hold_equal_shares_of_the_pooled_rows(shape):
    _, bins = edges_of(shape(np.random.default_rng(0).normal(size=8000)), 16)
    np.testing.assert_allclose(np.bincount(bins), [500] * 16, rtol=0.15)


def test_each_of_a_few_values_gets_a_bin_however_rare():
    edges, _ = edges_of([0] + [5, 6, 7] * 2 + [100] * 5000, 8)
    np.testing.assert_allclose(edges, [2.5, 5.5, 6.5, 53.5, TOP, TOP, TOP], atol=0.1)


def test_a_frequent_value_leaves_the_other_bins_to_the_rest():
    _, bins = edges_of(np.r_[np.zeros(9000), np.linspace(1, 2, 700)], 8)
    np.testing.assert_allclose(np.bincount(bins), [9000] + [100] * 7, atol=5)


@given(arrays(np.float32, st.integers(3, 40), elements=st.floats(-TOP, TOP, width=32)))
def test_edges_rise_and_leave_no_bin_empty(column):
    edges, bins = edges_of(column, 4)
    np.testing.assert_array_equal(bins, edges.searchsorted(column))
    assert np.bincount(bins, minlength=(edges < TOP).sum() + 1).all()


def test_draws_are_poisson_and_independent_even_on_a_lattice():
    x = np.indices((100, 100)).reshape(2, -1).T.astype(np.float32, order="C")
    draws = Bootstrap(0, 20, x).draws(slice(None))
    shares = np.bincount(draws.ravel()) / draws.size
    np.testing.assert_allclose(shares, stats.poisson.pmf(range(MOST_DRAWS + 1), 1), atol=0.007)
    assert draws[:, 0].any()  # the row of zeros
    assert np.abs(np.corrcoef(draws) - np.eye(20)).max() < 0.05
    assert abs(np.corrcoef(draws[:, 1:].ravel(), draws[:, :-1].ravel())[0, 1]) < 0.01


def test_a_persons_rows_and_equal_rows_share_their_draws():
    x, persons = made_up(400).x, np.arange(400, dtype=np.uint64) // 2
    x[1] = x[0]  # these two have no person
    draws = Bootstrap(0, 50, x, persons).draws(slice(None))
    np.testing.assert_array_equal(draws[:, ::2], draws[:, 1::2])
    assert np.mean(draws == 0) == pytest.approx(np.exp(-1), abs=0.02)


def test_every_node_is_what_a_slow_search_of_its_own_rows_gives():
    rows, asked = made_up(300), []
    _, model = grow(by_class(rows), asked, model={"bins": 8})
    draws = Bootstrap(0, 4, rows.x).draws(slice(None))
    edges = asked[0]["edges"]
    offered = {n: c for q in asked for n, c in zip(q["open"], q["candidates"], strict=True)}

    def check(node, weights, level):
        counts = np.bincount(rows.y, weights, minlength=3)
        np.testing.assert_allclose(model["value"][node], counts / counts.sum(), rtol=1e-6)

        def cost(feature, threshold):
            sides = [weights * ((rows.x[:, feature] > threshold) == side) for side in (0, 1)]
            return sum(gini(rows.y, w) for w in sides) if all(map(np.any, sides)) else np.inf

        if level == 4 or np.count_nonzero(counts) == 1:
            assert model["jump"][node] == 0
            return 1
        best = min(cost(f, edge) for f in offered[node] for edge in edges[f])
        if not model["jump"][node]:
            assert best == np.inf
            return 1
        feature, threshold = model["feature"][node], model["threshold"][node]
        assert cost(feature, threshold) == pytest.approx(best)
        right, left = rows.x[:, feature] > threshold, node + model["jump"][node]
        return 1 + sum(check(left + s, weights * (right == s), level + 1) for s in (0, 1))

    checked = sum(check(root, weights, 0) for root, weights in enumerate(draws))
    assert checked == len(model["jump"]) > 80


@pytest.mark.parametrize("changes", [{}, {"strategy": "merge"}, {"privacy": PRIVATE}])
def test_prediction_is_the_mean_vote_of_the_leaves(changes):
    forest, model = grow([made_up(400)], model={"depth": 9}, **changes)
    x = np.r_[made_up(50, 1).x, [[1e300] * 5, [-1e300] * 5]]
    votes = [model["value"][[path(model, tree, row)[-1] for tree in range(4)]] for row in x]
    np.testing.assert_allclose(np.exp(forest.predict(model, x)), np.mean(votes, axis=1), atol=1e-6)
    assert forest.predict(model, x[:0]).shape == (0, 3)


def test_the_forest_does_not_depend_on_who_holds_a_row():
    rows = made_up(10_000)  # more than one block of work
    _, pooled = grow([rows])
    _, federated = grow(by_class(rows.take(np.arange(len(rows))[::-1])))
    np.testing.assert_equal(federated, pooled)
    assert not np.array_equal(grow([rows], seed=1)[1]["threshold"], pooled["threshold"])


def test_the_forest_is_as_accurate_as_scikit_learns():
    rows, test = made_up(2000), made_up(4000, 1)
    forest, model = grow(by_class(rows), model={"trees": 30, "depth": 12})
    theirs = RandomForestClassifier(30, max_depth=12, random_state=0).fit(rows.x, rows.y)
    ours = (forest.predict(model, test.x).argmax(axis=1) == test.y).mean()
    assert ours == pytest.approx(theirs.score(test.x, test.y), abs=0.015)


def test_a_full_answer_takes_the_most_impure_leaves_and_the_others_wait():
    rows, asked = made_up(2000), []
    grow([rows], asked, model={"trees": 1, "depth": 8, "answer_size": 3 * (3 * 2 * 32)})
    assert [len(question["open"]) for question in asked] == [1, 2, 3, 3, 3, 3, 3, 3]
    (weights,) = Bootstrap(0, 1, rows.x).draws(slice(None))
    leaves = np.array([path(asked[-1], 0, row)[-1] for row in rows.x])
    ranked = sorted(set(leaves), key=lambda leaf: -gini(rows.y, weights * (leaves == leaf)))
    assert set(asked[-1]["open"]) == set(ranked[:3])


def test_rows_that_nothing_parts_give_the_class_shares():
    _, model = grow([Rows(np.ones((4, 5)), np.array([0, 0, 0, 1]))], model={"trees": 20})
    assert not model["jump"].any()
    undrawn, drawn = np.unique(model["value"], axis=0)
    np.testing.assert_allclose([undrawn, drawn], [[1 / 3] * 3, [0.75, 0.25, 0]])


def test_without_bootstrap_a_tree_on_all_features_is_scikit_learns():
    rows = made_up(3000)
    rows = Rows(np.clip(np.rint(rows.x * 20), -40, 40), rows.y)  # a bin for each value
    options = {"trees": 1, "bootstrap": False, "candidates": 5, "bins": 256}
    forest, model = grow(by_class(rows), model=options)
    expected = (
        DecisionTreeClassifier(max_depth=4, random_state=0)
        .fit(rows.x, rows.y)
        .predict_proba(rows.x)
    )
    np.testing.assert_allclose(np.exp(forest.predict(model, rows.x)), expected, atol=1e-6)


def test_too_many_candidates_are_refused():
    with pytest.raises(InputError, match="candidates is 6, but the data has 5 features"):
        plan_of(FOREST, SCHEMA, model={"candidates": 6})


def test_merged_trees_predict_as_scikit_learn_does_though_a_class_is_missing():
    rows = made_up(600)
    rows = rows.take(np.flatnonzero(rows.y != 1))
    forest = plan_of(FOREST, SCHEMA, strategy="merge").classifier
    theirs = RandomForestClassifier(3, random_state=0).fit(rows.x, rows.y)
    trees = [forest.as_arrays(tree.tree_, theirs.classes_) for tree in theirs.estimators_]
    question = Question(1, {})
    model = forest.update(State({}), question, Total(add_up(trees, forest.layout(question)), {}))
    # Rows on the thresholds show any rounding.
    cuts = np.concatenate([tree.tree_.threshold for tree in theirs.estimators_])
    x = np.random.default_rng(0).choice(cuts.astype(np.float32), (5000, 5))
    expected = np.insert(theirs.predict_proba(x), 1, 0, axis=1)
    np.testing.assert_allclose(np.exp(forest.predict(model.model, x)), expected, atol=1e-6)


def test_sites_grow_merged_trees_in_proportion_to_their_rows():
    sites = [Rows(made_up(count).x, np.full(count, k)) for k, count in enumerate([70, 29, 1])]
    forest, model = grow(sites, strategy="merge", model={"trees": 10})
    votes = np.exp(forest.predict(model, np.zeros((1, 5))))
    np.testing.assert_allclose(votes, np.array([[7, 3, 1]]) / 11)


@pytest.mark.parametrize(
    ("name", "spoil", "fault"),
    [
        ("jump", lambda a: a.astype(float), "wrong type"),
        ("jump", lambda a: a[:-1], "sizes do not match"),
        ("jump", lambda a: a[0], "in shape"),
        ("jump", lambda a: -a, "children are not in its tree"),
        ("jump", lambda a: 2 * a, "children are not in its tree"),
        ("threshold", np.zeros_like, "children are not in its tree"),
        ("threshold", lambda a: a * np.nan, "NaN"),
        ("size", lambda a: np.ones(a.sum(), np.int32), "where the forest has 4"),
        ("feature", lambda a: a + 5, "feature that the data lacks"),
        ("value", lambda a: 2 * a, "not probabilities"),
        ("value", lambda a: a[:, :2], "in shape"),
    ],
)
def test_unsound_trees_are_not_merged(name, spoil, fault):
    forest = plan_of(FOREST, SCHEMA, strategy="merge").classifier
    question = Question(1, {"rows": np.array([100])})
    answer = forest.answer(question, made_up(100), np.random.default_rng(0)).arrays
    answer[name] = spoil(answer[name])
    assert fault in (fault_in(answer, forest.layout(question)) or forest.fault_in(answer))


def private_question(**changes):
    forest = plan_of(FOREST, SCHEMA, privacy=PRIVATE, **changes).classifier
    return forest, forest.question(State({}), 1)


@given(
    x=arrays(np.float64, (6, 5), elements=st.floats(allow_nan=False)),
    y=arrays(np.int64, 6, elements=st.integers(0, 2)),
    removed=st.integers(0, 5),
    trees=st.integers(1, 9),
    depth=st.integers(1, 6),
)
def test_no_row_moves_a_private_answer_past_its_bound(x, y, removed, trees, depth):
    forest, question = private_question(model={"trees": trees, "depth": depth})
    rows, part = Rows(x, y), forest.layout(question)["counts"]
    full, less = (
        forest.answer(question, some, None).arrays["counts"]
        for some in (rows, rows.take(np.delete(np.arange(6), removed)))
    )
    assert np.linalg.norm(full - less) == pytest.approx(part.sensitivity)
    assert np.abs(full - less).max() <= part.per_row


def test_a_private_site_refuses_a_split_that_would_read_another_row():
    forest, question = private_question()
    question.arrays["feature"][0, 0] = 5
    with pytest.raises(RefusalError, match="feature that the data lacks"):
        forest.answer(question, made_up(10), None)


def test_private_splits_ignore_the_rows_and_stay_within_what_is_left_of_the_range():
    one, other = (grow([made_up(99, s)], privacy=PRIVATE, model={"depth": 7})[1] for s in (0, 1))
    for name in ("feature", "threshold", "jump"):
        np.testing.assert_array_equal(one[name], other[name])

    def check(node, low, high):
        if jump := one["jump"][node]:
            own, cut = np.arange(5) == one["feature"][node], one["threshold"][node]
            assert low[own] < cut < high[own]
            check(node + jump, low, np.where(own, cut, high))
            check(node + jump + 1, np.where(own, cut, low), high)

    for root in one["roots"]:
        check(root, np.array(SCHEMA.low), np.array(SCHEMA.high))


def test_private_leaves_learn_only_as_far_as_epsilon_allows():
    test = made_up(2000, 1)

    def accuracy(epsilon):
        privacy, size = PRIVATE | {"epsilon": epsilon}, {"trees": 40, "depth": 6}
        forest, model = grow(by_class(made_up(9000)), privacy=privacy, model=size)
        return (forest.predict(model, test.x).argmax(axis=1) == test.y).mean()

    assert accuracy(1.0) > 0.75
    assert accuracy(0.001) < 0.55

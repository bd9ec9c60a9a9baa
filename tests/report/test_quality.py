import numpy as np
import pytest
from record_fixtures import record, scored
from scipy.special import expit, softmax
from sklearn import metrics
from sklearn.dummy import DummyClassifier

from flsuite.outcomes.quality import beats_guessing, diagnose, trivial


def kinds(labels, probabilities):
    scores = scored(labels, probabilities)
    return [fault.kind for fault in diagnose(scores, "abcdefgh"[: len(scores.confusion)])]


def faults(scores, classes):
    return list(map(str, diagnose(scores, classes)))


def two_classes(rows, separation, seed):
    """Calibrated probabilities of two equally common classes, that many deviations apart."""
    labels = np.arange(rows) % 2
    x = np.random.default_rng(seed).normal(separation * (labels - 0.5))
    return labels, expit((separation or 1) * x)


@pytest.mark.parametrize("shares", [[0.9, 0.1], [0.3, 0.7], [0.2, 0.5, 0.3]])
def test_the_trivial_scores_are_those_of_scikit_learns_dummy(shares):
    random = np.random.default_rng(0)
    y = random.choice(len(shares), 200, p=shares)
    dummy = DummyClassifier(strategy="prior").fit(y, y)
    answers, chances = dummy.predict(y), dummy.predict_proba(y)
    expected = {"accuracy": metrics.accuracy_score(y, answers), "auc": 0.5, "auc_macro": 0.5}
    expected["balanced_accuracy"] = metrics.balanced_accuracy_score(y, answers)
    expected["brier"] = metrics.brier_score_loss(y, chances)
    for suffix, average in (("", "weighted"), ("_macro", "macro")):
        found = metrics.precision_recall_fscore_support(
            y, answers, average=average, zero_division=0
        )
        expected |= {
            n + suffix: v for n, v in zip(("precision", "recall", "f1"), found[:3], strict=True)
        }
    positive = 1 if len(shares) == 2 else None
    if positive:
        expected["specificity"], expected["sensitivity"] = metrics.recall_score(
            y, answers, average=None
        )
    scores = scored(y, random.dirichlet(np.ones(len(shares)), 200))
    assert trivial(scores, positive) == pytest.approx(expected)


@pytest.mark.parametrize(("named", "positive"), [("ham", 0), ("spam", 1), (None, 0)])
def test_sensitivity_is_of_the_named_class_or_else_the_rarer(named, positive):
    y, chances = (column[1:] for column in two_classes(100, 1, 0))
    data = record().data.model_copy(update={"positive": named})
    recalls = metrics.recall_score(y, chances > 0.5, average=None)
    expected = {"sensitivity": recalls[positive], "specificity": recalls[1 - positive]}
    assert {key: data.outcome.value(scored(y, chances), key) for key in expected} == pytest.approx(
        expected
    )


def test_own_data_is_headlined_by_auc_or_macro_f1_and_published_data_by_f1():
    runs = [record(classes=classes) for classes in ("ab", "abc", "ab")]
    for own in runs[:2]:
        own.settings["data"]["name"] = None
    assert [own.headline.key for own in runs] == ["auc", "f1_macro", "f1"]


@pytest.mark.parametrize("rows", [10, 20, 200])
def test_a_sound_model_has_no_fault_even_on_few_rows(rows):
    assert sum(bool(kinds(*two_classes(rows, 2.5, seed))) for seed in range(40)) <= (rows < 20)


def test_a_sound_model_of_three_classes_has_no_fault_on_few_rows():
    y = np.arange(15) % 3
    for seed in range(20):
        assert not kinds(y, softmax(np.random.default_rng(seed).normal(2.5 * np.eye(3)[y]), axis=1))


def test_a_model_that_guesses_is_nearly_always_called_trivial():
    y, random = np.arange(90) % 3, np.random.default_rng(0)
    assert sum("trivial" in kinds(*two_classes(400, 0, seed)) for seed in range(40)) >= 37
    few = [kinds(*two_classes(90, 0, seed))[:1] for seed in range(40)]
    assert few.count(["trivial"]) + few.count(["unproven"]) >= 37
    assert sum("trivial" in kinds(y, random.dirichlet([1] * 3, 90)) for _ in range(40)) >= 37


def test_a_handful_of_events_prove_a_model_neither_useful_nor_trivial():
    y, chances = np.repeat([0, 1], [200, 8]), np.r_[np.linspace(0.01, 0.99, 200), [0.66] * 8]
    scores = scored(y, chances)
    assert kinds(y, chances) == ["unproven"]
    assert beats_guessing([scores] * 10, overlap=0.25)
    assert not beats_guessing([scores] * 10, overlap=1)


def test_a_good_ranking_does_not_excuse_finding_few_or_no_cases():
    y = np.repeat([0, 1], [450, 50])
    chances = 0.1 + 0.2 * y
    assert kinds(y, chances) == ["never"]
    chances[-4:] = 0.9
    assert faults(scored(y, chances), ["well", "ill"]) == [
        "the model finds under a tenth of the held-out rows of the class 'ill'"
    ]


def test_a_class_without_held_out_rows_is_named():
    scores = scored([0, 1] * 10, np.tile([[0.8, 0.1, 0.1], [0.1, 0.8, 0.1]], (10, 1)))
    assert faults(scores, "abc") == ["no held-out row has the class 'c', so no score covers it"]

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from mailbox_fixtures import made_up_text
from promises.stored import DATA
from runs import parameters, plan_of, run, settings_of
from scipy import sparse
from scipy.special import softmax
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.preprocessing import normalize

import flsuite
from flclassificationdata.errors import RefusalError
from flclassificationdata.features.encoders import load_encoder
from flclassificationdata.features.mail import HashedWordsAndMarks
from flclassificationdata.features.tokens import EVERY_WORD, mail_marks
from flclassificationdata.readers.mail import Mail
from flclassificationdata.rows import Rows, Schema, pool
from flsuite.classifier import Question, SiteContext, State, Total, family
from flsuite.data.loading import load_dataset
from flsuite.flower.config import study_keys, to_run_config
from flsuite.learning.tfidf import WordFrequencies, WordsByClass, paces_in, weighted
from flsuite.resolve import parse, resolve

TFIDF = {"data": {"name": "enron", "features": "tfidf"}, "model": {"name": "logistic"}}
SCHEMA = Schema(("ham", "spam"), "sparse", 64, norm=1.0)


def made_up_rows(rng, count=30):
    """The first is empty."""
    texts = [" ".join(map(str, rng.integers(0, 99, length))) for length in range(count)]
    x = HashedWordsAndMarks(EVERY_WORD, 64).encode([Mail("", "", text) for text in texts])
    return Rows(x, rng.integers(0, 2, count))


def test_the_encoder_equals_scikit_learns():
    texts = ["Win $500 NOW!!! a_b (or not)...", "it's the 2nd, isn't it?", "", "--"]
    encoder = load_encoder(*HashedWordsAndMarks(EVERY_WORD, 512).state())
    oracle = HashingVectorizer(
        n_features=512, token_pattern=r"[a-z0-9]+|\S", binary=True, alternate_sign=False
    )
    ours = encoder.encode([Mail("", "", text) for text in texts])
    np.testing.assert_allclose(ours.toarray(), oracle.transform(texts).toarray(), rtol=1e-6)


def test_marks_of_any_script_count_in_their_usual_form():
    mail = Mail("", "中奖\N{FULLWIDTH EXCLAMATION MARK}", "¿5 €… 🎉\u200b नमस्ते")
    assert mail_marks(mail) == ["!", ".", "¿", "€", "🎉"]


@pytest.mark.parametrize("seed", range(5))
def test_weighted_rows_equal_scikit_learns_and_stay_in_the_unit_ball(seed):
    rng = np.random.default_rng(seed)
    x = made_up_rows(rng).x
    idf = (rng.integers(0, 256, 64) * (rng.random(64) < seed / 4)).astype(np.uint8)
    ours = weighted({"idf": idf}, x).toarray()
    np.testing.assert_allclose(ours, normalize(x.toarray() * idf), rtol=1e-5)
    assert np.linalg.norm(ours.astype(float), axis=1).max() <= 1
    assert (weighted({"idf": idf}, x[[7]]).toarray() == ours[7]).all()


@pytest.mark.parametrize("idf", [np.ones(63, np.uint8), np.full(64, np.nan), np.full(64, 1e300)])
@pytest.mark.parametrize("rows", [0, 3])
def test_other_weights_are_refused_whatever_the_rows(idf, rows):
    with pytest.raises(RefusalError, match="one byte for each bucket"):
        weighted({"idf": idf}, sparse.csr_array((rows, 64), dtype=np.float32))


def test_one_row_moves_the_survey_by_at_most_its_sensitivity():
    rng, step, question = np.random.default_rng(0), WordFrequencies(SCHEMA), Question(0, {})
    rows = made_up_rows(rng)
    sums = [step.answer(question, rows.take(np.arange(n)), rng).arrays for n in range(len(rows))]
    moves = np.linalg.norm(np.diff([each["frequencies"] for each in sums], axis=0), axis=1)
    assert 0.999 < moves.max() <= step.layout(question)["frequencies"].sensitivity + 1e-12


def test_with_noise_the_words_that_drown_in_it_weigh_little():
    def idf(frequencies, noise):
        total = Total({"frequencies": np.array(frequencies)}, {"frequencies": noise})
        return WordFrequencies(SCHEMA).update(State({}), Question(0, {}), total).model["idf"]

    unseen, drowned, rare, common = idf([-9.0, 0.2, 40, 2000], 10)
    assert 0 == unseen < drowned < common < rare == 255
    assert idf([-1.0, -2.0], 10).tolist() == [0, 0]


def surveyed(schema, *sites):
    step, question = WordsByClass(schema), Question(0, {})
    sums = sum(step.answer(question, rows, None).arrays["frequencies"] for rows in sites)
    assert sums.shape == step.layout(question)["frequencies"].shape
    return step.update(State({}), question, Total({"frequencies": sums}, {"frequencies": 0})).model


def classifier_of(schema, **changes):
    return family("logistic").build(settings_of(TFIDF, **changes), schema)


def with_classes(count, width=64):
    return replace(SCHEMA, classes=tuple("abcd"[:count]), width=width)


@pytest.mark.parametrize(("classes", "present"), [(2, 2), (4, 4), (4, 3), (2, 1)])
def test_paces_follow_scikit_learns_naive_bayes_from_sites_of_one_class_each(classes, present):
    rng = np.random.default_rng(0)
    x = normalize(sparse.csr_array(rng.random((30, 4096)) < 0.05, dtype=np.float32))
    rows, schema = Rows(x, rng.permutation(30) % present), with_classes(classes, width=4096)
    sites = [rows.take(np.flatnonzero(rows.y == label)) for label in range(classes)]
    sizes = np.bincount(rows.y, rows.x.sum(axis=1))
    even = (sizes.mean() / sizes)[rows.y]
    logs = MultinomialNB(alpha=0.1).fit(rows.x, rows.y, sample_weight=even).feature_log_prob_
    paces = paces_in(surveyed(schema, *sites), 4096)
    np.testing.assert_allclose(paces, 0.5 + np.ptp(logs, axis=0), atol=1 / 32 + 1e-5)


@pytest.mark.slow
def test_on_a_few_dozen_words_a_final_fit_has_the_odds_of_the_fit_whose_thresholds_it_takes():
    classifier = classifier_of(replace(SCHEMA, width=1024), rounds=10)

    def median_odds(rows, rng):
        model = surveyed(classifier.schema, rows) | classifier.start(rng).model
        for number in range(1, 11):
            answer = classifier.respond(Question(number, model), rows, SiteContext("a", rng))
            model["weights"] = model["weights"] + answer.arrays["change"] / len(rows)
        return np.median(np.diff(classifier.predict(model, rows.x[rows.y == 0])))

    for rng in map(np.random.default_rng, range(10)):
        y = (rng.random(400) < 0.25).astype(int)
        mails = [Mail("", *made_up_text(rng, spam=spam)) for spam in y]
        rows = Rows(HashedWordsAndMarks(EVERY_WORD, 1024).encode(mails), y)
        fewer = median_odds(rows.take(np.arange(320)), rng)
        assert median_odds(rows, rng) == pytest.approx(fewer, abs=2.5)


def test_a_word_that_training_never_met_can_still_be_learned():
    empty = made_up_rows(np.random.default_rng(0), 1)
    model = surveyed(SCHEMA, empty)
    assert (paces_in(model, 64) == 0.5).all()
    assert model["idf"].all()


def test_a_pass_keeps_a_random_half_of_the_words_at_twice_their_value():
    rng, classifier = np.random.default_rng(0), classifier_of(SCHEMA)
    rows = Rows(made_up_rows(rng).x, np.arange(30))
    passes = [classifier.shuffled(rows, rng) for _ in range(200)]
    seen, whole = np.array([x.x.toarray()[x.y.argsort()] for x in passes]), rows.x.toarray()
    assert ((seen == 0) | (seen == 2 * whole)).all()
    shares = (seen > 0).mean(axis=0)[whole > 0]
    assert shares.mean() == pytest.approx(0.5, abs=0.01)
    assert shares.std() == pytest.approx(0.5 / 200**0.5, rel=0.15)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("has_paces", [True, False])
def test_a_round_is_dense_sgd_on_words_that_naive_bayes_has_weighted(classes, has_paces):
    rng, schema = np.random.default_rng(0), with_classes(classes)
    rows = Rows(made_up_rows(rng).x, rng.integers(0, classes, 30))
    classifier = classifier_of(schema, model={"batch_size": 8, "epochs": 2, "learning_rate": 3.0})
    model = surveyed(schema, rows) | classifier.start(rng).model
    if not has_paces:  # as in an update of a model from an earlier release
        del model["paces"]
    scales = np.sqrt(model["paces"] / 16) if has_paces else np.ones(64)
    slopes, intercepts = np.zeros((64, classes)), np.zeros(classes)
    prepared = classifier.prepared(model, rows)
    for x, y in classifier.local_batches(prepared, np.random.default_rng(1)):
        z = x.toarray() * scales
        errors = softmax(z @ slopes + intercepts, axis=1) - np.eye(classes)[y]
        slopes -= 3 * z.T @ errors / len(y)
        intercepts -= 0.03 * errors.mean(axis=0)
    site = SiteContext("a", np.random.default_rng(1))
    change = classifier.respond(Question(1, model), rows, site).arrays["change"] / len(rows)
    expected = np.vstack([scales[:, None] * slopes, intercepts])
    np.testing.assert_allclose(change, expected.ravel(), atol=1e-5)


@pytest.mark.parametrize("paces", [np.ones(63, np.uint8), np.full(64, np.inf), -np.ones(64, int)])
@pytest.mark.parametrize("rows", [0, 3])
def test_other_paces_are_refused_whatever_the_rows(paces, rows):
    rng, classifier = np.random.default_rng(0), classifier_of(SCHEMA)
    question = Question(1, classifier.start(rng).model | {"paces": paces})
    with pytest.raises(RefusalError, match="paces must be one byte for each bucket"):
        classifier.respond(question, made_up_rows(rng).take(np.arange(rows)), SiteContext("a", rng))


@pytest.mark.parametrize(
    "changes",
    [
        {"privacy": {"epsilon": 1.0}},
        {"privacy": {"epsilon": 1.0, "updates": "local"}},
        {"privacy": {"epsilon": 1.0, "mechanism": "update"}},
        {"privacy": {"epsilon": 1.0, "unit": "client"}},
        {"model": {"penalty": 0.001}},
    ],
    ids=str,
)
def test_noise_or_a_penalty_keeps_whole_mails_and_asks_for_no_sums_by_class(changes):
    rng, classifier = np.random.default_rng(0), classifier_of(SCHEMA, **changes)
    rows = made_up_rows(rng)
    assert [type(step) for step in classifier.surveys] == [WordFrequencies]
    assert classifier.shuffled(rows, rng).x.nnz == rows.x.nnz


def test_a_private_run_spends_a_tenth_on_the_survey():
    plan = plan_of(TFIDF, SCHEMA, privacy={"epsilon": 1.0})
    shares = np.array([release.steps / release.multiplier**2 for release in plan.releases])
    assert shares[0] / shares.sum() == pytest.approx(0.1, rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("secagg", [False, True])
def test_the_federation_finds_the_idf_of_the_pooled_mail(tmp_path, tiny_enron, secagg):
    changes = {"data": {"buckets": 512}, "rounds": 3, "secagg": secagg}
    record, folder = run(tmp_path, TFIDF, **changes)
    data = load_dataset(settings_of(TFIDF, **changes))
    sums = pool([data.train(site) for site in data.sites]).x.toarray().sum(axis=0) + 0.1
    expected = 1 + np.log(sums.max() / sums)
    np.testing.assert_allclose(parameters(folder)["idf"], 255 * expected / expected.max(), atol=1)
    assert record.scores.f1 > 0.9


def test_the_default_rate_does_not_make_a_penalty_diverge(tmp_path, tiny_enron):
    record, folder = run(tmp_path, TFIDF, data={"buckets": 512}, model={"penalty": 0.1}, rounds=5)
    assert record.scores.loss < np.log(2)
    assert np.abs(parameters(folder)["weights"]).max() < 1


def test_a_saved_model_tells_texts_apart_by_a_mark(tmp_path):
    rows = [(f"note {n}{'.!'[n % 2]}", ["ham", "spam"][n % 2]) for n in range(100)]
    for name, content in {"old.csv": rows, "new.csv": [("Note!", ""), ("Note.", "")]}.items():
        with (tmp_path / name).open("w", newline="") as file:
            csv.writer(file).writerows([("text", "label"), *content])
    data = {"path": str(tmp_path / "old.csv"), "text": "text", "features": "tfidf"}
    _, folder = run(tmp_path, {"data": data, "model": {"name": "logistic"}, "rounds": 5})
    found = flsuite.predict(folder, tmp_path / "new.csv")
    assert [prediction["label"] for prediction in found] == ["spam", "ham"]


@pytest.mark.parametrize(
    ("changes", "features"),
    [
        ({}, "tfidf"),
        ({"privacy": {"epsilon": 1.0}}, "tfidf"),
        ({"privacy": {"mechanism": "update", "epsilon": 1.0}}, "hashed"),
        ({"data": {"features": "hashed"}}, "hashed"),
        ({"model": {"name": "naive-bayes"}}, "hashed"),
    ],
    ids=str,
)
def test_the_default_features_of_own_mail(changes, features):
    study = {"data": {"path": str(DATA / "mail")}, "model": {"name": "logistic"}}
    settings = settings_of(study, **changes)
    assert settings.data.features == features
    assert resolve(settings) == settings


@pytest.mark.parametrize(
    ("changes", "buckets"),
    [
        ({}, 131_072),
        ({"privacy": {"epsilon": 1.0}}, 65_536),
        ({"data": {"buckets": 8192}}, 8192),
        ({"data": {"buckets": 65_536}}, 65_536),
    ],
    ids=str,
)
def test_a_site_gets_the_buckets_of_the_study(changes, buckets):
    settings = settings_of(TFIDF, **changes)
    sent = resolve(parse(study_keys(to_run_config(settings, Path("out")))))
    assert sent.data.buckets == settings.data.buckets == buckets

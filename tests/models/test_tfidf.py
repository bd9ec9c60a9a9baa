import csv
from pathlib import Path

import numpy as np
import pytest
from promises.stored import DATA
from runs import parameters, plan_of, run, settings_of
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.preprocessing import normalize

import flsuite
from flclassificationdata.errors import RefusalError
from flclassificationdata.features.encoders import load_encoder
from flclassificationdata.features.mail import HashedWordsAndMarks
from flclassificationdata.features.tokens import EVERY_WORD, mail_marks
from flclassificationdata.readers.mail import Mail
from flclassificationdata.rows import Rows, Schema, pool
from flsuite.classifier import Question, State, Total
from flsuite.data.loading import load_dataset
from flsuite.flower.config import study_keys, to_run_config
from flsuite.learning.tfidf import WordFrequencies, weighted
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


@pytest.mark.parametrize(("keys", "buckets"), [({}, 65_536), ({"buckets": 8192}, 8192)])
def test_a_site_gets_the_buckets_of_the_study(keys, buckets):
    settings = settings_of(TFIDF, data=keys)
    sent = resolve(parse(study_keys(to_run_config(settings, Path("out")))))
    assert sent.data.buckets == settings.data.buckets == buckets

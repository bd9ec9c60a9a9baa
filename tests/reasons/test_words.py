"""A mail's contributions add up to the prediction, and name only its own words."""

import re
import zlib
from dataclasses import replace

import numpy as np
import pytest
import runs
from mailbox_fixtures import HAM_WORDS, SPAM_WORDS, made_up_text
from reasons.test_columns import parsed
from sklearn.naive_bayes import MultinomialNB
from tokenizers import Tokenizer, models, pre_tokenizers

from flclassificationdata.features.encoders import Subwords
from flclassificationdata.features.tokens import EVERY_WORD
from flclassificationdata.readers.mail import Mail
from flclassificationdata.rows import pool
from flsuite.data.loading import load_dataset
from flsuite.prediction import leaving_out
from flsuite.prediction import reasons as module
from flsuite.prediction.contributions import Contrast, by_vector_word, exact_form
from flsuite.prediction.reasons import reasons

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("tiny_enron")]

_RANDOM = np.random.default_rng(5)
MAILS = [Mail("", *made_up_text(_RANDOM, spam=k % 2 == 1)) for k in range(8)]
MAILS += [Mail("", "", ""), Mail("", "zyzzyva", ""), Mail("", "Prizes!", "zyzzyva children")]


def study(name, features):
    model = runs.TORCH if name == "torch" else {"name": name}
    rounds = {"rounds": 4} if name in ("logistic", "lstm", "torch") else {}
    return {"data": {"name": "enron", "features": features}, "model": model} | rounds


def trained(tmp_path, name, features):
    return runs.saved(runs.run(tmp_path, study(name, features), cores=1)[1])


def log_odds(model, mails):
    return model.classifier.predict(model.parameters, model.encoder.encode(mails)) @ [-1, 1]


def towards_spam(model, mails):
    return reasons(model, mails, model.encoder.encode(mails), np.ones(len(mails), int))


@pytest.mark.parametrize(
    ("name", "features"),
    [
        *(("logistic", own) for own in ("hashed", "tfidf", "word2vec")),
        *(("naive-bayes", own) for own in ("hashed", "word2vec")),
        ("forest", "word2vec"),
    ],
)
def test_words_add_up_to_the_prediction_and_are_the_mails_own(
    name, features, tmp_path, monkeypatch
):
    model = trained(tmp_path, name, features)
    x, form = model.encoder.encode(MAILS), exact_form(model)
    contrast = Contrast.of(model, x, np.ones(len(MAILS), int))
    if features == "word2vec":
        base, parts = by_vector_word(model, form, model.encoder.texts(MAILS), x, contrast)
    else:
        base, parts = form.contributions(model, x, contrast)
    expected = log_odds(model, MAILS)
    expected = 1 / (1 + np.exp(-expected)) if name == "forest" else expected
    np.testing.assert_allclose(base + parts.sum(axis=1), expected, rtol=1e-4, atol=1e-4)
    assert np.ptp(base[:8]) < 1e-6

    texts = towards_spam(model, MAILS)
    assert texts[8] == ""
    assert towards_spam(model, MAILS[8:9]) == [""]
    for mail, text in zip(MAILS, texts, strict=True):
        named = re.findall("[a-z]+", text)
        assert set(named) <= set(re.findall("[a-z]+", f"{mail.subject} {mail.text}".lower()))
    monkeypatch.setattr(module, "_MAILS", 3)
    assert towards_spam(model, MAILS) == texts


def test_naive_bayes_has_scikit_learns_ratios_and_a_new_word_is_no_reason(tmp_path):
    model = trained(tmp_path, "naive-bayes", "hashed")
    data = load_dataset(runs.settings_of(study("naive-bayes", "hashed")))
    rows = pool([data.train(site) for site in data.trainers])
    ham, spam = MultinomialNB().fit(rows.x, rows.y).feature_log_prob_
    ratio = {w: (spam - ham)[model.encoder.bucket(w)] for w in ("casino", "agenda", "zyzzyva")}
    (text,) = towards_spam(model, [Mail("", "casino", "agenda zyzzyva")])
    assert ratio.pop("zyzzyva")
    assert parsed(text) == pytest.approx({w: r / 3**0.5 for w, r in ratio.items()}, abs=0.006)
    assert ratio["casino"] > 0 > ratio["agenda"]


def test_a_word_vector_counts_by_its_slope_from_the_training_mean(tmp_path):
    model = trained(tmp_path, "logistic", "word2vec")
    arrays, encoder = model.parameters, model.encoder
    slopes = arrays["weights"].reshape(-1, 2)[:-1] @ [-1, 1] / arrays["scale"]
    own = dict(zip(encoder.words, (encoder.vectors - arrays["centre"]) @ slopes, strict=True))
    (text,) = towards_spam(model, [Mail("", "casino", "agenda zyzzyva casino")])
    expected = {"casino": own["casino"] * 2 / 3, "agenda": own["agenda"] / 3}
    assert parsed(text) == pytest.approx(expected, rel=0.01, abs=0.006)


def test_a_words_pieces_count_together(tmp_path):
    model = trained(tmp_path, "logistic", "word2vec")
    pieces = {"[UNK]": 0, "meet": 1, "##ing": 2, "prize": 3}
    cutter = Tokenizer(models.WordPiece(pieces))
    cutter.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    cutter.add_special_tokens(["[UNK]"])
    packed = np.frombuffer(zlib.compress(cutter.to_str().encode()), np.uint8)
    vectors, arrays = model.encoder.vectors[:4], model.parameters
    model = replace(model, encoder=Subwords(EVERY_WORD, packed, vectors, False))
    slopes = arrays["weights"].reshape(-1, 2)[:-1] @ [-1, 1] / arrays["scale"]
    own = (vectors - arrays["centre"]) @ slopes / 3
    (text,) = towards_spam(model, [Mail("", "Meeting", "xyzzy prize")])
    expected = {"meeting": own[1] + own[2], "prize": own[3]}
    assert parsed(text) == pytest.approx(expected, rel=0.01, abs=0.006)


@pytest.mark.parametrize(("name", "features"), [("lstm", "word2vec"), ("torch", "hashed")])
def test_a_network_is_asked_again_without_each_word(name, features, tmp_path):
    model, words = trained(tmp_path, name, features), ["casino", "agenda", "casino", "pill"]
    mails = [Mail("", "", " ".join(w for w in words if w != out)) for out in ["", *words]]
    whole, *rest = log_odds(model, mails)
    expected = {word: whole - own for word, own in zip(words, rest, strict=True)}
    text, empty = towards_spam(model, [mails[0], Mail("", "", "")])
    found, largest = parsed(text), max(map(abs, expected.values()))
    assert {w: found.get(w, 0) for w in words} == pytest.approx(expected, abs=largest / 20)
    assert empty == ""


def test_a_long_mail_takes_a_bounded_number_of_predictions_and_its_telling_word_is_found(
    tmp_path, monkeypatch
):
    model, asked = trained(tmp_path, "logistic", "hashed"), []
    predict = model.classifier.predict
    monkeypatch.setattr(module, "exact_form", lambda model: None)
    monkeypatch.setattr(
        model.classifier, "predict", lambda own, x: asked.append(x.nnz) or predict(own, x)
    )
    known = {model.encoder.bucket(word) for word in (*SPAM_WORDS, *HAM_WORDS)}
    weights = model.parameters["weights"].reshape(-1, 2)
    weights[[k not in known for k in range(len(weights))]] = 0
    new = ("".join(own) for own in _RANDOM.choice(list("bcdfgh"), (50_000, 9)))
    new = [word for word in new if model.encoder.bucket(word) not in known]
    (text,) = towards_spam(model, [Mail("", "", " ".join([*new[:900], "casino", *new[900:]]))])
    assert text.startswith("casino +")
    assert len(asked) <= 3
    assert max(asked) <= (leaving_out.TRIED + 1) * leaving_out.MOST_TOKENS

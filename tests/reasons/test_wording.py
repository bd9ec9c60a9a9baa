"""Reasons as text, from hostile words too."""

import subprocess
import sys

import numpy as np
import pytest

from flclassificationdata.features.mail import HashedWords
from flclassificationdata.features.tokens import Tokeniser
from flclassificationdata.readers.mail import Mail
from flsuite.prediction.word_reasons import entries, mail_reasons, word_reasons
from flsuite.system.files.csv_output import as_text


def said(weights, tokens=None):
    """The words of one length share a bucket."""
    values = np.array([*weights.values()], float)
    return word_reasons(tokens or [*weights], len, np.array([*map(len, weights)], int), values)


def test_the_five_largest_in_size_come_first():
    weights = {"a": 0.1, "be": -3, "cat": 0.2, "door": 2.314, "eagle": -0.5, "flower": 0.3}
    assert said(weights) == "be -3.00, door +2.31, eagle -0.50, flower +0.30, cat +0.20"


def test_words_of_one_bucket_share_an_entry_and_no_bucket_is_named_without_a_word():
    assert said({"cat": 1, "door": 2}, ["cat", "dog", "cat"]) == "cat/dog +1.00"
    assert said({"cat": 1}, ["cat", "dog", "eel", "fox"]) == "cat/dog/eel/... +1.00"
    assert said({}) == said({"cat": 0}) == ""


@pytest.mark.parametrize("word", ["=", "+", "-", "@", ",", "a\r\nBcc: x", "\x1b[2J", "a" * 10**5])
def test_a_word_is_no_formula_header_or_flood(word):
    text = said({word: 1})
    assert as_text(text) == text
    assert text.isprintable()
    assert len(text) < 45


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ((12345.6, -7.2), "a +12346, b -7"),
        ((0.0123, -0.0041), "a +0.012, b -0.004"),
        ((2, 0.001), "a +2.00"),
        ((3e-9, 1e-20), "a +3.00e-09"),
    ],
)
def test_the_largest_figure_sets_the_decimals(values, text):
    assert entries(list(zip("ab", values, strict=True))) == text


def test_a_word_is_shown_as_the_mail_has_it_and_not_as_its_lemma():
    encoder = HashedWords(Tokeniser(frozenset(), {"mice": "mouse"}), 64)
    buckets = np.array([encoder.bucket("mouse")])
    assert mail_reasons(encoder, Mail("", "Mice", ""), buckets, np.ones(1)) == "mice +1.00"


@pytest.mark.slow
def test_the_filter_words_its_reasons_with_numpy_alone():
    code = "import sys, flsuite.prediction.word_reasons; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "numpy" in loaded
    assert not {"scipy", "pydantic"} & set(loaded)

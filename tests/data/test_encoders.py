import io
import json

import numpy as np
import pytest
from data_fixtures import table_of
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.feature_extraction.text import HashingVectorizer

from flclassificationdata.errors import InputError
from flclassificationdata.features.encoders import (
    HashedWords,
    NumericColumns,
    WordVectors,
    load_encoder,
)
from flclassificationdata.features.tokens import Tokeniser
from flclassificationdata.readers.mail import Mail

# "means" is a known word, yet as a form it leads to an unknown one.
LEMMAS = {"offers": "offer", "cities": "city", "means": "mean", "meanses": "means"}
TOKENISER = Tokeniser(frozenset(["the"]), LEMMAS)
KNOWN = ["offer", "prize", "größe", "means"]
texts = st.lists(st.lists(st.sampled_from([*KNOWN, *LEMMAS, "the", "other"])), max_size=6)
tables = arrays(np.float32, (len(KNOWN), 3), elements=st.floats(-1024, 1024, width=32))


def mails(texts):
    return [Mail("test", " ".join(words[:1]).title(), " ".join(words[1:])) for words in texts]


def tokens(words):
    return [LEMMAS.get(word, word) for word in words if word != "the"]


def saved_and_loaded(encoder):
    meta, arrays = encoder.state()
    file = io.BytesIO()
    np.savez(file, **arrays)
    file.seek(0)
    return load_encoder(json.loads(json.dumps(meta)), dict(np.load(file, allow_pickle=False)))


@given(texts.filter(len), st.sampled_from([2, 5, 8192]))
def test_hashed_words_equal_scikit_learns(texts, buckets):
    x = saved_and_loaded(HashedWords(TOKENISER, buckets)).encode(mails(texts))
    oracle = HashingVectorizer(
        n_features=buckets, analyzer=tokens, binary=True, alternate_sign=False
    )
    assert (x.format, x.dtype) == ("csr", np.float32)
    np.testing.assert_allclose(x.toarray(), oracle.transform(texts).toarray(), rtol=2e-7)
    assert (x.toarray().astype(np.float64) ** 2).sum(axis=1).max() <= 1


@given(texts, tables)
def test_word_vectors_equal_a_plain_look_up_and_keep_their_bounds(texts, table):
    in_order, mean = (WordVectors(TOKENISER, KNOWN, table, form) for form in (True, False))
    sequences = saved_and_loaded(in_order).encode(mails(texts))
    means = saved_and_loaded(mean).encode(mails(texts))
    assert sequences.shape == means.shape == (len(texts), 3)
    schema = mean.schema(("ham", "spam"))
    for row, words in enumerate(texts):
        expected = table[[KNOWN.index(token) for token in tokens(words) if token in KNOWN]]
        own = sequences[np.array([row])]
        np.testing.assert_array_equal(own.vectors[own.tokens], expected)
        total = expected.sum(axis=0, dtype=np.float64)
        np.testing.assert_allclose(means[row], total / max(len(expected), 1), 1e-6, 1e-9)
        assert np.all((schema.low <= means[row]) & (means[row] <= schema.high))
        assert np.linalg.norm(means[row].astype(np.float64)) <= schema.norm


def test_columns_are_picked_by_name():
    table = table_of("t.csv", ["id", " MEAN area ", "Age"], [["a", 1.5, 30], ["b", 2, 40]], [2, 3])
    x = saved_and_loaded(NumericColumns(("age", "mean area"))).encode(table)
    np.testing.assert_array_equal(x, np.float32([[30, 1.5], [40, 2]]), strict=True)


@pytest.mark.parametrize(
    ("columns", "cell", "message"),
    [
        (["id", "years"], 1, "t.csv lacks the model's column 'age'"),
        (["age", "AGE"], 1, "t.csv has more than one column 'age'"),
        (["id", "age"], None, "t.csv, row 7: the column 'age' is empty"),
        (["id", "age"], "old", "t.csv, row 7: the column 'age' holds 'old'"),
        (["id", "age"], float("nan"), "row 7: the column 'age' is empty"),
        (["id", "age"], 1e300, "row 7: the column 'age' holds 1e"),
    ],
)
def test_a_bad_table_is_named_with_column_and_row(columns, cell, message):
    with pytest.raises(InputError, match=message):
        NumericColumns(("age",)).encode(table_of("t.csv", columns, [[1, 2], [3, cell]], [5, 7]))


def test_an_unknown_encoding_is_refused():
    with pytest.raises(InputError, match="no encoding 'sound'"):
        load_encoder({"kind": "sound"}, {})

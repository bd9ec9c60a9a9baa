import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flclassificationdata.builtin.enron.spam_shares import draw_sites
from flclassificationdata.errors import InputError

# farmer, kaminski, kitchen, williams, beck, lokay; then GP, BG, SH
WHOLE = [3669, 4363, 4012, 2714, 1966, 2364, 13719, 10000, 9269]
SHARES = np.array([0.1, 0.8, 0.4, 0.4, 0.8, 0.1])


def drawn(stock, messages):
    """Mails by site and archive, and the notes."""
    archives = np.repeat(np.arange(9), stock)
    sites, notes = draw_sites(archives, messages, seed=0)
    counts = [np.bincount(archives[sites == site], minlength=9) for site in range(6)]
    return np.array(counts), notes


def test_a_corpus_that_can_fill_the_published_table_does():
    counts, notes = drawn(WHOLE, sum(WHOLE))
    assert counts[:, 6:].tolist() == [
        [0, 0, 407],
        [12914, 4506, 0],
        [0, 0, 2671],
        [0, 0, 1807],
        [0, 5353, 2511],
        [0, 0, 262],
    ]
    assert np.abs(np.diag(counts) - WHOLE[:6]).max() < 10
    assert notes == []


@given(st.tuples(*[st.integers(200, 5000)] * 6, *[st.integers(100, 15000)] * 3))
def test_any_stock_keeps_the_shares_and_each_owners_ham(stock):
    counts, notes = drawn(stock, messages=30_000)
    ham, spam = np.diag(counts), counts[:, 6:].sum(axis=1)
    assert counts[:, :6].sum() == ham.sum()
    assert np.abs(ham - spam * (1 - SHARES) / SHARES).max() <= 0.5 + 1e-9
    assert "partial (30,000 of 52,076" in notes[0]
    assert f"{spam.sum():,} spam mails" in notes[0]


def test_a_whole_corpus_is_not_called_partial_when_duplicates_thin_it():
    counts, notes = drawn([count * 9 // 10 for count in WHOLE], sum(WHOLE))
    assert notes[0].startswith("Without short mails and duplicates")
    assert counts[:, 6].nonzero()[0].tolist() == [1]  # only kaminski draws from GP


def test_too_little_spam_is_an_error():
    with pytest.raises(InputError, match="too little mail to give the site 'farmer'"):
        drawn([*WHOLE[:6], 5, 5, 5], 19_103)

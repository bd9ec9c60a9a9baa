import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flclassificationdata.errors import InputError
from flclassificationdata.resolve import resolve_data
from flclassificationdata.settings import DataSettings
from flclassificationdata.splits.holdout import split_rows

SITES = np.repeat(np.arange(6), [500, 300, 200, 100, 60, 40])
LABELS = np.random.default_rng(0).choice(3, size=len(SITES), p=[0.6, 0.3, 0.1])
seeds = st.integers(0, 2**32)
shares = st.floats(0.05, 0.7)
partitions = st.sampled_from(["iid", "dirichlet", "quantity"])


def split(seed=0, **settings):
    resolved = resolve_data(DataSettings(name="enron", **settings), features="hashed")
    return split_rows(LABELS, SITES, resolved, seed)


def pooled(*parts):
    return sorted(row for part in parts for rows in part.values() for row in rows.tolist())


def class_counts(part):
    return np.array([np.bincount(LABELS[rows], minlength=3) for rows in part.values()])


@given(seeds, shares)
def test_each_site_holds_out_its_share_of_each_class(seed, share):
    result = split(seed, test_fraction=share)
    assert pooled(result.train, result.test) == list(range(len(SITES)))
    for number, site in enumerate(result.test):
        assert set(SITES[result.train[site]]) == set(SITES[result.test[site]]) == {number}
    held_out = class_counts(result.test)
    assert np.abs(held_out - share * (held_out + class_counts(result.train))).max() < 1.5


def test_the_seed_decides_the_split():
    assert pooled(split(1).test) == pooled(split(1).test) != pooled(split(2).test)


@pytest.mark.slow
@given(seeds, partitions, st.integers(1, 100), st.floats(0.001, 100))
def test_dealing_keeps_the_test_rows_and_leaves_no_site_empty(seed, partition, clients, alpha):
    own, dealt = split(seed), split(seed, partition=partition, clients=clients, alpha=alpha)
    assert pooled(dealt.test) == pooled(own.test)
    assert pooled(dealt.train) == pooled(own.train)
    assert len(dealt.train) == len(dealt.test) == clients
    assert all(len(rows) for rows in [*dealt.train.values(), *dealt.test.values()])


@pytest.mark.slow
@given(seeds, st.floats(0.001, 1), st.floats(0.001, 1))
def test_less_data_is_a_subset_with_the_same_test_rows(seed, one, other):
    less, more = (split(seed, fraction=fraction) for fraction in sorted([one, other]))
    few = split(seed, fraction=max(one, other), sites=["kitchen"])
    whole = split(seed)
    assert pooled(less.test) == pooled(few.test) == pooled(whole.test)
    assert pooled(few.train) == more.train["kitchen"].tolist()
    for site, rows in less.train.items():
        assert set(rows) <= set(more.train[site]) <= set(whole.train[site])
        assert len(rows) == max(1, round(min(one, other) * len(whole.train[site])))


@given(seeds)
def test_validation_never_touches_a_test_row(seed):
    plain, tuning = split(seed), split(seed, validation=True)
    assert pooled(tuning.train, tuning.test) == pooled(plain.train)
    assert len(pooled(tuning.test)) == pytest.approx(0.2 * len(pooled(plain.train)), abs=3)


def test_each_partition_skews_what_it_says():
    iid, labels, sizes = (
        class_counts(split(partition=partition, clients=4, alpha=1.0).train)
        for partition in ("iid", "dirichlet", "quantity")
    )
    assert np.ptp(iid, axis=0).max() <= 1
    assert np.ptp(labels[:, 0] / labels.sum(axis=1)) > 0.25
    assert sizes.sum(axis=1).max() > 2 * sizes.sum(axis=1).min()
    assert np.abs(sizes - np.outer(sizes.sum(axis=1), sizes.sum(axis=0)) / sizes.sum()).max() < 2


@given(seeds, partitions)
def test_test_rows_are_dealt_in_the_proportions_of_the_training_rows(seed, partition):
    result = split(seed, partition=partition, clients=4, alpha=2.0)
    train, test = class_counts(result.train), class_counts(result.test)
    assert np.abs(test - train * test.sum(axis=0) / train.sum(axis=0)).max() < 2.5


def test_too_few_rows_name_the_key():
    with pytest.raises(InputError, match=r"data\.clients: 960 training rows .* 1,?000 sites"):
        split(clients=1000)
    with pytest.raises(InputError, match=r"data\.test_fraction: the data have too few rows"):
        split(test_fraction=0.9999)

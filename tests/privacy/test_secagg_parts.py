"""The secret sharing and the neighbour graph of SecAgg+, each by itself."""

import itertools

import gmpy2
import numpy as np
import pytest
from runs import BAYES, settings_of
from scipy import stats
from scipy.sparse.csgraph import connected_components

from flsuite.flower.secagg import shamir
from flsuite.flower.secagg.graph import Ring, Sharing, pack_roster, sharing_for


def polynomial_through(shares):
    """Its coefficients from the constant up, by SymPy's elimination in the field."""
    from sympy import GF
    from sympy.polys.matrices import DomainMatrix

    field = GF(shamir.PRIME)
    points = [(int.from_bytes(s[:4], "big"), int.from_bytes(s[4:], "big")) for s in shares]
    powers = DomainMatrix.from_list([[x**k for k in range(len(points))] for x, _ in points], field)
    values = DomainMatrix.from_list([[y] for _, y in points], field)
    return [int(value) % shamir.PRIME for (value,) in powers.lu_solve(values).to_list()]


def test_the_field_holds_every_secret():
    assert gmpy2.next_prime(2**256) == shamir.PRIME


@pytest.mark.parametrize("secret", [bytes(32), b"\xff" * 32, bytes(range(32))])
@pytest.mark.parametrize(("threshold", "count"), [(2, 2), (3, 5), (5, 9)])
def test_shares_lie_on_a_fresh_polynomial_of_full_degree(secret, threshold, count):
    shares = shamir.split(secret, threshold, count)
    constant, *others = polynomial_through(shares)
    assert constant == int.from_bytes(secret, "big")
    assert min(others[: threshold - 1]) > 2**200
    assert len(set(others[: threshold - 1])) == threshold - 1
    assert not any(others[threshold - 1 :])
    assert not set(shares) & set(shamir.split(secret, threshold, count))
    for size in range(1, count + 1):
        for some in itertools.combinations(shares[::-1], size):
            assert (shamir.combine(some) == secret) == (size >= threshold)


@pytest.mark.parametrize(("size", "threshold"), [(33, 2), (32, 0), (32, 4)])
def test_what_cannot_be_shared_is_an_error(size, threshold):
    with pytest.raises(ValueError, match="cannot share"):
        shamir.split(bytes(size), threshold, 3)


def default_sharing(sites, **changes):
    return sharing_for(settings_of(BAYES, secagg=True, **changes), sites, sites // 2 + 1)


@pytest.mark.parametrize("sites", [2, 5, 32, 33])
def test_few_sites_have_the_complete_graph(sites):
    assert default_sharing(sites) == Sharing(sites, sites // 2 + 1)


@pytest.mark.parametrize("keys", [{"quorum": 3}, {"faults": {"dropout": 0.1}}])
def test_a_study_that_plans_for_drop_outs_has_the_complete_graph(keys):
    assert default_sharing(100, **keys) == Sharing(100, 51)


@pytest.mark.parametrize("sites", [34, 100, 300, 1000])
def test_a_neighbourhood_is_the_smallest_that_keeps_the_odds(sites):
    def risk(size):
        return sites * stats.hypergeom.sf(size // 2 - 1, sites, sites // 5, size)

    sharing = default_sharing(sites)
    assert sharing.shares < sites
    assert sharing.threshold == sharing.shares // 2 + 2
    assert risk(sharing.shares) <= 2**-30
    assert sharing.shares == 33 or risk(sharing.shares - 2) > 2**-30


def ring_of(sites, sharing, seed=0):
    rng = np.random.default_rng(seed)
    return Ring(pack_roster({n: [rng.bytes(32), rng.bytes(32)] for n in range(sites)}), sharing)


@pytest.mark.parametrize(("sites", "shares"), [(2, 2), (5, 5), (6, 6), (6, 5), (40, 33)])
def test_neighbours_are_mutual(sites, shares):
    ring = ring_of(sites, Sharing(shares, 2))
    for node in range(sites):
        assert len(ring.neighbourhood(node) | {node}) == shares
        assert all(node in ring.neighbourhood(other) for other in ring.neighbourhood(node))


def test_other_keys_give_another_ring():
    one, other = (ring_of(100, default_sharing(100), seed) for seed in (0, 1))
    assert one.neighbourhood(0) != other.neighbourhood(0)


@pytest.mark.slow
def test_no_list_of_drop_outs_that_a_site_accepts_cuts_the_ring(monkeypatch):
    monkeypatch.setattr("flsuite.flower.secagg.graph._sparse_shares", lambda sites: 7)
    ring = ring_of(13, sharing := default_sharing(13))
    near = [ring.neighbourhood(node) for node in range(13)]
    edges = np.array([[other in nodes for other in range(13)] for nodes in near])
    accepted = 0
    for size in range(7):
        for dead in map(set, itertools.combinations(range(13), size)):
            enough = all(len(nodes - dead) >= sharing.threshold for nodes in near)
            assert ring.survives(dead) == enough
            if enough:
                alive = sorted(set(range(13)) - dead)
                assert connected_components(edges[np.ix_(alive, alive)])[0] == 1
                accepted += 1
    assert accepted > 100

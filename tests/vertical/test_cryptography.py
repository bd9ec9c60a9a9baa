import math
from collections import Counter

import numpy as np
import phe
import pytest
from gmpy2 import mpz
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from fl_secureboost import boosting, paillier, signatures
from fl_secureboost.bignums import from_rows, new_primes, to_rows
from fl_secureboost.sums import Packing
from flclassificationdata.errors import RefusalError, RunError
from flsuite.learning.newton_trees import PRECISION
from flsuite.system.processes.workers import Cores

P, Q = new_primes(2048)
N = P * Q
PUBLIC = phe.PaillierPublicKey(int(N))
PRIVATE = phe.PaillierPrivateKey(PUBLIC, int(P), int(Q))


@pytest.mark.slow
@pytest.mark.parametrize("count", [5, 1000], ids=["small tables", "large tables"])
def test_phe_decrypts_our_ciphertexts_and_we_decrypt_its(count):
    messages = [0, 1, -1, 2**1000, -(2**2040)]
    ours = from_rows(paillier.encrypt(P, Q, messages * (count // 5)))
    assert [PRIVATE.raw_decrypt(int(c)) for c in ours[-5:]] == [m % N for m in messages]
    assert len(set(ours)) == count
    theirs = to_rows([mpz(PUBLIC.raw_encrypt(int(m % N))) for m in messages], N * N)
    assert paillier.decrypt(P, Q, theirs) == messages


def test_the_randomness_is_that_of_the_textbook():
    p, q, n = mpz(11), mpz(13), 143
    residues = {pow(r, n, n * n) for r in range(n) if math.gcd(r, n) == 1}
    drawn = Counter(map(int, from_rows(paillier.encrypt(p, q, [0] * 12_000))))
    assert drawn.keys() == residues
    assert chisquare(list(drawn.values())).pvalue > 1e-9


def test_packed_sums_are_freshly_randomised():
    group = from_rows(paillier.encrypt(P, Q, [5, 7]))
    one, other = from_rows(paillier.pack(N, [group, group], 8))
    assert one != other
    assert PRIVATE.raw_decrypt(int(one)) == PRIVATE.raw_decrypt(int(other)) == 5 + 7 * 256


@pytest.mark.slow
@given(st.integers(1, 9), st.integers(1, 3), st.sampled_from([-1, 1, 0]), st.integers(0, 99))
def test_encrypted_sums_equal_plain_ones_even_at_the_ends_of_the_range(rows, outputs, end, seed):
    rng, limit, size = np.random.default_rng(seed), 2**PRECISION, 9
    pairs = rng.integers(-limit, limit, (rows, 2 * outputs)) * (not end) + end * limit
    cells = np.column_stack([np.zeros(rows, int), rng.integers(1, size, rows)])
    expected = np.zeros((size, 2 * outputs), int)
    for pair, own in zip(pairs, cells, strict=True):
        expected[own] += pair
    packing, cores = Packing(N, *pairs.shape), Cores()
    packed = packing.add_into(packing.encrypt(P, Q, pairs, cores), cells, size, cores)
    np.testing.assert_array_equal(packing.decrypt(P, Q, packed, size, cores), expected)
    np.testing.assert_array_equal(boosting.add_into(pairs, cells, size), expected)


@pytest.mark.slow
def test_workers_give_the_same_sums_and_their_time_is_counted():
    pairs, cores = np.arange(-2000, 2000).reshape(-1, 2), Cores()
    cores.count = 2
    cells, packing = np.arange(len(pairs))[:, None] % 400, Packing(N, *pairs.shape)
    packed = packing.add_into(packing.encrypt(P, Q, pairs, cores), cells, 400, cores)
    sums = packing.decrypt(P, Q, packed, 400, cores)
    np.testing.assert_array_equal(sums, boosting.add_into(pairs, cells, 400))
    assert cores.cpu_s > 0


def test_too_many_classes_for_the_key_are_refused():
    with pytest.raises(RefusalError, match=r"40 classes .* raise model\.key_bits"):
        Packing(N, 1000, 80)


def test_a_blind_signature_is_the_textbook_signature():
    ids = ["anna", "Żofia", ""]
    blinded, factors = signatures.blind(N, ids)
    digests = list(map(int, signatures.hashes(N, ids)))
    assert min(digests).bit_length() > 2000
    private = pow(65537, -1, int((P - 1) * (Q - 1)))
    expected = signatures.tags(pow(h, private, int(N)).to_bytes(256) for h in digests)
    signed = signatures.sign(P, Q, blinded)
    np.testing.assert_array_equal(signatures.unblinded_tags(N, ids, signed, factors), expected)
    np.testing.assert_array_equal(signatures.own_tags(P, Q, ids), expected)
    assert len({*digests, *from_rows(blinded), *from_rows(signatures.blind(N, ids)[0])}) == 9
    with pytest.raises(RunError, match="signatures on the ids are wrong"):
        signatures.unblinded_tags(N, ids, signed[::-1], factors)

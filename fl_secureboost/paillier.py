"""Paillier's cryptosystem (1999), with g = n + 1. Its ciphertexts and keys are those of `phe`.

Only the key's owner encrypts, so it can work modulo p^2 and q^2 and from tables, as section 7 of
the paper suggests. The textbook's r^n is uniform in a cyclic group of order p - 1 modulo p^2, and
likewise for q. So is a generator's power with a uniform exponent of full length.

`phe` itself is too slow for training, and `sf-heu` has no build for Python 3.12 or 3.13.
"""

import secrets
from functools import lru_cache
from operator import getitem

import gmpy2
from gmpy2 import mpz

from fl_secureboost.bignums import Big, combine, from_rows, to_rows
from flclassificationdata.rows import Array

# The order of a base is checked against the primes up to here. It then fails to be a generator
# with a probability below 1e-4, and even so it generates a group of about 1,000 bits.
_CHECKED_PRIMES = 2**20
_MANY = 1000  # encryptions, from which it pays to build tables of 100 MB

_Table = list[list[tuple[Big, Big]]]


def encrypt(p: Big, q: Big, messages: list[int]) -> Array:
    """Messages may be negative. Each ciphertext has fresh randomness from the system."""
    n, window = p * q, 10 if len(messages) >= _MANY else 6
    squares = p * p, q * q
    q_inverse, tables = gmpy2.invert(squares[1], squares[0]), _tables(p, q, window)
    ciphertexts = []
    for message in messages:
        # 1 + m n is 1 + p (m q), and likewise for q.
        at_p, at_q = _masked(p, message * q, tables[0]), _masked(q, message * p, tables[1])
        ciphertexts.append(combine(at_p, at_q, *squares, q_inverse))
    return to_rows(ciphertexts, n * n)


def _masked(prime: Big, excess: Big, table: _Table) -> Big:
    """(1 + prime excess) times a random power of the generator, modulo the prime's square.

    A table's entry x (1 + prime t) is kept as (x, t). The t's then only add up, and the x's are
    short enough to be taken two at a time.
    """
    square, product = prime * prime, mpz(1)
    exponent = mpz(secrets.randbelow(int(prime - 1)))
    digits = gmpy2.unpack(exponent, len(table[0]).bit_length() - 1)
    entries: list[Big] = [*map(getitem, table, digits), (1, 0)]
    for (x, t), (y, u) in zip(entries[::2], entries[1::2], strict=False):
        product = product * (x * y) % square
        excess += t + u
    return product * (1 + prime * (excess % prime)) % square


def decrypt(p: Big, q: Big, ciphertexts: Array) -> list[Big]:
    """The messages, between -n/2 and n/2."""
    n, numbers, halves = p * q, from_rows(ciphertexts), []
    for prime, other in ((p, q), (q, p)):
        scale = gmpy2.invert(-other, prime)  # the paper's h, for g = n + 1
        powers = (gmpy2.powmod_sec(c, prime - 1, prime * prime) for c in numbers)
        halves.append([(power - 1) // prime * scale % prime for power in powers])
    q_inverse = gmpy2.invert(q, p)
    messages = (combine(at_p, at_q, p, q, q_inverse) for at_p, at_q in zip(*halves, strict=True))
    return [message - n if 2 * message > n else message for message in messages]


def add_into(n: Big, ciphertexts: Array, cells: Array, size: int) -> list[Big]:
    """`size` encrypted sums. Ciphertext i goes into each of the sums that `cells[i]` names."""
    square, sums = n * n, [mpz(1)] * size
    for ciphertext, own in zip(from_rows(ciphertexts), cells.tolist(), strict=True):
        for cell in own:
            sums[cell] = sums[cell] * ciphertext % square
    return sums


def pack(n: Big, groups: list[list[Big]], bits: int) -> Array:
    """For each group, an encryption of the sum of its messages m_i times 2^(i bits).

    It gets fresh randomness: the key's owner could otherwise tell which ciphertexts went into it.
    """
    square, shift, packed = n * n, mpz(1) << bits, []
    for group in groups:
        total = mpz(1)
        for ciphertext in reversed(group):
            total = gmpy2.powmod(total, shift, square) * ciphertext % square
        packed.append(total * gmpy2.powmod(1 + secrets.randbelow(int(n - 1)), n, square) % square)
    return to_rows(packed, square)


@lru_cache(maxsize=1)
def _tables(p: Big, q: Big, window: int) -> list[_Table]:
    """For each prime, `table[i][d]` is a generator to the power of d times 2^(i window)."""
    tables = []
    for prime in (p, q):
        square, table = prime * prime, _Table()
        base = gmpy2.powmod(_primitive_root(prime), prime, square)
        for _ in range(0, prime.bit_length(), window):
            table.append([])
            power, inverse, step_back = mpz(1), mpz(1), gmpy2.invert(base, prime)
            for _ in range(2**window):
                high, low = divmod(power, prime)
                table[-1].append((low, high * inverse % prime))
                power, inverse = power * base % square, inverse * step_back % prime
            base = power
        tables.append(table)
    return tables


def _primitive_root(prime: Big) -> Big:
    smooth, factor, factors = gmpy2.gcd(prime - 1, gmpy2.primorial(_CHECKED_PRIMES)), mpz(1), []
    while smooth > 1:
        if smooth % (factor := gmpy2.next_prime(factor)) == 0:
            factors.append(factor)
            smooth //= factor
    while True:
        root = mpz(2 + secrets.randbelow(int(prime - 2)))
        if all(gmpy2.powmod(root, (prime - 1) // factor, prime) != 1 for factor in factors):
            return root

"""One SecureBoost tree beside the textbook's on `phe`, with encryption speeds; or id matching.

Both grow a tree of depth 3 with 32 bins on the same training rows of `credit`, with 2,048-bit keys
and all cores.
"""

import argparse
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import util
from pathlib import Path
from unittest.mock import patch

import numpy as np
import phe

from fl_secureboost import boosting, paillier
from fl_secureboost.bignums import new_primes
from fl_secureboost.matching import BlindSignatures, DiffieHellman, Matching
from fl_secureboost.party import SecureBoost
from flclassificationdata.prepared.vertical import PartyTable, read_party
from flsuite.experiments.launch import execute
from flsuite.learning.newton_trees import PRECISION
from flsuite.resolve import parse, resolve
from flsuite.store.records import RunRecord
from flsuite.system.processes.metering import cores, hardware
from flsuite.vertical.party_state import Memory

assert phe.util.HAVE_GMP


def our_tree(settings) -> tuple[float, int]:
    """The last tree's seconds, all exchanges included, and its rows. Matching is timed below."""
    unblinded = property(Matching)
    with tempfile.TemporaryDirectory() as out, patch.object(SecureBoost, "_matching", unblinded):
        execute(settings, Path(out), cores())
        record = RunRecord.load(*Path(out).glob("runs/*"))
    return record.rounds[1].wall_s, record.totals.rows_train


def encrypt_pair(public, pair):
    return [public.encrypt(float(value), precision=2.0**-20) for value in pair]


def feature_sums(private, pairs, bins):
    """A partner adds up one feature by bin, and the label holder decrypts each sum."""
    sums = {}
    for (g, h), own in zip(pairs, bins, strict=True):
        sums[own] = (sums[own][0] + g, sums[own][1] + h) if own in sums else (g, h)
    histogram = np.zeros((33, 2))
    for own, pair in sums.items():
        histogram[own] = list(map(private.decrypt, pair))
    return histogram


def share_of_sums(private, pairs, columns):
    return [feature_sums(private, pairs, bins) for bins in columns]


def textbook_tree(settings, rows: int) -> float:
    tables = [read_party(settings.data, number) for number in range(3)]
    x, labels = np.hstack([table.x[:rows] for table in tables]), tables[0].labels[:rows]
    bins, own = boosting.binned(x, boosting.edges_of(x, 32)), tables[0].x.shape[1]
    public, private = phe.generate_paillier_keypair(n_length=2048)
    start = time.perf_counter()
    plain = np.column_stack([labels.mean() - labels, np.full(rows, labels.var())])
    with ProcessPoolExecutor(cores()) as pool:
        pairs = list(pool.map(partial(encrypt_pair, public), plain, chunksize=100))
        level = [np.arange(rows)]
        for _ in range(3):
            children = []
            for node in level:
                sums = np.zeros((x.shape[1], 33, 2))
                for feature in range(own):
                    np.add.at(sums[feature], bins[node, feature], plain[node])
                work = partial(share_of_sums, private, [pairs[row] for row in node])
                shares = np.array_split(bins[node, own:].T, cores())
                sums[own:] = [each for share in pool.map(work, shares) for each in share]
                whole = np.rint(sums * 2**PRECISION).astype(np.int64)
                split = boosting.best_splits(whole[None], settings.model)
                if split.feature[0] >= 0:
                    left = bins[node, split.feature[0]] <= split.bin[0]
                    children += [node[left], node[~left]]
            level = children
    return time.perf_counter() - start


def encryption_speeds() -> None:
    def report(name, encrypt, count):
        start = time.process_time()
        encrypt(list(range(count)))
        print(f"{name:<10}{(time.process_time() - start) / count * 1e6:8.0f} CPU us an encryption")

    p, q = new_primes(2048)
    report("flsuite", partial(paillier.encrypt, p, q), 20_000)  # with building its tables
    public = phe.PaillierPublicKey(int(p * q))
    report("phe", lambda messages: list(map(public.raw_encrypt, messages)), 200)
    if util.find_spec("heu"):  # pip install --pre sf-heu, on Python 3.11
        from heu import phe as heu

        encryptor = heu.setup(heu.SchemaType.ZPaillier, 2048).encryptor()
        report("sf-heu", lambda messages: list(map(encryptor.encrypt_raw, messages)), 5000)


def matching_speed(settings, protocol, count: int) -> float:
    """Ids a CPU second, of two parties together, with so many ids each and half of them common."""

    def side(folder, first):
        ids = [f"person-{number}" for number in range(first, first + count)]
        table = PartyTable(ids, [], np.zeros((count, 0)), np.zeros(0), [], {}, [], "")
        return protocol(SecureBoost(settings, 2, table, Memory(Path(folder), {})))

    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        holder, partner = side(one, 0), side(other, count // 2)
        start = time.process_time()
        outbox, places = holder.lead({})
        while outbox:
            outbox, places = holder.lead({1: partner.follow(outbox[1])})
        assert (places >= 0).sum() == count // 2
        workers = holder.party.cores.cpu_s + partner.party.cores.cpu_s
        return count / (time.process_time() - start + workers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["tree", "matching"])
    parser.add_argument("--share", type=float, default=1.0, help="of the training rows")
    parser.add_argument("--ids", type=int, default=10_000, help="of each party, for matching")
    options = parser.parse_args()
    study = {"data.name": "credit", "data.fraction": options.share, "model.name": "secureboost"}
    settings = resolve(parse(study | {"model.trees": 2}))
    print(hardware(), flush=True)
    if options.part == "matching":
        ecdh, rsa = (
            matching_speed(settings, each, options.ids) for each in (DiffieHellman, BlindSignatures)
        )
        print(f"{options.ids:,} ids a party, in ids a CPU second of both parties:")
        print(f"ECDH {ecdh:,.0f}, RSA {rsa:,.0f}, {ecdh / rsa:.1f} x")
        return
    ours, rows = our_tree(settings)
    theirs = textbook_tree(settings, rows)
    print(f"a tree on {rows:,} rows: {ours:.1f} s, textbook {theirs:.1f} s, {theirs / ours:.1f} x")
    encryption_speeds()


if __name__ == "__main__":
    main()

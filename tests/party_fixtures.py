"""Made-up tables of a bank and its partners, about partly the same people."""

import csv

import numpy as np

PEOPLE = 260


def person(number):
    return f"customer-{number:04d}"


def write_parties(folder, partners=2, classes=2, gaps=0.1, seed=0):
    """The paths, all columns joined (people, 2 + 2 partners), the labels, and the common people."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(PEOPLE, 2 + 2 * partners)).round(4).astype(np.float32)
    signal = x[:, 0] + x[:, 2] - x[:, -1] + rng.normal(0, 0.3, PEOPLE)
    labels = np.searchsorted(np.quantile(signal, np.arange(1, classes) / classes), signal)
    x[rng.random(x.shape) < gaps] = np.nan
    paths, common = [], set(range(PEOPLE))
    for party, name in enumerate(["bank", "shop", "insurer"][: 1 + partners]):
        known = rng.permutation(PEOPLE)[:-20]
        common &= set(known.tolist())
        paths.append(folder / f"{name}.csv")
        with paths[-1].open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["id", f"{name}_a", f"{name}_b", *["outcome"] * (party == 0)])
            for row in known:
                cells = ["" if np.isnan(v) else f"{v:.4f}" for v in x[row, 2 * party :][:2]]
                spaced = " " * party + person(row) + "\u00a0" * party
                writer.writerow([spaced, *cells, *[f"class-{labels[row]}"] * (party == 0)])
    return list(map(str, paths)), x, labels, np.array(sorted(common))


def study_of(paths, **model):
    options = {"name": "secureboost", "trees": 3, "bins": 8, "key_bits": 1024} | model
    return {"data": {"parties": paths}, "model": options}


def parts(folder):
    """Each party's arrays."""
    files = sorted(folder.glob("part-*.npz"))
    return [{k: v for k, v in np.load(path).items() if k != "header"} for path in files]


def assert_same_trees(one, other):
    assert len(parts(one)) >= 2
    np.testing.assert_equal(parts(one), parts(other))

"""Made-up stand-ins for `mnist` and `maternal`, in the layout of the data directory."""

import gzip
import struct
from pathlib import Path

import numpy as np

from flclassificationdata.readers.tables.table import Table, to_array

MATERNAL_FILE = "maternal-health/Maternal Health Risk Data Set.csv"


def idx_bytes(values):
    header = struct.pack(f">2xBB{values.ndim}I", 8, values.ndim, *values.shape)
    return header + values.astype(np.uint8).tobytes()


def tiny_digits(count, seed):
    """Images (count, 28, 28) and labels. Each class has its own light blocks on black."""
    random = np.random.default_rng(seed)
    shapes = np.random.default_rng(0).random((10, 5, 5)) < 0.4
    labels = random.permutation(np.arange(count) % 10)
    ink = np.pad(np.kron(shapes[labels], np.ones((4, 4))), [(0, 0), (4, 4), (4, 4)])
    return (ink * random.integers(128, 256, ink.shape)).astype(np.uint8), labels


def write_tiny_mnist(data_dir, train=600, test=200):
    folder = Path(data_dir) / "mnist"
    folder.mkdir(parents=True, exist_ok=True)
    for seed, (part, count) in enumerate([("train", train), ("t10k", test)], 1):
        for name, values in zip(
            ["images-idx3", "labels-idx1"], tiny_digits(count, seed), strict=True
        ):
            content = gzip.compress(idx_bytes(values), compresslevel=1, mtime=0)
            (folder / f"{part}-{name}-ubyte.gz").write_bytes(content)


def write_tiny_maternal(data_dir, rows=1014):
    """As in the real table, over half of the rows repeat another, some with another label."""
    random = np.random.default_rng(0)
    risks = np.arange(rows * 2 // 5) % 3
    healthy, step = np.array([26, 105, 68, 7, 98, 72]), np.array([4, 14, 9, 2.5, 0.5, 3])
    spread = np.array([4, 8, 6, 1, 0.7, 6])
    values = healthy + risks[:, None] * step + spread * random.normal(size=(len(risks), 6))
    lines = ["Age,SystolicBP,DiastolicBP,BS,BodyTemp,HeartRate,RiskLevel"]
    for patient in random.integers(len(risks), size=rows):
        risk = risks[patient] if random.random() < 0.95 else random.integers(3)
        cells = "{:.0f},{:.0f},{:.0f},{:.1f},{:.0f},{:.0f}".format(*values[patient])
        lines.append(f"{cells},{['low', 'mid', 'high'][risk]} risk")
    path = Path(data_dir) / MATERNAL_FILE
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n", encoding="utf-8-sig", newline="\r\n")


def table_of(source, columns, rows, lines):
    arrays = [to_array([row[k] for row in rows]) for k in range(len(columns))]
    return Table(source, columns, arrays, lines)

"""A 50-round run on features computed once, beside passing the images through in each round.

Both ways use the same backbone code and the same head. The run is timed whole, from an empty
cache to the saved model. The slow way's passes are timed for a few rounds and scaled to 50.
"""

import argparse
import gzip
import os
import struct
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

from fl_cnn_mnist.encoder import stored_weights
from flclassificationdata.builtin.catalog import source_named
from flclassificationdata.prepared.simulated import prepare
from flclassificationdata.readers.images.idx import read_idx
from flsuite.data.loading import load_dataset
from flsuite.experiments.launch import execute
from flsuite.resolve import parse, resolve
from flsuite.system.processes.metering import hardware


def write_share(share: float, data: Path) -> None:
    """A data directory with the first images of each of MNIST's parts."""
    for path in source_named("mnist").paths():
        values = read_idx(path, "images" if "images" in path.name else "labels")
        values = values[: round(share * len(values))]
        header = struct.pack(f">2xBB{values.ndim}I", 8, values.ndim, *values.shape)
        (data / "mnist").mkdir(parents=True, exist_ok=True)
        (data / "mnist" / path.name).write_bytes(gzip.compress(header + values.tobytes(), 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=0.04, help="of the 70,000 images")
    parser.add_argument("--slow-rounds", type=int, default=2)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_share(options.share, folder / "data")
        os.environ.update(FLSUITE_DATA=str(folder / "data"), FLSUITE_CACHE=str(folder / "cache"))
        # With `label-pairs`, so few images would mostly be copies, and favour the cached features.
        study = {"data.name": "mnist", "data.partition": "iid", "model.name": "resnet18"}
        settings = resolve(parse(study))

        start = time.process_time()
        weights = stored_weights(settings.model, settings.seed).arrays
        setup = time.process_time() - start
        load_dataset(settings)
        once = time.process_time() - start - setup
        execute(settings, folder / "out", os.cpu_count())
        fast = time.process_time() - start

        from fl_cnn_mnist.backbone import features

        images = prepare(settings.data, settings.seed, sequences=False)
        parts = [part(site).x for site in images.sites for part in (images.train, images.test)]
        passes = []
        for _ in range(options.slow_rounds):
            start = time.process_time()
            features("resnet18", weights, settings.model.size, np.concatenate(parts))
            passes.append(time.process_time() - start)

    slow = fast - once + settings.rounds * median(passes)
    print(hardware())
    print(
        f"{sum(map(len, parts)):,} images of side {settings.model.size}, {settings.rounds} rounds"
    )
    print(f"features once  {fast:7.1f} CPU s: set-up {setup:.1f}, features {once:.1f}")
    print(f"in each round  {slow:7.1f} CPU s, scaled from {options.slow_rounds} timed rounds")
    print(f"{slow / fast:.1f} times as fast")


if __name__ == "__main__":
    main()

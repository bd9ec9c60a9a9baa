"""Weights and features, cached for all runs. PyTorch is loaded only to make an entry."""

from collections.abc import Callable
from functools import cache
from importlib import metadata
from pathlib import Path

from fl_cnn_mnist.pixels import as_pictures
from fl_cnn_mnist.settings import RANDOM, CnnSettings, weights_file
from flclassificationdata.features.images import black_and_white
from flclassificationdata.prepared.dataset import Dataset
from flclassificationdata.rows import Array
from flclassificationdata.storage.cache import Entry, Stored, cached, files_digest


def stored_weights(
    options: CnnSettings, seed: int, progress: Callable[[str], None] = lambda step: None
) -> Entry:
    """What `weights.obtain` gives."""
    if options.frozen or options.weights != RANDOM:
        seed = 0  # so that all seeds share a frozen backbone's features

    def build() -> Stored:
        progress(f"Getting the weights of {options.name}")
        from fl_cnn_mnist.weights import obtain

        return obtain(options, seed)

    file = weights_file(options)
    source = options.weights if file is None else [file.name, files_digest([file])]
    return cached("cnn-weights", [options.name, source, seed, _code("weights.py")], build)


def stored_features(
    options: CnnSettings, weights: Entry, dataset: Dataset, progress: Callable[[str], None]
) -> Array:
    """The backbone's output for every image of the data set."""
    rows, schema = dataset.every_row(), dataset.schema

    def build() -> Stored:
        pixels = as_pictures(rows, schema.shape, black_and_white(schema))

        def done(rows: int) -> None:
            progress(f"Features from {options.name}, once: {rows:,} of {len(pixels):,} images")

        done(0)
        from fl_cnn_mnist.backbone import features

        return {}, {"x": features(options.name, weights.arrays, options.size, pixels, done)}

    inputs = [
        dataset.digest,
        len(rows),
        schema.shape,
        black_and_white(schema),
        options.name,
        weights.meta["sha256"],
        options.size,
    ]
    return cached("cnn-features", [*inputs, _code("backbone.py")], build).arrays["x"]


@cache
def _code(module: str) -> list[str]:
    """The cache follows only the data package's code, so an entry's key names the rest."""
    source = files_digest(Path(__file__).with_name(name) for name in (module, "architectures.py"))
    return [source, metadata.version("torch"), metadata.version("torchvision")]

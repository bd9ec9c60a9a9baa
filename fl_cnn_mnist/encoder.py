"""The frozen backbone as the encoding of images: for a run's data, and in a saved model.

Weights and features are cached for all runs, and PyTorch is loaded only to make an entry.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np

from fl_cnn_mnist.settings import RANDOM, CnnSettings, weights_file
from flclassificationdata.errors import InputError
from flclassificationdata.features import encoders
from flclassificationdata.features.images import OwnImages, black_and_white
from flclassificationdata.prepared.dataset import Dataset
from flclassificationdata.rows import Array, Features, Range, Schema
from flclassificationdata.source import Kind
from flclassificationdata.storage.cache import Entry, Stored, cached, files_digest
from flsuite.settings import Settings

if TYPE_CHECKING:
    from flclassificationdata.readers.images.form import ImageForm


@dataclass(frozen=True, eq=False)
class Backbone:
    reads: ClassVar[Kind] = "image"
    name: str
    size: int
    arrays: dict[str, Array]
    images: OwnImages | None = None  # None for MNIST

    @property
    def form(self) -> "ImageForm | None":
        return None if self.images is None else self.images.form

    def encode(self, inputs: Any) -> Features:
        from fl_cnn_mnist.backbone import features

        x = (self.images or encoders.Pixels()).encode(inputs)
        if self.images:
            x = as_pictures(
                x, self.images.shape, (0, 255) if self.images.white else self.images.span
            )
        return features(self.name, self.arrays, self.size, x)

    def state(self) -> Stored:
        own = {"images": self.images.state()[0]} if self.images else {}
        return {"kind": "backbone", "name": self.name, "size": self.size} | own, self.arrays


def load_encoder(meta: Mapping[str, Any], arrays: Mapping[str, Array]) -> encoders.Encoder:
    if meta.get("kind") == "backbone":
        images = OwnImages.load(meta["images"]) if "images" in meta else None
        return Backbone(meta["name"], meta["size"], dict(arrays), images)
    return encoders.load_encoder(meta, arrays)


def refine(settings: Settings, dataset: Dataset, progress: Callable[[str], None]) -> Dataset:
    """The data as the model reads it, with a note of where the weights came from."""
    options = cast(CnnSettings, settings.model)
    if (shape := dataset.schema.shape) and (len(shape) != 3 or shape[0] not in (1, 3)):
        raise InputError(
            f"{options.name} reads flat images with one channel or three, and these have the shape "
            f'{shape}, channels first. model.name = "torch" takes a network of your own.'
        )
    encoder = dataset.encoder
    weights = stored_weights(options, settings.seed, progress)
    note = (
        f"{'Frozen' if options.frozen else 'Starting'} weights of {options.name}: "
        f"{weights.meta['origin']} (SHA-256 of the values {weights.meta['sha256'][:16]})."
    )
    images = encoder if isinstance(encoder, OwnImages) else None
    schema = images.spanned(dataset.schema) if images else dataset.schema
    dataset = dataset.with_features(dataset.every_row(), schema, lambda: encoder, [note])
    if not options.frozen:
        return dataset
    x = stored_features(options, weights, dataset, progress)
    schema = Schema(dataset.schema.classes, "dense", x.shape[1])
    backbone = Backbone(options.name, options.size, weights.arrays, images)
    return dataset.with_features(x, schema, lambda: backbone, [])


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

    images = [dataset.digest, len(rows), schema.shape, black_and_white(schema)]
    network = [options.name, weights.meta["sha256"], options.size, _code("backbone.py")]
    return cached("cnn-features", [*images, *network], build).arrays["x"]


@cache
def _code(module: str) -> list[str]:
    """The cache follows only the data package's code, so an entry's key names the rest."""
    source = files_digest(Path(__file__).with_name(name) for name in (module, "architectures.py"))
    return [source, metadata.version("torch"), metadata.version("torchvision")]


def as_pictures(x: Array, shape: tuple[int, ...] | None, span: Range | None) -> Array:
    """With black at 0 and white at 255."""
    if shape is None:  # a model of MNIST, saved before rows had a shape
        return x
    if span is None:  # a model of release 0.2 spread each array of plain numbers by itself
        x = x - x.min(axis=1, keepdims=True)
        x = x / np.maximum(x.max(axis=1, keepdims=True), np.finfo(np.float32).tiny) * 255
    elif span != (0, 255):
        x = (x - span[0]) * (255 / (span[1] - span[0]))
    return x.reshape(-1, *shape)

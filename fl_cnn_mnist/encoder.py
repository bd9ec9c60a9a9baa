"""The frozen backbone as the encoding of images: for a run's data, and in a saved model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, cast

from fl_cnn_mnist.pixels import as_pictures, check_shape
from fl_cnn_mnist.settings import CnnSettings
from fl_cnn_mnist.store import stored_features, stored_weights
from flclassificationdata.features import encoders
from flclassificationdata.features.images import OwnImages
from flclassificationdata.prepared.dataset import Dataset
from flclassificationdata.rows import Array, Features, Schema
from flclassificationdata.source import Kind
from flclassificationdata.storage.cache import Stored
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
    check_shape(options.name, dataset.schema.shape)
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

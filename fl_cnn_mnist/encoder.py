"""The frozen backbone as the encoding of images: for a run's data, and in a saved model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, cast

from fl_cnn_mnist.settings import CnnSettings
from fl_cnn_mnist.store import stored_features, stored_weights
from flclassificationdata import encoders
from flclassificationdata.cache import Stored
from flclassificationdata.dataset import Dataset
from flclassificationdata.rows import Array, Features, Schema
from flclassificationdata.sources import Kind
from flsuite.settings import Settings


@dataclass(frozen=True, eq=False)
class Backbone:
    reads: ClassVar[Kind] = "image"
    name: str
    size: int
    arrays: dict[str, Array]

    def encode(self, inputs: Any) -> Features:
        from fl_cnn_mnist.backbone import features

        return features(self.name, self.arrays, self.size, encoders.Pixels().encode(inputs))

    def state(self) -> Stored:
        return {"kind": "backbone", "name": self.name, "size": self.size}, self.arrays


def load_encoder(meta: Mapping[str, Any], arrays: Mapping[str, Array]) -> encoders.Encoder:
    if meta.get("kind") == "backbone":
        return Backbone(meta["name"], meta["size"], dict(arrays))
    return encoders.load_encoder(meta, arrays)


def refine(settings: Settings, dataset: Dataset, progress: Callable[[str], None]) -> Dataset:
    """The data as the model reads it, with a note of where the weights came from."""
    options = cast(CnnSettings, settings.model)
    weights = stored_weights(options, settings.seed, progress)
    note = (
        f"{'Frozen' if options.frozen else 'Starting'} weights of {options.name}: "
        f"{weights.meta['origin']} (SHA-256 of the values {weights.meta['sha256'][:16]})."
    )
    if not options.frozen:
        return dataset.with_features(dataset.every_row(), dataset.schema, encoders.Pixels, [note])
    x = stored_features(options, weights, dataset, progress)
    schema = Schema(dataset.schema.classes, "dense", x.shape[1])
    backbone = Backbone(options.name, options.size, weights.arrays)
    return dataset.with_features(x, schema, lambda: backbone, [note])

"""Saved models: one NumPy archive, with no pickle, that holds all that prediction needs.

The archive's `header` is JSON: the format's version, the `[model]` settings, the schema and the
encoder's settings. Arrays named `model/...` are the parameters, and `encoder/...` the encoder's.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import TypeAdapter

from flclassificationdata.encoders import Encoder
from flclassificationdata.errors import InputError
from flclassificationdata.inputs import read_inputs
from flclassificationdata.rows import Schema
from flclassificationdata.tables import Table
from flsuite.archives import read_archive, reading, write_archive
from flsuite.classifier import Arrays, Classifier, family
from flsuite.resolve import flatten, parse
from flsuite.settings import ModelSettings

if TYPE_CHECKING:
    from flsuite.vertical.model import JointModel

FORMAT = 1
FILE_NAME = "model.npz"


@dataclass(frozen=True)
class Prediction:
    source: str
    label: str
    confidence: float  # the model's probability for the label


@dataclass(frozen=True)
class Model:
    classifier: Classifier[ModelSettings]
    encoder: Encoder
    parameters: Arrays

    def classify_all(
        self, paths: Sequence[Path], skipped: Callable[[str], None]
    ) -> Iterator[Prediction]:
        if not paths:
            raise InputError("name the files to classify")
        return (prediction for path in paths for prediction in self.classify(path, skipped))

    def classify(self, path: Path, skipped: Callable[[str], None]) -> Iterator[Prediction]:
        """A prediction for each mail or row at the path. `skipped` hears of all else there."""
        inputs = read_inputs(path, self.encoder.reads, skipped)
        if isinstance(inputs, Table):
            sources = [f"{inputs.source}:{line}" for line in inputs.lines]
        else:
            sources = [mail.source for mail in inputs]
        predictions = self.classifier.predict(self.parameters, self.encoder.encode(inputs))
        for source, row in zip(sources, predictions, strict=True):
            if not np.isfinite(row.max()):
                raise InputError(f"{source}: its values are too large for the model")
            label = self.classifier.schema.classes[row.argmax()]
            yield Prediction(source, label, float(np.exp(row.max())))


def save(
    path: Path, options: ModelSettings, schema: Schema, encoder: Encoder, parameters: Arrays
) -> None:
    encoder_settings, encoder_arrays = encoder.state()
    header = {
        "format": FORMAT,
        "model": options.model_dump(),
        "schema": asdict(schema),
        "encoder": encoder_settings,
    }
    arrays = {f"model/{name}": array for name, array in parameters.items()}
    arrays |= {f"encoder/{name}": array for name, array in encoder_arrays.items()}
    write_archive(path, header, arrays)


def load(location: str | PathLike[str]) -> "Model | JointModel":
    """Open a model file, or the model in a run's folder."""
    path = Path(location)
    if path.is_dir():
        path /= FILE_NAME
    header, arrays = read_archive(path, FORMAT)

    def section(prefix: str) -> Arrays:
        return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}

    with reading(path):
        if "party" in header:
            raise InputError(f"{path} is one party's part: name the {FILE_NAME} of its run")
        settings = parse(flatten({"model": header["model"]}))
        kind = family(settings.model.name)
        if kind.vertical:
            from flsuite.vertical.model import JointModel

            # All tables are then on one machine, so there is nobody to hide the ids from.
            return JointModel(path, header, settings.model_copy(update={"mode": "central"}))
        schema = TypeAdapter(Schema).validate_python(header["schema"])
        encoder = kind.load_encoder(header["encoder"], section("encoder/"))
        return Model(kind.build(settings, schema), encoder, section("model/"))

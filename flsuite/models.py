"""Saved models: one NumPy archive, with no pickle, that holds all that prediction needs.

The archive's `header` is JSON: the format's version, the `[model]` settings, the schema and the
encoder's settings. Arrays named `model/...` are the parameters, and `encoder/...` the encoder's.
"""

import json
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from flclassificationdata.encoders import Encoder
from flclassificationdata.errors import InputError
from flclassificationdata.files import atomic_write
from flclassificationdata.inputs import read_inputs
from flclassificationdata.rows import Schema
from flclassificationdata.tables import Table
from flsuite.classifier import Arrays, Classifier, family
from flsuite.resolve import flatten, parse
from flsuite.settings import ModelSettings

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
    arrays: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
    arrays |= {f"model/{name}": array for name, array in parameters.items()}
    arrays |= {f"encoder/{name}": array for name, array in encoder_arrays.items()}
    with atomic_write(path) as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def load(location: str | PathLike[str]) -> Model:
    """Open a model file, or the model in a run's folder."""
    path = Path(location)
    if path.is_dir():
        path /= FILE_NAME
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            return _restore(path, dict(archive))
    except InputError:
        raise
    except OSError as error:
        hint = "`model_path` in summary.csv names each run's model"
        raise InputError(f"cannot read {path}: {error.strerror}; {hint}") from error
    except (zipfile.BadZipFile, zlib.error, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a flsuite model, or it is damaged") from error


def _restore(path: Path, arrays: Arrays) -> Model:
    def section(prefix: str) -> Arrays:
        return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}

    header = json.loads(arrays["header"].tobytes())
    if header["format"] > FORMAT:
        raise InputError(f"{path} has format {header['format']}: upgrade flsuite to read it")
    settings = parse(flatten({"model": header["model"]}))
    schema = TypeAdapter(Schema).validate_python(header["schema"])
    kind = family(settings.model.name)
    encoder = kind.load_encoder(header["encoder"], section("encoder/"))
    return Model(kind.build(settings, schema), encoder, section("model/"))

"""Saved models: one NumPy archive, with no pickle, that holds all that prediction needs.

The archive's `header` is JSON: the format's version, the `[model]` settings, the schema and the
encoder's settings. Arrays named `model/...` are the parameters, and `encoder/...` the encoder's.
`carried/...` and the header's `lineage` serve only a run that goes on from the model.
Format 2 adds `reading`, a site's mends, without which its files would be misread.
Format 3 adds outcomes other than classes, and the `params` of a user's network.
A file has the lowest format that holds it.
"""

from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from flclassificationdata.errors import InputError
from flclassificationdata.features.encoders import Encoder
from flclassificationdata.features.mail import HashedWords
from flclassificationdata.own.mends import Reading
from flclassificationdata.prepared.dataset import Dataset, Description
from flclassificationdata.rows import Arrays, Schema, pool
from flsuite.classifier import PARTIAL, Classifier, check_installed, family
from flsuite.outcomes.tally import Tally
from flsuite.resolve.code import code_in
from flsuite.settings import ModelSettings, Settings
from flsuite.store.absent import stored_settings
from flsuite.store.familiarity import Familiarity
from flsuite.store.model_archive import FILE_NAME as FILE_NAME
from flsuite.store.model_archive import FORMAT as FORMAT
from flsuite.store.model_archive import model_path, section
from flsuite.store.operating_points import Stored, to_header
from flsuite.store.ranges import Ranges, coarse_ranges
from flsuite.system.files.npz import read_archive, reading, write_archive
from flsuite.system.user_code import Code, hold

PLAIN_FORMAT = 1  # with no mends and no `fill`, which an earlier flsuite reads rightly
_CLASSES_FORMAT = 2
PART_FORMAT = 1  # of one party's part of a vertical model
_MOST_SITES = 300  # whose mail shows what is familiar


def part_path(folder: Path, number: int) -> Path:
    """Where a vertical run's folder holds a party's part."""
    return folder / f"part-{number}.npz"


@dataclass(frozen=True)
class Model:
    classifier: Classifier[ModelSettings]
    encoder: Encoder
    parameters: Arrays


def save(
    path: Path,
    settings: Settings,
    data: Description,
    parameters: Arrays,
    positive: str | None,
    lineage: dict[str, Any] | None = None,
    carried: Arrays | None = None,
    *,
    tally: Tally | None = None,
    reading: Reading | None = None,
) -> Stored | None:
    """`tally` is of the model on held-out rows. A filter takes its threshold from those counts.

    They have no noise, so a private model's are returned, for the record beside the file.

    A site's own copy keeps the mends of its `reading`, and reads the site's new files by them.
    """
    encoder_settings, encoder_arrays = data.encoder.state()
    if settings.privacy.mechanism and settings.data.path and not settings.data.positive:
        positive = None  # which class is the rarer rests on exact counts, so only the record tells
    reading = reading and reading.as_mends()
    is_plain = not ((reading and reading.columns) or parameters.keys() & {"fill", "decision"})
    network = code_in(settings, "model.module")
    params = network.bound().keywords if network and settings.params else {}
    header = {
        "format": (PLAIN_FORMAT if is_plain else _CLASSES_FORMAT)
        if data.schema.classes and not params and PARTIAL not in parameters
        else FORMAT,
        "model": settings.model.model_dump(),
        "schema": asdict(data.schema),
        "encoder": encoder_settings,
        "positive": positive,
        "file_header": settings.data.header,
        "label": settings.data.label,
        "ranges": _training_ranges(settings, data),
        "lineage": lineage,
    }
    if params:
        header["params"] = params
    if settings.data.duration:  # a site replaces its model only by one for the same event
        header["survival"] = [settings.data.duration, settings.data.positive]
    if data.written:
        header["written"] = data.written
    if reading and (reading.columns or reading.encoding):
        header["reading"] = reading.model_dump(exclude={"form"}, exclude_defaults=True)
    cuts = _cuts(settings, data, parameters, tally) if tally else None
    if cuts and not settings.privacy.mechanism:
        header["cuts"] = cuts
    arrays = {f"model/{name}": array for name, array in parameters.items()}
    arrays |= {f"encoder/{name}": array for name, array in encoder_arrays.items()}
    arrays |= {f"carried/{name}": array for name, array in (carried or {}).items()}
    write_archive(path, header, arrays)
    return cuts if settings.privacy.mechanism else None


def _cuts(settings: Settings, data: Description, parameters: Arrays, tally: Tally) -> Stored | None:
    """A final fit has trained on the rows of its tally."""
    if data.encoder.reads != "mail" or len(data.schema.classes) != 2 or settings.final_fit:
        return None
    least = [0.0, 0.0]
    if (
        isinstance(data, Dataset)
        and isinstance(data.encoder, HashedWords)
        and (familiarity := Familiarity.of(settings.model.name, parameters, data.schema.width))
    ):
        sites = [settings.site] if settings.site in data.held else data.held[:_MOST_SITES]
        least = familiarity.least(map(data.test, sites), len(sites))
    return to_header(tally, settings.data.validation, least)


def _training_ranges(settings: Settings, data: Description) -> Ranges | None:
    """Only an experiment has the rows, and a private model holds nothing of them without noise."""
    if not isinstance(data, Dataset) or not data.schema.columns or settings.privacy.mechanism:
        return None
    if settings.start_from:  # the earlier rows may have had others
        return None
    if settings.data.remote and not settings.site:  # a real site has only its own of them
        return None
    sites = [settings.site] if settings.site else data.trainers
    return coarse_ranges(data.schema.columns, pool([data.train(site) for site in sites]).x)


@dataclass(frozen=True)
class ModelFile:
    """A model file of any kind, read but not yet built."""

    path: Path
    header: dict[str, Any]
    arrays: Arrays
    settings: Settings  # only `model` and `params` are filled in
    module: str | PathLike[str] | None = None  # the Python file that the user lets it run

    @classmethod
    def read(
        cls, location: str | PathLike[str], module: str | PathLike[str] | None = None
    ) -> "ModelFile":
        """`location` is the file, or its run's folder."""
        path = model_path(location)
        return cls.of(path, *read_archive(path, FORMAT), module)

    @classmethod
    def of(
        cls, path: Path, header: dict[str, Any], arrays: Arrays, module: str | PathLike[str] | None
    ) -> "ModelFile":
        with reading(path):
            if "party" in header:
                raise InputError(f"{path} is one party's part: name the {FILE_NAME} of its run")
            stated = {"model": header["model"], "params": header.get("params", {})}
            return cls(path, header, arrays, stored_settings(stated), module)

    @property
    def vertical(self) -> bool:
        return family(self.settings.model.name).vertical

    @property
    def reading(self) -> Reading:
        """The mends of the site that kept this copy, with no form."""
        with reading(self.path):
            return Reading.model_validate(self.header.get("reading", {}))

    def build(self) -> Model:
        """The model of a horizontal run."""
        check_installed(self.settings.model.name)
        if PARTIAL in self.section("model/"):
            raise InputError(
                f"{self.path} lacks the layers that stayed at each site: name a site's own model, "
                "which an in-process run without cohorts keeps as tuned/SITE.npz"
            )
        self._check_module(self.module)
        kind = family(self.settings.model.name)
        with reading(self.path):
            schema = TypeAdapter(Schema).validate_python(self.header["schema"])
            encoder = kind.load_encoder(self.header["encoder"], self.section("encoder/"))
            return Model(kind.build(self.settings, schema), encoder, self.section("model/"))

    def _check_module(self, module: str | PathLike[str] | None) -> None:
        """The path in the file is never opened: only its digest counts."""
        if not (code := code_in(self.settings, "model.module")):
            if module is not None:
                raise InputError("--module is for a model whose model.name is 'torch'")
            return
        copy = f"A run keeps a copy as code/{code.path.name}; read it first if it is not yours"
        if module is None:
            raise InputError(
                f"this model's network is {code.title}, and a model runs no code unless you name "
                f"it: add --module {code.path.name}. {copy}"
            )
        named = Code.named(str(module))
        if hold(path := (named.path if named else Path(module)).expanduser()) != code.digest:
            raise InputError(f"{path} is not the file that this model was trained with. {copy}")
        if named and named.name != code.name:
            raise InputError(f"this model's network is {code.name}, not {named.name}")

    def section(self, prefix: str) -> Arrays:
        return section(self.arrays, prefix)


def load(location: str | PathLike[str], module: str | PathLike[str] | None = None) -> Model:
    return ModelFile.read(location, module).build()

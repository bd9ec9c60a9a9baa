"""`start_from`: the saved model that a run goes on from, and what the run takes over from it."""

import hashlib
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from flclassificationdata.errors import InputError
from flclassificationdata.features.encoders import Encoder
from flclassificationdata.prepared.dataset import Dataset
from flclassificationdata.readers.mail.folder_names import role_of
from flsuite.classifier import Earlier, family
from flsuite.resolve import flatten, parse
from flsuite.resolve.rules import GOES_ON
from flsuite.resolve.start import PIN, unpinned
from flsuite.settings import Settings
from flsuite.store import records, saved_model
from flsuite.store.counted import Counted, without_counted
from flsuite.store.lineage import SourceFiles
from flsuite.store.operating_points import Stored, exact_cuts
from flsuite.store.records import Lineage, RunRecord
from flsuite.store.saved_model import ModelFile
from flsuite.system.files.npz import reading

IN_SHARD = "start"  # the folder of a rehearsal's copy, in the server's shard
# A model file names nothing to open.
_NEVER_INHERITED = ("model.module", "model.loss", "model.weights_file")


@dataclass(frozen=True)
class Start:
    path: Path
    file: ModelFile
    earlier: Earlier
    encoder: Encoder
    classes: tuple[str, ...]
    lineage: Lineage
    cuts: Stored
    counted: Counted | None

    def is_apart_in_time(self, settings: Settings) -> bool:
        return all(
            map(SourceFiles.of(settings.model_dump()).is_apart_in_time, self.lineage.sources)
        )

    def new_rows(self, settings: Settings, dataset: Dataset) -> Dataset:
        """Without those that a model of sums has counted, where they are known."""
        if not (self.counted and keeps_counted_rows(settings)) or self.is_apart_in_time(settings):
            return dataset
        return without_counted(dataset, self.counted, disjoint=settings.disjoint)


def keeps_counted_rows(settings: Settings) -> bool:
    """A private run keeps nothing of single rows, and a deployment's server has none."""
    model, experiment = settings.model, not (settings.deployed or settings.privacy.mechanism)
    sums = model.adds_up(settings) and not model.cannot_go_on(settings)
    return bool(sums and experiment and settings.data.path)


def with_model_name(keys: dict[str, Any]) -> dict[str, Any]:
    """A study with `start_from` need not name its model."""
    given = keys.get("start_from")
    first = given[0] if isinstance(given, list) and given else given
    if "model.name" in keys or not isinstance(first, str):
        return keys
    return keys | {"model.name": _open(unpinned(first)[0])[0].settings.model.name}


def with_start(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted keys with `start_from` pinned to its file, whose settings fill in those left out."""
    if not isinstance(given := keys.get("start_from"), str):
        return dict(keys)
    path, pinned = unpinned(given)
    file, digest = _open(path)
    name = file.settings.model.name
    if keys.get("model.name", name) != name:
        raise InputError(f"start_from is a model of {name!r}, not of {keys['model.name']!r}")
    model = flatten(file.settings.model_dump(include={"model", "params"}, exclude_none=True))
    merged = {key: value for key, value in model.items() if key not in _NEVER_INHERITED}
    merged |= dict(keys) | {"start_from": f"{file.path}{PIN}{pinned or digest}"}
    GOES_ON.check(settings := parse(merged))
    with reading(file.path):
        return _data_keys(file.header, settings) | merged


def read_start(settings: Settings, shard: Path | None = None) -> Start | None:
    if settings.start_from is None:
        return None
    path, pinned = unpinned(settings.start_from)
    file, digest = _open(shard / IN_SHARD if shard else path)
    if pinned not in (None, digest):
        raise InputError(f"start_from: {path} has changed since the study began: run it again")
    with reading(file.path):
        load = family(file.settings.model.name).load_encoder
        encoder = load(file.header["encoder"], file.section("encoder/"))
        record, classes = _record_of(file), tuple(file.header["schema"]["classes"])
        earlier = Earlier(file.section("model/"), file.section("carried/"))
        lineage, cuts = _lineage(file, record), exact_cuts(file.path, file.header)
    return Start(path, file, earlier, encoder, classes, lineage, cuts, Counted.beside(file.path))


def copy_start(settings: Settings, shard: Path) -> None:
    """For a server in a container, which cannot reach the user's files."""
    if settings.start_from:
        file, copy = _open(unpinned(settings.start_from)[0])[0], shard / IN_SHARD
        copy.mkdir()
        shutil.copyfile(file.path, copy / saved_model.FILE_NAME)
        if record := _record_of(file):
            record.save(copy)


def _open(location: Path) -> tuple[ModelFile, str]:
    try:
        file = ModelFile.read(location)
    except InputError as error:
        raise InputError(f"start_from: {error}") from error
    return file, hashlib.sha256(file.path.read_bytes()).hexdigest()


def _data_keys(header: Mapping[str, Any], settings: Settings) -> dict[str, Any]:
    """Those that make the new rows fit the encoder. Real sites keep the keys that read a table."""
    meta, schema, data = header["encoder"], header["schema"], settings.data
    # A private model names none, and among corrections the rarer class is good mail.
    junk = [name for name in schema["classes"] if role_of(name) == "junk"]
    named = junk[0] if (len(junk), len(schema["classes"])) == (1, 2) else None
    keys = {"positive": header.get("positive") or named}
    if meta["kind"] in ("hashed", "tfidf", "word2vec", "subwords"):
        keys |= {"features": meta["kind"], "buckets": meta.get("buckets")}
        keys["domains"] = meta.get("domains")
        if "buckets" not in meta and (meta["kind"] == "subwords" or not data.vectors):
            keys["dimensions"] = schema["width"]
    if not schema["classes"]:
        keys["outcome"] = schema["outcome"]
    if data.path:
        keys["classes"] = schema["classes"]
    if data.path and meta["kind"] == "mixed":
        columns = meta["columns"]
        keys |= {
            "label": header.get("label"),
            "columns": [own["name"] for own in columns],
            "categorical": [own["name"] for own in columns if own["categories"] is not None],
            "missing": [
                f"{own['name']}={code}" for own in columns for code in own.get("missing", [])
            ],
        }
    return {f"data.{key}": value for key, value in keys.items() if value}


def _record_of(file: ModelFile) -> RunRecord | None:
    """That of the model's run, if it lies beside the model and is not of another."""
    if not (file.path.parent / records.FILE_NAME).is_file():
        return None
    record, size = RunRecord.load(file.path.parent), file.path.stat().st_size
    told = record.lineage and record.lineage.for_model_file()
    same = record.totals and record.totals.model_file_bytes == size and told == _own_lineage(file)
    return record if same else None


def _own_lineage(file: ModelFile) -> Lineage | None:
    return Lineage.model_validate(own) if (own := file.header.get("lineage")) else None


def _lineage(file: ModelFile, record: RunRecord | None) -> Lineage:
    """A record knows more than a private model, and alone tells how one of 0.1 was trained."""
    if not (record and record.data):
        return _own_lineage(file) or Lineage(sources=[SourceFiles(digest=None)])
    known = record.lineage or Lineage(sources=sources_of(record), privacy=record.privacy)
    noisy = record.settings["privacy"].get("scores") == "noisy"
    if known.rows is None and record.totals and (noisy or not record.privacy):  # of a release
        return known.model_copy(update={"rows": record.totals.rows_train or None})
    return known


def sources_of(record: RunRecord) -> list[SourceFiles]:
    assert record.data
    keys, trainers = record.settings["data"], [site for site in record.data.sites if site.trains]
    source = partial(SourceFiles.of, record.settings)
    if keys["remote"]:
        return [source(site.digest, [site.name]) for site in trainers]
    some = [site.name for site in trainers] if len(trainers) < len(record.data.sites) else None
    return [source(record.data.digest, some)]

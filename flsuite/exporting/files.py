"""From a saved model to the files of its export."""

import math
from pathlib import Path
from types import ModuleType
from typing import Any

from flclassificationdata.errors import InputError
from flclassificationdata.storage.files import atomic_write, write_file
from flsuite.classifier import family, module_of
from flsuite.exporting.onnx_file import as_onnx
from flsuite.exporting.torch_file import as_state_dict, directions
from flsuite.learning.threshold import cut_of
from flsuite.prediction.answers import place_at
from flsuite.prediction.batches import Horizontal
from flsuite.prediction.inputs import Note
from flsuite.store.saved_model import ModelFile
from flsuite.system.files.npz import reading


def export_model(
    location: Path, path: Path, note: Note, site: str | None = None, module: str | None = None
) -> list[str]:
    """Write the file that its ending asks for. Gives what its user must know."""
    if (ending := path.suffix.lower()) not in (".onnx", ".pt"):
        raise InputError(f"{path} must end in .onnx or, for a network's state dict, in .pt")
    file = ModelFile.read(location, module)
    beside = path.with_name(f"{path.name}.json")
    for own in [path] if ending == ".onnx" else [path, beside]:
        if own.is_dir() or (own.exists() and own.samefile(file.path)):
            raise InputError(f"{own} is {'a folder' if own.is_dir() else 'the model itself'}")
    exporter = _exporter(file, ending)
    saved = Horizontal(file, [], None, note)
    place_at(saved, site, note)
    with reading(file.path):
        facts = _facts(saved, site)
        if ending == ".onnx":
            content, lines = as_onnx(saved, exporter.graph, facts)
        else:
            weights = exporter.state(saved.model)
            content, (notes, lines) = as_state_dict(weights), directions(saved, weights, facts)
    with atomic_write(path) as partial:
        partial.write(content)
        partial.flush()  # a full disk shows here, before an earlier file's directions are replaced
        if ending == ".pt":
            write_file(beside, notes)
    if ending == ".onnx":
        return [f"Wrote {path}", *lines]
    warning = f"A state dict holds no scaling. {beside} has the numbers for what follows."
    return [f"Wrote {path}", warning, *lines]


def _exporter(file: ModelFile, ending: str) -> ModuleType:
    """The module `export` in the package of the model's classifier."""
    name = file.settings.model.name
    if file.vertical:
        raise InputError(
            "a vertical model cannot be exported: each party keeps the thresholds on its own "
            "columns, and one file would show them to all. Use `flsuite predict`"
        )
    if ending == ".pt" and not family(name).pytorch:
        raise InputError(f"a .pt file holds a network, and this model is '{name}': export to .onnx")
    if not (exporter := module_of(name, "export")):
        raise InputError(f"the model '{name}' cannot be exported: its package has no module export")
    if not hasattr(exporter, needed := "graph" if ending == ".onnx" else "state"):
        raise InputError(
            f"the model '{name}' has no {ending} file: {exporter.__name__} lacks {needed}"
        )
    return exporter


def _facts(saved: Horizontal, site: str | None) -> dict[str, Any]:
    """`threshold` is the probability from which the second of two classes is answered."""
    cut = cut_of(saved.model.parameters)
    facts = {
        "model": saved.header["model"]["name"],
        "outcome": saved.model.classifier.schema.outcome,
        "classes": saved.classes,
        "threshold": cut and 1 / (1 + math.exp(-cut)),
        "site": site,
    }
    return {key: fact for key, fact in facts.items() if fact}

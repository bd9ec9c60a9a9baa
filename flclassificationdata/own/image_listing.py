"""What `flsuite data show` prints for images: how each would enter a study."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from flclassificationdata import own
from flclassificationdata.own.checks.images import STOPS
from flclassificationdata.own.saved_datasets import is_saved_dataset
from flclassificationdata.readers.arrays import holds_image_arrays
from flclassificationdata.readers.images.folders import is_image_folder
from flclassificationdata.settings import DataSettings


def holds_images(path: Path) -> bool:
    if is_saved_dataset(path):
        return own.outline(path, DataSettings()).kind == "image"
    return holds_image_arrays(path) or is_image_folder(path)


def listing(path: Path, note: Callable[[str], None]) -> Iterator[dict[str, Any]]:
    content = own.read(path, DataSettings(as_is=list(STOPS)))  # for which one looks at them
    meta, arrays = content.meta, content.arrays
    for line in [*meta["notes"], *(f"skipped {n}: {why}" for why, n in meta["dropped"].items())]:
        note(line)
    for row, name in enumerate(arrays["names"].tolist()):
        item = {"source": name, "label": meta["classes"][arrays["labels"][row]]}
        if meta["sites"]:
            item["site"] = meta["sites"][arrays["sites"][row]]
        yield item | {"shape": meta["shape"], "mean": round(float(arrays["values"][row].mean()), 2)}

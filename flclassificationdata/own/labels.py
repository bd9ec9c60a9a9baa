"""From the names that rows carry to numbered classes and sites."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.names import distinct, listed, places_in
from flclassificationdata.rows import Array
from flclassificationdata.settings import DataSettings


def number_rows(
    source: str, labels: Sequence[object], sites: Sequence[object] | None, settings: DataSettings
) -> tuple[dict[str, Any], Array, Array]:
    """The names of `classes` and `sites`, and each row's position in both, (rows,) int64."""
    if not labels:
        raise InputError(f"{source} holds nothing with a label.")
    classes = settings.classes or distinct(labels)
    places = places_in(classes, labels)
    if -1 in places:
        raise InputError(
            f"{source}: the label '{labels[places.index(-1)]!s:.40}' is not among data.classes: "
            f"{listed(classes)}."
        )
    if len(classes) < 2:
        raise InputError(
            f"{source}: everything has the label '{classes[0]:.40}', and a classifier needs two."
        )
    names = distinct(sites) if sites else []
    homes = places_in(names, sites) if sites else [0] * len(labels)
    meta = {"classes": classes, "sites": names}
    return meta, np.array(places, np.int64), np.array(homes, np.int64)

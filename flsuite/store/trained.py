"""What a saved model knows of its training tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from flclassificationdata.features.columns import Column, MixedColumns
from flclassificationdata.features.encoders import Encoder, NumericColumns
from flclassificationdata.features.trained import Trained
from flclassificationdata.features.written import Written
from flsuite.store.ranges import implied_ranges
from flsuite.store.saved_model import ModelFile
from flsuite.system.files.npz import reading


def columns_of(encoder: Encoder) -> list[Column]:
    if isinstance(encoder, NumericColumns):
        return list(map(Column, encoder.names))
    return list(encoder.columns) if isinstance(encoder, MixedColumns) else []


def trained_of(file: ModelFile, encoder: Encoder, as_is: Sequence[str] = ()) -> Trained:
    """Of a horizontal model. One of mail has no columns, and may have an encoding."""
    columns, header = columns_of(encoder), file.header
    with reading(file.path):
        names = header["schema"].get("columns") or [column.name for column in columns]
        ranges = header.get("ranges") or (
            implied_ranges(names, file.section("model/")) if columns else {}
        )
        lineage = header.get("lineage")  # without which a model may be private too
        is_noisy = not header.get("ranges") and (not lineage or bool(lineage.get("privacy")))
        return Trained(columns, Written(**header.get("written", {})), ranges, is_noisy, as_is)


def trained_of_part(header: Mapping[str, Any], as_is: Sequence[str] = ()) -> Trained:
    """Of one party's part of a vertical model."""
    columns = [Column(**column) for column in header["columns"]]
    return Trained(
        columns, Written(**header.get("written", {})), header.get("ranges", {}), as_is=as_is
    )

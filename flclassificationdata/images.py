"""Image files, brought into the form of MNIST."""

from dataclasses import dataclass

from flclassificationdata.rows import Array


@dataclass(frozen=True, eq=False)
class Picture:
    source: str
    pixels: Array  # (28, 28) uint8, light ink on dark

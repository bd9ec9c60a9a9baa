"""A stream of mails or pictures in batches that fit into memory."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

_BATCH_ITEMS, _BATCH_BYTES = 1000, 16 << 20

Item = TypeVar("Item")


def in_batches(items: Iterable[Item], size: Callable[[Item], int]) -> Iterator[list[Item]]:
    """`size` gives an item's bytes."""
    batch: list[Item] = []
    filled = 0
    for item in items:
        batch.append(item)
        filled += size(item)
        if len(batch) == _BATCH_ITEMS or filled >= _BATCH_BYTES:
            yield batch
            batch, filled = [], 0
    if batch:
        yield batch

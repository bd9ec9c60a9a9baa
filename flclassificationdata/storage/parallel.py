"""The pool of worker processes, and work on a stream of any length on all cores."""

import multiprocessing
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from itertools import chain, islice
from typing import Any, TypeVar

from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor

from flclassificationdata.storage.batches import in_batches
from flclassificationdata.storage.orphans import end_with_parent

Item = TypeVar("Item")
Result = TypeVar("Result")


def process_pool(workers: int) -> Executor:
    """joblib's pool, which needs no main guard. Its workers end with this process.

    Not `joblib.Parallel`, which keeps its workers for minutes, and reads ahead without limit.
    """
    pool: Executor = ProcessPoolExecutor(
        workers, initializer=end_with_parent, initargs=[os.getpid()]
    )
    return pool


def in_order(
    work: Callable[[Item], Result], items: Iterable[Item], size: Callable[[Item], int]
) -> Iterator[Result]:
    """As `map`. Only a few batches are in memory at once; `size` gives an item's bytes."""
    batches = in_batches(items, size)
    first = list(islice(batches, cpu_count()))
    if len(first) < 2 or multiprocessing.current_process().daemon:  # a daemon may have no children
        yield from map(work, chain.from_iterable(chain(first, batches)))
        return
    with process_pool(len(first)) as executor:
        waiting: deque[Any] = deque()
        for batch in chain(first, batches):
            waiting.append(executor.submit(_each, work, batch))
            if len(waiting) > 2 * len(first):
                yield from waiting.popleft().result()
        for task in waiting:
            yield from task.result()


def _each(work: Callable[[Item], Result], batch: list[Item]) -> list[Result]:
    return list(map(work, batch))

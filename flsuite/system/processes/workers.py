"""Work that holds the GIL, spread over the cores and still metered."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

from flsuite.system.processes.metering import CpuTimer, peak_rss_mb

Result = TypeVar("Result")

_lock = threading.Lock()
_peaks: dict[int, float] = {}  # by worker


class Cores:
    """All users in a process share one pool of workers. Each is charged for its own tasks."""

    def __init__(self) -> None:
        from joblib import cpu_count  # it heeds a container's quota, and LOKY_MAX_CPU_COUNT

        self.count: int = cpu_count()
        self.cpu_s = 0.0  # of the workers

    def slices(self, items: int, least: int) -> list[slice]:
        """One for each core, but none with fewer than `least` items, which would not pay."""
        parts = max(1, min(self.count, items // least))
        return [slice(*ends) for ends in pairwise(items * k // parts for k in range(parts + 1))]

    def map(self, work: Callable[..., Result], tasks: Iterable[tuple[Any, ...]]) -> list[Result]:
        tasks = list(tasks)
        if len(tasks) == 1:
            return [work(*tasks[0])]
        with _lock:
            futures = [_pool(self.count).submit(_metered, work, task) for task in tasks]
        results = []
        for future in futures:
            result, cpu_s, worker, _peaks[worker] = future.result()
            self.cpu_s += cpu_s
            results.append(result)
        return results


def workers_peak_mb() -> float:
    return sum(_peaks.values())


@cache
def _pool(workers: int) -> Executor:
    from flclassificationdata.storage.parallel import process_pool  # most runs need no joblib

    return process_pool(workers)


def _metered(work: Callable[..., Any], task: tuple[Any, ...]) -> tuple[Any, float, int, float]:
    with CpuTimer() as timer:
        result = work(*task)
    return result, timer.seconds, os.getpid(), peak_rss_mb()

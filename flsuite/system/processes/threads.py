"""Threads for the work of sites that share a process."""

import math
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")

BRIEF_S = 0.02


def limit_libraries_to_one() -> None:
    _libraries(len(sys.modules)).limit(limits=1)


@lru_cache(1)
def _libraries(modules: int) -> ThreadpoolController:
    """The search takes longer than a small run, and only an import brings a new one."""
    return ThreadpoolController()


class Threads:
    def __init__(self, count: int) -> None:
        """With a `count` of 0, `results` come from the caller's own thread, however late."""
        self._count = count
        self._queue: deque[tuple[Callable[[], Any], Future[Any]]] = deque()

    def start(self, jobs: Iterable[Callable[[], Result]]) -> deque[Future[Result]]:
        futures: deque[Future[Result]] = deque()
        for job in jobs:
            futures.append(Future())
            self._queue.append((job, futures[-1]))
        self._add(1)
        return futures

    def results(
        self, jobs: Iterable[Callable[[], Result]], timeout: float | None
    ) -> Iterator[Result | None]:
        """Each in its turn, as soon as it is there, and None for one that comes too late."""
        if not self._count:
            yield from (job() for job in jobs)
            return
        futures, start = self.start(jobs), time.monotonic()
        # Brief work is faster in one thread than in several that fight over the GIL. From half
        # time on each job has a thread, so that one that hangs does not hold up those behind it.
        limit = timeout or math.inf
        alarms = deque([(BRIEF_S, self._count - 1), (limit / 2, len(futures)), (limit, 0)])
        while futures:
            future = futures.popleft()
            while alarms and not future.done():
                left = start + alarms[0][0] - time.monotonic()
                if wait([future], None if left == math.inf else max(left, 0)).not_done:
                    self._add(alarms.popleft()[1])
            yield future.result() if future.done() else None

    def _add(self, count: int) -> None:
        """They end with the queue. As daemons, those that hang do not keep the process alive."""
        for _ in range(min(count, len(self._queue))):
            threading.Thread(target=self._work, daemon=True).start()

    def _work(self) -> None:
        with suppress(IndexError):  # the queue is empty
            while True:
                job, future = self._queue.popleft()
                future.set_result(job())

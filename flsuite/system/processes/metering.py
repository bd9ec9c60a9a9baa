"""How CPU time and memory are taken, and the words that say so beside each figure."""

import ctypes
import gc
import os
import platform
import re
import sys
import time
from functools import cache
from pathlib import Path
from typing import Any, Self

import psutil

_TICK_S = 1 / 64 if sys.platform == "win32" else 0.0  # the steps in which CPU time is counted
_LEAST_S = 0.001  # for work that mostly waited, and met no tick
_CLEAR_REFS = Path("/proc/self/clear_refs")
CAN_RESET_PEAK = os.access(_CLEAR_REFS, os.W_OK)

_peak_is_own = True


class CpuTimer:
    """CPU seconds of the calling thread, which stay right while other sites compute beside it.

    Where CPU time is counted in ticks, short work would often read as none. What takes less than
    a tick is then timed by the clock. Longer work may have waited, so there the ticks count.
    """

    seconds: float

    def __enter__(self) -> Self:
        self._start, self._clock = time.thread_time(), time.perf_counter()
        return self

    def __exit__(self, *_: object) -> None:
        self.seconds = time.thread_time() - self._start
        if _TICK_S:
            elapsed = time.perf_counter() - self._clock
            self.seconds = elapsed if elapsed < _TICK_S else max(self.seconds, _LEAST_S)


def peak_rss_mb() -> float:
    """The most memory that this process has held, in MB of a million bytes."""
    if sys.platform == "linux":
        # Not getrusage: its figure starts at that of the process that launched this one.
        status = Path("/proc/self/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset / 1e6
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def begin_another_run(*, measured: bool) -> None:
    """In a process that has done a run. For a `measured` one, its peak starts afresh."""
    global _peak_is_own
    _peak_is_own = measured
    if measured:
        gc.collect()
        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # glibc keeps what was freed
            trim(0)
        _CLEAR_REFS.write_text("5")


def peak_is_own() -> bool:
    """Whether `peak_rss_mb` is that of the present run, and not of an earlier one."""
    return _peak_is_own


def cores() -> int:
    """The cores that this process may use."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def hardware() -> dict[str, Any]:
    info = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.+)", info.read_text()) if info.exists() else []
    return {
        "cpu": names[0] if names else platform.processor() or platform.machine(),
        "cores": cores(),
        "memory_gb": round(psutil.virtual_memory().total / 1e9, 1),
        "system": f"{platform.system()} {platform.machine()}",
    }


_METHODS = {
    "train_cpu_s": "CPU time of the site's one thread while it answers, noise and masking "
    "included. GPU time is not in it.",
    "eval_cpu_s": "CPU time of the site's one thread while it scores its held-out rows.",
    "aggregate_cpu_s": "CPU time of the server's thread while it checks, adds, unmasks and "
    "applies answers.",
    "inference_us": "CPU time to classify a site's prepared held-out rows, divided by their count.",
    "wall_s": "Clock time from the first question to the final scores, without start-up or data "
    "preparation.",
    "bytes": "Size of Flower's messages as protocol buffers, without HTTP and TLS framing.",
    "auc": "From histograms of log-odds, summed over sites; a tie within a bin counts half.",
    "site_peak_rss_mb": "Not taken: sites share processes on this engine.",
}
_DEPLOYED = {
    "peak_rss_mb": "Peak resident memory of the server's process plus that of each site, without "
    "the SuperLink.",
    "site_peak_rss_mb": "Peak resident memory of the site's ClientApp so far in the run, plus what "
    "its SuperNode holds.",
}
_BATCHED = " Where sites share work, it is interpolated by rows from five that work alone."
_MASKED = " Pairwise masks are timed on one vector in each exchange, and not applied to the others."
_TICKED = " Windows counts it in steps of 15.6 ms, and shorter work is timed by the clock."
_BY_ENGINE = {
    "inprocess": {
        "peak_rss_mb": "Peak resident memory, during the run, of the process that holds the server "
        "and all sites. Short runs take turns in one process: there it is taken for an arm's first "
        "seed, and includes the libraries that earlier arms loaded, but never their PyTorch.",
        "train_cpu_s": _METHODS["train_cpu_s"] + _BATCHED + _MASKED,
        "eval_cpu_s": _METHODS["eval_cpu_s"] + _BATCHED,
    },
    "simulation": {
        "peak_rss_mb": "Peak resident memory of the server's process plus that of each Ray worker, "
        "without the SuperLink and Ray's services."
    },
    "deployment": _DEPLOYED,
    "docker": _DEPLOYED
    | {"bytes": "Counted by the container's network interface: TLS, TCP/IP and polling included."},
}


_VERTICAL = {
    "train_cpu_s": "CPU time of the party's thread, and of the worker processes that do its "
    "cryptography.",
    "aggregate_cpu_s": "CPU time of the server's thread while it passes the parties' messages on.",
}


def methods(engine: str, *, vertical: bool) -> dict[str, str]:
    """How each figure is taken on an engine."""
    texts = _METHODS | _BY_ENGINE[engine]
    if vertical:
        texts |= _VERTICAL
        texts["peak_rss_mb"] += " The parties' worker processes are added."
    if _TICK_S:
        texts |= {key: texts[key] + _TICKED for key in texts if key.endswith(("_cpu_s", "_us"))}
    return texts

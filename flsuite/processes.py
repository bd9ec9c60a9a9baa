"""Helper processes that do not outlive the one that started them.

`flsuite offline` uses this before it unshares, so it must import nothing that starts a thread.
"""

import ctypes
import os
import signal
import socket
import subprocess
import sys
import sysconfig
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from flclassificationdata.errors import RunError

PYTHON = [sys.executable, "-P", "-m"]  # -P: a folder in the working directory shadows no package

_PR_SET_PDEATHSIG = 1
_START_S = 120.0
_STOP_S = 10.0


def end_with_parent(how: signal.Signals = signal.SIGTERM) -> None:
    """Have the kernel end this process with its parent, even after kill -9. Linux only."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, how, 0, 0, 0)


def exit_on_sigterm() -> None:
    """So that `finally` blocks run."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))


def search_path() -> str:
    """Flower starts its helpers by name, also from an environment that was never activated."""
    return os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])


@contextmanager
def running(command: list[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """The command runs until the block ends."""
    options["env"] = os.environ | {"PATH": search_path()} | options.get("env", {})
    if sys.platform == "linux":
        options["preexec_fn"] = end_with_parent
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, **options)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(_STOP_S)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def await_port(port: int, process: subprocess.Popen[bytes] | None, name: str) -> None:
    deadline = time.monotonic() + _START_S
    while (process is None or process.poll() is None) and time.monotonic() < deadline:
        if is_listening(port):
            return
        time.sleep(0.1)
    raise RunError(f"{name} did not start")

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
from flclassificationdata.storage.orphans import end_with_parent as end_with_parent

PYTHON = [sys.executable, "-P", "-m"]  # -P: a folder in the working directory shadows no package

_PR_SET_PDEATHSIG = 1
_START_S = 120.0
_STOP_S = 10.0


def exit_on_sigterm(within_s: int = 0) -> None:
    """So that `finally` blocks run.

    The exit may come while a library holds a lock, and then hang. So if `within_s` is given, an
    alarm ends the process after that long.
    """

    def leave(*_: object) -> None:
        if within_s and sys.platform != "win32":
            signal.alarm(within_s)
        sys.exit(128 + signal.SIGTERM)

    signal.signal(signal.SIGTERM, leave)


def search_path() -> str:
    """Flower starts its helpers by name, also from an environment that was never activated."""
    return os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])


@contextmanager
def running(command: list[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """The command runs until the block ends."""
    options["env"] = os.environ | {"PATH": search_path()} | options.get("env", {})
    if sys.platform == "linux":  # another's program has no watcher, so the kernel must end it
        prctl = ctypes.CDLL(None).prctl
        options["preexec_fn"] = lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM, 0, 0, 0)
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

"""`flsuite offline`: run a command with no network but loopback, and leave nothing running.

Ray asks cloud metadata addresses when it starts, whatever it is told, and `flwr run` leaves a
SuperLink behind. This module imports little: only a process with one thread can unshare.
"""

import ctypes
import os
import socket
import struct
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from flclassificationdata.errors import InputError
from flsuite.flower import ENVIRONMENT
from flsuite.system.processes.children import exit_on_sigterm, search_path

OVERRIDE = "FLSUITE_ALLOW_RAY_NETWORK"
_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000
_PR_SET_CHILD_SUBREAPER = 36
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


def run_offline(command: list[str]) -> int:
    """The command's exit status, once it and all that it started have ended."""
    if leaves_network():
        _leave_network()
    if sys.platform == "linux":  # detached processes then stay this one's descendants
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    exit_on_sigterm()
    try:
        status = subprocess.Popen(
            command, env=ENVIRONMENT | dict(os.environ) | {"PATH": search_path()}
        ).wait()
    except OSError as error:
        raise InputError(f"cannot run {command[0]}: {error.strerror}") from error
    finally:
        _end_descendants()
    return status if status >= 0 else 128 - status


def leaves_network() -> bool:
    return os.environ.get(OVERRIDE) != "1"


def is_confined() -> bool:
    """Whether this process has no network but loopback."""
    return [name for _, name in socket.if_nameindex()] == ["lo"]


def _leave_network() -> None:
    try:
        if sys.platform != "linux":
            raise OSError("it takes Linux")
        if not is_confined():
            _unshare()
    except OSError as error:
        raise InputError(
            f"cannot make a loopback-only network here ({error}). Ray asks cloud metadata "
            f"addresses when it starts: set {OVERRIDE}=1 to accept that, or use the in-process "
            "engine"
        ) from error


def _unshare() -> None:
    import fcntl

    libc = ctypes.CDLL(None, use_errno=True)
    user, group = os.getuid(), os.getgid()
    if libc.unshare(_CLONE_NEWNET) != 0:  # only root may; others need a user namespace too
        if libc.unshare(_CLONE_NEWUSER | _CLONE_NEWNET) != 0:
            raise OSError(os.strerror(ctypes.get_errno()))
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def _end_descendants() -> None:
    for stop in (psutil.Process.terminate, psutil.Process.kill):
        processes = psutil.Process().children(recursive=True)
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                stop(process)
        psutil.wait_procs(processes, timeout=5)

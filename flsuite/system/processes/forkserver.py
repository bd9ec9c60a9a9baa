"""Processes that start with their imports done, as forks of a server that does nothing else.

The caller is never forked, so it may hold threads, a GPU or a notebook. Unlike the standard
library's fork server, this one never imports the caller's main script, and a server can fork
another that imports more. So a process holds only the libraries that it needs, and its memory
figure is that of a fresh one.

A request to a server is two descriptors: a socket for the child, and a file for its output. From
that socket the child reads a `Call`, and the caller reads lines of JSON: the modules that the child
imported, and then its exit status.
"""

import atexit
import gc
import json
import os
import pkgutil
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import IO, TypeAlias

from flsuite.system.processes import resident
from flsuite.system.processes.children import PYTHON

Call: TypeAlias = tuple[str, ...]  # "module:function", and then its arguments

# Elsewhere there is no fork, or the system's own libraries do not survive one.
AVAILABLE = sys.platform == "linux" and resident.PAGEMAP.exists()

# With this, an import that asks PyTorch for a GPU does not start CUDA, which no fork could use.
_NO_CUDA = "PYTORCH_NVML_BASED_CUDA_CHECK"


class Forked:
    """A process that a server has been asked to start."""

    def __init__(self, channel: socket.socket) -> None:
        self.channel = channel
        self.imported: list[str] = []  # beyond the server's modules; known once it has ended

    def wait(self) -> int | None:
        """The exit status, as `subprocess` gives it, or None if the server died first."""
        with self.channel, self.channel.makefile("rb") as lines, suppress(OSError, ValueError):
            for message in map(json.loads, lines):
                if isinstance(message, int):
                    return message
                self.imported = message
        return None


class ForkServers:
    """A tree of servers. Each is named by the calls that prepare it, from the root down."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = {**env, _NO_CUDA: "1"}
        self._root: subprocess.Popen[bytes] | None = None
        self._servers: dict[tuple[Call, ...], socket.socket] = {}

    def prepare(self, calls: tuple[Call, ...]) -> socket.socket:
        """Start the server unless it runs already. This does not wait for its imports."""
        if calls not in self._servers:
            if calls:
                with Path(os.devnull).open("wb") as nowhere:
                    channel = _request(self.prepare(calls[:-1]), calls[-1], nowhere, serve=True)
            else:
                channel, theirs = socket.socketpair()
                with theirs:
                    # In a group of its own: Ctrl-C reaches only the caller, which ends them all.
                    self._root = subprocess.Popen(
                        [*PYTHON, __name__],
                        stdin=theirs.fileno(),
                        stdout=subprocess.DEVNULL,
                        stderr=subprocess.DEVNULL,
                        env=self._env,
                        process_group=0,
                    )
            self._servers[calls] = channel
        return self._servers[calls]

    def start(self, calls: tuple[Call, ...], call: Call, output: IO[bytes]) -> Forked:
        return Forked(_request(self.prepare(calls), call, output, serve=False))

    def close(self) -> None:
        """End the servers, and all that they have started."""
        if self._root:
            with suppress(ProcessLookupError):
                os.killpg(self._root.pid, signal.SIGTERM)
        for channel in self._servers.values():
            channel.close()
        if self._root:
            self._root.wait()
        self._root, self._servers = None, {}


def import_all(*names: str) -> None:
    """For a server. What fails here fails again in the process that needs it, which has a log."""
    for name in names:
        with suppress(Exception):
            import_module(name)


def _request(server: socket.socket, call: Call, output: IO[bytes], *, serve: bool) -> socket.socket:
    channel, theirs = socket.socketpair()
    text = json.dumps([serve, *call]).encode()
    with suppress(ConnectionError):  # `Forked.wait` tells of a server that has died
        with theirs:
            socket.send_fds(server, [b"."], [theirs.fileno(), output.fileno()])
        channel.sendall(len(text).to_bytes(4) + text)
    return channel


def _serve(channel: socket.socket) -> None:
    """Fork on request, until the caller has gone. It returns only in a child."""
    gc.freeze()  # or each child's collector would copy all that the server holds
    pages = resident.file_pages()
    children: dict[int, int] = {}  # the socket of each, by its process id
    ended, wake = socket.socketpair()
    wake.setblocking(False)
    signal.set_wakeup_fd(wake.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])  # it ends after its children
    while True:
        if ended in select.select([channel, ended], [], [])[0]:
            ended.recv(4096)
            _report_ends(children)
            continue
        try:
            own, output = socket.recv_fds(channel, 1, 2)[1]
        except (ConnectionError, ValueError):
            for child in children:
                os.kill(child, signal.SIGTERM)
            for child in children:
                os.waitpid(child, 0)
            os._exit(0)
        if not (child := os.fork()):
            break
        children[child] = own
        os.close(output)

    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.set_wakeup_fd(-1)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    for source, target in ((own, channel.fileno()), (output, 1), (output, 2)):
        os.dup2(source, target, inheritable=target != channel.fileno())
    for descriptor in (own, output, ended.detach(), wake.detach(), *children.values()):
        os.close(descriptor)
    resident.touch(pages)


def _report_ends(children: dict[int, int]) -> None:
    for child in list(children):
        ended, status = os.waitpid(child, os.WNOHANG)
        if ended:
            with socket.socket(fileno=children.pop(child)) as channel, suppress(ConnectionError):
                channel.sendall(b"%d\n" % os.waitstatus_to_exitcode(status))


class _ImportLog:
    """Modules in the order in which their imports began. Cyclic ones may load in no other."""

    def __init__(self) -> None:
        self.names: list[str] = []

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        self.names.append(name)


def _reseed() -> None:
    """The global generators, which forks would share. Python's own sees to itself."""
    if numpy := sys.modules.get("numpy.random"):
        numpy.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()


def _main() -> None:
    status = 1
    # The last of the exit handlers. Taking the modules apart takes longer than a small run.
    atexit.register(lambda: _leave(status))
    channel = socket.socket(fileno=os.dup(0))
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    while True:
        _serve(channel)
        size = int.from_bytes(channel.recv(4, socket.MSG_WAITALL))
        serve, function, *arguments = json.loads(channel.recv(size, socket.MSG_WAITALL))
        if not serve:
            break
        pkgutil.resolve_name(function)(*arguments)

    del os.environ[_NO_CUDA]
    _reseed()
    sys.meta_path.insert(0, imports := _ImportLog())
    status = pkgutil.resolve_name(function)(*arguments)
    imported = [name for name in imports.names if name in sys.modules]
    channel.sendall(json.dumps(imported).encode() + b"\n")


def _leave(status: int) -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(status)


if __name__ == "__main__":
    _main()

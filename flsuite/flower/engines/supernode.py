"""A SuperNode that runs only the installed apps, and keeps a run's ClientApp in memory.

Flower's own downloads and runs whatever app a run names, starts a process for every message, and
waits for ever on one that hangs. This one never asks for a run's code.
"""

import logging
import multiprocessing
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, TypeAlias

import httpx
import psutil
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.app import Context, Message, RecordDict

from flclassificationdata.errors import InputError, RefusalError, RunError, UnknownError
from flsuite.flower import internals, projects, wire
from flsuite.flower.engines.fleet import Fleet, NotAdmittedError, connect
from flsuite.store.identity import package_folder
from flsuite.system.processes.children import end_with_parent

_log = logging.getLogger("flwr")

_HOLD_S = 5  # an idle site's poll waits at the SuperLink
# Between polls that are not held. Each costs a kilobyte, and the server a signature.
_QUICKEST_S, _SLOWEST_S, _SLOWDOWN = 0.05, 1.0, 1.5
_RECONNECT_S = 2.0
_RUN_CHECK_S = 10.0
# Gives the node's configuration as it stands, so that a change needs no restart.
Config: TypeAlias = Callable[[], dict[str, Any]]


def serve(
    address: str,
    ca: Path,
    key: ec.EllipticCurvePrivateKey,
    config: Config,
    state: Path,
    packages: Sequence[str] = (),
) -> None:
    """Serve runs until the process is ended. An unreachable SuperLink is waited for.

    Any `packages` are served in place of the installed classifiers.
    """
    said = ""
    while True:
        try:
            with connect(address, ca, key, state / "node-id") as fleet:
                _log.info("connected to %s", address)
                said = ""
                _SuperNode(fleet, config, packages).serve()
        except NotAdmittedError as error:
            raise RunError(f"{address} refused this node: {error}") from None
        except httpx.HTTPError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise RunError(
                    f"{address} is not the server that {ca} vouches for: {error}"
                ) from None
            cause = str(error).partition("\n")[0]
            if cause != said:
                _log.warning("waiting for %s: %s", address, said := cause)
            time.sleep(_RECONNECT_S)


class _SuperNode:
    def __init__(self, fleet: Fleet, config: Config, packages: Sequence[str] = ()) -> None:
        self.fleet, self._config, self.installed = fleet, config, projects.by_id(packages)
        self.site = config()["site"]
        self.apps: dict[int, _App] = {}  # by run

    def serve(self) -> None:
        pause, checked = _QUICKEST_S, time.monotonic()
        try:
            while True:
                asked, idle = time.monotonic(), not any(a.question for a in self.apps.values())
                if message := self.fleet.receive(_HOLD_S if idle else 0):
                    self._take(message)
                    asked, pause = time.monotonic(), _SLOWEST_S  # a reply ends the pause by itself
                busy = {run: app.pipe for run, app in self.apps.items() if app.question}
                ready = wait(busy.values(), max(asked + pause - time.monotonic(), 0))
                pause = _QUICKEST_S if ready else min(pause * _SLOWDOWN, _SLOWEST_S)
                for run_id in [run for run, pipe in busy.items() if pipe in ready]:
                    self._pass_on(run_id)
                if time.monotonic() > checked + _RUN_CHECK_S:
                    self._retire_ended()
                    checked = time.monotonic()
        finally:
            for app in self.apps.values():
                app.end()

    def _take(self, message: Message) -> None:
        run_id = message.metadata.run_id
        internals.identify(run_id, self.fleet.node.node_id)
        try:
            if (app := self.apps.get(run_id)) and app.question:
                if not app.has_replied:  # starting it again would only take as long
                    raise RunError("its app is still starting")
                _log.warning("the server has gone on without this site's reply: restarting its app")
                self.apps.pop(run_id).end()
            if run_id not in self.apps:
                self._retire_ended()
                self.apps[run_id] = self._start(run_id)
            self.apps[run_id].ask(message)
        except (RunError, UnknownError) as error:
            _log.warning("run %d: %s", run_id, error)
            self.fleet.send(Message(wire.pack_error(error, self.site), reply_to=message))

    def _start(self, run_id: int) -> "_App":
        if (run := self.fleet.run(run_id)) is None:
            raise RunError("the run has ended")
        if (package := self.installed.get(run.fab_id)) is None:
            raise UnknownError("this site runs only the apps that are installed with its flsuite")
        try:
            settings = internals.run_config(package_folder(package), run.override_config)
        except ValueError:
            raise UnknownError(f"the run has settings that {package} does not take") from None
        try:
            config = self._config()
        except InputError as error:
            _log.error("%s", error)
            raise RefusalError("its site.toml has a fault, which its log names") from None
        _log.info("run %d: %s", run_id, package)
        return _App(package, (run_id, self.fleet.node.node_id, config, settings))

    def _pass_on(self, run_id: int) -> None:
        app = self.apps[run_id]
        internals.identify(run_id, self.fleet.node.node_id)
        self.fleet.send(app.reply())
        if not app.process.is_alive():
            self.apps.pop(run_id).end()

    def _retire_ended(self) -> None:
        for run_id in [run_id for run_id in self.apps if self.fleet.run(run_id) is None]:
            self.apps.pop(run_id).end()


class _App:
    """One run's ClientApp, in a process of its own. It takes one message at a time."""

    def __init__(self, package: str, context: tuple[Any, ...]) -> None:
        spawn = multiprocessing.get_context("spawn")
        self.pipe, theirs = spawn.Pipe()
        self.process = spawn.Process(target=_answer_all, args=(theirs, package, *context))
        self.process.start()
        theirs.close()
        self._sender = ThreadPoolExecutor(1)
        self.question: Message | None = None
        self.has_replied = False

    def ask(self, message: Message) -> None:
        """It returns at once, since an app that hangs would never take a large message."""
        self.question = message
        # If the app has died, the write fails and `reply` tells.
        self._sender.submit(self.pipe.send_bytes, internals.to_bytes(message))

    def reply(self) -> Message:
        question, self.question, self.has_replied = self.question, None, True
        assert question is not None
        try:
            return _read(self.pipe)
        except (EOFError, ConnectionError):
            self.process.join()
            death = RunError(f"its app died with status {self.process.exitcode}")
            return Message(wire.pack_error(death), reply_to=question)

    def end(self) -> None:
        with suppress(psutil.NoSuchProcess):
            for worker in psutil.Process(self.process.pid).children(recursive=True):
                worker.kill()
        self.process.kill()
        self.process.join()
        self._sender.shutdown()
        self.pipe.close()


def _answer_all(
    pipe: Connection,
    package: str,
    run_id: int,
    node_id: int,
    node_config: dict[str, Any],
    run_config: dict[str, Any],
) -> None:
    end_with_parent()
    internals.identify(run_id, node_id)
    client = projects.apps(package).client
    context = Context(run_id, node_id, node_config, RecordDict(), run_config)
    while True:
        pipe.send_bytes(internals.to_bytes(client(_read(pipe), context)))


def _read(pipe: Connection) -> Message:
    return internals.from_bytes(pipe.recv_bytes())

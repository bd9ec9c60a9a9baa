"""Runs on a SuperLink, with the ServerApp in this process.

The SuperLink is started with `--isolation process`, so it only relays and runs nobody's code. The
results are then written where the command runs, and a run cannot outlive its command.
"""

import hashlib
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.app import Message
from flwr.cli.build import build_fab_from_disk
from flwr.common.config import get_fused_config_from_dir
from flwr.common.constant import SubStatus
from flwr.common.serde import context_from_proto, fab_to_proto, run_from_proto, user_config_to_proto
from flwr.proto import control_pb2, runtime_pb2
from flwr.supercore.constant import TaskType
from flwr.supercore.control import ControlHttpClient
from flwr.supercore.fab import Fab
from flwr.supercore.heartbeat import HeartbeatSender, make_task_heartbeat_fn_http
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supercore.retry import RetryInvoker, constant, exponential
from flwr.supercore.runtime import RuntimeHttpClient
from flwr.supercore.task_identity import TaskIdentity
from flwr.superlink.grid import HttpGrid

from flclassificationdata.errors import InputError
from flsuite.flower import projects
from flsuite.identity import package_folder
from flsuite.protocol import RunError
from flsuite.settings import LinkSettings

_QUICKEST_S, _SLOWEST_S, _SLOWDOWN = 0.03, 0.5, 1.3  # of the polls for replies
_CLAIMS = 3
_STARTING_S = 30.0
_PATIENCE_S = 5.0  # with a SuperLink that does not answer


def register(link: LinkSettings, keys: Mapping[str, ec.EllipticCurvePublicKey]) -> None:
    with _client(ControlHttpClient, link) as control:
        for name, key in keys.items():
            request = control_pb2.RegisterNodeRequest(
                public_key=public_key_to_bytes(key), name=name
            )
            control.RegisterNode(request)


def run_on(
    link: LinkSettings, package: str, config: Mapping[str, str], own: Mapping[str, str]
) -> None:
    """Run the project to its end. `own` is the server's counterpart of a node's configuration."""
    with _reaching(link):
        _await(link)
        token = _start(link, package_folder(package), config)
    with closing(_Grid(link, token)) as grid, grid.task() as task:
        context, run = context_from_proto(task.context), run_from_proto(task.run)
        TaskIdentity.run_id, TaskIdentity.node_id = run.run_id, context.node_id
        TaskIdentity.task_id = task.task_id
        grid.set_run(run)
        context.run_config = get_fused_config_from_dir(package_folder(package), dict(config))
        context.node_config = dict(own)
        projects.apps(package).server(grid, context)


def _await(link: LinkSettings) -> None:
    """A SuperLink that was started a moment ago does not listen yet."""
    retry = RetryInvoker(lambda: constant(0.5), httpx.ConnectError, None, _STARTING_S)
    with _client(ControlHttpClient, link) as control:
        retry.invoke(control.ListNodes, control_pb2.ListNodesRequest())


def _start(link: LinkSettings, project: Path, config: Mapping[str, str]) -> str:
    """Submit the run, and claim its ServerApp's task. Gives the task's token."""
    bundle = build_fab_from_disk(project)
    request = control_pb2.StartRunRequest(
        fab=fab_to_proto(Fab(hashlib.sha256(bundle).hexdigest(), bundle, {})),
        override_config=user_config_to_proto(dict(config)),
    )
    claim = runtime_pb2.AcquireTaskRequest(supported_task_types=[TaskType.SERVER_APP])
    with _client(ControlHttpClient, link) as control, _client(RuntimeHttpClient, link) as runtime:
        for _ in range(_CLAIMS):
            run_id = control.StartRun(request).run_id
            while (claimed := runtime.AcquireTask(claim)).token:
                if claimed.task.run_id == run_id:
                    return str(claimed.token)
                # Left by a command that was killed, or one that starts now and will try again.
                control.StopRun(control_pb2.StopRunRequest(run_id=claimed.task.run_id))
            with suppress(httpx.HTTPStatusError):  # whoever took it has stopped it
                control.StopRun(control_pb2.StopRunRequest(run_id=run_id))
    raise RunError(f"the SuperLink at {link.address} must be started with --isolation process")


class _Grid(HttpGrid):
    """Flower's Grid, but it polls quickly, and gives up on a SuperLink that has gone."""

    def __init__(self, link: LinkSettings, token: str) -> None:
        super().__init__(str(link.address), link.insecure, _ca(link), token=token)
        self._link = link
        self._retry_invoker = RetryInvoker(
            exponential, httpx.TransportError, max_tries=None, max_time=_PATIENCE_S
        )

    @contextmanager
    def task(self) -> Iterator[runtime_pb2.PullTaskInputResponse]:
        """Keeps the task alive, and tells the SuperLink how it ended."""
        client, status = self._runtime_client, SubStatus.FAILED
        heartbeat = HeartbeatSender(make_task_heartbeat_fn_http(client))
        with _reaching(self._link):
            task = client.PullTaskInput(runtime_pb2.PullTaskInputRequest())
        heartbeat.start()
        try:
            yield task
            status = SubStatus.COMPLETED
        finally:
            if heartbeat.is_running:
                heartbeat.stop()
            self._retry_invoker.max_tries = 1
            with suppress(httpx.HTTPError):
                client.PushTaskOutput(runtime_pb2.PushTaskOutputRequest(sub_status=status))

    def get_node_ids(self) -> Iterable[int]:
        with _reaching(self._link):
            return super().get_node_ids()

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> list[Message]:
        start, pause, replies = time.monotonic(), _QUICKEST_S, []
        with _reaching(self._link):
            waiting = set(self.push_messages(list(messages)))
            while waiting and (timeout is None or time.monotonic() < start + timeout):
                time.sleep(pause)
                arrived = list(self.pull_messages(waiting))
                waiting -= {reply.metadata.reply_to_message_id for reply in arrived}
                replies += arrived
                pause = _QUICKEST_S if arrived else min(pause * _SLOWDOWN, _SLOWEST_S)
        return replies


@contextmanager
def _reaching(link: LinkSettings) -> Iterator[None]:
    try:
        yield
    except httpx.HTTPError as error:
        cause = str(error).partition("\n")[0]
        raise RunError(f"no connection to the SuperLink at {link.address}: {cause}") from error


def _client(kind: Any, link: LinkSettings) -> Any:
    return kind.from_server_address(link.address, link.insecure, _ca(link), [])


def _ca(link: LinkSettings) -> bytes | None:
    try:
        return Path(link.ca).read_bytes() if link.ca else None
    except OSError as error:
        raise InputError(f"superlink.ca: cannot read {link.ca}: {error.strerror}") from error

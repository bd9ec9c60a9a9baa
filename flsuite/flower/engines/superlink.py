"""Runs on a SuperLink, with the ServerApp in this process.

The SuperLink is started with `--isolation process`, so it only relays and runs nobody's code. The
results are then written where the command runs, and a run cannot outlive its command.
"""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.app import Context
from flwr.cli.build import build_fab_from_disk
from flwr.common.constant import SubStatus
from flwr.common.serde import context_from_proto, fab_to_proto, run_from_proto, user_config_to_proto
from flwr.proto import control_pb2, runtime_pb2
from flwr.supercore.constant import TaskType
from flwr.supercore.control import ControlHttpClient
from flwr.supercore.fab import Fab
from flwr.supercore.heartbeat import HeartbeatSender, make_task_heartbeat_fn_http
from flwr.supercore.interceptors import RuntimeTokenHttpInterceptor, RuntimeVersionHttpInterceptor
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supercore.retry import RetryInvoker, constant, exponential
from flwr.supercore.runtime import RuntimeHttpClient

from flclassificationdata.errors import InputError, RunError
from flsuite.flower import internals, projects
from flsuite.flower.engines.connections import Patience, reaching, unproxied_on_loopback
from flsuite.flower.engines.link_grid import LinkGrid
from flsuite.settings import LinkSettings
from flsuite.store.identity import package_folder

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


def admit_only(link: LinkSettings, keys: Mapping[str, ec.EllipticCurvePublicKey]) -> Iterator[str]:
    """Bar the nodes that have none of these keys, and register the new keys. Tells of each."""
    wanted = {public_key_to_bytes(key): name for name, key in keys.items()}
    with reaching(link.address), _client(ControlHttpClient, link) as control:
        for node in control.ListNodes(control_pb2.ListNodesRequest()).nodes_info:
            if node.status != "unregistered" and not wanted.pop(node.public_key, None):
                control.UnregisterNode(control_pb2.UnregisterNodeRequest(node_id=node.node_id))
                yield f"{node.name} is barred"
        for name in wanted.values():
            register(link, {name: keys[name]})
            yield f"{name} is admitted"


def node_states(link: LinkSettings) -> dict[str, tuple[str, str]]:
    """By name: each admitted node's status, and when it took that, in ISO form."""
    with reaching(link.address), _client(ControlHttpClient, link) as control:
        nodes = control.ListNodes(control_pb2.ListNodesRequest()).nodes_info
    since = {"online": "last_activated_at", "offline": "last_deactivated_at"}
    return {
        node.name: (node.status, getattr(node, since.get(node.status, "registered_at")))
        for node in nodes
        if node.status != "unregistered"
    }


def run_on(
    link: LinkSettings, package: str, config: Mapping[str, str], own: Mapping[str, str]
) -> None:
    """Run the project to its end. `own` is the server's counterpart of a node's configuration."""
    with started_on(link, package, config) as (grid, context):
        context.node_config = dict(own)
        projects.apps(package).server(grid, context)


@contextmanager
def started_on(
    link: LinkSettings, package: str, config: Mapping[str, str]
) -> Iterator[tuple[LinkGrid, Context]]:
    """A Flower run of the project, which ends with the block."""
    with reaching(link.address):
        _await(link)
        token = _start(link, package_folder(package), config)
    with _task(link, token) as (grid, task):
        context, run = context_from_proto(task.context), run_from_proto(task.run)
        internals.identify(run.run_id, context.node_id, task.task_id)
        grid.set_run(run)
        context.run_config = internals.run_config(package_folder(package), config)
        yield grid, context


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


@contextmanager
def _task(
    link: LinkSettings, token: str
) -> Iterator[tuple[LinkGrid, runtime_pb2.PullTaskInputResponse]]:
    """Keeps the task alive, and tells the SuperLink how it ended."""
    retry = RetryInvoker(exponential, httpx.TransportError, max_tries=None, max_time=_PATIENCE_S)
    patience, status = Patience(), SubStatus.FAILED
    who = RuntimeVersionHttpInterceptor("flwr-serverapp"), RuntimeTokenHttpInterceptor(token)
    with _client(RuntimeHttpClient, link, *who, patience, retry=retry) as client:
        heartbeat = HeartbeatSender(make_task_heartbeat_fn_http(client))
        with reaching(link.address):
            task = client.PullTaskInput(runtime_pb2.PullTaskInputRequest())
        heartbeat.start()
        try:
            yield LinkGrid(client, patience, link.address), task
            status = SubStatus.COMPLETED
        finally:
            if heartbeat.is_running:
                heartbeat.stop()
            retry.max_tries = 1
            with suppress(httpx.HTTPError):
                client.PushTaskOutput(runtime_pb2.PushTaskOutputRequest(sub_status=status))


def _client(
    kind: Any, link: LinkSettings, *interceptors: object, retry: RetryInvoker | None = None
) -> Any:
    with unproxied_on_loopback(str(link.address)):
        return kind.from_server_address(
            link.address, link.insecure, _ca(link), interceptors, retry_invoker=retry
        )


def _ca(link: LinkSettings) -> bytes | None:
    try:
        return Path(link.ca).read_bytes() if link.ca else None
    except OSError as error:
        raise InputError(f"superlink.ca: cannot read {link.ca}: {error.strerror}") from error

"""The ServerApp and ClientApp of a classifier. Every engine runs these."""

import logging
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.clientapp.typing import ClientAppCallable
from flwr.serverapp import Grid, ServerApp

from flclassificationdata.catalog import digest
from flsuite.classifier import family
from flsuite.flower import wire
from flsuite.flower.config import from_run_config, results_folder, study_keys
from flsuite.flower.exchange import GridExchange
from flsuite.flower.secagg_server import SecureExchange
from flsuite.flower.secagg_site import take_part
from flsuite.identity import run_name
from flsuite.privacy.policy import Policy
from flsuite.protocol import Greeting, RunError
from flsuite.records import is_done, run_folder
from flsuite.resolve import runs_of
from flsuite.server import conduct
from flsuite.site import Node
from flsuite.vertical.new_rows import NewRowsNode
from flsuite.vertical.node import PartyNode
from flsuite.vertical.server import predict

_log = logging.getLogger("flwr")  # the logger whose lines `flwr run --stream` shows

_Node: TypeAlias = Node | PartyNode | NewRowsNode

# A process that serves many messages keeps the nodes of its current run, with their data.
_nodes: dict[tuple[int, int], _Node] = {}
_nodes_lock = threading.Lock()


class _UninvitedError(Exception):
    """The study does not list this node's site."""


def server_app(model_name: str) -> ServerApp:
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        # A rehearsed deployment gives the server its shard and the run's name, in place of data.
        shard = Path(str(context.node_config["path"])) if context.node_config else None
        wanted = from_run_config(context.run_config, model_name, own_data=bool(shard))
        out = results_folder(context.run_config)
        if context.run_config.get("predict"):
            predict(GridExchange(grid, wanted), wanted)
            return
        for settings in runs_of(wanted):
            name = context.node_config.get("run") or run_name(settings, digest(settings.data))
            folder = run_folder(out, str(name))
            exchange = (SecureExchange if settings.secagg else GridExchange)(grid, settings)
            if is_done(folder):
                _log.info("%s is complete already", folder)
            elif scores := conduct(settings, exchange, folder, _log.info, shard).scores:
                _log.info("F1 %.4f, accuracy %.4f, in %s", scores.f1, scores.accuracy, folder)

    return app


def client_app(model_name: str) -> ClientApp:
    app = ClientApp()

    def handler(
        work: Callable[[_Node, Message, Context], RecordDict],
    ) -> ClientAppCallable:
        def handle(message: Message, context: Context) -> Message:
            try:
                return Message(work(_node(context, model_name), message, context), reply_to=message)
            except _UninvitedError:
                nobody = Greeting(code="", data_digest="", device="", sites=[])
                return Message(wire.pack_greeting(nobody), reply_to=message)
            except Exception as error:
                _log.warning("no reply: %s", error, exc_info=not isinstance(error, RunError))
                site = context.node_config.get("site") if work is _greet else None
                return Message(wire.pack_error(error, site), reply_to=message)

        return handle

    app.query()(handler(_greet))
    app.evaluate()(handler(_score))
    app.train()(handler(_answer))
    return app


def _greet(node: _Node, message: Message, context: Context) -> RecordDict:
    return wire.pack_greeting(node.greet())


def _score(node: _Node, message: Message, context: Context) -> RecordDict:
    return wire.pack_reply(node.serve(wire.unpack_request(message.content, train=False)))


def _answer(node: _Node, message: Message, context: Context) -> RecordDict:
    """The only way to an answer. Under secure aggregation, it leads through the masks."""
    if node.settings.secagg and isinstance(node, Node):
        return take_part(node, message, context)
    return wire.pack_reply(node.serve(wire.unpack_request(message.content, train=True)))


def _node(context: Context, model_name: str) -> _Node:
    key = (context.run_id, context.node_id)
    with _nodes_lock:
        if key not in _nodes:
            for other in [other for other in _nodes if other[0] != context.run_id]:
                del _nodes[other]
            _nodes[key] = _new_node(context, model_name)
        return _nodes[key]


def _new_node(context: Context, model_name: str) -> _Node:
    # Before any check: what is wrong with a site that is not wanted must not end the run.
    keys, site = study_keys(context.run_config), context.node_config.get("site")
    if site and keys.get("data.remote") and site not in keys.get("data.sites", [site]):
        raise _UninvitedError
    policy, results = Policy.of(context.node_config), results_folder(context.run_config)
    settings = from_run_config(context.run_config, model_name, own_data=bool(policy.path))
    place = {"partition-id": 0, "num-partitions": 1} if policy.path else context.node_config
    index, count = int(place["partition-id"]), int(place["num-partitions"])
    if not family(settings.model.name).vertical:
        sibling = next((node for node in _nodes.values() if isinstance(node, Node)), None)
        return Node(settings, index, count, policy, results, sibling)
    if token := context.run_config.get("predict"):
        return NewRowsNode(settings, str(token), policy)
    return PartyNode(settings, index, count, policy, results)

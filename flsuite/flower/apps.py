"""The ServerApp and ClientApp of a classifier. Every engine runs these."""

import logging
import threading
from collections.abc import Callable

from flwr.app import Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.common.constant import ErrorCode
from flwr.serverapp import Grid, ServerApp

from flclassificationdata import catalog
from flsuite.flower import wire
from flsuite.flower.config import from_run_config, results_folder
from flsuite.flower.exchange import GridExchange
from flsuite.identity import run_name
from flsuite.records import is_done, run_folder
from flsuite.resolve import runs_of
from flsuite.server import conduct, describe
from flsuite.site import Node

_log = logging.getLogger("flwr")  # the logger whose lines `flwr run --stream` shows

# A process that serves many messages keeps the nodes of its current run, with their data.
_nodes: dict[tuple[int, int], Node] = {}
_nodes_lock = threading.Lock()


def server_app(model_name: str) -> ServerApp:
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        wanted = from_run_config(context.run_config, model_name)
        out = results_folder(context.run_config)
        for settings in runs_of(wanted):
            folder = run_folder(out, run_name(settings, catalog.digest(settings.data)))
            if is_done(folder):
                _log.info("%s is complete already", folder)
            elif scores := conduct(settings, GridExchange(grid), folder, _log.info).scores:
                _log.info("F1 %.4f, accuracy %.4f, in %s", scores.f1, scores.accuracy, folder)

    return app


def client_app(model_name: str) -> ClientApp:
    app = ClientApp()

    def reply(message: Message, context: Context, work: Callable[[Node], RecordDict]) -> Message:
        try:
            return Message(work(_node(context, model_name)), reply_to=message)
        except Exception as error:
            _log.exception("a site failed")
            code = ErrorCode.CLIENT_APP_RAISED_EXCEPTION
            return Message(Error(code, describe(error)), reply_to=message)

    @app.query()
    def greet(message: Message, context: Context) -> Message:
        return reply(message, context, lambda node: wire.pack_greeting(node.greet()))

    @app.train()
    @app.evaluate()
    def serve(message: Message, context: Context) -> Message:
        request = wire.unpack_request(message.content)
        return reply(message, context, lambda node: wire.pack_reply(node.serve(request)))

    return app


def _node(context: Context, model_name: str) -> Node:
    key = (context.run_id, context.node_id)
    with _nodes_lock:
        if key not in _nodes:
            for other in [other for other in _nodes if other[0] != context.run_id]:
                del _nodes[other]
            index, count = (int(context.node_config[k]) for k in ("partition-id", "num-partitions"))
            _nodes[key] = Node(from_run_config(context.run_config, model_name), index, count)
        return _nodes[key]

"""The ServerApp and ClientApp of a classifier. Every engine runs these."""

import json
import logging
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeAlias

from flwr.app import Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

from flclassificationdata.errors import RefusalError, RunError
from flclassificationdata.resolve import data_digest
from flsuite.classifier import check_installed, family
from flsuite.flower import chunks, logged, wire
from flsuite.flower.config import from_run_config, results_folder, study_keys
from flsuite.flower.engines.cluster import check_machine
from flsuite.flower.engines.direct import DirectExchange
from flsuite.flower.engines.inprocess import InProcessGrid
from flsuite.flower.exchange import GridExchange
from flsuite.flower.pairwise.direct import DirectPairwise
from flsuite.flower.pairwise.server import PairwiseExchange
from flsuite.flower.proposing import propose
from flsuite.flower.secagg.server import SecureExchange
from flsuite.flower.secagg.site import is_stage, take_part
from flsuite.protocol.messages import Greeting
from flsuite.protocol.proposals import Marks, edition_of
from flsuite.protocol.releases import protocol_fault
from flsuite.resolve import runs_of
from flsuite.server import analysing, horizontal
from flsuite.server.run import conduct
from flsuite.settings import Settings
from flsuite.site.answering.masking import MaskingSite
from flsuite.site.answering.node import Node
from flsuite.site.approval import records
from flsuite.site.approval.clearance import UnapprovedError, check_params
from flsuite.site.approval.desk import standing_of
from flsuite.site.approval.listed_code import admit
from flsuite.site.approval.policy import Policy
from flsuite.site.ledger.budget import log_joining
from flsuite.store.identity import run_name
from flsuite.store.records import is_done, run_folder
from flsuite.system.user_code import with_traceback
from flsuite.vertical import server as vertical
from flsuite.vertical.node import PartyNode
from flsuite.vertical.prediction import NewRowsNode

_log = logging.getLogger("flwr")  # the logger whose lines `flwr run --stream` shows

_Node: TypeAlias = Node | PartyNode | NewRowsNode

# A process that serves many messages keeps the nodes of its current run, with their data.
_nodes: dict[tuple[int, int], _Node] = {}
_masking_sites: dict[_Node, dict[str, MaskingSite]] = {}
_nodes_lock = threading.Lock()


class _UninvitedError(Exception):
    """The study does not list this node's site."""


def server_app(model_name: str) -> ServerApp:
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        # A rehearsed deployment gives the server its shard and the run's name, in place of data.
        own = context.node_config
        shard = Path(str(own["path"])) if "path" in own else None
        wanted = from_run_config(context.run_config, model_name, own_data=bool(shard))
        out, marks = results_folder(context.run_config), _marks(grid, wanted, own)
        edition = edition_of(marks or {})
        train = vertical.train if family(model_name).vertical else horizontal.train
        train = analysing.analyse if wanted.analyses_only else train
        for settings in runs_of(wanted):
            name = own.get("run") or run_name(settings, data_digest(settings.data) + edition)
            folder = run_folder(out, str(name))
            exchange = _exchange(grid, settings, folder)
            if marks is not None:
                exchange.expect(marks)
            if context.run_config.get("predict"):
                vertical.predict(GridExchange(grid, settings), settings)
            elif is_done(folder):
                _log.info("%s is complete already", folder)
            elif not (
                record := conduct(settings, train, exchange, folder, _log.info, shard)
            ).scores:
                _log.info("the analyses are in %s", folder)
            else:
                score = getattr(record.scores, (metric := record.headline).key)
                _log.info("%s %s, in %s", metric.name, metric.stated(score), folder)

    return app


def _marks(grid: Grid, settings: Settings, own: Mapping[str, object]) -> Marks | None:
    """Of real sites. `flsuite run` has proposed its whole study to them already."""
    if "marks" in own:
        return dict(json.loads(str(own["marks"])))
    return propose(grid, settings.model.name, [settings])[0] if settings.data.remote else None


def _exchange(grid: Grid, settings: Settings, folder: Path) -> GridExchange:
    if isinstance(grid, InProcessGrid) and grid.direct:
        direct = DirectExchange(
            grid, settings, partial(_node, model_name=settings.model.name), _told
        )
        return DirectPairwise(direct, folder) if settings.secagg else direct
    if settings.secagg == "pairwise":
        return PairwiseExchange(grid, settings, folder)
    return (SecureExchange if settings.secagg else GridExchange)(grid, settings)


def client_app(model_name: str) -> ClientApp:
    app = ClientApp()

    def handler(
        work: Callable[[_Node, Message, Context], RecordDict],
    ) -> Callable[[Message, Context], Message]:
        def handle(message: Message, context: Context) -> Message:
            node, deployed = None, "path" in context.node_config
            site = context.node_config.get("site") if work is _greet else None
            try:
                if work is _greet and deployed:
                    _check_protocol(message, context)
                if "proposal" in message.content:
                    return Message(_standing(message, context), reply_to=message)
                node = _node(context, model_name)
                if node.approval and not records.stands(node.policy.state, node.approval):
                    raise UnapprovedError  # it has been taken back during the run
                content = work(node, message, context)
                if node.settings.privacy.noisy_scores:
                    content = wire.without_meters(content)
                logged.enter(node, message, reply := Message(content, reply_to=message), context)
                return chunks.wrapped(reply) if deployed else reply
            except _UninvitedError:
                nobody = Greeting(code="", data_digest="", device="", sites=[])
                return Message(wire.pack_greeting(nobody), reply_to=message)
            except Exception as error:
                reply = Message(_told(error, context, site), reply_to=message)
                if node:
                    with suppress(Exception):  # it may be the log that has failed
                        logged.enter(node, message, reply, context)
                return reply

        return handle

    app.query()(handler(_greet))
    app.train()(handler(_serve))
    return app


def _standing(message: Message, context: Context) -> RecordDict:
    if (policy := Policy.of(context.node_config)).path is None:
        raise RefusalError("data.remote needs `site` and `path` in each node's configuration")
    proposal, token = wire.unpack_proposal(message.content), context.run_config.get("predict")
    return wire.pack_standing(standing_of(proposal, policy, predicting=bool(token)))


def _check_protocol(hello: Message, context: Context) -> None:
    """Before the study is read, whose keys may be another release's."""
    if fault := protocol_fault("this site", server=wire.protocol_in(hello.content)):
        _check_invited(context)
        raise RefusalError(fault)


def _check_invited(context: Context) -> None:
    """What is wrong with a site that is not wanted must not end the run."""
    keys, site = study_keys(context.run_config), context.node_config.get("site")
    if site and keys.get("data.remote") and site not in keys.get("data.sites", [site]):
        raise _UninvitedError


def _told(error: Exception, context: Context, site: object = None) -> Error:
    """Log what kept a node from replying, and give what the server may know of it."""
    lines = with_traceback(error)
    _log.warning("no reply: %s", lines or error, exc_info=not isinstance(error, RunError))
    if lines and "path" not in context.node_config:  # an experiment's rows are no secret
        error = RefusalError(lines)
    return wire.pack_error(error, site)


def _greet(node: _Node, message: Message, context: Context) -> RecordDict:
    content = wire.pack_greeting(node.greet())
    if node.settings.secagg == "pairwise" and isinstance(node, Node):
        sites = _masking(node, context)
        content.update(wire.pack_roster({name: own.introduce() for name, own in sites.items()}))
    if node.policy.path:
        log_joining(node.settings, node.policy)
    return content


def _serve(node: _Node, message: Message, context: Context) -> RecordDict:
    """In a secure run, the node refuses a sum that does not come through the masks."""
    secagg, content = node.settings.secagg, message.content
    if isinstance(node, Node) and secagg is True and is_stage(content):
        return take_part(node, message, context)
    request = wire.unpack_request(content)
    if not (isinstance(node, Node) and secagg == "pairwise" and "roster" in content):
        return wire.pack_reply(node.serve(request))
    if (site := _masking(node, context).get(request.site)) is None:
        raise RefusalError(f"this node does not train as {request.site}")
    return wire.pack_reply(site.serve(request, wire.unpack_roster(content)))


def _node(context: Context, model_name: str) -> _Node:
    key = (context.run_id, context.node_id)
    with _nodes_lock:
        if key not in _nodes:
            for other in [other for other in _nodes if other[0] != context.run_id]:
                _masking_sites.pop(_nodes.pop(other), None)
            _nodes[key] = _new_node(context, model_name)
        return _nodes[key]


def forget_nodes() -> None:
    """After a run, so that their data takes no memory from the next."""
    _nodes.clear()
    _masking_sites.clear()


def _masking(node: Node, context: Context) -> dict[str, MaskingSite]:
    """The node's training sites, each with its own key."""
    if node not in _masking_sites:
        results, trainers = results_folder(context.run_config), set(node.dataset.trainers)
        sites = [site for site in node.sites if site in trainers]
        _masking_sites[node] = {site: MaskingSite(node, site, results) for site in sites}
    return _masking_sites[node]


def _new_node(context: Context, model_name: str) -> _Node:
    _check_invited(context)
    keys = study_keys(context.run_config)
    check_installed(model_name)
    policy, results = Policy.of(context.node_config), results_folder(context.run_config)
    if policy.path or policy.code:
        admit(keys, policy.code)
    if policy.path and keys.get("data.remote"):
        check_params({"model.name": model_name} | keys, policy)
    sibling = next((node for node in _nodes.values() if isinstance(node, Node)), None)
    settings = from_run_config(context.run_config, model_name, own_data=bool(policy.path))
    if settings.ray.address:
        check_machine(settings, results)
    place = {"partition-id": 0, "num-partitions": 1} if policy.path else context.node_config
    index, count = int(place["partition-id"]), int(place["num-partitions"])
    if not family(settings.model.name).vertical:
        return Node(settings, index, count, policy, results, sibling)
    if token := context.run_config.get("predict"):
        return NewRowsNode(settings, str(token), policy)
    return PartyNode(settings, index, count, policy, results)

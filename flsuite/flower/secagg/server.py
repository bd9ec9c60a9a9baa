"""The server's side of secure aggregation: Flower's SecAgg+ workflow, driven stage by stage."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, cast

from flwr.app import ArrayRecord, ConfigRecord, Context, Message, MessageType, RecordDict
from flwr.common import FitIns, Parameters, bytes_to_ndarray, parameters_to_ndarrays
from flwr.common.secure_aggregation import secaggplus_constants as secagg
from flwr.server import LegacyContext
from flwr.server.workflow import SecAggPlusWorkflow
from flwr.server.workflow.constant import MAIN_CONFIGS_RECORD, MAIN_PARAMS_RECORD, Key
from flwr.server.workflow.secure_aggregation.secaggplus_workflow import WorkflowState
from flwr.serverapp import Grid

from flclassificationdata.errors import RunError
from flclassificationdata.rows import Array
from flsuite.classifier import Part
from flsuite.flower import wire
from flsuite.flower.exchange import GridExchange
from flsuite.flower.secagg import graph, guard, keys, masks, packing, shamir
from flsuite.privacy.fixedpoint import FixedPoint
from flsuite.protocol.messages import Replies, Request, StepName, into_sum
from flsuite.system.processes.metering import CpuTimer

_log = logging.getLogger("flwr")

_FIELDS = {
    secagg.Stage.SETUP: (secagg.Key.PUBLIC_KEY_1, secagg.Key.PUBLIC_KEY_2),
    secagg.Stage.SHARE_KEYS: (secagg.Key.DESTINATION_LIST, secagg.Key.CIPHERTEXT_LIST),
    secagg.Stage.COLLECT_MASKED_VECTORS: (secagg.Key.MASKED_PARAMETERS,),
    guard.CONFIRM: (secagg.Key.DESTINATION_LIST, secagg.Key.CIPHERTEXT_LIST),
    secagg.Stage.UNMASK: (secagg.Key.NODE_ID_LIST, secagg.Key.SHARE_LIST),
}


class SecureExchange(GridExchange):
    def ask(self, requests: Sequence[Request], layout: Mapping[str, Part]) -> Replies:
        outcome = super().ask([own for own in requests if not into_sum(own, layout)], layout)
        training = [request for request in requests if into_sum(request, layout)]
        if not training:
            return outcome
        asked = {request.site: request for request in self.present(training, outcome)}
        if len({self.nodes[site] for site in asked}) < len(asked):
            raise RunError(
                f"secagg needs a node for each site: set num-supernodes={len(self.nodes)}"
            )
        _replace_helpers()
        code = FixedPoint.of(layout, self.settings)
        needed = self.settings.quorum_of(self.settings.cohort or len(training))
        # An analysis is asked again until all answer, and two sums would give a site away.
        least = len(training) if training[0].step == StepName.ANALYSIS else needed
        with CpuTimer() as server, packing.unmasking(code), suppress(_TooFewError):
            total = None
            while total is None:
                # Flower cannot unmask after a drop-out in the first two stages. No site has
                # answered by then, so the round can start again without the one that left.
                asked = {site: r for site, r in asked.items() if site not in outcome.failures}
                total = _Attempt(self, asked, code, needed, outcome).run(least)
            outcome.total = code.decode(total)
        outcome.server_cpu_s = server.seconds
        return outcome


def _replace_helpers() -> None:
    masks.replace(
        "flwr.server.workflow.secure_aggregation.secaggplus_workflow",
        pseudo_rand_gen=masks.cipher_masks,
        dequantize=packing.dequantize,
        combine_shares=shamir.combine,
        generate_shared_key=keys.agree,
        bytes_to_private_key=bytes,
        bytes_to_public_key=bytes,
    )


class _TooFewError(Exception):
    """The sum cannot be unmasked. The outcome's failures say who is missing."""


class _Attempt:
    """One pass through the stages. To Flower's workflow it is both Grid and strategy."""

    def __init__(
        self,
        exchange: GridExchange,
        asked: dict[str, Request],
        code: FixedPoint,
        needed: int,
        outcome: Replies,
    ) -> None:
        self.code = code
        self.exchange, self.asked, self.needed, self.outcome = exchange, asked, needed, outcome
        self.sites = {exchange.nodes[site]: site for site in asked}
        self.cpu_s = dict.fromkeys(asked, 0.0)
        self.total: Array | None = None
        self.sharing = graph.sharing_for(exchange.settings, len(asked), needed)
        self.for_guards: dict[int, dict[str, Any]] = {}  # by node; goes with the next messages
        self.silent: set[int] = set()  # nodes that have answered, but not confirmed the drop-outs

    def run(self, least: int) -> Array | None:
        """The sum of at `least` so many encoded answers, or None after an early drop-out."""
        self._require(len(self.asked) >= least)
        number = next(iter(self.asked.values())).question.round
        records = RecordDict(
            {
                MAIN_CONFIGS_RECORD: ConfigRecord({Key.CURRENT_ROUND: number}),
                MAIN_PARAMS_RECORD: ArrayRecord(),
            }
        )
        context = LegacyContext(Context(0, 0, {}, records, {}), strategy=cast(Any, self))
        sharing = self.sharing
        shares = sharing.shares if sharing.shares < len(self.sites) else 1.0  # Flower's "all"
        workflow = SecAggPlusWorkflow(shares, sharing.threshold, **masks.RANGES)
        state = WorkflowState()
        arguments = (cast(Grid, self), context, state)

        workflow.setup_stage(*arguments)
        if state.active_node_ids != self.sites.keys():
            return None
        roster = graph.pack_roster(state.nid_to_publickeys)
        ring = graph.Ring(roster, sharing)
        state.nid_to_neighbours = {node: ring.neighbourhood(node) for node in self.sites}
        self.for_guards = {node: {"roster": roster} for node in self.sites}
        workflow.share_keys_stage(*arguments)
        if state.active_node_ids != self.sites.keys():
            return None
        contents = wire.pack_requests(self.asked.values())
        state.nid_to_fitins = {node: contents[site] for node, site in self.sites.items()}
        self._require(workflow.collect_masked_vectors_stage(*arguments))
        summed = [self.sites[node] for node in state.active_node_ids]
        self._require(len(summed) >= least)
        if len(summed) < len(self.sites):
            self._confirm(state.active_node_ids, str(number))
        self._require(workflow.unmask_stage(*arguments))
        for site in summed:
            self.outcome.failures.pop(site, None)  # it left after its answer, which counts
            self.outcome.replies[site].meters.train_cpu_s = self.cpu_s[site]
        return self.total

    def _confirm(self, active: set[int], group: str) -> None:
        """Have the sites tell each other who has dropped out. They unmask only if they agree."""
        dead = sorted(self.sites.keys() - active)
        self.for_guards = {node: {"dead": dead} for node in active}
        terms = ConfigRecord({secagg.Key.STAGE: guard.CONFIRM})
        content = RecordDict({secagg.RECORD_KEY_CONFIGS: terms})
        messages = [Message(content, node, MessageType.TRAIN, group_id=group) for node in active]
        replies = self.send_and_receive(messages, None)
        self._require(len(replies) >= self.needed)
        self.for_guards = {r.metadata.src_node_id: {"sources": [], "tokens": []} for r in replies}
        self.silent = active - self.for_guards.keys()
        for reply in replies:
            fields = cast(dict[str, Any], reply.content[secagg.RECORD_KEY_CONFIGS])
            for node, token in zip(*(fields[key] for key in _FIELDS[guard.CONFIRM]), strict=True):
                if node in self.for_guards:
                    self.for_guards[node]["sources"].append(reply.metadata.src_node_id)
                    self.for_guards[node]["tokens"].append(token)

    def send_and_receive(self, messages: Iterable[Message], timeout: None) -> list[Message]:
        by_node = {m.metadata.dst_node_id: m for m in messages}
        for node in self.silent:
            del by_node[node]
        for node, fields in self.for_guards.items():
            content = {**by_node[node].content, guard.RECORD: ConfigRecord(fields)}
            by_node[node].content = RecordDict(content)
        self.for_guards = {}
        in_order = {site: by_node[node] for node, site in self.sites.items() if node in by_node}
        sound = []
        for site, message in self.exchange.send(in_order, self.outcome).items():
            try:
                reply = wire.unpack_reply(message.content)
                if self.code.narrow and "request" in in_order[site].content:
                    packing.unpack(message.content, self.code)
                self._check(in_order[site].content, message.content)
            except (*wire.UNREADABLE, EOFError):
                self.outcome.failures[site] = "sent a reply that cannot be read"
                continue
            sound.append(message)
            self.cpu_s[site] += reply.meters.train_cpu_s or 0
            if "request" in in_order[site].content:
                self.outcome.replies[site] = reply
        return sound

    def _check(self, asked: RecordDict, answered: RecordDict) -> None:
        """Raise for a reply that would make Flower's workflow raise, for all sites."""
        stage = str(asked[secagg.RECORD_KEY_CONFIGS][secagg.Key.STAGE])
        fields = cast(dict[str, Any], answered[secagg.RECORD_KEY_CONFIGS])
        values = [fields[key] for key in _FIELDS[stage]]
        if stage == secagg.Stage.COLLECT_MASKED_VECTORS:
            arrays = [(array.shape, array.dtype.kind) for array in map(bytes_to_ndarray, *values)]
            if arrays != [
                ((1,), "i"),
                ((self.code.size,), "i"),
            ]:  # Flower's weight, then the answer
                raise ValueError(arrays)
        elif stage == secagg.Stage.SETUP:
            if [(type(key), len(key)) for key in values] != [(bytes, keys.KEY_BYTES)] * 2:
                raise ValueError(stage)
        elif len(values[0]) != len(values[1]):
            raise ValueError(stage)

    def configure_fit(self, _: int, parameters: Parameters, __: object) -> list[tuple[Any, FitIns]]:
        return [(SimpleNamespace(node_id=node), FitIns(parameters, {})) for node in self.sites]

    def aggregate_fit(self, _: int, results: list[Any], __: object) -> tuple[None, dict[str, Any]]:
        (mean,) = parameters_to_ndarrays(results[0][1].parameters)
        self.total = mean * len(results)
        return None, {}

    def _require(self, enough: bool) -> None:
        if enough:
            return
        if self.sharing.shares < len(self.sites):
            _log.warning(
                "the secure sum needs %d of every %d neighbouring sites: set quorum, so that all "
                "sites are neighbours and more may drop out",
                self.sharing.threshold,
                self.sharing.shares,
            )
        raise _TooFewError

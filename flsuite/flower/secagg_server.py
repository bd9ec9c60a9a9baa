"""The server's side of secure aggregation: Flower's SecAgg+ workflow, driven stage by stage."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, cast

from flwr.app import ArrayRecord, ConfigRecord, Context, Message, RecordDict
from flwr.common import FitIns, Parameters, bytes_to_ndarray, parameters_to_ndarrays
from flwr.common.secure_aggregation import secaggplus_constants as secagg
from flwr.server import LegacyContext
from flwr.server.workflow import SecAggPlusWorkflow
from flwr.server.workflow.constant import MAIN_CONFIGS_RECORD, MAIN_PARAMS_RECORD, Key
from flwr.server.workflow.secure_aggregation.secaggplus_workflow import WorkflowState
from flwr.serverapp import Grid

from flclassificationdata.rows import Array
from flsuite.classifier import Part
from flsuite.flower import masks, wire
from flsuite.flower.exchange import GridExchange
from flsuite.metering import CpuTimer
from flsuite.privacy.fixedpoint import FixedPoint
from flsuite.protocol import Outcome, Request, RunError

_FIELDS = {
    secagg.Stage.SETUP: (secagg.Key.PUBLIC_KEY_1, secagg.Key.PUBLIC_KEY_2),
    secagg.Stage.SHARE_KEYS: (secagg.Key.DESTINATION_LIST, secagg.Key.CIPHERTEXT_LIST),
    secagg.Stage.COLLECT_MASKED_VECTORS: (secagg.Key.MASKED_PARAMETERS,),
    secagg.Stage.UNMASK: (secagg.Key.NODE_ID_LIST, secagg.Key.SHARE_LIST),
}


class SecureExchange(GridExchange):
    def ask(self, requests: Sequence[Request], layout: Mapping[str, Part]) -> Outcome:
        outcome = super().ask([request for request in requests if not request.train], layout)
        training = [request for request in requests if request.train]
        if not training:
            return outcome
        asked = {request.site: request for request in self.present(training, outcome)}
        if len({self.nodes[site] for site in asked}) < len(asked):
            raise RunError(
                f"secagg needs a node for each site: set num-supernodes={len(self.nodes)}"
            )
        masks.install()
        code = FixedPoint(layout, self.settings.max_rows)
        needed = self.settings.quorum_of(len(training))
        size = sum(limits.size for limits in code.limits.values())
        with CpuTimer() as server, suppress(_TooFewError):
            total = None
            while total is None:
                # Flower cannot unmask after a drop-out in the first two stages. No site has
                # answered by then, so the round can start again without the one that left.
                asked = {site: r for site, r in asked.items() if site not in outcome.failures}
                total = _Attempt(self, asked, size, needed, outcome).run()
            outcome.total = code.decode(total)
        outcome.server_cpu_s = server.seconds
        return outcome


class _TooFewError(Exception):
    """The sum cannot be unmasked. The outcome's failures say who is missing."""


class _Attempt:
    """One pass through the four stages. To Flower's workflow it is both Grid and strategy."""

    def __init__(
        self,
        exchange: GridExchange,
        asked: dict[str, Request],
        size: int,
        needed: int,
        outcome: Outcome,
    ) -> None:
        self.size = size
        self.exchange, self.asked, self.needed, self.outcome = exchange, asked, needed, outcome
        self.sites = {exchange.nodes[site]: site for site in asked}
        self.cpu_s = dict.fromkeys(asked, 0.0)
        self.total: Array | None = None

    def run(self) -> Array | None:
        """The sum of the encoded answers, or None after an early drop-out."""
        self._require(len(self.asked) >= self.needed)
        number = next(iter(self.asked.values())).question.round
        records = RecordDict(
            {
                MAIN_CONFIGS_RECORD: ConfigRecord({Key.CURRENT_ROUND: number}),
                MAIN_PARAMS_RECORD: ArrayRecord(),
            }
        )
        context = LegacyContext(Context(0, 0, {}, records, {}), strategy=cast(Any, self))
        # Every site shares its secrets with every other, and `needed` shares rebuild one.
        workflow = SecAggPlusWorkflow(1.0, self.needed, **masks.RANGES)
        state = WorkflowState()
        arguments = (cast(Grid, self), context, state)

        for stage in (workflow.setup_stage, workflow.share_keys_stage):
            stage(*arguments)
            if state.active_node_ids != self.sites.keys():
                return None
        contents = wire.pack_requests(self.asked.values())
        state.nid_to_fitins = {node: contents[site] for node, site in self.sites.items()}
        self._require(workflow.collect_masked_vectors_stage(*arguments))
        summed = [self.sites[node] for node in state.active_node_ids]
        self._require(workflow.unmask_stage(*arguments))
        for site in summed:
            self.outcome.failures.pop(site, None)  # it left after its answer, which counts
            self.outcome.replies[site].meters.train_cpu_s = self.cpu_s[site]
        return self.total

    def send_and_receive(self, messages: Iterable[Message], timeout: None) -> list[Message]:
        by_node = {message.metadata.dst_node_id: message for message in messages}
        in_order = {site: by_node[node] for node, site in self.sites.items() if node in by_node}
        sound = []
        for site, message in self.exchange.send(in_order, self.outcome).items():
            try:
                reply = wire.unpack_reply(message.content)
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
            if arrays != [((1,), "i"), ((self.size,), "i")]:  # Flower's weight, then the answer
                raise ValueError(arrays)

    def configure_fit(self, _: int, parameters: Parameters, __: object) -> list[tuple[Any, FitIns]]:
        return [(SimpleNamespace(node_id=node), FitIns(parameters, {})) for node in self.sites]

    def aggregate_fit(self, _: int, results: list[Any], __: object) -> tuple[None, dict[str, Any]]:
        (mean,) = parameters_to_ndarrays(results[0][1].parameters)
        self.total = mean * len(results)
        return None, {}

    def _require(self, enough: bool) -> None:
        if not enough:
            raise _TooFewError

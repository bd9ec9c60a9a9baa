"""A site's side of secure aggregation: Flower's SecAgg+ mod around the site's answer."""

from dataclasses import replace
from typing import Any, cast

from flwr.app import Context, Message, RecordDict
from flwr.client.mod import secaggplus_mod
from flwr.common import Code, FitRes, Status, ndarrays_to_parameters
from flwr.common.secure_aggregation.secaggplus_constants import RECORD_KEY_CONFIGS, Key, Stage
from flwr.compat.common.recorddict_compat import fitres_to_recorddict

from flsuite.flower import masks, wire
from flsuite.metering import CpuTimer
from flsuite.privacy.fixedpoint import FixedPoint
from flsuite.protocol import Meters, RefusalError, Reply
from flsuite.site import Node

_RANGE_KEYS = (Key.CLIPPING_RANGE, Key.TARGET_RANGE, Key.MOD_RANGE, Key.MAX_WEIGHT)


def take_part(node: Node, message: Message, context: Context) -> RecordDict:
    """The reply to one of the four stages. Only the third asks for the answer, and masks it."""
    _check(node, message.content)
    masks.install()
    reply = Reply(None, None, Meters())

    def answer(message: Message, _: Context) -> Message:
        nonlocal reply
        request = wire.unpack_request(message.content, train=True)
        served = node.serve(request)
        reply = replace(served, answer=None)
        code = FixedPoint(node.layout(request.question), node.settings.max_rows)
        vector = ndarrays_to_parameters([code.encode(served.answer or {})])
        # Flower sends the weight in clear, so it is 1. The true weight is inside the vector.
        result = FitRes(Status(Code.OK, ""), vector, num_examples=1, metrics={})
        return Message(fitres_to_recorddict(result, keep_input=False), reply_to=message)

    with CpuTimer() as stage:
        content = secaggplus_mod(message, context, answer).content
    reply.meters.train_cpu_s = stage.seconds - (reply.meters.eval_cpu_s or 0)
    content.update(wire.pack_reply(reply))
    return content


def _check(node: Node, content: RecordDict) -> None:
    """Refuse what Flower's mod would accept although it bares the site's answer."""
    if RECORD_KEY_CONFIGS not in content:
        raise RefusalError("this site answers only under secure aggregation")
    terms = cast(dict[str, Any], content[RECORD_KEY_CONFIGS])
    if terms[Key.STAGE] == Stage.SETUP:
        if terms[Key.THRESHOLD] < max(2, node.settings.quorum_of(len(node.dataset.trainers))):
            raise RefusalError("the server asks for a secure sum of too few sites")
        if [terms[key] for key in _RANGE_KEYS] != list(masks.RANGES.values()):
            raise RefusalError("the server asks for a secure sum in another range")
    elif terms[Key.STAGE] == Stage.UNMASK and set(terms[Key.ACTIVE_NODE_ID_LIST]) & set(
        terms[Key.DEAD_NODE_ID_LIST]
    ):
        raise RefusalError("the server asks for both of one site's secrets")

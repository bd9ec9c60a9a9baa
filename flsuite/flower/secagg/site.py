"""A site's side of secure aggregation: Flower's SecAgg+ mod around the site's answer."""

from copy import copy
from dataclasses import replace

from flwr.app import ConfigRecord, Context, Message, MessageType, RecordDict
from flwr.client.mod import secaggplus_mod
from flwr.common import Code, FitRes, Status, ndarrays_to_parameters
from flwr.common.secure_aggregation.secaggplus_constants import RECORD_KEY_CONFIGS, Key
from flwr.compat.common.recorddict_compat import fitres_to_recorddict

from flclassificationdata.errors import RefusalError
from flsuite.flower import wire
from flsuite.flower.secagg import keys, masks, packing, shamir
from flsuite.flower.secagg.guard import CONFIRM, Guard
from flsuite.privacy.fixedpoint import FixedPoint
from flsuite.protocol.messages import Meters, Reply
from flsuite.site.answering.node import MaskedSum, Node
from flsuite.system.processes.metering import CpuTimer


def is_stage(content: RecordDict) -> bool:
    return RECORD_KEY_CONFIGS in content


def take_part(node: Node, message: Message, context: Context) -> RecordDict:
    """The reply to one stage. Only the third asks for the answer, and masks it."""
    if message.metadata.message_type != MessageType.TRAIN:  # the mod lets "train.default" through
        raise RefusalError("this site answers only under secure aggregation")
    _replace_helpers()
    reply, code = Reply(None, None, Meters()), None

    def answer(message: Message, _: Context) -> Message:
        nonlocal reply, code
        request = wire.unpack_request(message.content)
        step = node.plan.sum_for(request)
        served = node.serve(request, MaskedSum())
        reply = replace(served, answer=None)
        code = FixedPoint.of(step.layout(request.question), node.settings)
        vector = ndarrays_to_parameters([code.encode(served.answer or {})])
        # Flower sends the weight in the clear, so it is 1. The true weight is inside the vector.
        result = FitRes(Status(Code.OK, ""), vector, num_examples=1, metrics={})
        return Message(fitres_to_recorddict(result, keep_input=False), reply_to=message)

    with CpuTimer() as stage:
        guard = Guard(node.settings, len(node.dataset.trainers), context)
        terms = guard.admit(message.content)
        if terms[Key.STAGE] == CONFIRM:
            content = guard.confirmations()
        else:
            admitted = copy(message)  # the mod changes it, and in one process all sites share it
            admitted.content = RecordDict(
                {**message.content, RECORD_KEY_CONFIGS: ConfigRecord(terms)}
            )
            content = secaggplus_mod(admitted, context, answer).content
        if code and code.narrow:
            packing.pack(content, code)
        guard.release(content)
    reply.meters.train_cpu_s = stage.seconds - (reply.meters.eval_cpu_s or 0)
    content.update(wire.pack_reply(reply))
    return content


def _replace_helpers() -> None:
    masks.replace(
        "flwr.client.mod.secure_aggregation.secaggplus_mod",
        pseudo_rand_gen=masks.cipher_masks,
        quantize=masks.whole_numbers,
        create_shares=shamir.split,
        generate_key_pairs=keys.new_pair,
        generate_shared_key=keys.agree,
        encrypt=keys.seal,
        decrypt=keys.unseal,
        bytes_to_private_key=bytes,
        bytes_to_public_key=bytes,
        private_key_to_bytes=bytes,
        public_key_to_bytes=bytes,
    )

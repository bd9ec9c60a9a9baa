"""Requests and replies as the content of Flower messages.

Arrays travel as one safetensors block. An ArrayRecord would cost several times a small round's own
work to build and parse, and on a deployment a request of its own for each array.
"""

import json
import zlib
from collections.abc import Iterable
from typing import Any, cast

import numpy as np
from flwr.app import ConfigRecord, Error, Message, RecordDict
from flwr.common.constant import ErrorCode
from flwr.common.serde import message_to_proto
from safetensors import SafetensorError
from safetensors.numpy import load, save

from flclassificationdata.errors import InputError
from flclassificationdata.scores import Tally
from flsuite.classifier import Arrays, Question
from flsuite.protocol import Greeting, Meters, RefusalError, Reply, Request, RunError

REFUSED = ErrorCode.MOD_FAILED_PRECONDITION
UNREADABLE = (KeyError, TypeError, ValueError, SafetensorError, zlib.error)  # from unpacking


def pack_requests(requests: Iterable[Request]) -> dict[str, RecordDict]:
    """By site. A question that several sites get is packed once."""
    contents, question, block = {}, None, b""
    for request in requests:
        if request.question is not question:
            question, block = request.question, _pack(request.question.arrays)
        header = json.dumps([request.site, request.question.round, request.bins, request.digest])
        fields = ConfigRecord({"header": header, "question": block})
        contents[request.site] = RecordDict({"request": fields})
    return contents


def unpack_request(content: RecordDict, *, train: bool) -> Request:
    """The message's type says whether to `train`, so no other type can draw an answer."""
    fields = cast(dict[str, Any], content["request"])
    site, number, bins, digest = json.loads(fields["header"])
    return Request(site, Question(number, load(fields["question"])), train, bins, digest)


def pack_reply(reply: Reply) -> RecordDict:
    fields = ConfigRecord({"meters": reply.meters.model_dump_json(exclude_none=True)})
    if reply.answer is not None:
        fields["answer"] = _pack(reply.answer)
    if reply.tally is not None:
        fields["tally"] = _pack(reply.tally.to_arrays())
    return RecordDict({"reply": fields})


def unpack_reply(content: RecordDict) -> Reply:
    fields = cast(dict[str, Any], content["reply"])
    return Reply(
        answer=load(fields["answer"]) if "answer" in fields else None,
        tally=Tally.from_arrays(load(fields["tally"])) if "tally" in fields else None,
        meters=Meters.model_validate_json(fields["meters"]),
    )


def pack_greeting(greeting: Greeting) -> RecordDict:
    return RecordDict({"greeting": ConfigRecord({"json": greeting.model_dump_json()})})


def unpack_greeting(content: RecordDict) -> Greeting:
    return Greeting.model_validate_json(str(content["greeting"]["json"]))


def pack_error(error: Exception, site: object = None) -> Error:
    """Only the suite's own words leave a site: a library's message may quote the rows."""
    who = f"{site}: " if site else ""  # at first contact, the server cannot tell who is speaking
    if isinstance(error, RefusalError | InputError):
        return Error(REFUSED, f"{who}{error}")
    unforeseen = f"{type(error).__name__}; the site's log has the details"
    reason = str(error) if isinstance(error, RunError) else unforeseen
    return Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, who + reason)


def size(message: Message) -> int:
    """The message's bytes as a protocol buffer."""
    return int(message_to_proto(message).ByteSize())


def _pack(arrays: Arrays) -> bytes:
    return save({name: np.asarray(array, order="C") for name, array in arrays.items()})

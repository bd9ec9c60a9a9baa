"""Requests and replies as the content of Flower messages.

Arrays travel as one safetensors block. An ArrayRecord would cost several times a small round's own
work to build and parse, and on a deployment a request of its own for each array.
"""

import json
import zlib
from collections.abc import Iterable
from typing import Any, cast

import numpy as np
from flwr.app import ConfigRecord, Error, Message, MessageType, RecordDict
from pydantic import TypeAdapter
from safetensors import SafetensorError
from safetensors.numpy import load, save

from flclassificationdata.errors import InputError, RefusalError, RunError, UnknownError
from flclassificationdata.rows import Arrays
from flsuite.classifier import Question
from flsuite.flower import internals
from flsuite.outcomes.tally import packed, unpacked
from flsuite.protocol.messages import PROTOCOL, Greeting, Meters, Reply, Request, StepName
from flsuite.protocol.proposals import Proposal, Standing
from flsuite.protocol.refusals import Refusal
from flsuite.protocol.releases import FIRST_PROTOCOL
from flsuite.protocol.roster import Member, Roster

UNREADABLE = (KeyError, TypeError, ValueError, SafetensorError, zlib.error)  # from unpacking
NO_METERS = "{}"
_METERS = TypeAdapter(Meters)


def pack_requests(requests: Iterable[Request]) -> dict[str, RecordDict]:
    """By site. A question that several sites get is packed once."""
    contents, question, block = {}, None, b""
    for request in requests:
        if request.question is not question:
            question, block = request.question, pack_arrays(request.question.arrays)
        fields = ConfigRecord({"header": header(request), "question": block})
        contents[request.site] = RecordDict({"request": fields})
    return contents


def header(request: Request) -> str:
    own = [request.site, request.step, request.rider, request.question.round]
    return json.dumps([*own, request.digest, request.edition])


def message(request: Request, content: RecordDict, node: int) -> Message:
    """Every step has the one type, so only its name says what a request is for."""
    return Message(content, node, MessageType.TRAIN, group_id=str(request.question.round))


def unpack_request(content: RecordDict) -> Request:
    fields = cast(dict[str, Any], content["request"])
    site, step, rider, number, digest, edition = json.loads(fields["header"])
    question = Question(number, load(fields["question"]))
    return Request(site, _step(step), question, rider and _step(rider), digest, edition)


def _step(name: str) -> StepName:
    try:
        return StepName(name)
    except ValueError:
        raise RefusalError(f"no run has a step {name!r:.40}") from None


def edition_in(content: RecordDict) -> str | None:
    """That of a hello or a request."""
    if "request" in content:
        return str(json.loads(str(content["request"]["header"]))[-1])
    return str(content["hello"].get("edition", "")) if "hello" in content else None


def pack_reply(reply: Reply) -> RecordDict:
    meters, blocks = reply_fields(reply)
    fields = {name: pack_arrays(arrays) for name, arrays in blocks.items()}
    return RecordDict({"reply": ConfigRecord({"meters": meters, **fields})})


def reply_fields(reply: Reply) -> tuple[str, dict[str, Arrays]]:
    """The meters as JSON, and the arrays of each block."""
    blocks = {}
    if reply.answer is not None:
        blocks["answer"] = reply.answer
    if reply.tally is not None:
        blocks["tally"] = packed(reply.tally)
    return _METERS.serializer.to_json(reply.meters, exclude_none=True).decode(), blocks


def without_meters(content: RecordDict) -> RecordDict:
    """The last step before a reply leaves, since masking adds its own time to the meters."""
    if "reply" in content:
        cast(ConfigRecord, content["reply"])["meters"] = NO_METERS
    return content


def unpack_reply(content: RecordDict) -> Reply:
    fields = cast(dict[str, Any], content["reply"])
    return Reply(
        answer=load(fields["answer"]) if "answer" in fields else None,
        tally=unpacked(load(fields["tally"])) if "tally" in fields else None,
        meters=_METERS.validate_json(fields["meters"]),
    )


def pack_roster(roster: Roster) -> RecordDict:
    """It goes beside a greeting or a request."""
    return RecordDict({"roster": ConfigRecord({"json": json.dumps(roster, separators=(",", ":"))})})


def unpack_roster(content: RecordDict) -> Roster:
    listed = dict(json.loads(str(content["roster"]["json"])))
    return {site: Member(str(key), str(nonce)) for site, (key, nonce) in listed.items()}


def pack_hello(edition: str = "") -> RecordDict:
    """The server's first message. It must name its protocol so under every later protocol."""
    return RecordDict({"hello": ConfigRecord({"protocol": PROTOCOL, "edition": edition})})


def protocol_in(hello: RecordDict) -> int:
    return int(str(hello["hello"]["protocol"])) if "hello" in hello else FIRST_PROTOCOL


def pack_greeting(greeting: Greeting) -> RecordDict:
    return RecordDict({"greeting": ConfigRecord({"json": greeting.model_dump_json()})})


def unpack_greeting(content: RecordDict) -> Greeting:
    greeting = Greeting.model_validate_json(str(content["greeting"]["json"]))
    if "protocol" not in greeting.model_fields_set:
        greeting.protocol = FIRST_PROTOCOL
    return greeting


def pack_proposal(proposal: Proposal) -> RecordDict:
    content = pack_hello()
    content["proposal"] = ConfigRecord({"json": proposal.model_dump_json()})
    return content


def unpack_proposal(content: RecordDict) -> Proposal:
    return Proposal.model_validate_json(str(content["proposal"]["json"]))


def pack_standing(standing: Standing) -> RecordDict:
    return RecordDict({"standing": ConfigRecord({"json": standing.model_dump_json()})})


def standing_in(content: RecordDict) -> Standing | None:
    """None from a node that is no real site, or whose reply cannot be read."""
    try:
        return Standing.model_validate_json(str(content["standing"]["json"]))
    except UNREADABLE:
        return None


def pack_error(error: Exception, site: object = None) -> Error:
    """Only the suite's own messages leave a site: a library's may quote the rows."""
    if isinstance(error, RefusalError | InputError):
        kind: Any = "lacks" if isinstance(error, UnknownError) else "declines"
        refusal = Refusal(kind=kind, reason=str(error), site=str(site) if site else None)
        return Error(internals.REFUSED, refusal.model_dump_json())
    unforeseen = f"{type(error).__name__}; the site's log has the details"
    reason = str(error) if isinstance(error, RunError) else unforeseen
    return Error(internals.RAISED, f"{site}: {reason}" if site else reason)


def reason_in(error: Error, site: str | None = None) -> str:
    """Why a node gave no reply. A refusal ends the run."""
    if error.code == internals.REFUSED:
        opening = f"{site} refused" if site else "a node could not start"
        raise RefusalError(f"{opening}: {Refusal.read(str(error.reason))}")
    return str(error.reason)


def pack_arrays(arrays: Arrays) -> bytes:
    return save({name: np.asarray(array, order="C") for name, array in arrays.items()})

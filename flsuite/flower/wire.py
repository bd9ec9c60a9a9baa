"""Requests and replies as the content of Flower messages."""

from flwr.app import Array, ArrayRecord, ConfigRecord, Error, Message, RecordDict
from flwr.common.constant import ErrorCode
from flwr.common.serde import message_to_proto

from flclassificationdata.errors import InputError
from flclassificationdata.scores import Tally
from flsuite.classifier import Arrays, Question
from flsuite.protocol import Greeting, Meters, RefusalError, Reply, Request, RunError

REFUSED = ErrorCode.MOD_FAILED_PRECONDITION


def pack_request(request: Request) -> RecordDict:
    header = ConfigRecord(
        {
            "site": request.site,
            "round": request.question.round,
            "bins": request.bins,
        }
    )
    return RecordDict({"request": header, "question": _pack(request.question.arrays)})


def unpack_request(content: RecordDict, *, train: bool) -> Request:
    """The message's type says whether to `train`, so no other type can draw an answer."""
    site, number, bins = (str(content["request"][key]) for key in ("site", "round", "bins"))
    question = Question(int(number), _unpack(content.array_records["question"]))
    return Request(site, question, train, int(bins))


def pack_reply(reply: Reply) -> RecordDict:
    content = RecordDict({"meters": ConfigRecord(reply.meters.model_dump(exclude_none=True))})
    if reply.answer is not None:
        content["answer"] = _pack(reply.answer)
    if reply.tally is not None:
        content["tally"] = _pack(reply.tally.to_arrays())
    return content


def unpack_reply(content: RecordDict) -> Reply:
    arrays = {name: _unpack(record) for name, record in content.array_records.items()}
    return Reply(
        answer=arrays.get("answer"),
        tally=Tally.from_arrays(arrays["tally"]) if "tally" in arrays else None,
        meters=Meters.model_validate(dict(content.config_records["meters"])),
    )


def pack_greeting(greeting: Greeting) -> RecordDict:
    return RecordDict({"greeting": ConfigRecord({"json": greeting.model_dump_json()})})


def unpack_greeting(content: RecordDict) -> Greeting:
    return Greeting.model_validate_json(str(content["greeting"]["json"]))


def pack_error(error: Exception) -> Error:
    """Only the suite's own words leave a site: a library's message may quote the rows."""
    if isinstance(error, RefusalError | InputError):
        return Error(REFUSED, str(error))
    unforeseen = f"{type(error).__name__}; the site's log has the details"
    reason = str(error) if isinstance(error, RunError) else unforeseen
    return Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, reason)


def size(message: Message) -> int:
    """The message's bytes as a protocol buffer."""
    return int(message_to_proto(message).ByteSize())


def _pack(arrays: Arrays) -> ArrayRecord:
    return ArrayRecord({name: Array(array) for name, array in arrays.items()})


def _unpack(record: ArrayRecord) -> Arrays:
    return {name: array.numpy() for name, array in record.items()}

"""Requests and replies as the content of Flower messages."""

from flwr.app import Array, ArrayRecord, ConfigRecord, Message, RecordDict
from flwr.common.serde import message_to_proto

from flclassificationdata.scores import Tally
from flsuite.classifier import Arrays, Question
from flsuite.protocol import Greeting, Meters, Reply, Request


def pack_request(request: Request) -> RecordDict:
    header = ConfigRecord(
        {
            "site": request.site,
            "round": request.question.round,
            "train": request.train,
            "bins": request.bins,
        }
    )
    return RecordDict({"request": header, "question": _pack(request.question.arrays)})


def unpack_request(content: RecordDict) -> Request:
    site, number, train, bins = (content["request"][k] for k in ("site", "round", "train", "bins"))
    question = Question(int(str(number)), _unpack(content.array_records["question"]))
    return Request(str(site), question, bool(train), int(str(bins)))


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


def size(message: Message) -> int:
    """The message's bytes as a protocol buffer."""
    return int(message_to_proto(message).ByteSize())


def _pack(arrays: Arrays) -> ArrayRecord:
    return ArrayRecord({name: Array(array) for name, array in arrays.items()})


def _unpack(record: ArrayRecord) -> Arrays:
    return {name: array.numpy() for name, array in record.items()}

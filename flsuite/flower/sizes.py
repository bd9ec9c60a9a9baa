"""The bytes of Flower messages that are never built.

Flower measures the envelope of a real message. What is in it follows from the lengths of its
fields, by the rules of protocol buffers.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from flwr.app import Error, Message, RecordDict

from flclassificationdata.rows import Arrays
from flsuite.classifier import Question
from flsuite.flower import internals, wire
from flsuite.protocol.messages import Reply, Request


class Sizes:
    """Of the messages with one node. Replies that are not `metered` leave without their meters."""

    def __init__(self, node: int, *, metered: bool = True) -> None:
        self._node, self.metered = node, metered
        self._envelopes: dict[int, tuple[int, int]] = {}  # by the length of the round's number
        self._question: tuple[Question | None, int] = None, 0

    def of_request(self, request: Request, roster: int | None = None) -> int:
        """With a `roster` of so many characters, if it has one."""
        if request.question is not self._question[0]:
            self._question = request.question, _block(request.question.arrays)
        header = len(wire.header(request))
        content = _record("request", ("header", header), ("question", self._question[1]))
        content += _record("roster", ("json", roster)) if roster else 0
        return self._envelope(request)[0] + _field(content)

    def of_reply(self, request: Request, reply: Reply | Error) -> int:
        if isinstance(reply, Error):
            return internals.size(Message(reply, reply_to=self._sent(request)))
        meters, blocks = wire.reply_fields(reply)
        fields = [(name, _block(arrays)) for name, arrays in blocks.items()]
        told = len((meters if self.metered else wire.NO_METERS).encode())
        return self._envelope(request)[1] + _field(_record("reply", ("meters", told), *fields))

    def _envelope(self, request: Request) -> tuple[int, int]:
        """There and back."""
        if (digits := len(str(request.question.round))) not in self._envelopes:
            there = internals.size(wire.message(request, RecordDict(), self._node))
            back = internals.size(Message(RecordDict(), reply_to=self._sent(request)))
            self._envelopes[digits] = there - _field(0), back - _field(0)
        return self._envelopes[digits]

    def _sent(self, request: Request) -> Message:
        """A reply names the id that its request was given on the way."""
        message = wire.message(request, RecordDict(), self._node)
        internals.set_id(message, "0" * internals.ID_LENGTH)
        return message


def _block(arrays: Arrays) -> int:
    return _block_like(tuple([(name, array.dtype, array.shape) for name, array in arrays.items()]))


@lru_cache(2**12)
def _block_like(arrays: tuple[tuple[str, np.dtype[Any], tuple[int, ...]], ...]) -> int:
    return len(wire.pack_arrays({name: np.zeros(shape, kind) for name, kind, shape in arrays}))


@lru_cache(2**12)
def _record(name: str, *fields: tuple[str, int]) -> int:
    """A ConfigRecord in a RecordDict, whose values are text or bytes of these lengths."""
    return _item(name, sum(_item(key, _field(length)) for key, length in fields))


def _item(key: str, value: int) -> int:
    return _field(_field(len(key)) + _field(value))


def _field(length: int) -> int:
    """A tag, the length in 7 bits a byte, and the bytes."""
    return 1 + (max(length.bit_length(), 1) + 6) // 7 + length

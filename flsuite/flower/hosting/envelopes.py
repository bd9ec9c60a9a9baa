"""How a user's message, and a node's meters, travel inside a message of ours."""

import json
from dataclasses import dataclass
from typing import Any

from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict

from flsuite.flower.internals import SERVER_NODE_ID

FIRST_NODE_ID = SERVER_NODE_ID + 1  # for the user's app, that of `partition-id` 0
_NAME, _LARGE = "envelope", "large"
_LARGE_BYTES = 2**19  # Flower uploads an Array in pieces, and a ConfigRecord whole


@dataclass(frozen=True)
class Envelope:
    message: bytes  # pickled, as in Flower's simulation, or empty in a greeting
    notes: dict[str, Any]

    def packed(self) -> RecordDict:
        size = len(self.message)
        own = {"notes": json.dumps(self.notes), "message": self.message * (size < _LARGE_BYTES)}
        content = RecordDict({_NAME: ConfigRecord(own)})  # type: ignore[arg-type]
        if size >= _LARGE_BYTES:
            content[_LARGE] = ArrayRecord({_LARGE: Array("uint8", (size,), "bytes", self.message)})
        return content

    @classmethod
    def of(cls, content: RecordDict) -> "Envelope":
        own: Any = content[_NAME]
        large: Any = content.get(_LARGE)
        return cls(large[_LARGE].data if large else own["message"], json.loads(own["notes"]))

"""How a message crosses a SuperLink: whole, or as Flower's tree of objects.

Flower announces a message without its content, and then moves each object in a request of its own.
That makes sixteen requests for the smallest question and answer. The announcement has room for the
content, though, so a small message travels in it. Flower's own programs would not look there. So
we mark our announcements, and send a message whole only to a party whose mark we have seen.
"""

from dataclasses import dataclass

from flwr.app import ConfigRecord, Message, RecordDict
from flwr.app.message import make_message
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto import message_pb2
from flwr.supercore.inflatable.inflatable_object import (
    InflatableObject,
    get_all_nested_objects,
    get_object_tree,
    no_object_id_recompute,
)

from flsuite.flower import internals

_WHOLE_BYTES = 2**19  # the proxy admits an announcement of up to 1 MB
_MARK = "reads-whole-messages"


@dataclass(frozen=True)
class Parcel:
    announcement: message_pb2.Message
    tree: message_pb2.ObjectTree

    @property
    def is_whole(self) -> bool:
        """So is every error, whoever sent it."""
        return not self.tree.children

    @property
    def sender_reads_whole(self) -> bool:
        return bool(self.announcement.content.items)

    def whole(self) -> Message:
        return message_from_proto(self.announcement)


def pack(message: Message, *, reads_whole: bool) -> tuple[Parcel, dict[str, InflatableObject]]:
    """Gives the message its id. The objects are those to push after the announcement."""
    with no_object_id_recompute():
        internals.set_id(message, message_id := message.object_id)
        if reads_whole and (whole := message_to_proto(message)).ByteSize() <= _WHOLE_BYTES:
            return Parcel(whole, message_pb2.ObjectTree(object_id=message_id)), {}
        mark = make_message(metadata=message.metadata, content=RecordDict({_MARK: ConfigRecord()}))
        announcement = message_to_proto(message if message.has_error() else mark)
        return Parcel(announcement, get_object_tree(message)), get_all_nested_objects(message)

"""The server's Grid on a SuperLink.

Flower's own sleeps three seconds between polls, and waits for a reply that is half uploaded for as
long as the upload lasts, whatever the timeout. This one collects what is there and goes on.
"""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, cast

from flwr.app import Error, Message
from flwr.app.message import make_message
from flwr.proto import runtime_pb2 as api
from flwr.proto.node_pb2 import Node
from flwr.supercore.inflatable import inflatable_protobuf_utils as calls
from flwr.supercore.inflatable.inflatable_object import iterate_object_tree
from flwr.supercore.inflatable.inflatable_utils import (
    ObjectPullError,
    ObjectUnavailableError,
    inflate_object_from_contents,
    push_objects,
)
from flwr.supercore.runtime import RuntimeHttpClient

from flsuite.flower import internals
from flsuite.flower.engines import inline_messages
from flsuite.flower.engines.connections import Patience, reaching
from flsuite.flower.engines.grid import BaseGrid

# Between polls that the SuperLink does not hold, and while a reply is being uploaded.
_QUICKEST_S, _SLOWEST_S, _SLOWDOWN = 0.02, 0.5, 1.3
_HOLD_S = 1  # the SuperLink tells of a node that has gone offline only when it is asked again
_FOR_EVER_S = 100 * 365 * 86_400


@dataclass
class _Upload:
    """A reply that is announced, with those of its objects that have arrived."""

    parcel: inline_messages.Parcel
    objects: dict[str, bytes] = field(default_factory=dict)


class LinkGrid(BaseGrid):
    """`patience` is among the client's interceptors."""

    def __init__(self, client: RuntimeHttpClient, patience: Patience, address: str | None) -> None:
        self._client, self._patience, self._address = client, patience, address
        self._node = Node(node_id=internals.SERVER_NODE_ID)
        self._read_whole: set[int] = set()  # nodes
        self._uploads: dict[str, _Upload] = {}  # by the id of the message that each answers

    def get_node_ids(self) -> list[int]:
        with reaching(self._address):
            return [node.node_id for node in self._client.GetNodes(api.GetNodesRequest()).nodes]

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        """The id of a message that the SuperLink would not take is empty."""
        request = api.PushAppMessagesRequest()
        objects: dict[str, Any] = {}
        for message in messages:
            reads_whole = message.metadata.dst_node_id in self._read_whole
            parcel, own = inline_messages.pack(message, reads_whole=reads_whole)
            request.messages_list.append(parcel.announcement)
            request.message_object_trees.append(parcel.tree)
            objects |= own
        taken = self._client.PushMessages(request)
        push = calls.make_push_object_fn_protobuf(
            self._client.PushObject, self._node, self.run.run_id, taken.session_id
        )
        push_objects(objects, push, object_ids_to_push=set(taken.objects_to_push))
        return list(taken.message_ids)

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        wanted, replies = set(message_ids), []
        if unannounced := wanted - self._uploads.keys():
            found = self._client.PullMessages(api.PullAppMessagesRequest(message_ids=unannounced))
            for parcel in map(
                inline_messages.Parcel, found.messages_list, found.message_object_trees
            ):
                about = parcel.announcement.metadata
                if parcel.sender_reads_whole:
                    self._read_whole.add(about.src_node_id)
                if parcel.is_whole:
                    replies.append(parcel.whole())
                else:
                    self._uploads[about.reply_to_message_id] = _Upload(parcel)
        for asked in wanted & self._uploads.keys():
            if reply := self._completed(self._uploads[asked]):
                replies.append(reply)
                self._release(asked)
        return replies

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> list[Message]:
        with reaching(self._address):
            return self._exchange(list(messages), timeout)

    def _exchange(self, sent: list[Message], timeout: float | None) -> list[Message]:
        end = time.monotonic() + (math.inf if timeout is None else timeout)
        for message in sent:  # Flower drops it after 12 hours, and its reply at the same moment
            message.metadata.ttl += min(_FOR_EVER_S, math.inf if timeout is None else timeout)
        ids = self.push_messages(sent)
        barred = Error(internals.RAISED, "is no longer admitted")
        replies = [Message(barred, reply_to=m) for m, key in zip(sent, ids, strict=True) if not key]
        waiting, pause = set(filter(None, ids)), _QUICKEST_S
        while waiting and (asked := time.monotonic()) < end:
            self._patience.seconds = 0 if self._uploads or asked + _HOLD_S > end else _HOLD_S
            if arrived := self.pull_messages(waiting):
                waiting -= {reply.metadata.reply_to_message_id for reply in arrived}
                replies += arrived
                pause = _QUICKEST_S
            else:
                time.sleep(max(min(asked + pause, end) - time.monotonic(), 0))
                pause = min(pause * _SLOWDOWN, _SLOWEST_S)
        for late in self._uploads.keys() & ids:  # another thread may wait for the others
            self._release(late)
        return replies

    def _completed(self, upload: _Upload) -> Message | None:
        """Its metadata are those of the announcement, which the SuperLink has checked."""
        tree, about = upload.parcel.tree, upload.parcel.whole().metadata
        pull = calls.make_pull_object_fn_protobuf(
            self._client.PullObject, self._node, self.run.run_id
        )
        try:
            for part in iterate_object_tree(tree):
                if part.object_id not in upload.objects:
                    upload.objects[part.object_id] = pull(part.object_id)
        except ObjectUnavailableError:
            return None
        except ObjectPullError:  # the SuperLink gives an upload up after three idle minutes
            return make_message(
                metadata=about, error=Error(internals.RAISED, "its reply broke off")
            )
        try:
            reply = cast(Message, inflate_object_from_contents(tree.object_id, upload.objects))
            return make_message(metadata=about, content=reply.content)
        except Exception:  # whatever Flower raises for a site's bytes
            error = Error(internals.RAISED, "sent a reply that cannot be read")
            return make_message(metadata=about, error=error)

    def _release(self, asked: str) -> None:
        """The SuperLink drops the reply's objects, which also stops a site that still uploads."""
        calls.make_confirm_message_received_fn_protobuf(
            self._client.ConfirmMessageReceived, self._node, self.run.run_id
        )(self._uploads.pop(asked).parcel.tree.object_id)

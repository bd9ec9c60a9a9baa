"""A node's connection to the Fleet API, through Flower's own client and authentication."""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.app import Message
from flwr.common.constant import HEARTBEAT_MIN_INTERVAL
from flwr.common.serde import run_from_proto
from flwr.proto import fleet_pb2 as api
from flwr.proto.heartbeat_pb2 import SendNodeHeartbeatRequest
from flwr.proto.node_pb2 import Node
from flwr.proto.run_pb2 import GetRunRequest
from flwr.supercore.error import ApiErrorCode, FlowerError
from flwr.supercore.inflatable import inflatable_protobuf_utils as calls
from flwr.supercore.inflatable.inflatable_utils import (
    ObjectPullError,
    ObjectPushError,
    pull_and_inflate_object_from_tree,
    push_objects,
)
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supercore.run import Run
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from flsuite.flower import internals
from flsuite.flower.engines import inline_messages
from flsuite.flower.engines.clocks import ClockCheck
from flsuite.flower.engines.connections import Patience, site_tls, unproxied_on_loopback

# The SuperLink considers a node dead after two intervals of silence.
_HEARTBEAT_S = HEARTBEAT_MIN_INTERVAL
_SEEN_OFFLINE_S = 2.0  # so that a server stops waiting for the reply that was lost
_FIRST_RETRY_S, _LAST_RETRY_S = 0.02, 0.5  # a message is announced before its objects are there
_CLOCK = ClockCheck()  # it outlives a connection


class NotAdmittedError(Exception):
    """The server does not know the node's key or certificate, or another node is online with it."""


@contextmanager
def connect(
    address: str, ca: Path, key: ec.EllipticCurvePrivateKey, memo: Path
) -> Iterator["Fleet"]:
    """`memo` keeps the node's id, so that a node that was killed can sign off and come back."""
    signer, patience = NodeAuthHttpInterceptor(key, key.public_key()), Patience()
    with unproxied_on_loopback(address):
        client = FleetHttpClient(
            f"https://{address}", interceptors=[signer, _CLOCK, patience], verify=site_tls(ca, key)
        )
    with client:
        with suppress(FileNotFoundError, ValueError, httpx.HTTPStatusError):
            client.DeactivateNode(api.DeactivateNodeRequest(node_id=int(memo.read_text())))
            time.sleep(_SEEN_OFFLINE_S)
        public_key = public_key_to_bytes(key.public_key())
        request = api.ActivateNodeRequest(public_key=public_key, heartbeat_interval=_HEARTBEAT_S)
        try:
            fleet = Fleet(client, patience, client.ActivateNode(request).node_id)
        except httpx.HTTPStatusError as error:
            failed = _code(error) == ApiErrorCode.FLEET_NODE_ACTIVATION_FAILED
            if failed or error.response.status_code == httpx.codes.FORBIDDEN:  # by the proxy
                raise NotAdmittedError(_why_refused(error.response.text)) from error
            raise
        memo.write_text(str(fleet.node.node_id))
        ended = threading.Event()
        heartbeat = threading.Thread(target=fleet.beat, args=[ended], daemon=True)
        heartbeat.start()
        try:
            yield fleet
        finally:
            ended.set()
            heartbeat.join()
            with suppress(httpx.HTTPError):
                client.DeactivateNode(api.DeactivateNodeRequest(node_id=fleet.node.node_id))


class Fleet:
    """A run may end at any moment, which is no error here. A lost connection is an HTTPError."""

    def __init__(self, client: FleetHttpClient, patience: Patience, node_id: int) -> None:
        self.client, self.node = client, Node(node_id=node_id)
        self._patience = patience
        self._read_whole: set[int] = set()  # the runs whose servers do

    def beat(self, ended: threading.Event) -> None:
        request = SendNodeHeartbeatRequest(node=self.node, heartbeat_interval=_HEARTBEAT_S)
        while not ended.wait(_HEARTBEAT_S / 2):
            with suppress(httpx.HTTPError):  # polling meets the same error, and acts on it
                self.client.SendNodeHeartbeat(request)

    def run(self, run_id: int) -> Run | None:
        """The run, unless it has ended."""
        with _unless_ended():
            reply = self.client.GetRun(GetRunRequest(node=self.node, run_id=run_id))
            return run_from_proto(reply.run)
        return None

    def receive(self, wait_s: int = 0) -> Message | None:
        """A SuperLink of `flsuite deploy` waits so long for one. Flower's own answers at once."""
        self._patience.seconds = wait_s
        reply = self.client.PullMessages(api.PullMessagesRequest(node=self.node))
        if not reply.messages_list:
            return None
        parcel = inline_messages.Parcel(reply.messages_list[0], reply.message_object_trees[0])
        tree, run_id = parcel.tree, parcel.announcement.metadata.run_id
        if parcel.sender_reads_whole:
            self._read_whole.add(run_id)
        if parcel.is_whole:
            return parcel.whole()
        with _unless_ended(), suppress(ObjectPullError):  # its sender died while sending it
            message = pull_and_inflate_object_from_tree(
                tree,
                calls.make_pull_object_fn_protobuf(self.client.PullObject, self.node, run_id),
                calls.make_confirm_message_received_fn_protobuf(
                    self.client.ConfirmMessageReceived, self.node, run_id
                ),
                return_type=Message,
                initial_backoff=_FIRST_RETRY_S,
                backoff_cap=_LAST_RETRY_S,
            )
            internals.set_id(message, tree.object_id)
            return message
        return None

    def send(self, reply: Message) -> None:
        parcel, objects = inline_messages.pack(
            reply, reads_whole=reply.metadata.run_id in self._read_whole
        )
        # An upload that took too long is lost, and the server will name this site as missing.
        with _unless_ended(), suppress(ObjectPushError):
            request = api.PushMessagesRequest(
                node=self.node,
                messages_list=[parcel.announcement],
                message_object_trees=[parcel.tree],
            )
            wanted = self.client.PushMessages(request)
            push = calls.make_push_object_fn_protobuf(
                self.client.PushObject, self.node, reply.metadata.run_id, wanted.session_id
            )
            push_objects(objects, push, object_ids_to_push=set(wanted.objects_to_push))


@contextmanager
def _unless_ended() -> Iterator[None]:
    try:
        yield
    except httpx.HTTPStatusError as error:
        if _code(error) != ApiErrorCode.FLEET_RUN_STATUS_NOT_ALLOWED:
            raise


def _why_refused(answer: str) -> str:
    if answer == "client certificate: NONE":
        return "it demands a client certificate, and this site's folder has no node.crt"
    if fault := re.fullmatch(r"client certificate: FAILED:([\w -]{1,80})", answer):
        return f"its node.crt is not valid there ({fault[1]}): see `flsuite deploy renew`"
    return "its key is not registered there, or is in use"


def _code(error: httpx.HTTPStatusError) -> int | None:
    own = FlowerError.from_json(error.response.text)
    return own.code if own else None

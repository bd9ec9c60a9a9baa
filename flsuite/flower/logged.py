"""A real site enters each reply in its log before the reply leaves."""

from flwr.app import ConfigRecord, Context, Message

from flclassificationdata.resolve import data_digest
from flsuite.flower import internals, wire
from flsuite.protocol.messages import StepName
from flsuite.site.answering.node import Node
from flsuite.site.ledger.logbook import Kind, Logbook
from flsuite.store.identity import run_name
from flsuite.vertical.node import PartyNode
from flsuite.vertical.prediction import NewRowsNode

_MASKS = {False: "no mask", True: "SecAgg+ masks", "pairwise": "pairwise masks"}
_SUMS: dict[StepName, Kind] = {
    StepName.SURVEY: "survey",
    StepName.TRAINING: "training",
    StepName.ANALYSIS: "analysis",
}


def enter(
    node: Node | PartyNode | NewRowsNode, asked: Message, reply: Message, context: Context
) -> None:
    if node.approval is None:
        return
    if (edition := wire.edition_in(asked.content)) is not None:  # SecAgg+'s stages name none
        context.state["edition"] = ConfigRecord({"": edition})
    edition = str(context.state["edition"][""]) if "edition" in context.state else ""
    if isinstance(node, Node):
        run = node.account.run(edition)
    else:
        run = run_name(node.settings, data_digest(node.settings.data) + edition)
    kind, how = _described(node, asked, reply)
    policy, size = node.policy, internals.size(reply)
    Logbook(policy.state).enter(policy.server, node.approval.id, run, kind, how, size)


def _described(
    node: Node | PartyNode | NewRowsNode, asked: Message, reply: Message
) -> tuple[Kind, str]:
    if reply.has_error():
        return "error", ""
    greets = "greeting" in reply.content  # a server could put a hello beside any request
    if not isinstance(node, Node):
        return ("greeting", "exact") if greets else ("vertical", "")
    privacy = node.settings.privacy
    if greets:
        return "greeting", "" if privacy.noisy_scores else "exact counts and a hash of the file"
    if "request" not in asked.content:
        return "keys", ""
    planned = node.plan.find(wire.unpack_request(asked.content))
    if planned.step is None:
        told = planned.bins and not privacy.noisy_scores
        return ("scores", "exact, no mask") if told else ("receipt", "")
    noise = "a share of the noise" if privacy.shared else "noise" if privacy.mechanism else "exact"
    beside = "; beside exact scores" if planned.bins else ""
    return _SUMS.get(planned.name, "scores"), f"{noise}, {_MASKS[node.settings.secagg]}{beside}"

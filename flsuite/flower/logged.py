"""A real site enters each reply in its log before the reply leaves."""

from flwr.app import ConfigRecord, Context, Message, MessageType

from flclassificationdata.resolve import data_digest
from flsuite.flower import internals, wire
from flsuite.site.answering.node import Node
from flsuite.site.ledger.logbook import Kind, Logbook
from flsuite.store.identity import run_name
from flsuite.vertical.node import PartyNode
from flsuite.vertical.prediction import NewRowsNode

_MASKS = {False: "no mask", True: "SecAgg+ masks", "pairwise": "pairwise masks"}


def enter(
    node: Node | PartyNode | NewRowsNode, asked: Message, reply: Message, context: Context
) -> None:
    if node.approval is None:
        return
    if (edition := wire.edition_in(asked.content)) is not None:  # SecAgg+'s stages name none
        context.state["edition"] = ConfigRecord({"": edition})
    edition = str(context.state["edition"][""]) if "edition" in context.state else ""
    if isinstance(node, Node):
        run, (kind, how) = node.account.run(edition), _described(node, asked)
    else:
        run = run_name(node.settings, data_digest(node.settings.data) + edition)
        kind, how = ("greeting", "exact") if "hello" in asked.content else ("vertical", "")
    if reply.has_error():
        kind, how = "error", ""
    policy, size = node.policy, internals.size(reply)
    Logbook(policy.state).enter(policy.server, node.approval.id, run, kind, how, size)


def _described(node: Node, asked: Message) -> tuple[Kind, str]:
    privacy = node.settings.privacy
    if "hello" in asked.content:
        return "greeting", "" if privacy.noisy_scores else "exact counts and a hash of the file"
    if "request" not in asked.content:
        return "keys", ""
    number, bins = wire.round_and_bins(asked.content)
    if asked.metadata.message_type != MessageType.TRAIN:
        return (
            ("scores", "exact, no mask") if bins and not privacy.noisy_scores else ("receipt", "")
        )
    noise = "a share of the noise" if privacy.shared else "noise" if privacy.mechanism else "exact"
    how = f"{noise}, {_MASKS[node.settings.secagg]}" + ("; beside exact scores" if bins else "")
    return (
        "survey" if number < 1 else "training" if number <= node.classifier.rounds else "scores",
        how,
    )

"""Prediction walks all trees together, and asks each node's owner which way its rows go."""

import numpy as np

from fl_secureboost import lookup
from fl_secureboost.matching import Matching
from flclassificationdata.rows import Array, Arrays
from flsuite.learning.losses import log_probabilities
from flsuite.vertical.party import Party, Post, Turn


def lead(party: Party, matching: Matching, inbox: Post) -> Turn:
    part = party.memory.part()
    if not inbox or matching.concerns(next(iter(inbox.values()))):
        outbox, places = matching.lead(inbox)
        if places is None:
            return Turn(outbox)
        nodes, inbox = np.ones((len(part["owner"]), len(party.table.ids)), np.int16), {}
    else:
        places, nodes = map(party.memory["walk"].__getitem__, ("places", "nodes"))

    # `nodes` is (trees, rows). A leaf has no owner.
    owners = np.pad(part["owner"], ((0, 0), (0, part["owner"].shape[1])), constant_values=-1)
    while ((owner := np.take_along_axis(owners, nodes, axis=1)) >= 0).any():
        right, outbox = np.zeros(nodes.shape, bool), {}
        for k in range(party.parties):
            trees, rows = np.nonzero(owner == k)
            if k:  # in the partner's own order, since that of the label holder's file can tell much
                order = np.lexsort((places[k - 1, rows], trees))
                trees, rows = trees[order], rows[order]
            records = trees, nodes[trees, rows]
            if k == 0:
                right[trees, rows] = lookup.decide(part, records, party.table.x, rows)
                continue
            right[trees, rows] = ~part["missing_left"][records]  # for ids that the partner lacks
            known = places[k - 1, rows] >= 0
            if k in inbox:
                answers = np.unpackbits(inbox[k]["right"], count=known.sum())
                right[trees[known], rows[known]] = answers
            elif known.any():
                asked = np.stack([*records, places[k - 1, rows]])[:, known]
                outbox[k] = {"asked": asked.astype(np.int32)}
        if outbox:
            party.memory["walk"] = {"places": places, "nodes": nodes}
            return Turn(outbox)
        nodes, inbox = np.where(owner >= 0, 2 * nodes + right, nodes), {}
    return Turn(predictions=(_classify(part, nodes), (places < 0).sum(axis=1).tolist()))


def follow(party: Party, matching: Matching, message: Arrays) -> Arrays:
    trees, nodes, places = message["asked"]
    rows = matching.rows_at(places)
    right = lookup.decide(party.memory.part(), (trees, nodes), party.table.x, rows)
    return {"right": np.packbits(right)}


def _classify(part: Arrays, nodes: Array) -> Array:
    margins = np.tile(part["start"], (nodes.shape[1], 1))
    for leaves, own in zip(part["leaves"], nodes, strict=True):
        margins += leaves[own]
    return log_probabilities(margins)

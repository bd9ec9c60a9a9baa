"""A partner's side of training. It sums encrypted gradients, and applies its own splits."""

import numpy as np

from fl_secureboost import BoostSettings, boosting, lookup
from fl_secureboost.bignums import from_rows
from fl_secureboost.boosting import BinSplits
from fl_secureboost.sums import Packing
from flclassificationdata.rows import Array, Arrays
from flsuite.vertical.party import Party


def follow(party: Party, options: BoostSettings, number: int, message: Arrays) -> Arrays:
    memory, nodes, reply = party.memory, message["nodes"], {}
    rows = memory["rows"]
    if "sampled" in message:  # the tree begins
        memory["gradients"], memory[f"tree-{number}"] = message, lookup.empty(options.depth)
    if "won" in message:
        own = memory[f"tree-{number}"]
        splits = BinSplits(*(message[name] for name in BinSplits._fields))
        right = lookup.apply(own, message["won"], splits, rows, nodes)
        memory[f"tree-{number}"], nodes, reply["right"] = own, nodes + right, np.packbits(right)
    if "parents" in message:
        reply |= _sums(party, options, rows["bins"], nodes, message["parents"])
    return reply


def _sums(
    party: Party, options: BoostSettings, bins: Array, nodes: Array, parents: Array
) -> Arrays:
    given, width = party.memory["gradients"], options.bins + 1
    bins, nodes = bins[given["sampled"]], nodes[given["sampled"]]
    wanted = boosting.smaller_children(nodes, parents)
    rows, cells = boosting.cells_of(bins, nodes, wanted, width)
    size = len(wanted) * bins.shape[1] * width
    if "pairs" in given:
        sums = boosting.add_into(given["pairs"][rows], cells, size)
    else:
        packing = Packing(from_rows(given["modulus"])[0], len(nodes), int(given["values"][0]))
        sums = packing.add_into(given["ciphertexts"][rows], cells, size, party.cores)
    return {"sums": sums, "size": np.array([size])}

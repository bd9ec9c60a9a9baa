"""A forest as ONNX."""

import numpy as np

from flclassificationdata.rows import Arrays
from flsuite.exporting.graph import Value
from flsuite.exporting.layers import summed_leaves
from flsuite.store.saved_model import Model


def graph(model: Model, x: Value) -> Value:
    trees, constant = model.parameters, x.graph.constant
    feature, threshold = constant(trees["feature"], np.int32), constant(trees["threshold"], x.dtype)
    jump = constant(trees["jump"], np.int32)

    def child(nodes: Value) -> Value:
        is_right = x.pick(feature[nodes]) > threshold[nodes]
        return nodes + jump[nodes] + is_right.astype(nodes.dtype)

    return summed_leaves(x, trees["roots"], _depth(trees), child, trees["value"]).op("Log")


def _depth(trees: Arrays) -> int:
    nodes, depth = trees["roots"], 0
    while len(inner := nodes[trees["jump"][nodes] > 0]):
        left = inner + trees["jump"][inner]
        nodes, depth = np.union1d(left, left + 1), depth + 1
    return depth

"""A Flower app that knows nothing of flsuite, on scikit-learn's own copy of 1,797 digits."""

import json
import time
from functools import cache
from pathlib import Path

import numpy as np
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from sklearn.datasets import load_digits

STEPS = 5

server = ServerApp()
client = ClientApp()


@cache
def load_data(partition_id: int, num_partitions: int):
    x, y = load_digits(return_X_y=True)
    x = np.c_[x / 16, np.ones(len(y))]
    rows = np.random.default_rng(0).permutation(len(y))[partition_id::num_partitions]
    return [(x[part], y[part]) for part in np.split(rows, [int(0.8 * len(rows))])]


def probabilities(weights, x):
    odds = np.exp(x @ weights)
    return odds / odds.sum(axis=1, keepdims=True)


@client.train()
def train(msg: Message, context: Context) -> Message:
    (weights,), node = msg.content["arrays"].to_numpy_ndarrays(), context.node_config
    (x, y), _ = load_data(node["partition-id"], node["num-partitions"])
    for _ in range(STEPS):
        errors = probabilities(weights, x) - np.eye(10)[y]
        weights = weights - context.run_config["learning-rate"] * x.T @ errors / len(y)
    content = {"arrays": ArrayRecord([weights]), "metrics": MetricRecord({"num-examples": len(y)})}
    return Message(RecordDict(content), reply_to=msg)


@client.evaluate()
def evaluate(msg: Message, context: Context) -> Message:
    (weights,), node = msg.content["arrays"].to_numpy_ndarrays(), context.node_config
    _, (x, y) = load_data(node["partition-id"], node["num-partitions"])
    found = probabilities(weights, x)
    loss = float(-np.log(found[np.arange(len(y)), y]).mean())
    metrics = {
        "loss": loss,
        "accuracy": float((found.argmax(1) == y).mean()),
        "num-examples": len(y),
    }
    return Message(RecordDict({"metrics": MetricRecord(metrics)}), reply_to=msg)


@server.main()
def main(grid: Grid, context: Context) -> None:
    clock = []
    result = FedAvg(min_available_nodes=10, min_train_nodes=10).start(
        grid=grid,
        initial_arrays=ArrayRecord([np.zeros((65, 10))]),
        num_rounds=context.run_config["num-server-rounds"],
        evaluate_fn=lambda server_round, arrays: clock.append(time.perf_counter()),
    )
    metrics = [dict(record) for record in result.evaluate_metrics_clientapp.values()]
    Path(context.run_config["results"]).write_text(json.dumps({"clock": clock, "metrics": metrics}))

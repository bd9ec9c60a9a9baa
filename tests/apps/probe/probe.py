"""A Flower app on the Message API whose metrics can be worked out by hand."""

import json
import random
import sys
import time
from pathlib import Path

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.common.serde import message_to_proto
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg

server = ServerApp()
client = ClientApp()
sys.probe_imports = getattr(sys, "probe_imports", 0) + 1


class Weighing(FedAvg):
    sent = 0

    def aggregate_train(self, server_round, replies):
        self.sent += sum(message_to_proto(reply).ByteSize() for reply in replies)
        return super().aggregate_train(server_round, replies)

    def aggregate_evaluate(self, server_round, replies):
        self.sent += sum(message_to_proto(reply).ByteSize() for reply in replies)
        return super().aggregate_evaluate(server_round, replies)


@server.main()
def main(grid, context):
    config = context.run_config
    if config["case"] == "loop":
        return loop(grid)
    strategy = Weighing(config["fraction"], min_train_nodes=1)
    strategy.min_available_nodes = 99 if config["case"] == "waits" else 2
    found = Path("result.json").exists()

    def evaluate(server_round, arrays):
        if config["case"] == "server raises" and server_round == 2:
            raise KeyError("no such layer")
        metrics = {"total": arrays.to_numpy_ndarrays()[0].item(), "weighed": strategy.sent}
        metrics |= {"imports": sys.probe_imports, "found": int(found), "seed": config["seed"]}
        return MetricRecord(metrics | {"draw": random.random(), "matrix": [1, 2]})

    result = strategy.start(grid, ArrayRecord([np.zeros(1)]), 3, evaluate_fn=evaluate)
    totals = [own["total"] for own in result.evaluate_metrics_serverapp.values()]
    return Path("result.json").write_text(json.dumps(totals))


def loop(grid):
    for _ in range(2):
        content = RecordDict({"arrays": ArrayRecord([np.zeros(1)])})
        waiting = set(grid.push_messages(Message(content, n, "train") for n in grid.get_node_ids()))
        while waiting := waiting - {
            m.metadata.reply_to_message_id for m in grid.pull_messages(waiting)
        }:
            time.sleep(0.05)


@client.train()
def train(message, context):
    node, case = context.node_config["partition-id"], context.run_config["case"]
    calls = context.state.setdefault("calls", ConfigRecord({"count": 0}))
    calls["count"] += 1
    step = int(Path("step.txt").read_text()) * context.run_config["nested.scale"]
    if case == "all raise" or (case == "one raises" and node == 1 and flaky(message)):
        step /= 0
    (total,) = message.content.pop("arrays").to_numpy_ndarrays()  # so each needs its own copy
    metrics = {"calls": calls["count"], "node": node, "draw": random.random() + np.random.rand()}  # noqa: NPY002
    content = {"arrays": ArrayRecord([total + step * node])}
    content["metrics"] = MetricRecord(metrics | {"num-examples": node + 1})
    return Message(RecordDict(content), reply_to=message)


def flaky(message):
    return message.content["config"]["server-round"] == 1


@client.evaluate()
def evaluate(message, context):
    metrics = MetricRecord({"nodes": context.node_config["num-partitions"], "num-examples": 1})
    return Message(RecordDict({"metrics": metrics}), reply_to=message)

"""A Flower app on the older API, with a mod and a node's state."""

import json
from pathlib import Path

import numpy as np
from flwr.client import ClientApp, NumPyClient
from flwr.common import ConfigRecord
from flwr.server import ServerApp, ServerAppComponents, ServerConfig
from flwr.server.strategy import FedAvg


class Client(NumPyClient):
    def __init__(self, context):
        node = context.node_config
        self.rows = np.arange(20.0)[node["partition-id"] :: node["num-partitions"]] ** 2
        self.messages = context.state["mod"]["messages"]

    def get_parameters(self, config):
        return [np.zeros(1)]

    def fit(self, parameters, config):
        return [(parameters[0] + np.median(self.rows)) / 2], len(self.rows), {}

    def evaluate(self, parameters, config):
        loss = float(np.abs(self.rows - parameters[0]).mean())
        return loss, len(self.rows), {"messages": self.messages, "error": loss}


def counting(message, context, call_next):
    own = context.state.setdefault("mod", ConfigRecord({"messages": 0}))
    own["messages"] += message.metadata.message_type != "get_parameters"
    return call_next(message, context)


def server_fn(context):
    seen = []

    def largest(results):
        seen.append({key: max(own[key] for _, own in results) for key in results[0][1]})
        Path(context.run_config["results"]).write_text(json.dumps(seen))
        return seen[-1]

    strategy = FedAvg(
        min_fit_clients=context.run_config["least"],
        min_available_clients=context.run_config["least"],
        evaluate_fn=lambda server_round, parameters, config: (parameters[0].item(), {}),
        evaluate_metrics_aggregation_fn=largest,
    )
    return ServerAppComponents(strategy=strategy, config=ServerConfig(num_rounds=3))


client = ClientApp(lambda context: Client(context).to_client(), mods=[counting])
server = ServerApp(server_fn=server_fn)

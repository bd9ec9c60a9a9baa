"""A Flower app that knows nothing of flsuite, on scikit-learn's own copy of 1,797 digits."""

import json
import time
from functools import cache
from pathlib import Path

import numpy as np
from flwr.client import ClientApp, NumPyClient
from flwr.common import Context, ndarrays_to_parameters
from flwr.server import ServerApp, ServerAppComponents, ServerConfig
from flwr.server.strategy import FedAvg
from sklearn.datasets import load_digits

STEPS = 5


@cache
def load_data(partition_id: int, num_partitions: int):
    x, y = load_digits(return_X_y=True)
    x = np.c_[x / 16, np.ones(len(y))]
    rows = np.random.default_rng(0).permutation(len(y))[partition_id::num_partitions]
    return [(x[part], y[part]) for part in np.split(rows, [int(0.8 * len(rows))])]


def probabilities(weights, x):
    odds = np.exp(x @ weights)
    return odds / odds.sum(axis=1, keepdims=True)


class Client(NumPyClient):
    def __init__(self, context: Context) -> None:
        node, self.rate = context.node_config, context.run_config["learning-rate"]
        self.train, self.test = load_data(node["partition-id"], node["num-partitions"])

    def fit(self, parameters, config):
        (weights,), (x, y) = parameters, self.train
        for _ in range(STEPS):
            errors = probabilities(weights, x) - np.eye(10)[y]
            weights = weights - self.rate * x.T @ errors / len(y)
        return [weights], len(y), {}

    def evaluate(self, parameters, config):
        x, y = self.test
        found = probabilities(parameters[0], x)
        loss = float(-np.log(found[np.arange(len(y)), y]).mean())
        return loss, len(y), {"loss": loss, "accuracy": float((found.argmax(1) == y).mean())}


def server_fn(context: Context) -> ServerAppComponents:
    rounds, clock, metrics = context.run_config["num-server-rounds"], [], []

    def weighted_average(results):
        counts, own = zip(*results, strict=True)
        metrics.append({k: np.average([m[k] for m in own], weights=counts) for k in own[0]})
        if len(metrics) == rounds:
            text = json.dumps({"clock": clock, "metrics": metrics})
            Path(context.run_config["results"]).write_text(text)
        return metrics[-1]

    strategy = FedAvg(
        min_fit_clients=10,
        min_available_clients=10,
        initial_parameters=ndarrays_to_parameters([np.zeros((65, 10))]),
        evaluate_fn=lambda server_round, parameters, config: clock.append(time.perf_counter()),
        evaluate_metrics_aggregation_fn=weighted_average,
    )
    return ServerAppComponents(strategy=strategy, config=ServerConfig(num_rounds=rounds))


client = ClientApp(client_fn=lambda context: Client(context).to_client())
server = ServerApp(server_fn=server_fn)

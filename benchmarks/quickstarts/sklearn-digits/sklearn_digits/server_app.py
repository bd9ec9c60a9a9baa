import json
import time
from pathlib import Path

import numpy as np
from flwr.app import ArrayRecord, Context
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

from sklearn_digits.task import CLASSES, FEATURES

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    clock = []
    result = FedAvg(min_available_nodes=10, min_train_nodes=10).start(
        grid=grid,
        initial_arrays=ArrayRecord([np.zeros((CLASSES, FEATURES)), np.zeros(CLASSES)]),
        num_rounds=context.run_config["num-server-rounds"],
        evaluate_fn=lambda server_round, arrays: clock.append(time.perf_counter()),
    )
    metrics = [dict(record) for record in result.evaluate_metrics_clientapp.values()]
    Path(context.run_config["results"]).write_text(json.dumps({"clock": clock, "metrics": metrics}))

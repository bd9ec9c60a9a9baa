import json
import time
from pathlib import Path

import torch
from flwr.app import ArrayRecord, ConfigRecord, Context
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

from pytorch_digits.task import Net

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    config, clock = context.run_config, []
    torch.manual_seed(config["seed"])
    least = int(10 * config["fraction-train"])
    strategy = FedAvg(config["fraction-train"], min_train_nodes=least, min_available_nodes=10)
    result = strategy.start(
        grid=grid,
        initial_arrays=ArrayRecord(Net().state_dict()),
        train_config=ConfigRecord({"lr": config["learning-rate"]}),
        num_rounds=config["num-server-rounds"],
        evaluate_fn=lambda server_round, arrays: clock.append(time.perf_counter()),
    )
    torch.save(result.arrays.to_torch_state_dict(), Path(config["results"]).with_name("model.pt"))
    metrics = [dict(record) for record in result.evaluate_metrics_clientapp.values()]
    Path(config["results"]).write_text(json.dumps({"clock": clock, "metrics": metrics}))

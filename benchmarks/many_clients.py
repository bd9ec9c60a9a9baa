"""Rounds a CPU second beside pfl-research, on one thread. It needs `pip install pfl`.

Both train logistic regression on `credit` by federated averaging, from the same clients' rows: one
epoch in batches of 32 at every client in every round, and one scoring of each client's held-out
rows. pfl counts loss and accuracy. flsuite does a whole run's work: also each client's AUC and
traffic, and the checkpoint. The first round, with the start-up, is left out on both sides.
"""

import argparse
import contextlib
import gc
import io
import logging
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

import flwr  # noqa: F401  (it gives its logger a handler, which `ours` replaces)
import pfl
import torch
from pfl.aggregate.simulate import SimulatedBackend
from pfl.aggregate.weighting import WeightByDatapoints
from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
from pfl.callback.base import TrainingProcessCallback
from pfl.common_types import Population
from pfl.data import FederatedDataset, get_user_sampler
from pfl.data.dataset import Dataset
from pfl.hyperparam import NNEvalHyperParams, NNTrainHyperParams
from pfl.metrics import Metrics, Weighted
from pfl.model.pytorch import PyTorchModel

from flclassificationdata.rows import Rows, pool
from flsuite.data.loading import load_dataset
from flsuite.experiments.launch import execute
from flsuite.resolve import parse, resolve
from flsuite.settings import Settings
from flsuite.store.records import RunRecord
from flsuite.system.processes.metering import hardware

RATE, BATCH = 0.05, 32


def study(clients: int, rounds: int) -> Settings:
    model = {"name": "logistic", "learning_rate": RATE, "batch_size": BATCH, "schedule": "constant"}
    keys = {"data.name": "credit", "data.clients": clients, "rounds": rounds}
    return resolve(parse(keys | {f"model.{key}": value for key, value in model.items()}))


class RoundEnds(logging.Handler, TrainingProcessCallback):
    """The process's CPU time at the end of each round, from either side."""

    def __init__(self) -> None:
        super().__init__()
        self.times: list[float] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.getMessage().startswith("round "):
            self.times.append(time.process_time())

    def after_central_iteration(self, *_: object, **__: object) -> tuple[bool, Metrics]:
        self.times.append(time.process_time())
        return False, Metrics()

    @property
    def seconds(self) -> float:
        return (self.times[-1] - self.times[0]) / (len(self.times) - 1)


def ours(settings: Settings) -> tuple[float, float]:
    """CPU seconds a round, and the final model's loss on the held-out rows."""
    ends = RoundEnds()
    logging.getLogger("flwr").handlers = [ends]
    gc.freeze()  # as the worker of a study does
    with tempfile.TemporaryDirectory() as out:
        execute(settings, Path(out), cores=1)
        gc.unfreeze()
        record = RunRecord.load(next(Path(out, "runs").iterdir()))
    return ends.seconds, record.scores.loss


class Logistic(torch.nn.Linear):
    def reset_parameters(self) -> None:
        for parameter in self.parameters():
            torch.nn.init.zeros_(parameter)

    def loss(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(self(x), y.long())

    @torch.no_grad()
    def metrics(self, x: torch.Tensor, y: torch.Tensor) -> dict[str, Weighted]:
        logits = self(x)
        loss = torch.nn.functional.cross_entropy(logits, y.long(), reduction="sum").item()
        hits = (logits.argmax(1) == y).sum().item()
        return {"loss": Weighted(loss, len(y)), "accuracy": Weighted(hits, len(y))}


class HeldOutScoring(FederatedAveraging):
    """pfl would also score the training rows, before and after each client trains."""

    def get_next_central_contexts(self, *args, **kwargs):  # type: ignore[no-untyped-def]
        contexts, *rest = super().get_next_central_contexts(*args, **kwargs)
        if contexts:
            contexts = [
                replace(c, do_evaluation=c.population != Population.TRAIN) for c in contexts
            ]
        return contexts, *rest


def theirs(settings: Settings) -> tuple[float, float]:
    data = load_dataset(settings)
    everyone = pool([data.train(site) for site in data.sites]).x
    centre, scale = everyone.mean(axis=0, dtype=float), everyone.std(axis=0, dtype=float)

    def tensors(rows: Rows) -> tuple[torch.Tensor, torch.Tensor]:
        x = (rows.x - centre) / (scale + (scale == 0))
        return torch.tensor(x, dtype=torch.float32), torch.tensor(rows.y)

    def clients(rows: list[Rows]) -> FederatedDataset:
        held = [Dataset(tensors(own)) for own in rows]
        sampler = get_user_sampler("minimize_reuse", list(range(len(held))))
        return FederatedDataset(held.__getitem__, sampler)

    train, test = ([rows(site) for site in data.sites] for rows in (data.train, data.test))
    network, ends = Logistic(data.schema.width, len(data.schema.classes)), RoundEnds()
    gc.freeze()  # as flsuite's workers do
    with contextlib.redirect_stdout(io.StringIO()):
        HeldOutScoring().run(
            NNAlgorithmParams(settings.rounds, 1, len(train), len(test)),
            SimulatedBackend(clients(train), clients(test), [WeightByDatapoints()]),
            PyTorchModel(network, torch.optim.SGD, torch.optim.SGD(network.parameters(), lr=1.0)),
            NNTrainHyperParams(
                local_num_epochs=1, local_learning_rate=RATE, local_batch_size=BATCH
            ),
            NNEvalHyperParams(local_batch_size=None),
            [ends],
            send_metrics_to_platform=False,
        )
    gc.unfreeze()
    return ends.seconds, network.loss(*tensors(pool(test))).item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, nargs="+", default=[10, 100, 1000])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    torch.set_num_threads(1)
    gc.set_threshold(10_000)  # for both sides, as in the worker of a study
    print(hardware(), f"pfl {pfl.__version__}")
    print("clients  rounds a CPU second: flsuite     pfl   gain (range)     loss: flsuite     pfl")
    for clients in given.clients:
        settings = study(clients, given.rounds)
        pairs = [(ours(settings), theirs(settings)) for _ in range(given.repeats)]
        gains = [other[0] / own[0] for own, other in pairs]
        own, other = (1 / median(pair[side][0] for pair in pairs) for side in (0, 1))
        (_, own_loss), (_, other_loss) = pairs[0]
        print(
            f"{clients:7}{own:30.2f}{other:8.2f}{median(gains):7.1f} ({min(gains):4.1f} to "
            f"{max(gains):4.1f}){own_loss:17.4f}{other_loss:8.4f}"
        )


if __name__ == "__main__":
    main()

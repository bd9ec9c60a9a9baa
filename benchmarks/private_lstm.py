"""Clipped per-mail gradients of the same LSTM on the same mails: flsuite beside Opacus's DPLSTM.

Each step takes a sample of the size that DP-SGD draws at an Enron site.
"""

import argparse
import time
import warnings

import numpy as np
import torch
from common import enron_sample, print_speeds
from opacus import GradSampleModule
from opacus.layers import DPLSTM

from fl_lstm.model import Lstm
from flclassificationdata.rows import Rows


def opacus_sum(lstm: Lstm, weights: np.ndarray, rows: Rows, batches: list) -> np.ndarray:
    """What `Lstm.clipped_sum` gives at a clip of 1, by way of Opacus."""
    network = lstm.restore(weights)
    names, state = [name for name, _ in network.lstm.named_parameters()], network.lstm.state_dict()
    network.lstm = DPLSTM(lstm.schema.width, lstm.options.hidden, num_layers=lstm.options.layers)
    network.lstm.load_state_dict(state)
    model = GradSampleModule(network, batch_first=False, loss_reduction="sum")
    parameters = [*(getattr(network.lstm, name) for name in names), *network.head.parameters()]
    total = torch.zeros(len(weights))
    for index in batches:
        model.zero_grad(set_to_none=True)
        words, shares = lstm.tensors(rows.x, index)
        outputs, _ = network.lstm(words)
        # With a leading step of 1, as Opacus has been told that mails come second.
        logits = network.head((outputs * shares.unsqueeze(2)).sum(dim=0, keepdim=True))[0]
        labels = torch.tensor(rows.y[index])
        torch.nn.functional.cross_entropy(logits, labels, reduction="sum").backward()
        gradients = torch.cat([parameter.grad_sample.flatten(1) for parameter in parameters], 1)
        total += (1 / gradients.norm(dim=1).clamp(min=1)) @ gradients
    return total.numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=int, default=150)
    parser.add_argument("--steps", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore")

    lstm, rows = enron_sample(options.sample * (options.steps + 1))
    weights = lstm.initial_weights(np.random.default_rng(0))
    torch.set_num_threads(1)
    ways = {
        "flsuite": lambda r: lstm.clipped_sum(weights, r, 1.0),
        "DPLSTM": lambda r: opacus_sum(lstm, weights, r, [np.arange(len(r))]),
        "DPLSTM, like lengths": lambda r: opacus_sum(lstm, weights, r, lstm.batches(r.x, 32, None)),
    }
    seconds = {name: [] for name in ways}
    for index in np.split(np.arange(len(rows)), options.steps + 1):
        sums = []
        for name, way in ways.items():
            start = time.process_time()
            sums.append(way(rows.take(index)))
            seconds[name].append(time.process_time() - start)
        np.testing.assert_allclose(sums[1:], [sums[0]] * 2, rtol=1e-3, atol=1e-3)
    print_speeds(options.sample, {name: times[1:] for name, times in seconds.items()})


if __name__ == "__main__":
    main()

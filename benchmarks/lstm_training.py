"""LSTM training speed: the same network and mails, batched in three ways, on one core."""

import argparse
import time

import numpy as np
import torch
from common import enron_sample, print_speeds
from torch import nn

from fl_lstm.model import Lstm
from flclassificationdata.rows import Rows


def usual_epoch(lstm: Lstm, weights: np.ndarray, rows: Rows, *, packed: bool) -> None:
    """An epoch as it is commonly written: random batches, packed or padded to the full length."""
    network = lstm.restore(weights)
    optimiser = torch.optim.Adam(network.parameters(), lstm.options.learning_rate)
    order = np.random.default_rng(0).permutation(len(rows))
    size = lstm.options.batch_size
    for index in np.split(order, range(size, len(order), size)):
        words, shares = lstm.tensors(rows.x, index)
        if packed:
            lengths = (shares > 0).sum(dim=0).clamp(min=1)
            shares = shares[: lengths.max()]
            sequences = nn.utils.rnn.pack_padded_sequence(words, lengths, enforce_sorted=False)
            outputs, _ = nn.utils.rnn.pad_packed_sequence(network.lstm(sequences)[0])
            logits = network.head((outputs * shares.unsqueeze(2)).sum(dim=0))
        else:
            missing = lstm.options.tokens - len(words)
            pad = nn.functional.pad
            logits = network(pad(words, (0, 0, 0, 0, 0, missing)), pad(shares, (0, 0, 0, missing)))
        optimiser.zero_grad()
        nn.functional.cross_entropy(logits, torch.tensor(rows.y[index])).backward()
        optimiser.step()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mails", type=int, default=3800, help="an Enron site has about 3,800")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    lstm, rows = enron_sample(options.mails)
    rng = np.random.default_rng(0)
    weights = lstm.initial_weights(rng)
    torch.set_num_threads(1)
    ways = {
        "flsuite": lambda r: lstm.train(weights, r, lstm.options.learning_rate, rng),
        "padded to 500": lambda r: usual_epoch(lstm, weights, r, packed=False),
        "packed": lambda r: usual_epoch(lstm, weights, r, packed=True),
    }
    seconds = {name: [] for name in ways}
    for way in ways.values():
        way(rows.take(np.arange(64)))  # one-time imports stay out of the figures
    for _ in range(options.repeats):
        for name, way in ways.items():
            start = time.process_time()
            way(rows)
            seconds[name].append(time.process_time() - start)
    print_speeds(len(rows), seconds)


if __name__ == "__main__":
    main()

"""Each mail's own gradient on the CPU, by back-propagation through time over a packed batch.

All mails advance together, longest first, so a step is one matrix product over the mails that are
still going, and there is no padding. A mail's gradient for a layer's weights is then the sum over
its steps of the gradient at the gates times what entered them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from flclassificationdata.rows import Array, Sequences


class _Packing:
    """Where each token lies when tokens are ordered by step, and within a step by mail."""

    def __init__(self, lengths: Array) -> None:
        """`lengths` must not increase."""
        going = np.searchsorted(-lengths, -np.arange(lengths[0]))  # mails, by step
        starts = np.cumsum(going) - going
        self.steps = [slice(a, a + n) for a, n in zip(starts.tolist(), going.tolist(), strict=True)]
        self.step = np.repeat(np.arange(len(going)), going)
        self.mail = np.arange(len(self.step)) - starts[self.step]
        # The same mail's token before. Before the first lies an extra last row, of zeros.
        self.before = np.where(self.step > 0, starts[self.step - 1] + self.mail, -1)
        self.of_mail = [starts[:length] + mail for mail, length in enumerate(lengths.tolist())]


@dataclass(frozen=True)
class _Trace:
    """What a layer's forward pass leaves, by packed token."""

    inputs: Array
    gates: Array  # (tokens, 4, hidden), activated: input, forget, cell, output
    cells: Array  # (tokens + 1, hidden)
    squashed: Array  # tanh of the cells
    outputs: Array  # (tokens + 1, hidden)


def mail_gradients(parameters: Sequence[Array], x: Sequences, labels: Array, tokens: int) -> Array:
    """(mails, weights), for parameters in PyTorch's order and mails in order of falling length."""
    *recurrent, w_head, b_head = parameters
    layers = [recurrent[start : start + 4] for start in range(0, len(recurrent), 4)]
    lengths = np.minimum(x.lengths, tokens)
    packing = _Packing(lengths)

    traces, signal = [], x.vectors[x.tokens[x.offsets[packing.mail] + packing.step]]
    for w_in, w_back, b_in, b_back in layers:
        traces.append(_forward(packing, signal, w_in, w_back, b_in + b_back))
        signal = traces[-1].outputs[:-1]
    shares = (1 / np.maximum(lengths, 1)).astype(np.float32)[:, None]
    pooled = shares * np.array([signal[places].sum(axis=0) for places in packing.of_mail])
    at_logits = softmax(pooled @ w_head.T + b_head, axis=1)
    at_logits[np.arange(len(labels)), labels] -= 1

    parts = [at_logits[:, :, None] * pooled[:, None, :], at_logits]
    at_outputs = (shares * (at_logits @ w_head))[packing.mail]
    for (w_in, w_back, _, _), trace in zip(layers[::-1], traces[::-1], strict=True):
        at_gates = _backward(packing, trace, at_outputs, w_back)
        ones = np.ones((len(at_gates), 1), np.float32)
        entered = np.hstack([trace.inputs, trace.outputs[packing.before], ones])
        sums = np.array([at_gates[places].T @ entered[places] for places in packing.of_mail])
        for_input, for_output, for_bias = np.split(sums, [w_in.shape[1], -1], axis=2)
        parts = [for_input, for_output, for_bias, for_bias, *parts]
        if trace is not traces[0]:
            at_outputs = at_gates @ w_in
    return np.hstack([part.reshape(len(labels), -1) for part in parts])


def _forward(packing: _Packing, inputs: Array, w_in: Array, w_back: Array, bias: Array) -> _Trace:
    hidden = w_back.shape[1]
    # sigmoid(v) = 1/2 + tanh(v / 2) / 2, so one call of tanh serves all four gates.
    half = np.repeat(np.array([0.5, 0.5, 1, 0.5], np.float32), hidden)
    shift, back = 1 - half, np.ascontiguousarray(w_back.T * half)
    flat = inputs @ (w_in.T * half)
    flat += bias * half
    gates = flat.reshape(-1, 4, hidden)
    admit, keep, candidate, emit = gates.transpose(1, 0, 2)
    cells, squashed, outputs = np.zeros((3, len(inputs) + 1, hidden), np.float32)
    cell = output = np.zeros((len(packing.of_mail), hidden), np.float32)
    for step in packing.steps:
        active = flat[step]
        active += output[: len(active)] @ back
        np.tanh(active, out=active)
        active *= half
        active += shift
        cell = np.multiply(keep[step], cell[: len(active)], out=cells[step])
        cell += admit[step] * candidate[step]
        output = np.multiply(emit[step], np.tanh(cell, out=squashed[step]), out=outputs[step])
    return _Trace(inputs, gates, cells, squashed[:-1], outputs)


def _backward(packing: _Packing, trace: _Trace, at_outputs: Array, w_back: Array) -> Array:
    """The (tokens, 4 * hidden) gradient at the gates' inputs. It uses up `at_outputs`."""
    admit, keep, candidate, emit = trace.gates.transpose(1, 0, 2)
    # All that does not depend on later steps is computed at once, for every token.
    result = 1 - trace.gates
    result *= trace.gates
    result[:, 0] *= candidate
    result[:, 1] *= trace.cells[packing.before]
    result[:, 2] = admit * (1 - candidate * candidate)
    result[:, 3] *= trace.squashed
    at_cells = emit * (1 - trace.squashed * trace.squashed)

    flat = result.reshape(len(result), len(w_back))
    through_cell, through_output = result[:, :3], result[:, 3]
    later = slice(0, 0)
    for step in reversed(packing.steps):
        at_output, at_cell, going_on = at_outputs[step], at_cells[step], later.stop - later.start
        at_output[:going_on] += flat[later] @ w_back
        at_cell *= at_output
        at_cell[:going_on] += at_cells[later] * keep[later]
        through_cell[step] *= at_cell[:, None]
        through_output[step] *= at_output
        later = step
    return flat

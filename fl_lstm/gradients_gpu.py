"""Each mail's own gradient, for a whole batch at once, on PyTorch's fused LSTM kernel: for GPUs.

A layer's weight gradient for one mail is the sum over its steps of the gradient at the gates times
what entered them. The kernel does not expose the gradient at the gates, but it does give that of
its input. So the input weights are applied outside it, and it runs with the identity in their
place: its input is then the gates.
"""

import torch
from torch import Tensor, nn


def mail_gradients(
    lstm: nn.LSTM, head: nn.Linear, words: Tensor, shares: Tensor, labels: Tensor
) -> Tensor:
    """(mails, weights), in the order of the network's parameters. Arguments as in `Network`."""
    identity = torch.eye(4 * lstm.hidden_size, device=words.device)
    rest = words.new_zeros(1, words.shape[1], lstm.hidden_size)
    signals, gates = [words], []  # signals: the words, then each layer's output
    for layer in range(lstm.num_layers):
        w_in, w_back, b_in, b_back = (
            getattr(lstm, f"{name}_l{layer}")
            for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        gates.append(nn.functional.linear(signals[-1], w_in, b_in + b_back))
        options = (False, 1, 0.0, True, False, False)  # no bias, one layer, no dropout, training
        signals.append(torch.lstm(gates[-1], [rest, rest], [identity, w_back], *options)[0])
    pooled = (signals[-1] * shares.unsqueeze(2)).sum(dim=0)
    logits = head(pooled)
    loss = nn.functional.cross_entropy(logits, labels, reduction="sum")
    *at_gates, at_logits = torch.autograd.grad(loss, [*gates, logits])

    with torch.no_grad():
        parts = []
        for layer, gradient in enumerate(at_gates):
            by_mail = gradient.permute(1, 2, 0)  # (mails, gates, steps)
            entered, left = (signal.transpose(0, 1) for signal in signals[layer : layer + 2])
            bias = gradient.sum(dim=0)
            parts += [by_mail @ entered, by_mail[:, :, 1:] @ left[:, :-1], bias, bias]
        parts += [at_logits.unsqueeze(2) * pooled.unsqueeze(1), at_logits]
        return torch.cat([part.flatten(1) for part in parts], dim=1)

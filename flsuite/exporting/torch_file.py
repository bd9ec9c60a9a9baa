"""A network's state dict, and beside it what a state dict has no place for."""

import io
import json
from typing import Any

from flclassificationdata.names import listed
from flsuite.exporting.inputs import input_of
from flsuite.exporting.networks import Weights
from flsuite.learning.outcome_scale import LARGEST_LOG, OutcomeScale
from flsuite.prediction.batches import Horizontal


def as_state_dict(weights: Weights) -> bytes:
    import torch

    torch.save(weights.network.cpu().state_dict(), content := io.BytesIO())
    return content.getvalue()


def directions(
    saved: Horizontal, weights: Weights, facts: dict[str, Any]
) -> tuple[bytes, list[str]]:
    """How to use the weights: as JSON with all numbers, and in words."""
    gives, scale = _output(saved)
    lines = [
        f"Load it into {weights.made_by}, and call eval().",
        f"Input: {weights.takes}.",
        f"Output: {gives}.",
    ]
    facts = {"directions": lines} | facts | input_of(saved).facts | weights.facts | scale
    return json.dumps(facts, indent=1, ensure_ascii=False).encode() + b"\n", lines


def _output(saved: Horizontal) -> tuple[str, dict[str, Any]]:
    if saved.classes:
        return f"logits, whose softmax is the probabilities of {listed(saved.classes)}", {}
    scale = OutcomeScale.of(saved.model.classifier.schema, saved.model.parameters)
    formula = f"{scale.centre!r} + {scale.step!r} * output"
    if scale.is_count:
        formula = (
            f"{scale.centre!r} * exp(min({scale.step / scale.centre!r} * output, {LARGEST_LOG}))"
        )
    if scale.limits:
        formula += ", kept within {!r} to {!r}".format(*scale.limits)
    facts = {"centre": scale.centre, "step": scale.step, "limits": scale.limits}
    return f"NOT yet the prediction, which is {formula}", {"outcome_scale": facts}

"""How an arm was trained, as a paper states it."""

from collections.abc import Callable, Sequence
from typing import Any

from flsuite.report.statistics.arms import Arm
from flsuite.report.wording import formatting
from flsuite.report.wording.formatting import UNMEASURED
from flsuite.system.user_code import Code

_OPTIMISERS = {"sgd": "SGD", "adam": "Adam", "adamw": "AdamW"}
# Of the models that have no `model.optimiser`.
_BY_MODEL = {"logistic": "SGD", "linear": "SGD", "lstm": "Adam"}
_SOLVERS = {"optimum": "solved", "exact": "solved", "newton": "Newton's method"}


def method(arm: Arm) -> str:
    """Its strategy, or else its mode."""
    return said(arm, "strategy") if arm.mode == "federated" else arm.mode


def said(arm: Arm, key: str, names: Callable[[Any], str] | None = None) -> str:
    """A setting in short. Seeds may have chosen different values."""
    values = arm.values_of(key)
    texts = (names(value) if names else arm.labels.text(key, value) for value in values)
    return formatting.printable(" or ".join(dict.fromkeys(texts)))


def optimiser(arm: Arm) -> str:
    """At the sites, with its learning rate unless that was tuned."""
    if not _takes_steps(arm):
        return _SOLVERS.get(arm.settings["strategy"], UNMEASURED)
    if _is_private(arm):
        is_summed = arm.settings.get("privacy.updates") == "summed"
        return f"DP-SGD, {'summed' if is_summed else 'local'} steps"
    if "model.optimiser" in arm.settings:
        name = said(arm, "model.optimiser", _OPTIMISERS.__getitem__)
    elif "model.frozen" in arm.settings:  # a frozen network's head is a linear model
        name = said(arm, "model.frozen", lambda frozen: "SGD" if frozen else "Adam")
    else:
        name = said(arm, "model.name", lambda model: _BY_MODEL.get(model, "the model's own"))
    parts = {"model.learning_rate": "rate", "model.batch_size": "batch"}
    parts |= {"model.weight_decay": "decay", "model.penalty": "penalty"}
    if "SGD" in name:
        parts["model.local_momentum"] = "momentum"
    stated = (key for key in parts if arm.settings.get(key) and not arm.tunes(key))
    usual = ["default rate"] * (arm.values_of("model.learning_rate") == [None])
    return ", ".join([name, *usual, *(f"{parts[key]} {said(arm, key)}" for key in stated)])


def schedule(arm: Arm) -> str:
    """How the learning rate falls, and over how much training."""
    if not _takes_steps(arm):
        return UNMEASURED
    rounds = _counted(arm, "rounds", "round")
    if _is_private(arm):
        return rounds
    unit = "step" if arm.settings.get("model.steps") else "epoch"
    return f"{said(arm, 'model.schedule')}, {rounds} of {_counted(arm, f'model.{unit}s', unit)}"


def own_steps(arms: list[Arm]) -> str:
    """No record tells whether a user's strategy leaves the local step as it is."""
    own = (arm for arm in arms if arm.mode == "federated" and Code.named(arm.settings["strategy"]))
    names = formatting.listed(dict.fromkeys(map(method, own)))
    return names and f"The code of {names} may replace the local step."


def own_models(arms: Sequence[Arm]) -> str:
    """Which arms are scored by each site's own model."""
    own = dict.fromkeys(formatting.quoted(arm.stem) for arm in arms if arm.personal)
    said = f"In {formatting.listed(own)} each site's own model is scored, on the site's rows."
    return said * bool(own)


def _counted(arm: Arm, key: str, unit: str) -> str:
    count = said(arm, key)
    return f"{count} {unit}" + "s" * (count != "1")


def _takes_steps(arm: Arm) -> bool:
    return "model.schedule" in arm.settings and arm.settings["strategy"] not in _SOLVERS


def _is_private(arm: Arm) -> bool:
    return arm.settings.get("privacy.mechanism") == "record"

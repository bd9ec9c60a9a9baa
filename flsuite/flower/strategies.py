"""A strategy of Flower's own in a study, as `flwr:NAME`. It aggregates; the suite samples."""

import inspect
from collections.abc import Mapping
from functools import cache
from typing import Any, ClassVar

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.serverapp import strategy as flowers

from flclassificationdata.errors import InputError, UnknownError
from flclassificationdata.rows import Array, Arrays
from flsuite.classifier import Part, Question, SiteContext, Total
from flsuite.learning.local import Correction, Local
from flsuite.learning.strategies.fedavg import FedAvg
from flsuite.system.user_code import keywords

# How the keywords begin or end that say who is asked, and what a message's records are called.
_SAMPLING, _NAMING = ("fraction_", "min_"), ("_key", "_fn", "_rule")
# What a strategy may keep from round to round, to and from its one array.
_CONTAINERS: dict[type, tuple[Any, Any]] = {
    list: (lambda own: own[0], lambda array: [array]),
    dict: (lambda own: own["0"], lambda array: {"0": array}),
    ArrayRecord: (lambda own: own["0"].numpy(), lambda array: ArrayRecord([array])),
}


class _Flower(FedAvg):
    """Flower sees the weights as one array. Its object is made anew from `memory` each round."""

    separate = True
    kind: ClassVar[Any]
    given: ClassVar[dict[str, Any]]

    def aggregate(self, question: Question, total: Total, memory: Arrays) -> tuple[Array, Arrays]:
        weights, count = question.arrays["weights"], len(total["change"])
        strategy = self.kind(**self.given, min_train_nodes=1, min_available_nodes=1)
        for container, (_, around) in _CONTAINERS.items():
            for name in (name for name in vars(strategy) if _key(name, container) in memory):
                setattr(strategy, name, around(memory[_key(name, container)]))
        arrays, grid = ArrayRecord([weights]), _Nodes(count)
        asked = strategy.configure_train(question.round, arrays, ConfigRecord(), grid)
        replies = [self._reply(own, weights, total, place) for place, own in enumerate(asked)]
        averaged = strategy.aggregate_train(question.round, replies)[0]
        kept = {
            _key(name, type(own)): _CONTAINERS[type(own)][0](own)
            for name, own in vars(strategy).items()
            if type(own) in _CONTAINERS and own
        }
        return averaged["0"].numpy().astype(np.float64) - weights, kept

    def _reply(self, asked: Message, weights: Array, total: Total, place: int) -> Message:
        metrics = MetricRecord({"num-examples": int(total["rows"][place])})
        for name in self.parts(weights.shape):
            metrics[name] = float(total[name][place])
        trained = ArrayRecord([weights + total["change"][place]])
        return Message(RecordDict({"arrays": trained, "metrics": metrics}), reply_to=asked)


class _Proximal(_Flower):
    """Flower only tells the sites its `proximal_mu`."""

    def correction(self, question: Question, site: SiteContext) -> Correction:
        mu, start = self.kind(**self.given).proximal_mu, question.arrays["weights"]
        return lambda weights: mu * (weights - start)


class _Fair(_Flower):
    """QFedAvg weighs each site by its training loss."""

    def train(self, question: Question, site: SiteContext, local: Local) -> Array:
        trained = local.fit(question.arrays["weights"])
        site.memory["loss"] = np.array(local.mean_loss)
        return trained

    def parts(self, shape: tuple[int, ...]) -> dict[str, Part]:
        return {"train_loss": Part(())}

    def to_server(
        self, question: Question, site: SiteContext, gradient: Array, rows: int
    ) -> Arrays:
        return {"train_loss": site.memory["loss"]}


class _Nodes:
    """As much of a Grid as sampling needs."""

    def __init__(self, count: int) -> None:
        self._count = count

    def get_node_ids(self) -> list[int]:
        return list(range(2, self._count + 2))


def _key(attribute: str, container: type) -> str:
    return f"{attribute} as {container.__name__}"


@cache
def _choices() -> dict[str, type]:
    """The others wrap a strategy, or pass on XGBoost's trees."""
    kinds = {name: getattr(flowers, name) for name in flowers.__all__ if "Xgb" not in name}
    return {n: k for n, k in kinds.items() if inspect.isclass(k) and issubclass(k, flowers.FedAvg)}


def adapted(name: str, params: Mapping[str, Any]) -> tuple[type[FedAvg], dict[str, Any]]:
    """The strategy of that name, and those of the `params` that it takes."""
    if (kind := _choices().get(name)) is None:
        raise UnknownError(
            f"strategy cannot be 'flwr:{name}': of Flower's, the choices are "
            f"{', '.join(_choices())}. For differential privacy, set privacy.epsilon"
        )
    given = keywords(kind, params, f"flwr:{name}")
    for key in (key for key in given if key.startswith(_SAMPLING) or key.endswith(_NAMING)):
        raise InputError(
            f"params.{key} cannot be given to flwr:{name}: the suite asks the sites, as cohort and "
            "quorum say, and Flower only aggregates"
        )
    base = {"FedProx": _Proximal, "QFedAvg": _Fair}.get(name, _Flower)
    return type(name, (base,), {"kind": kind, "given": given}), given

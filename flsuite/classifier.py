"""What a classifier states. The server asks, sites answer, and answers add up."""

import pkgutil
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Generic, Literal, TypeAlias, TypeVar, cast

import numpy as np

from flclassificationdata.rows import Array, Features, Rows, Schema
from flsuite.settings import ModelSettings, Settings

Arrays: TypeAlias = dict[str, Array]
Options = TypeVar("Options", bound=ModelSettings, covariant=True)


@dataclass(frozen=True)
class State:
    """All that the server carries from one round to the next."""

    model: Arrays  # what `predict` needs
    memory: Arrays = field(default_factory=dict)  # what only the server needs


@dataclass(frozen=True)
class Question:
    round: int  # from 1
    arrays: Arrays  # the model so far, and whatever else the sites need to answer


@dataclass(frozen=True)
class Answer:
    arrays: Arrays  # these add up over sites
    loss: float | None = None  # mean training loss


@dataclass(frozen=True)
class Part:
    """One array of an answer, as declared before any site is asked."""

    shape: tuple[int, ...]


class Classifier(ABC, Generic[Options]):
    """The mathematics of one model. It holds no state, and sites call it from several threads."""

    def __init__(self, settings: Settings, schema: Schema) -> None:
        self.settings = settings
        self.options = cast(Options, settings.model)
        self.schema = schema

    @property
    def rounds(self) -> int:
        """How many questions the server asks."""
        return cast(int, self.settings.rounds)

    @property
    def device(self) -> str:
        return "cpu"

    def start(self, rng: np.random.Generator) -> State:
        return State({})

    def question(self, state: State, number: int) -> Question:
        return Question(number, state.model)

    @abstractmethod
    def layout(self, question: Question) -> dict[str, Part]:
        """The arrays that an answer to the question holds."""

    @abstractmethod
    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        """One site's answer, from its training rows."""

    @abstractmethod
    def update(self, state: State, question: Question, total: Arrays) -> State:
        """The next state, from the float64 sum of the sites' answers."""

    @abstractmethod
    def predict(self, model: Arrays, x: Features) -> Array:
        """(rows, classes) log-probabilities. A saved model has only `options` and `schema`."""


@dataclass(frozen=True)
class Family:
    """What is known of a classifier without loading it, so that checking a study is quick."""

    options: type[ModelSettings]
    classifier: str  # "module:name" of what takes settings and a schema, and gives a Classifier
    strategies: tuple[str, ...]  # the first is the default
    rounds: int
    reads: tuple[Literal["mail", "table"], ...]
    features: tuple[str, ...]  # for mail; the first is the default
    sequences: bool = False  # whether it reads mail word by word

    def build(self, settings: Settings, schema: Schema) -> Classifier[ModelSettings]:
        return cast(
            Classifier[ModelSettings], pkgutil.resolve_name(self.classifier)(settings, schema)
        )


@cache
def registered() -> dict[str, EntryPoint]:
    """The installed classifiers by `model.name`. Entry points keep imports running one way."""
    return {point.name: point for point in entry_points(group="flsuite.classifiers")}


def family(name: str) -> Family:
    return cast(Family, registered()[name].load())

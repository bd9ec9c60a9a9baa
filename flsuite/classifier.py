"""What a classifier states. The server asks, sites answer, and answers add up."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, Generic, TypeAlias, TypeVar, cast

import numpy as np

from flclassificationdata.dataset import Dataset
from flclassificationdata.encoders import Encoder, load_encoder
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
    round: int  # from 1; surveys count up to 0
    arrays: Arrays  # the model so far, and whatever else the sites need to answer


@dataclass(frozen=True)
class Answer:
    arrays: Arrays  # these add up over sites
    loss: float | None = None  # mean training loss


@dataclass(frozen=True)
class Part:
    """One array of an answer, as declared before any site is asked."""

    shape: tuple[int, ...]
    per_row: float | Array | None = None  # no value exceeds this times the site's rows, in size
    sensitivity: float | None = None  # the most that one row added or removed moves it, in L2
    share: float = 1.0  # of the answer's privacy budget, relative to the other parts
    noise: float = 0.0  # the deviation of the Gaussian noise that one site adds to each value
    stacked: bool = False  # not added: each site sends any number of `shape`, joined on axis 0


@dataclass(frozen=True)
class Total:
    """The float64 sum of the sites' answers. Stacked parts are joined, and keep their type."""

    arrays: Arrays
    noise: dict[str, float]  # the deviation of the noise in each array

    @classmethod
    def of(cls, arrays: Arrays, layout: Mapping[str, Part], sites: int) -> "Total":
        return cls(arrays, {name: part.noise * sites**0.5 for name, part in layout.items()})

    def __getitem__(self, name: str) -> Array:
        return self.arrays[name]


class Step(ABC):
    """One kind of question. A step holds no state, and sites call it from several threads."""

    def question(self, state: State, number: int) -> Question:
        return Question(number, state.model)

    @abstractmethod
    def layout(self, question: Question) -> dict[str, Part]:
        """The arrays that an answer to the question holds."""

    @abstractmethod
    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        """One site's answer, from its training rows."""

    def fault_in(self, answer: Arrays) -> str | None:
        """What keeps an answer that fits the layout from being used, if anything."""
        return None

    @abstractmethod
    def update(self, state: State, question: Question, total: Total) -> State:
        """The server's next state."""

    def without_noise(self) -> "Step":
        """The step as an attacker would run it on rows that they know."""
        return self


class Classifier(Step, Generic[Options]):
    """The mathematics of one model: the step of its rounds, its start and its prediction."""

    def __init__(self, settings: Settings, schema: Schema) -> None:
        self.settings = settings
        self.options = cast(Options, settings.model)
        self.schema = schema

    @property
    def surveys(self) -> Sequence[Step]:
        """What the server must ask before the first round, such as the range of the features."""
        return ()

    @property
    def rounds(self) -> int:
        return cast(int, self.settings.rounds)

    @property
    def device(self) -> str:
        return "cpu"

    def start(self, rng: np.random.Generator) -> State:
        return State({})

    def coefficients(self, model: Arrays) -> Array | None:
        """(classes, columns + 1) for the report, if the model is linear in a table's columns."""
        return None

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
    reads: tuple[str, ...]  # kinds of data: "mail", "table", "image"; or "parties" alone
    features: tuple[str, ...]  # for mail; the first is the default
    sequences: bool = False  # whether it reads mail word by word
    # The privacy mechanisms that it takes, each with its own `privacy` keys and their defaults.
    mechanisms: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    quick: Mapping[str, Any] = field(default_factory=dict)  # for `--quick`, if `rounds` won't do
    # Sets defaults that depend on other keys, and refuses what the classifier cannot combine.
    adjust: Callable[[Settings], Settings] = lambda settings: settings
    # For a classifier that computes features of its own once: the data as it reads them (given a
    # callback for progress), how its saved encoder is opened, and which files it reads for this.
    refine: Callable[[Settings, Dataset, Callable[[str], None]], Dataset] | None = None
    load_encoder: Callable[[Mapping[str, Any], Mapping[str, Array]], Encoder] = load_encoder
    files: Callable[[Settings], list[Path]] = lambda settings: []

    @property
    def vertical(self) -> bool:
        """Whether `classifier` names a `flsuite.vertical.party.Party` instead."""
        return "parties" in self.reads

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

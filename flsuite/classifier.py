"""What a classifier or an analysis states. The server asks, sites answer, and answers add up."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, TypeVar, cast

import numpy as np

from flclassificationdata.features.encoders import Encoder, load_encoder
from flclassificationdata.prepared.dataset import Dataset
from flclassificationdata.resolve import data_kind
from flclassificationdata.rows import Array, Arrays, Features, Rows, Schema
from flsuite.outcomes.kinds import outcome_of
from flsuite.outcomes.outcome import Outcome
from flsuite.outcomes.tables import Table
from flsuite.settings import ModelSettings, Settings
from flsuite.system.pytorch import require_pytorch

# In `State.memory`, where a private run's answers tell it: the training rows, counted with noise.
NOISY_ROWS = "noisy rows"
SITE = "site"  # in a total of stacked rows: the names of the sites, in their order
PARTIAL = "partial"  # in a model that lacks what stays at each site
ANALYSES = "analyses"  # the `model.name` that a study of `[[analyses]]` gets

Options = TypeVar("Options", bound=ModelSettings, covariant=True)


def only(arrays: Arrays, *names: str) -> Arrays:
    return {name: arrays[name] for name in names if name in arrays}


def without(arrays: Arrays, *names: str) -> Arrays:
    return {name: array for name, array in arrays.items() if name not in names}


@dataclass(frozen=True)
class State:
    """All that the server carries from one round to the next."""

    model: Arrays  # what `predict` needs
    memory: Arrays = field(default_factory=dict)  # what only the server needs


@dataclass(frozen=True)
class Earlier:
    """A saved model, as `start_from` hands it to the classifier."""

    model: Arrays
    carried: Arrays  # from `Classifier.carried`


@dataclass(frozen=True)
class Question:
    round: int  # from 1; surveys count up to 0
    arrays: Arrays  # the model so far, and whatever else the sites need to answer


@dataclass(frozen=True)
class SiteContext:
    """What a site has beside its rows while it answers one question."""

    name: str
    rng: np.random.Generator  # its own stream for this round
    memory: Arrays = field(default_factory=dict)  # changed in place; it never leaves the site
    peers: int = 0  # under pairwise masks: the sites in this sum, itself included
    # In central mode: how many of the rows are each site's, in their order.
    pooled: Mapping[str, int] = field(default_factory=dict)
    # In an experiment, one site can try a private question out, and draw the shares of noise, for
    # several. The others then stand for none. A real site stands for itself.
    stands_for: int = 1
    holds: int = 1  # there it may also answer from the rows of so many, with the noise of each
    tells_own: bool = True  # whether an analysis may show results under its name
    # What an analysis has worked out from these rows and may need again. It may be gone next time.
    scratch: dict[str, Any] = field(default_factory=dict)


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
    noise: float = 0.0  # standard deviation of the Gaussian noise that one site adds to a value
    stacked: bool = False  # not added: each site sends any number of `shape`, joined on axis 0
    # With shared noise, a site answers whole multiples of `grid`, and `noise` is what the sum
    # keeps after this many `colluders` have taken their shares out.
    grid: float | None = None
    colluders: int = 0
    bits: int | None = None  # it holds whole numbers whose sum fits so many bits, sign included

    def noise_of_sum(self, sites: int) -> float:
        if self.grid is None:
            return float(self.noise * sites**0.5)
        return float(self.noise * (sites / max(sites - self.colluders, 1)) ** 0.5)


@dataclass(frozen=True)
class Total:
    """The float64 sum of the sites' answers. Stacked parts are joined, and keep their type."""

    arrays: Arrays
    noise: dict[str, float]  # the standard deviation of the noise in each array
    each: Arrays | None = None  # where updates come one by one: a row for each site

    @classmethod
    def of(cls, arrays: Arrays, layout: Mapping[str, Part], sites: int) -> "Total":
        return cls(arrays, {name: part.noise_of_sum(sites) for name, part in layout.items()})

    def __getitem__(self, name: str) -> Array:
        return self.arrays[name]


class Step(ABC):
    """One kind of question. A step holds no state, and sites call it from several threads."""

    budget_share = 0.2  # as a survey of a private run

    @property
    def remembers(self) -> bool:
        """Whether each site keeps its `SiteContext.memory` from one round to the next."""
        return False

    def question(self, state: State, number: int) -> Question:
        return Question(number, state.model)

    @abstractmethod
    def layout(self, question: Question) -> dict[str, Part]:
        """The arrays that an answer to the question holds."""

    @abstractmethod
    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        """One site's answer, from its training rows."""

    def respond(self, question: Question, rows: Rows, site: SiteContext) -> Answer:
        """What a site calls. A step that needs the site's name or memory overrides this."""
        return self.answer(question, rows, site.rng)

    @property
    def responds_together(self) -> bool:
        """Whether `respond_together` is faster than answering site by site."""
        return False

    def respond_together(
        self, question: Question, rows: Sequence[Rows], sites: Sequence[SiteContext]
    ) -> list[Answer]:
        """For an experiment's many sites: to the bit what each would `respond`."""
        return [self.respond(question, *own) for own in zip(rows, sites, strict=True)]

    def fault_in(self, answer: Arrays) -> str | None:
        """What keeps an answer that fits the layout from being used, if anything."""
        return None

    @abstractmethod
    def update(self, state: State, question: Question, total: Total) -> State:
        """The server's next state."""

    def without_noise(self) -> "Step":
        """The step as an attacker would run it on rows that they know."""
        return self


@dataclass(frozen=True)
class Reach:
    """The rows that an analysis can tell apart at one site, by their positions."""

    summed: dict[str, Array]  # those whose values go into one sum: by the column, or all as ""
    groups: dict[str, Array]  # those of a level, by its name
    terms: int = 0  # of a regression, or the times that a study sets for a curve


class Analysis(ABC):
    """Its steps read all of a site's rows, and end in a table. It has no split, seed or model."""

    @property
    @abstractmethod
    def steps(self) -> Sequence[Step]:
        """In order, and asked until it has `finished`. With noise, each has a `budget_share`."""

    def finished(self, state: State) -> bool:
        return False

    @abstractmethod
    def table(self, state: State) -> Table:
        """From the final state."""

    @abstractmethod
    def faults(self, rows: Rows, site: SiteContext) -> Iterator[str]:
        """A sentence for each kind of value that it cannot take. These stay with the rows."""

    @abstractmethod
    def reach(self, rows: Rows, site: SiteContext) -> Reach:
        """For a real site's least counts."""


class Method(Generic[Options]):
    """What a run's `model.name` stands for: a classifier, or a study's analyses."""

    sites: Sequence[str] = ()  # all that train in the study; a saved model knows none

    def __init__(self, settings: Settings, schema: Schema) -> None:
        self.settings = settings
        self.options = cast(Options, settings.model)
        self.schema = schema

    @property
    def rounds(self) -> int:
        return cast(int, self.settings.rounds)

    @property
    def device(self) -> str:
        return "cpu"

    @cached_property
    def analyses(self) -> Mapping[str, Analysis]:
        """By name. A classifier has one if its settings say `has_analysis`."""
        return {}


class Classifier(Method[Options], Step):
    """The mathematics of one model: the step of its rounds, its start and its prediction.

    One that `responds_together` also predicts the held-out rows of many sites in one call.
    """

    converges = False  # whether it runs until `finished`, so that a lost round costs it nothing
    spares_rows = True  # whether validation rows may be kept out of its fit, to choose a threshold

    @property
    def outcome(self) -> Outcome:
        return outcome_of(self.schema.outcome, self.schema.classes)

    @property
    def surveys(self) -> Sequence[Step]:
        """What the server must ask before the first round, such as the range of the features."""
        return ()

    @property
    def due_surveys(self) -> Sequence[Step]:
        """A run that goes on from a saved model keeps what that model's surveys found."""
        return () if self.settings.start_from else self.surveys

    def finished(self, state: State) -> bool:
        """Whether the state is final before the last of `rounds`, so that none more is asked."""
        return False

    def start(self, rng: np.random.Generator) -> State:
        return State({})

    def go_on(self, fresh: State, earlier: Earlier) -> State:
        """The first state under `start_from`, or an `InputError` that says what does not fit."""
        raise NotImplementedError

    def between(self, earlier: Arrays, model: Arrays, share: float) -> Arrays:
        """The model that lies this share of the way from the one in `start_from` to its update."""
        return model | {
            name: (old + share * (model[name] - old)).astype(model[name].dtype)
            for name, old in earlier.items()
            if name in model and old.dtype.kind == "f" and not np.array_equal(old, model[name])
        }

    def carried(self, state: State) -> Arrays:
        """What the model's file keeps beside the parameters, so that a later run can go on."""
        return {}

    def mean_probability(self, state: State) -> float | None:
        """Of the second of two classes, over the training rows, if a private run's answers tell."""
        known = state.memory.get("mean probability")
        return None if known is None else known.item()

    def coefficients(self, model: Arrays) -> Array | None:
        """(classes, columns + 1) for the report, if the model is linear in a table's columns."""
        return None

    def sites_in(self, model: Arrays) -> list[str]:
        """The sites for which `at_site` gives a model of their own."""
        return []

    def at_site(self, model: Arrays, site: str) -> Arrays:
        """The model as it applies to this site's rows."""
        return model

    @property
    def is_personal(self) -> bool:
        """Whether each site predicts with a model of its own, which rests on its memory."""
        return False

    def personal(self, model: Arrays, site: SiteContext) -> Arrays:
        """That model, where the server has this one."""
        return model

    def predict_apart(self, model: Arrays, x: Features) -> Array:
        """As `predict`, for a sum that noise covers: no row may change another's prediction."""
        return self.predict(model, x)

    @abstractmethod
    def predict(self, model: Arrays, x: Features) -> Array:
        """(rows, classes) log-probabilities, or (rows, 1) numbers, mean counts or log hazards.

        A saved model has only `options` and `schema`.
        """


@dataclass(frozen=True)
class Family:
    """What is known of a classifier without loading it, so that checking a study is quick."""

    options: type[ModelSettings]
    classifier: str  # "module:name" of what takes settings and a schema, and gives a Classifier
    strategies: tuple[str, ...]  # the first is the default
    rounds: int
    reads: tuple[str, ...]  # kinds of data: "mail", "table", "image"; or "parties" alone
    features: tuple[str, ...]  # for mail; the first is the default
    # It is part of each run's identity, so it rises whenever results or messages change.
    revision: int = field(default=1, kw_only=True)
    sequences: bool = False  # whether it reads mail word by word
    outcomes: tuple[str, ...] = field(default=("classes",), kw_only=True)  # as in `data.outcome`
    pytorch: bool = field(default=False, kw_only=True)  # whether it needs PyTorch
    # The privacy mechanisms that it takes, each with its own `privacy` keys and their defaults.
    mechanisms: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    # Whether DP-SGD is `summed` unless a study sets its keys, and the rounds for an epsilon then.
    summed_rounds: Callable[[float], int] | None = field(default=None, kw_only=True)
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

    def build(
        self, settings: Settings, schema: Schema, sites: Sequence[str] = ()
    ) -> Classifier[ModelSettings]:
        return cast(Classifier[ModelSettings], self.method(settings, schema, sites))

    def method(self, settings: Settings, schema: Schema, sites: Sequence[str]) -> Method[Any]:
        if not settings.clips_to_ranges:  # rows may lie outside, so a secure sum cannot use them
            schema = replace(schema, ranges=())
        method: Method[Any] = pkgutil.resolve_name(self.classifier)(settings, schema)
        method.sites = sites
        return method


@cache
def registered() -> dict[str, EntryPoint]:
    """The installed classifiers by `model.name`. Entry points keep imports running one way."""
    return {point.name: point for point in entry_points(group="flsuite.classifiers")}


def models() -> list[str]:
    """Those that a study can name."""
    return [name for name in registered() if name != ANALYSES]


def module_of(name: str, job: str) -> ModuleType | None:
    """The module `job`, such as `export`, of the package of this `model.name`, if it has one."""
    package = import_module(registered()[name].module).__package__
    own = f"{package}.{job}"
    return import_module(own) if package and find_spec(own) else None


def family(name: str) -> Family:
    return cast(Family, registered()[name].load())


def check_installed(name: str) -> None:
    """Refuse a network on the light install."""
    if family(name).pytorch:
        require_pytorch(f"model {name!r}")


def reads_hashed_words(settings: Settings) -> bool:
    """For `Family.adjust`, which runs before `data.features` is filled in."""
    data, preferred = settings.data, family(settings.model.name).features[0]
    hashed = data.hashes_words if data.features else preferred == "hashed"
    return data_kind(data) == "mail" and not data.vectors and hashed

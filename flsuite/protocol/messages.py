"""Greetings, requests and replies."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Protocol, Self

from pydantic import BaseModel

from flclassificationdata.errors import RunError
from flclassificationdata.rows import Arrays
from flsuite.classifier import Part, Question, family
from flsuite.outcomes.tally import Tally
from flsuite.store.identity import code_version
from flsuite.store.records import PartyData, SiteData

# It rises whenever a message changes. Server and sites work together while theirs agree.
PROTOCOL = 5


class Greeting(BaseModel):
    """A node's answer at first contact."""

    protocol: int = PROTOCOL
    code: str  # the classifier's `code_version`
    revision: int = 1  # its `Family.revision`
    data_digest: str | None = None  # of what it must have in common with the server
    device: str = "cpu"
    sites: list[str]
    # From a deployed site, since its server has no rows to count:
    holding: SiteData | None = None
    dropped: dict[str, int] = {}
    parties: list[PartyData] = []  # in a vertical run

    @classmethod
    def of(cls, model_name: str, sites: list[str], **told: Any) -> Self:
        code, revision = code_version(model_name), family(model_name).revision
        return cls(code=code, revision=revision, sites=sites, **told)


class StepName(StrEnum):
    """What a request can be for. A run's `Plan` says which of these it has, and how often."""

    SURVEY = "survey"  # a sum that the training needs, such as the features' ranges
    UNITS = "units"  # a real site compares its units with the pooled sizes, and sends nothing
    TRAINING = "training"
    PROGRESS = "progress"  # exact scores of the model so far
    VALIDATION = "validation"  # the counts that choose a threshold
    ANALYSIS = "analysis"  # a sum over all rows, held out or not
    SCORING = "scoring"  # of the final model: exact, or one more noisy sum
    HAND_OUT = "hand-out"  # a real site keeps the final model
    START_SCORING = "start scoring"  # of the model in `start_from`
    TUNING = "tuning"  # a site tunes the final model, and scores its own copy
    ROLL_CALL = "roll call"  # whether a site that has missed a masked sum is back
    VERTICAL = "vertical"  # a message between parties, whose round is a `Task`


@dataclass(frozen=True)
class Request:
    site: str
    step: StepName
    question: Question
    rider: StepName | None = None  # a step on the same question, which so travels only once
    digest: str | None = None  # of the data that a deployed site had at first contact
    edition: str = ""  # of all real sites' rows


def into_sum(request: Request, layout: Mapping[str, Part]) -> bool:
    """In an exchange that has a `layout`, all sites answer but those that only score."""
    return bool(layout) and request.step != StepName.PROGRESS


@dataclass(slots=True)
class Meters:
    """What a site measured of itself while it served one request."""

    process: str = ""  # the same for sites that share one
    process_peak_mb: float = 0
    site_peak_mb: float | None = None  # where the site has its processes to itself
    network: tuple[int, int] | None = None  # bytes sent and received since its last such count
    train_loss: float | None = None
    train_cpu_s: float | None = None
    eval_cpu_s: float | None = None
    inference_us: float | None = None


@dataclass(slots=True)
class Reply:
    answer: Arrays | None
    tally: Tally | None
    meters: Meters


@dataclass(slots=True)
class Traffic:
    """Bytes, as the site sees them."""

    sent: int = 0
    received: int = 0


@dataclass
class Replies:
    """The result of one exchange, by site."""

    replies: dict[str, Reply] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    gone: set[str] = field(default_factory=set)  # of those that failed: not connected
    traffic: dict[str, Traffic] = field(default_factory=dict)
    # The sum of the replying trainers' answers. Secure aggregation gives no answer by itself, and
    # no sum either if too few sites stay to the end.
    total: Arrays | None = None
    server_cpu_s: float = 0
    # Where answers were asked for: replies that are still to come, in the order of the requests.
    # Traffic and failures fill up as they do.
    coming: Iterable[tuple[Request, Reply]] = ()

    def arrivals(self, requests: Sequence[Request]) -> Iterator[tuple[Request, Reply]]:
        yield from ((r, self.replies[r.site]) for r in requests if r.site in self.replies)
        yield from self.coming


class QuorumError(RunError):
    """Too few sites have answered."""


class Exchange(Protocol):
    def greet(self, sites: Sequence[str]) -> list[Greeting]:
        """Wait for the nodes that serve these sites. One that does not come misses every round."""

    def ask(self, requests: Sequence[Request], layout: Mapping[str, Part]) -> Replies:
        """Send all requests at once. The outcome's `arrivals` end with the deadline."""

    def await_return(self, gone: Collection[str], seconds: float) -> bool:
        """Whether one of these real sites has connected again. All are then greeted anew."""

"""What the server and the sites say to each other, whatever carries it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from pydantic import BaseModel

from flclassificationdata.errors import RunError as RunError
from flclassificationdata.scores import Tally
from flsuite.classifier import Arrays, Part, Question
from flsuite.records import PartyData, SiteData

POOLED = "pooled"  # the site that holds all training rows, in central mode


class RefusalError(RunError):
    """A site will not answer. Unlike a drop-out this ends the run: asking again cannot help."""


class Greeting(BaseModel):
    """A node's answer at first contact."""

    code: str
    data_digest: str | None  # of what it must have in common with the server, if anything
    device: str
    sites: list[str]
    # From a deployed site, since its server has no rows to count:
    holding: SiteData | None = None
    dropped: dict[str, int] = {}
    parties: list[PartyData] = []  # in a vertical run


@dataclass(frozen=True)
class Request:
    """One message a round: score the model in the question, then answer the question."""

    site: str
    question: Question
    train: bool
    bins: int  # for the AUC's histogram; 0 asks for no scores
    digest: str | None = None  # of the data that a deployed site had at first contact


class Meters(BaseModel):
    """What a site measured of itself while it served one request."""

    process: str = ""  # the same for sites that share one
    process_peak_mb: float = 0
    site_peak_mb: float | None = None  # where the site has its processes to itself
    network: tuple[int, int] | None = None  # bytes sent and received since its last such count
    train_loss: float | None = None
    train_cpu_s: float | None = None
    eval_cpu_s: float | None = None
    inference_us: float | None = None


@dataclass(frozen=True)
class Reply:
    answer: Arrays | None
    tally: Tally | None
    meters: Meters


@dataclass
class Traffic:
    """Bytes, as the site sees them."""

    sent: int = 0
    received: int = 0


@dataclass
class Outcome:
    """The result of one exchange, by site."""

    replies: dict[str, Reply] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    traffic: dict[str, Traffic] = field(default_factory=dict)
    # Secure aggregation gives the sum of the replying trainers' answers, and none by itself.
    # It gives none either if too few sites stay to the end.
    total: Arrays | None = None
    server_cpu_s: float = 0


class QuorumError(RunError):
    def __init__(self, need: str, outcome: Outcome) -> None:
        reasons = "; ".join(f"{site}: {reason}" for site, reason in outcome.failures.items())
        super().__init__(f"too few sites: {need} ({reasons})")


class Exchange(Protocol):
    def greet(self, sites: Sequence[str]) -> list[Greeting]:
        """Wait for the nodes that serve these sites. One that does not come misses every round."""

    def ask(self, requests: Sequence[Request], layout: Mapping[str, Part]) -> Outcome:
        """Send all requests at once, and wait for the replies or the deadline."""

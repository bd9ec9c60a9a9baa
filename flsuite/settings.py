"""The settings of one run.

In every settings class, a key's docstring is its row in docs/reference/keys.md. It ends with
"Default: ..." where the default is filled in later.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Self, TypeAlias

from pydantic import Field, SerializeAsAny, field_validator

from flclassificationdata.errors import InputError
from flclassificationdata.seeds import stream
from flclassificationdata.settings import DataSettings, Section

POOLED = "pooled"  # the site that holds all training rows, in central mode
MOST_ROUNDS = 100_000
MOST_LEFT_OUT = 100  # sites that are left out in turn: each costs a whole run
MOST_STEPS = 1_000_000  # of DP-SGD at one site, in a whole run
CPU_ONLY = {"device": "this model computes on the CPU"}  # for `ModelSettings.unused_keys`

Headline: TypeAlias = Literal[
    "auc", "f1", "f1_macro", "accuracy", "balanced_accuracy", "rmse", "mae", "r2", "c_index"
]


@dataclass(frozen=True)
class Trait:
    """Something that a study can have, under the name that a message gives it."""

    name: str
    # Of resolved settings. A text means that it holds, and gives a message the particulars.
    holds: Callable[["Settings"], bool | str | None]

    def excludes(self, other: "Trait", reason: str, remedy: str = "") -> "Rule":
        return Rule(self, other, False, reason, remedy)

    def needs(self, other: "Trait", reason: str, remedy: str = "") -> "Rule":
        return Rule(self, other, True, reason, remedy)

    def named_in(self, settings: "Settings") -> str:
        found = self.holds(settings)
        return f"{self.name} ({found})" if found and isinstance(found, str) else self.name


@dataclass(frozen=True)
class Rule:
    """One row of the table in `flsuite.resolve.rules`."""

    subject: Trait
    other: Trait
    needed: bool  # whether the subject needs the other trait, or excludes it
    reason: str
    remedy: str

    def check(self, settings: "Settings") -> None:
        if self.subject.holds(settings) and bool(self.other.holds(settings)) != self.needed:
            raise RuleError(self, settings)


class RuleError(InputError):
    def __init__(self, rule: Rule, settings: "Settings") -> None:
        verb = "needs" if rule.needed else "cannot go with"
        claim = f"{rule.subject.named_in(settings)} {verb} {rule.other.named_in(settings)}"
        super().__init__(f"{claim}: {rule.reason}" + (rule.remedy and f". {rule.remedy}"))
        self.rule = rule


class Defaultable(Section):
    def with_defaults(self, **defaults: object) -> Self:
        """With these values for the keys that the study does not set."""
        unset = defaults.keys() - self.model_fields_set
        return self.model_copy(update={key: defaults[key] for key in unset})


class ModelSettings(Defaultable):
    """The `[model]` table. Each classifier adds its own keys in a subclass."""

    name: str
    """The kind of model, which decides the other keys under `model`."""
    rules: ClassVar[tuple[Rule, ...]] = ()  # a subclass's rows are added to those of its bases

    def takes_gradient_steps(self, settings: "Settings") -> bool:
        return False

    def has_analysis(self, settings: "Settings") -> bool:
        """If so, it overrides `Classifier.analyses` too."""
        return False

    def cannot_go_on(self, settings: "Settings") -> str | None:
        """Why it takes no `start_from`. One that does overrides `Classifier.go_on` too."""
        return "it is fitted on all of its rows at once"

    def adds_up(self, settings: "Settings") -> bool:
        """Whether going on adds to sums, in which a row that comes again would count twice."""
        return False

    def params_of_strategy(self, settings: "Settings") -> set[str]:
        """Those of the study's `params` that its strategy takes."""
        return set()

    def unused_keys(self, settings: "Settings") -> dict[str, str]:
        """The dotted keys that this classifier ignores in these resolved settings, and why."""
        return {}


class PrivacySettings(Defaultable):
    """The `[privacy]` table. Each classifier names the keys that it uses, and their defaults."""

    mechanism: str | None = None
    """`record`, a published mechanism, or `none` to turn privacy off. Default: `record`."""
    epsilon: float | None = Field(None, ge=1e-3, le=1e9)
    """The privacy budget of the whole run, without which there is no noise."""
    delta: float = Field(1e-5, ge=1e-12, lt=1)
    """The δ of the guarantee."""
    sites_per_row: int = Field(1, ge=1)
    """The most sites that hold the same row."""
    repeatable: bool = False
    """Draws the noise from the seed, **which is not private**."""
    unit: Literal["row", "client"] = "row"
    """What the guarantee protects."""
    noise: Literal["site", "shared"] = "site"
    """Whether each site adds all of its own noise, or a share."""
    colluders: int = Field(1, ge=0)
    """With shared noise, the sites that may side with the server."""
    updates: Literal["local", "summed"] | None = None
    """Whether the sites take DP-SGD's steps, or the server one for each sum. Default: by model."""
    scores: Literal["exact", "noisy"] = "exact"
    """Whether scores get noise too, as they always do at real sites."""

    clip: float | None = Field(None, ge=1e-12)  # far below, a gradient's norm underflows to 0
    """The largest L2 norm of a row's gradient, or of an update. Default: by model."""
    sensitivity: float | None = Field(None, gt=0)
    """The sensitivity that a published mechanism assumes. Default: by mechanism."""
    sampling_rate: float | None = Field(None, gt=0, le=1)
    """The share of rows in a step of DP-SGD. Default: by model."""
    steps: int | None = Field(None, ge=1, le=MOST_STEPS)
    """A site's steps of DP-SGD in each round. Default: by model."""
    learning_rate: float | None = Field(None, gt=0)
    """The learning rate of DP-SGD. Default: by model."""

    @property
    def record_level(self) -> bool:
        """Whether noise must cover all that is computed from the training rows, surveys too."""
        return self.mechanism == "record"

    @property
    def client_level(self) -> bool:
        """Whether the server adds the noise, for whole clients. No site can rely on that."""
        return self.mechanism == "client"

    @property
    def covers_surveys(self) -> bool:
        return self.record_level or self.client_level

    @property
    def shared(self) -> bool:
        return self.noise == "shared"

    @property
    def summed(self) -> bool:
        return self.updates == "summed"

    @property
    def noisy_scores(self) -> bool:
        return self.scores == "noisy"

    def value(self, key: str) -> float:
        """A number that `flsuite.resolve` has filled in."""
        return float(getattr(self, key))


class FaultSettings(Section):
    """The `[faults]` table: faults that are injected on purpose."""

    dropout: float = Field(0.0, ge=0, lt=1)
    """The chance that a site misses a round."""
    poison: float = Field(0.0, ge=0, lt=1)
    """The share of sites that are hostile."""
    attack: Literal["reverse", "label-flip", "backdoor"] = "reverse"
    """What the hostile sites do."""


class ClockSettings(Section):
    """The `[clock]` table: what the sites' work and messages take in simulated time."""

    slow: float = Field(0.0, ge=0, lt=1)
    """The share of sites that are slow."""
    slowdown: float = Field(10.0, ge=1, le=1e6)
    """How many times as long a slow site takes."""
    link: float = Field(10.0, ge=1e-6)
    """Each site's bandwidth each way, in megabits a second."""
    deadline: float | None = Field(None, gt=0)
    """The simulated seconds that a round waits."""


class CompressSettings(Section):
    """The `[compress]` table."""

    bits: int | None = Field(None, ge=2, le=16)
    """The bits that a site sends for each weight."""


class LinkSettings(Section):
    """The `[superlink]` table: a SuperLink that is running already."""

    address: str | None = None
    """The `HOST:PORT` of a running SuperLink's Control API."""
    ca: str | None = None
    """The certificate of the CA that signed the SuperLink's."""
    insecure: bool = False
    """Connects without TLS."""


class RaySettings(Section):
    """The `[ray]` table: a Ray cluster that is running already."""

    address: str | None = None
    """The `HOST:PORT` of a Ray cluster for the simulation engine."""

    @field_validator("address")
    @classmethod
    def _has_a_port(cls, address: str | None) -> str | None:
        parts = re.fullmatch(r"[\w.:\[\]-]+:([0-9]{1,5})", address or "")
        if address is not None and not (parts and 0 < int(parts[1]) < 2**16):
            raise ValueError("it must be the HOST:PORT of Ray's head")
        return address


class Settings(Defaultable):
    """`None` asks for the classifier's default, which `flsuite.resolve` fills in."""

    seed: int = Field(0, ge=0)
    """Decides the split, the word vectors, the first weights and the batches."""
    mode: Literal["federated", "central", "local"] = "federated"
    """Whether sites train together, on pooled rows, or each alone."""
    site: str | None = None
    """In local mode, the one site that trains. Default: each."""
    engine: Literal["inprocess", "simulation", "deployment", "docker"] = "inprocess"
    """What runs the server and the sites."""
    superlink: LinkSettings = LinkSettings()
    ray: RaySettings = RaySettings()
    rounds: int | None = Field(None, ge=1, le=MOST_ROUNDS)
    """The rounds of training; trees and one-shot models take what they need. Default: by model."""
    cohort: int | None = Field(None, ge=1)
    """The clients drawn for each round. Default: all."""
    evaluate_every: int = Field(1, ge=1)
    """The rounds between scorings. Default: 1; private LSTM a tenth of `rounds`."""
    strategy: str | None = None
    """A built-in strategy, `FILE.py:NAME` or `flwr:NAME`. Default: by model."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where a network trains."""
    quorum: int | None = Field(None, ge=1)
    """The sites that a round needs. Default: a majority; all under masks at real sites."""
    fault_tolerant: bool = False
    """Skips a round that lacks its quorum, which is then half of the sites."""
    deadline: float = Field(3600.0, gt=0)
    """The seconds to wait for the sites' replies."""
    secagg: bool | Literal["pairwise"] = False
    """Secure aggregation, by SecAgg+ (`true`) or masks. Default: off; at real sites `pairwise`."""
    max_rows: int = Field(1_000_000, ge=1)
    """The most rows at a site, which sets the range of secure sums."""
    audit: bool = False
    """Runs a membership inference attack on the final model."""
    metric: Headline | None = None
    """The headline score.
    Default: `auc`, `f1_macro`, `rmse` or `c_index`, by outcome; built-in data `f1`."""
    own_metric: str | None = None
    """A score of your own, as `FILE.py:NAME`."""
    params: dict[str, bool | int | float | str] = Field(default_factory=dict)
    """A keyword argument for your own network, loss, strategy or metric."""
    privacy: PrivacySettings = PrivacySettings()
    faults: FaultSettings = FaultSettings()
    clock: ClockSettings = ClockSettings()
    compress: CompressSettings = CompressSettings()
    personalise: bool = False
    """Has each site tune the final model on its own rows."""
    start_from: str | None = Field(None, min_length=1)
    """A saved model to train further."""
    disjoint: bool = False
    """Declares that the model in `start_from` has seen none of the rows."""
    # In a single run, these two say that it is such a run, and at which site it is scored.
    final_fit: bool = False
    """Adds a run that trains on the held-out rows too."""
    leave_site_out: bool | str = False
    """Adds a run that is scored at an unseen site: each site, or the named one."""
    data: DataSettings = DataSettings()
    model: SerializeAsAny[ModelSettings]

    @property
    def trains_on_all_rows(self) -> bool:
        """Beside an analysis, a real site's sums over fewer rows would show those left out."""
        return self.final_fit or bool(self.data.remote and self.model.has_analysis(self))

    @property
    def unseen_site(self) -> str | None:
        return self.leave_site_out if isinstance(self.leave_site_out, str) else None

    @property
    def analyses_only(self) -> bool:
        """Whether it is a study of `[[analyses]]`, which has no model."""
        return self.data.outcome == "none"

    @property
    def deployed(self) -> bool:
        """Whether each site is a process of its own, and the server holds no rows."""
        return self.engine in ("deployment", "docker")

    @property
    def tuned_for_own_data(self) -> bool:
        """Whether defaults suit unseen data, and not a published study."""
        return self.data.name is None

    @property
    def clips_to_ranges(self) -> bool:
        """Whether public ranges stand in for a survey."""
        return self.privacy.covers_surveys and (self.tuned_for_own_data or bool(self.data.ranges))

    @property
    def protects_persons(self) -> bool:
        """Whether the unit of privacy is a person with all of their rows."""
        return self.privacy.record_level and self.data.person is not None

    @property
    def skips_rounds(self) -> bool:
        """Whether a round without its quorum is skipped, and does not fail the run."""
        return self.fault_tolerant or self.strategy == "fault-tolerant"

    @property
    def buffered(self) -> bool:
        """Whether the server steps on the next `quorum` updates, whichever model they began at."""
        return self.strategy == "fedbuff" and self.mode == "federated"

    @property
    def poisson_cohorts(self) -> bool:
        """Whether `cohort` is only the mean size. A secure sum needs a size that is known."""
        return bool(self.cohort) and self.privacy.client_level and not self.secagg

    def changed(self, table: str = "", /, **values: object) -> Self:
        """A copy with these values, which are not checked, at the top or in one of its tables."""
        if table:
            values = {table: getattr(self, table).model_copy(update=values)}
        return self.model_copy(update=values)

    def share_of(self, sites: Sequence[str], share: float, purpose: str) -> set[str]:
        """So many of the sites, to the nearest whole. Only the seed and the purpose choose them."""
        order = stream(self.seed, purpose).permutation(len(sites))
        return {sites[index] for index in order[: int(share * len(sites) + 0.5)]}

    def quorum_of(self, sites: int) -> int:
        """How many must reply in a round, if so many sites train."""
        if self.mode != "federated":
            return sites
        sites = min(sites, self.cohort or sites)
        half_is_enough = self.skips_rounds and not self.secagg
        return self.quorum or ((sites + 1) // 2 if half_is_enough else sites // 2 + 1)

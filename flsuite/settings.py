"""The settings of one run. docs/studies.md explains each key."""

from typing import Literal

from pydantic import Field, SerializeAsAny

from flclassificationdata.settings import DataSettings, Section


class ModelSettings(Section):
    """The `[model]` table. Each classifier adds its own keys in a subclass."""

    name: str


class PrivacySettings(Section):
    """The `[privacy]` table. Each classifier names the keys that it uses, and their defaults."""

    mechanism: str | None = None
    epsilon: float | None = Field(None, ge=1e-3, le=1e9)
    delta: float = Field(1e-5, ge=1e-12, lt=1)
    sites_per_row: int = Field(1, ge=1)
    repeatable: bool = False

    clip: float | None = Field(None, gt=0)
    sensitivity: float | None = Field(None, gt=0)
    sampling_rate: float | None = Field(None, gt=0, le=1)
    steps: int | None = Field(None, ge=1)
    learning_rate: float | None = Field(None, gt=0)

    def value(self, key: str) -> float:
        """A number that `flsuite.resolve` has filled in."""
        return float(getattr(self, key))


class FaultSettings(Section):
    """The `[faults]` table: faults that are injected on purpose."""

    dropout: float = Field(0.0, ge=0, lt=1)  # the chance that a site misses a round


class LinkSettings(Section):
    """The `[superlink]` table: a SuperLink that is running already."""

    address: str | None = None  # host:port of its Control API
    ca: str | None = None  # the certificate of the CA that signed its own
    insecure: bool = False  # no TLS


class Settings(Section):
    """`None` asks for the classifier's default, which `flsuite.resolve` fills in."""

    seed: int = Field(0, ge=0)
    mode: Literal["federated", "central", "local"] = "federated"
    site: str | None = None  # the one site that trains, in local mode
    engine: Literal["inprocess", "simulation", "deployment", "docker"] = "inprocess"
    superlink: LinkSettings = LinkSettings()
    rounds: int | None = Field(None, ge=1)
    strategy: str | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    quorum: int | None = Field(None, ge=1)
    deadline: float = Field(3600.0, gt=0)  # seconds, for one exchange
    secagg: bool = False
    max_rows: int = Field(1_000_000, ge=1)  # at one site; it scales the range of secure sums
    audit: bool = False
    privacy: PrivacySettings = PrivacySettings()
    faults: FaultSettings = FaultSettings()
    data: DataSettings = DataSettings()
    model: SerializeAsAny[ModelSettings]

    @property
    def deployed(self) -> bool:
        """Whether each site is a process of its own, and the server holds no rows."""
        return self.engine in ("deployment", "docker")

    def quorum_of(self, sites: int) -> int:
        """How many of the sites that are asked must reply."""
        if self.mode != "federated":
            return sites
        half_is_enough = self.strategy == "fault-tolerant" and not self.secagg
        return self.quorum or ((sites + 1) // 2 if half_is_enough else sites // 2 + 1)

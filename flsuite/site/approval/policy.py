"""What a site decides for itself, in its node configuration. No study can change it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from platformdirs import user_state_path
from pydantic import Field

from flclassificationdata.errors import InputError, RefusalError
from flclassificationdata.own.mends import Mend, Reading
from flclassificationdata.prepared.dataset import Description
from flclassificationdata.settings import Section
from flclassificationdata.storage.windows import file_stem
from flsuite.resolve import validated
from flsuite.settings import Settings
from flsuite.site.ledger.database import Budget
from flsuite.store.ledgers import ledgers_of

# Files of format 1 have these keys. What they demanded of a study, its approval now pins.
RETIRED = frozenset(
    {"data", "id", "label", "secagg", "least-sites", "max-held-out"}
    | {"shared-noise", "least-colluders", "noisy-scores"}
)


class Policy(Section):
    # A deployed site's name, its data, and its copy of a study's word vectors.
    site: str | None = None
    path: str | None = None
    vectors: str | None = None
    new_rows: str | None = None  # a table that a vertical model may classify
    code: dict[str, str] = Field(default_factory=dict)  # the files that it runs, and their SHA-256
    # How its file becomes the study's columns. Flower's own flat configuration has none.
    columns: dict[str, Mend] | None = None
    encoding: str | None = None

    max_epsilon: float | None = Field(None, gt=0)  # of one run
    max_delta: float = Field(1e-5, gt=0, lt=1)
    lifetime_epsilon: float | None = Field(None, gt=0)  # over all runs
    lifetime_delta: float = Field(1e-4, gt=0, lt=1)
    # Without noise: the persons in a class or level that has any, and a regression's rows.
    least_count: int = Field(5, ge=1)
    rows_per_term: float = Field(3, ge=0)
    own_results: bool = True  # whether an analysis may show its own estimates and Table 1 column

    ledger_dir: str | None = None
    train_alone: bool = True  # after each run, for its own verdict
    server: str = "the SuperLink"  # its address, for the log of what was sent
    own_network: bool = False  # whether all traffic on its interfaces is its own, as in a container
    rehearsal: bool = False  # whether one person holds all sites, so that none has a steward

    @classmethod
    def of(cls, node_config: Mapping[str, Any]) -> "Policy":
        """A slip in a key must not leave a site unprotected, so unknown keys are refused."""
        known = {name.replace("_", "-"): name for name in cls.model_fields}
        given = {
            k: v for k, v in node_config.items() if k not in ("partition-id", "num-partitions")
        }
        for key in given.keys() - known.keys():
            if key in RETIRED:
                raise InputError(f"remove the node's {key!r}: `flsuite deploy approve` pins that")
            raise InputError(f"unknown node configuration {key!r}: the keys are {', '.join(known)}")
        if isinstance(given.get("columns"), Mapping):
            given["columns"] = {name: Mend.of(own) for name, own in given["columns"].items()}
        policy: Policy = validated(cls, {known[k]: v for k, v in given.items()}, "the node's ")
        if (policy.site is None) != (policy.path is None):
            raise InputError("a node's configuration needs both `site` and `path`, or neither")
        if "lifetime-delta" in given and "lifetime-epsilon" not in given:
            raise InputError("the node's `lifetime-delta` has no effect without `lifetime-epsilon`")
        return policy

    def check(self, settings: Settings, data: Description | None, epsilon: float | None) -> None:
        """Refuse a run above the site's ceilings. The site has worked `epsilon` out itself."""
        if settings.data.remote and epsilon and settings.privacy.delta > self.max_delta:
            raise RefusalError(f"this site allows a run at most delta {self.max_delta:g}")
        if not (self.max_epsilon or self.lifetime):
            return
        pools = settings.mode == "central" or (data and data.learned_from_rows)
        if epsilon is None or pools:
            key = "lifetime-epsilon" if self.lifetime else "max-epsilon"
            raise RefusalError(f"this site has set {key}, and this run does not keep to an epsilon")
        if self.max_epsilon and (
            epsilon > self.max_epsilon or settings.privacy.delta > self.max_delta
        ):
            raise RefusalError(
                f"this site allows a run at most epsilon {self.max_epsilon:g} and delta "
                f"{self.max_delta:g}"
            )

    @property
    def reading(self) -> Reading:
        """Before an approval has pinned the file's format."""
        return Reading(columns=self.columns or {}, encoding=self.encoding)

    @property
    def lifetime(self) -> Budget | None:
        return Budget(self.lifetime_epsilon, self.lifetime_delta) if self.lifetime_epsilon else None

    @property
    def state(self) -> Path:
        """The folder of what the site keeps. No study chooses it."""
        return Path(self.ledger_dir or user_state_path("flsuite"))

    @property
    def has_own_ledger(self) -> bool:
        return bool(self.ledger_dir or self.lifetime or self.path)

    def ledger(self, results: Path = Path(), site: str = "") -> Path:
        """A study names its results folder and its sites, so a node's own ledger uses neither."""
        if self.has_own_ledger:
            return self.state / "ledger.sqlite"
        return ledgers_of(results) / f"{file_stem(site)}.sqlite"

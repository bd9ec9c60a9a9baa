"""What a site decides for itself, in its node configuration. No study can change it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from platformdirs import user_state_path
from pydantic import Field

from flclassificationdata.dataset import Dataset
from flclassificationdata.errors import InputError
from flclassificationdata.names import header_key
from flclassificationdata.settings import Section
from flsuite.privacy.ledger import Budget
from flsuite.protocol import RefusalError
from flsuite.resolve import validated
from flsuite.settings import Settings


class Policy(Section):
    # A deployed site's name, its data, and its copy of a study's word vectors.
    site: str | None = None
    path: str | None = None
    vectors: str | None = None
    # Its role in vertical runs, which it refuses without `id`. Only the label holder has `label`.
    id: str | None = None
    label: str | None = None
    new_rows: str | None = None  # a table that a vertical model may classify
    own_network: bool = False  # whether all traffic on its interfaces is its own, as in a container

    secagg: bool = False  # answer only under secure aggregation
    least_sites: int | None = Field(None, ge=2)  # likewise, in a sum of at least so many sites
    max_epsilon: float | None = Field(None, gt=0)  # of one run
    max_delta: float = Field(1e-5, gt=0, lt=1)
    max_held_out: float = Field(0.25, gt=0, le=1)  # with any floor: these rows' scores are exact
    lifetime_epsilon: float | None = Field(None, gt=0)  # over all runs
    lifetime_delta: float = Field(1e-4, gt=0, lt=1)
    ledger_dir: str | None = None

    @classmethod
    def of(cls, node_config: Mapping[str, Any]) -> "Policy":
        """A slip in a key must not leave a site unprotected, so unknown keys are refused."""
        known = {name.replace("_", "-"): name for name in cls.model_fields}
        given = {
            k: v for k, v in node_config.items() if k not in ("partition-id", "num-partitions")
        }
        for key in given.keys() - known.keys():
            raise InputError(f"unknown node configuration {key!r}: the keys are {', '.join(known)}")
        policy: Policy = validated(cls, {known[k]: v for k, v in given.items()}, "the node's ")
        if (policy.site is None) != (policy.path is None):
            raise InputError("a node's configuration needs both `site` and `path`, or neither")
        for scope in ("max", "lifetime"):
            if f"{scope}-delta" in given and f"{scope}-epsilon" not in given:
                raise InputError(
                    f"the node's `{scope}-delta` has no effect without `{scope}-epsilon`"
                )
        return policy

    def check(self, settings: Settings, data: Dataset, epsilon: float | None) -> None:
        """Refuse a run below the site's floor. `epsilon` is what the site itself has worked out."""
        if (self.secagg or self.least_sites) and not settings.secagg:
            raise RefusalError("this site answers only under secure aggregation: set secagg = true")
        if settings.quorum_of(len(data.trainers)) < (self.least_sites or 0):
            raise RefusalError(
                f"this site needs a sum of at least {self.least_sites} sites: raise quorum"
            )
        if self.has_floor or "max_held_out" in self.model_fields_set:
            held_out = sum(len(data.test(site)) - 1 for site in data.held)  # but for rounding
            if held_out > self.max_held_out * data.every_row().shape[0]:
                raise RefusalError(f"this site holds out at most {self.max_held_out:g} of its rows")
        if not (self.max_epsilon or self.lifetime):
            return
        budget = "a lifetime budget" if self.lifetime else "a largest epsilon"
        if epsilon is None or settings.mode == "central" or data.learned_from_rows:
            raise RefusalError(f"this site has {budget}, and this run does not keep to one")
        if self.max_epsilon and (
            epsilon > self.max_epsilon or settings.privacy.delta > self.max_delta
        ):
            raise RefusalError(
                f"this site allows a run at most epsilon {self.max_epsilon:g} and delta "
                f"{self.max_delta:g}"
            )

    def check_vertical(self, settings: Settings) -> None:
        """Whoever could choose the roles could make a label an ordinary feature, and read it."""
        data = settings.data
        if self.has_floor:
            raise RefusalError(
                "this site's floor asks for masks or noise, and this run has neither"
            )
        if not data.remote:
            return
        if self.id is None or header_key(self.id) != header_key(data.id or ""):
            raise RefusalError("a vertical run needs data.id as `id` in the site's configuration")
        holds_labels = (data.sites or [])[0] == self.site
        if header_key(self.label or "") != (header_key(data.label or "?") if holds_labels else ""):
            raise RefusalError(
                "the first of data.sites, and no other, needs data.label as `label` in its "
                "configuration"
            )
        if (data.test_fraction or 0) > self.max_held_out:
            raise RefusalError(f"this site holds out at most {self.max_held_out:g} of its rows")

    @property
    def has_floor(self) -> bool:
        return bool(self.secagg or self.least_sites or self.max_epsilon or self.lifetime)

    @property
    def lifetime(self) -> Budget | None:
        return Budget(self.lifetime_epsilon, self.lifetime_delta) if self.lifetime_epsilon else None

    @property
    def state(self) -> Path:
        """The folder of what the site keeps. No study chooses it."""
        return Path(self.ledger_dir or user_state_path("flsuite"))

    def ledger(self, results: Path, site: str) -> Path:
        """A study names its results folder and its sites, so a node's own ledger uses neither."""
        if self.ledger_dir or self.lifetime or self.path:
            return self.state / "ledger.sqlite"
        return results / "ledgers" / f"{quote(site, safe='')}.sqlite"

"""What a site decides for itself, in its node configuration. No study can change it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from platformdirs import user_state_path
from pydantic import Field

from flclassificationdata.errors import InputError
from flclassificationdata.settings import Section
from flsuite.privacy.ledger import Budget
from flsuite.resolve import validated


class Policy(Section):
    secagg: bool = False  # answer only under secure aggregation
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
        return policy

    @property
    def lifetime(self) -> Budget | None:
        return Budget(self.lifetime_epsilon, self.lifetime_delta) if self.lifetime_epsilon else None

    def ledger(self, results: Path, site: str) -> Path:
        """A study names its results folder and its sites, so a node's own ledger uses neither."""
        if self.ledger_dir or self.lifetime:
            return Path(self.ledger_dir or user_state_path("flsuite")) / "ledger.sqlite"
        return results / "ledgers" / f"{quote(site, safe='')}.sqlite"

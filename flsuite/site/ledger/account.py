"""Under which name a run stands in a site's ledger, and in its record of sums."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from flclassificationdata.errors import RefusalError
from flclassificationdata.own import READING_KEYS
from flclassificationdata.prepared.dataset import Dataset
from flsuite.privacy.plan import Plan
from flsuite.protocol.roster import digest_of
from flsuite.settings import Settings
from flsuite.site.answering.identity_key import keyed_digest
from flsuite.site.approval.policy import Policy
from flsuite.site.ledger.database import Allowance, Budget, Ledger
from flsuite.site.ledger.growth import Period
from flsuite.site.ledger.paid import Paid, paid_earlier
from flsuite.store.identity import run_digest, run_name
from flsuite.system.files.sqlite import Journal


@dataclass(frozen=True)
class Account:
    """Of one run on one node's data. An experiment has one edition, the empty one."""

    settings: Settings
    plan: Plan
    dataset: Dataset
    shared_digest: str  # of what all sites have in common: an experiment's data, or word vectors
    policy: Policy
    results: Path = Path()

    @cached_property
    def mark(self) -> str:
        """What the server is told of a real site's rows. With noise, only whether they changed."""
        if not (self.settings.data.remote and self.plan.releases):
            return self.dataset.digest
        return "" if self._paid else self._own_mark

    def run(self, edition: str) -> str:
        """As the server names it."""
        return run_name(self.settings, self.shared_digest + edition, read_files=False)

    def study(self, edition: str) -> str:
        """The same at all sites. What one takes for a new run must be one at all of them, or some
        would draw new noise for a sum in which others repeat theirs.
        """
        return run_digest(self.entered(edition), self.shared_digest + edition, read_files=False)

    def rows(self, edition: str) -> str:
        return self._own_mark if edition else self.dataset.digest

    def entered(self, edition: str) -> Settings:
        """The settings under which the run is entered."""
        if edition or not self._paid:
            return self.settings
        if self._paid.settings is None:
            raise RefusalError(
                "this site has paid for this study on these rows under an earlier flsuite, whose "
                "answers no longer fit. The model of then still holds. Another seed makes a new "
                "run, with a budget of its own"
            )
        return self._paid.settings

    def ledger(self, site: str, edition: str, allowance: Allowance | None = None) -> Ledger:
        run, digest = self._entry(edition)
        data, epsilon = self.settings.data, self.plan.epsilon
        dated = data.remote and data.time and not data.person  # a person may come back on any day
        return Ledger(
            path=self._journal() or self.policy.ledger(self.results, site),
            run=f"{run}/{site}",
            rounds=range(min(self.plan.steps), max(self.plan.steps) + 1),
            budget=Budget(math.inf if epsilon is None else epsilon, self.settings.privacy.delta),
            lifetime=self.policy.lifetime,
            digest=digest,
            period=Period(str(data.time), data.since, data.before) if dated else None,
            allowance=allowance,
        )

    def _journal(self) -> Path | None:
        """A site with a ledger of its own never uses the server's."""
        journal = Journal.shared
        return journal.path if journal and not self.policy.has_own_ledger else None

    def _entry(self, edition: str) -> tuple[str, str]:
        if edition:
            return self.run(edition), digest_of([self.study(edition), self._own_mark])
        return self._entry_of_no_edition

    @cached_property
    def _entry_of_no_edition(self) -> tuple[str, str]:
        given = self.entered(""), f"{self.dataset.digest} {self.shared_digest}"
        reads = not self.policy.path
        return run_name(*given, read_files=reads), run_digest(*given, read_files=reads)

    @cached_property
    def _own_mark(self) -> str:
        """Two ways to read the file get two marks, also where they give the same rows."""
        keys = self.settings.data.model_dump_json(include=READING_KEYS, exclude_none=True)
        if self.settings.data.person:  # under new pseudonyms, other persons are held out
            held_out = self.dataset.test_persons(str(self.policy.site))
            keys += f" {self.run('')} {digest_of([] if held_out is None else held_out.tolist())}"
        return keyed_digest(self.policy.state, f"{keys} {self.dataset.rows_digest}")

    @cached_property
    def _paid(self) -> Paid | None:
        if not (self.settings.data.remote and self.plan.releases):
            return None
        return paid_earlier(self.plan, self.dataset, self.shared_digest, self.policy)

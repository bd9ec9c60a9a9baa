"""The studies that wait at a site and those that it has approved: a JSON file for each."""

import secrets
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from flclassificationdata.own.mends import Mend, Reading
from flclassificationdata.storage.files import private_folder, write_file
from flsuite.protocol.proposals import Proposal
from flsuite.settings import Settings
from flsuite.site.ledger.database import Allowance, Budget
from flsuite.store.identity import run_digest
from flsuite.store.records import read_versioned
from flsuite.system.files.toml_files import read_toml

FORMAT = 1
WAITING, APPROVED = "waiting", "approved"
_EARLIER_ROSTER = "roster.toml"  # which a site pinned by hand before there were approvals
_MOST_WAITING = 10


class Stop(BaseModel):
    """Why the site has stopped a run, for its steward."""

    column: str
    mend: Mend  # as it was then
    text: str


class Waiting(BaseModel):
    format: int = FORMAT
    proposal: Proposal
    server: str
    received: str
    salt: str  # of its ID, so that no server can find two studies for one
    stops: list[Stop] = []


class Approval(BaseModel):
    format: int = FORMAT
    id: str
    title: str
    approved: str
    runs: dict[str, Reading]  # how the site's file is read for each, by its `terms_of`
    keys: dict[str, str]  # the roster
    budget: float  # the epsilon that its runs may spend together
    delta: float  # likewise
    studies: list[str]  # the terms of its runs, whatever their periods
    rows_seen: list[str]  # digests of the rows that were reviewed
    standing: bool = False  # whether it also holds for later periods
    waited: Waiting | None = None  # the study as it was reviewed

    @property
    def allowance(self) -> Allowance:
        return Allowance(self.id, Budget(self.budget, self.delta))

    def reading_for(self, settings: Settings) -> Reading | None:
        """None if it does not cover the run."""
        return self.runs.get(terms_of(settings, standing=self.standing))


def terms_of(settings: Settings, *, standing: bool = False) -> str:
    """A digest of all that an approval pins of one run.

    Which saved model a run goes on from is open, since the site is sent a model in any case. Under
    noise nothing exact depends on the period, so a `standing` approval leaves that open too.
    """
    changes: dict[str, Any] = {"start_from": settings.start_from and "any", "disjoint": False}
    if standing and settings.privacy.record_level:
        days = dict.fromkeys(("since", "before", "test_since"))
        changes["data"] = settings.data.model_copy(update=days)
    return run_digest(settings.model_copy(update=changes), "", read_files=False)


def now() -> str:
    return datetime.now(UTC).isoformat()


def waiting(state: Path) -> list[Waiting]:
    """Oldest first."""
    found = [read_versioned(path, FORMAT, Waiting) for path in (state / WAITING).glob("*.json")]
    return sorted(found, key=lambda own: own.received)


def keep_waiting(state: Path, proposal: Proposal, server: str) -> Waiting:
    """A study that is proposed again keeps its ID. Only the latest studies are kept."""
    own = Waiting(proposal=proposal, server=server, received=now(), salt=secrets.token_hex(16))
    before = {other.proposal.name: other for other in waiting(state)}
    if same := before.pop(proposal.name, None):
        own.salt, own.stops = same.salt, same.stops
    _write(state / WAITING / f"{proposal.name}.json", own)
    for old in list(before.values())[: 1 - _MOST_WAITING]:
        dismiss(state, old.proposal)
    return own


def dismiss(state: Path, proposal: Proposal) -> None:
    (state / WAITING / f"{proposal.name}.json").unlink(missing_ok=True)


def approvals(state: Path) -> list[Approval]:
    """The latest first."""
    found = [read_versioned(path, FORMAT, Approval) for path in (state / APPROVED).glob("*.json")]
    return sorted(found, key=lambda own: own.approved, reverse=True)


def approval_for(state: Path, settings: Settings) -> Approval | None:
    return next((own for own in approvals(state) if own.reading_for(settings) is not None), None)


def stands(state: Path, approval: Approval) -> bool:
    return (state / APPROVED / f"{approval.id}.json").exists()


def add(state: Path, approval: Approval) -> None:
    """It takes the place of any that covers no other run."""
    earlier = [own for own in approvals(state) if own.runs.keys() <= approval.runs.keys()]
    _write(state / APPROVED / f"{approval.id}.json", approval)
    for own in earlier:
        _remove(state, own)


def revoke(state: Path, approval: Approval) -> list[Approval]:
    """It goes, with every other that has a run in common with it. Gives them all."""
    gone = [own for own in approvals(state) if not set(own.studies).isdisjoint(approval.studies)]
    for own in gone:
        _remove(state, own)
    return gone


def reopen(state: Path, approval: Approval, stops: list[Stop]) -> None:
    """The study waits again, with the reasons."""
    revoke(state, approval)
    if waited := approval.waited:
        own = waited.model_copy(update={"stops": stops})
        _write(state / WAITING / f"{own.proposal.name}.json", own)


def _remove(state: Path, approval: Approval) -> None:
    (state / APPROVED / f"{approval.id}.json").unlink()


def known_keys(state: Path) -> dict[str, str]:
    """The latest key that the site has pinned for each other site."""
    keys = read_toml(state / _EARLIER_ROSTER) if (state / _EARLIER_ROSTER).exists() else {}
    for own in reversed(approvals(state)):
        keys |= own.keys
    return keys


def _write(path: Path, record: BaseModel) -> None:
    private_folder(path.parent)
    write_file(path, record.model_dump_json(indent=1).encode(), private=True)

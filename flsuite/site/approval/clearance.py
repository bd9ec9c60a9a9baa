"""Whether a real site may answer a run now. Every way to its rows leads through here."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from flclassificationdata.errors import RefusalError
from flsuite.protocol.proposals import WAITING
from flsuite.resolve import parse
from flsuite.settings import Settings
from flsuite.site.approval import records
from flsuite.site.approval.analysed_rows import AnalysedRows
from flsuite.site.approval.examination import Examined, examine
from flsuite.site.approval.least_counts import training_counts
from flsuite.site.approval.policy import Policy
from flsuite.site.approval.records import Approval, terms_of
from flsuite.site.ledger.logbook import LastRead, Logbook

_log = logging.getLogger("flwr")


class UnapprovedError(RefusalError):
    """It says the same whatever the cause, which may lie in the rows."""

    def __init__(self) -> None:
        super().__init__(WAITING)


@dataclass(frozen=True)
class Clearance:
    approval: Approval
    examined: Examined
    policy: Policy

    def note_reading(self) -> None:
        if read := rows_read(self.examined):
            Logbook(self.policy.state).note_read(terms_of(self.examined.settings), read)


def cleared(settings: Settings, policy: Policy) -> Clearance:
    """No row is read for a run that has no approval."""
    if (approval := records.approval_for(policy.state, settings)) is None:
        raise UnapprovedError
    reading = approval.reading_for(settings)
    assert reading is not None
    if policy.columns is not None and reading.model_copy(update={"form": None}) != policy.reading:
        raise _waiting_again(approval, "its columns or its encoding have changed in site.toml.")
    found = examine(settings, policy, reading)
    if found.obstacles:
        raise _waiting_again(approval, " ".join(found.obstacles))
    read = rows_read(found)
    if read and read.digest not in approval.rows_seen and has_few_new_rows(found, policy):
        raise _waiting_again(approval, "only a few rows are new, which exact sums would show.")
    return Clearance(approval, found, policy)


def check_params(keys: Mapping[str, Any], policy: Policy) -> None:
    """Before a study is resolved, which would call the site's listed code with its `params`."""
    has_params = any(key.startswith("params.") for key in keys)
    if has_params and not records.approval_for(policy.state, parse(keys)):
        raise UnapprovedError


def has_few_new_rows(found: Examined, policy: Policy) -> bool:
    """Whether the sums of an exact run, taken from those of its last, could show a few rows."""
    now = rows_read(found)
    before = now and Logbook(policy.state).last_read(terms_of(found.settings))
    if not (now and before) or before.digest == now.digest:
        return False
    names = now.counts.keys() | before.counts.keys()
    changes = {abs(now.counts.get(name, 0) - before.counts.get(name, 0)) for name in names}
    return min(changes - {0}, default=0) < policy.least_count


def rows_read(found: Examined) -> LastRead | None:
    """None where noise hides them."""
    if found.hides_rows or not found.account:
        return None
    dataset, site = found.account.dataset, str(found.account.policy.site)
    if not (plan := found.account.plan).fitting:
        counts = AnalysedRows(plan, dataset, found.account.policy).counts()
        return LastRead(str(dataset.rows_digest), counts)
    return LastRead(str(dataset.rows_digest), training_counts(found.settings, dataset, site))


def _waiting_again(approval: Approval, why: str) -> UnapprovedError:
    _log.warning("the study %s waits for `flsuite deploy review` again: %s", approval.id, why)
    return UnapprovedError()

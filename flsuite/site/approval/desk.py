"""A real site's answer to a proposal."""

import logging

from flclassificationdata.errors import RefusalError
from flsuite.protocol.proposals import Proposal, Standing
from flsuite.resolve import parse
from flsuite.site.answering.identity_key import public_key
from flsuite.site.approval import records
from flsuite.site.approval.clearance import Clearance, UnapprovedError, cleared
from flsuite.site.approval.policy import Policy
from flsuite.site.approval.review import approve, invites, review, settings_here
from flsuite.site.ledger.database import cost_of
from flsuite.site.ledger.logbook import Logbook

_log = logging.getLogger("flwr")


def standing_of(proposal: Proposal, policy: Policy, *, predicting: bool = False) -> Standing:
    """A study that it may not answer is kept for its steward."""
    own = Standing(site=str(policy.site), key=public_key(policy.state))
    if proposal.keys is None or not any(invites(keys, policy) for keys in proposal.runs):
        return own
    if predicting and all(records.approval_for(policy.state, parse(k)) for k in proposal.runs):
        own.marks = [""] * len(proposal.runs)  # its training rows may have changed, or be gone
        return own
    runs = _cleared_runs(proposal, policy)
    if runs is None:
        waiting = records.keep_waiting(policy.state, proposal, policy.server)
        if policy.rehearsal and not (found := review(waiting, policy)).obstacles:
            approve(found, policy)
            runs = _cleared_runs(proposal, policy)
    if runs is None:
        _log.warning("a study waits for approval: see `flsuite deploy review`")
    else:
        own.marks = [run.examined.mark if run else None for run in runs]
        if proposal.editions:
            records.dismiss(policy.state, proposal)
    under = ", ".join(dict.fromkeys(run.approval.id for run in runs or () if run))
    size = len(own.model_dump_json())
    Logbook(policy.state).enter(policy.server, under, "", "standing", "", size)
    return own


def _cleared_runs(proposal: Proposal, policy: Policy) -> list[Clearance | None] | None:
    """None unless the site may answer every run that lists it, and can pay for them all."""
    asked = [keys if invites(keys, policy) else None for keys in proposal.runs]
    # All are looked up before the first is read. A key that this site lacks is an error.
    if not all(records.approval_for(policy.state, parse(keys)) for keys in asked if keys):
        return None
    try:
        runs = [cleared(settings_here(keys, policy), policy) if keys else None for keys in asked]
    except UnapprovedError:
        return None
    for run in filter(None, runs):
        settings, pinned = run.examined.settings, run.approval.keys.items()
        roster = {
            k: key for k, key in (proposal.keys or {}).items() if k in (settings.data.sites or ())
        }
        if settings.secagg == "pairwise" and not roster.items() <= pinned:
            return None
    return runs if _can_pay(runs, proposal.editions or [], policy) else None


def _can_pay(runs: list[Clearance | None], editions: list[str], policy: Policy) -> bool:
    ledgers = [
        run.examined.account.ledger(str(policy.site), edition, run.approval.allowance)
        for run, edition in zip(runs, editions, strict=False)
        if run and run.examined.account and run.examined.epsilon
    ]
    try:
        cost_of(ledgers)
    except RefusalError as error:
        _log.warning("%s", error)
        return False
    return True

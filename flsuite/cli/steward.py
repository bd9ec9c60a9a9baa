"""The commands of `flsuite deploy` that a site's steward gives."""

import os
from pathlib import Path

from flclassificationdata.errors import InputError
from flsuite.deploy import site_file
from flsuite.report.wording.formatting import counted, printable, size
from flsuite.site.answering import identity_key
from flsuite.site.approval import records
from flsuite.site.approval import review as reviews
from flsuite.site.approval.policy import Policy
from flsuite.site.ledger.budget import charges, standing
from flsuite.site.ledger.database import spent_under
from flsuite.site.ledger.logbook import Logbook
from flsuite.site.received import models

_KINDS = {
    "standing": "whether it has approved, and whether its rows have changed",
    "greeting": "its name and version",
    "keys": "keys and shares for masks",
    "survey": "sums that describe the training rows",
    "training": "sums to train on",
    "analysis": "sums for the estimates",
    "scores": "scores on the held-out rows",
    "vertical": "blinded ids, encrypted sums, branches and scores",
    "receipt": "receipts",
    "error": "errors and refusals",
}


def review(bundle: Path) -> int:
    from flsuite.report.wording.review import review_text

    policy = _as_the_site(bundle)
    if not (found := _reviews(policy)):
        print(f"No study waits at {policy.site}.")
        _print_approvals(policy)
    elif len(found) > 1:
        print(f"{len(found)} studies wait at {policy.site}. The latest comes last.\n")
    if found:
        print(f"\n\n{'=' * 100}\n".join(review_text(own, policy, bundle) for own in found))
    return 0


def approve(bundle: Path, name: str, budget: float | None) -> int:
    policy = _as_the_site(bundle)
    if not (found := next((own for own in _reviews(policy) if own.id == name), None)):
        if any(own.id == name for own in records.approvals(policy.state)):
            print(f"{name} is approved already.")
            return 0
        raise InputError(
            f"no study waits at {policy.site} under the ID {name}. An ID changes with the study, "
            "and with the way in which the file is read: give `flsuite deploy review` again"
        )
    reviews.approve(found, policy, budget)
    print(f"{policy.site} has approved {name}. The server can run it once all sites have.")
    return 0


def revoke(bundle: Path, name: str) -> int:
    policy = _as_the_site(bundle)
    if given := next((own for own in records.approvals(policy.state) if own.id == name), None):
        others = [own.id for own in records.revoke(policy.state, given) if own.id != name]
        print(f"{name} is revoked: {policy.site} answers it no more. What was sent stays sent.")
        for other in others:
            print(f"So is {other}, which covered some of the same runs.")
    elif found := next((own for own in _reviews(policy) if own.id == name), None):
        records.dismiss(policy.state, found.waiting.proposal)
        print(f"{name} is turned down. It waits again if the server proposes it again.")
    else:
        _print_approvals(policy)
        raise InputError(f"no study at {policy.site} has the ID {name}")
    return 0


def log(bundle: Path) -> int:
    policy, heading = _as_the_site(bundle), None
    if not (entries := Logbook(policy.state).sent()):
        print(f"Nothing has left {policy.site}.")
    for own in entries:
        under = f"under approval {own.approval}" if own.approval else "with no approval"
        if heading != (heading := f"{own.run or 'A proposal'}, to {own.server}, {under}"):
            print(printable(heading))
        how = f" ({own.how})" if own.how else ""
        amount = f"{counted(own.messages, 'message')}, {size(own.size)}"
        print(f"  {own.first[:19].replace('T', ' ')} UTC  {_KINDS[own.kind]}{how}: {amount}")
    return 0


def promote(bundle: Path, run: str) -> int:
    policy = _as_the_site(bundle)
    print(f"Now {models.promote(policy.state, run).place(policy.state)}.")
    return 0


def budget(bundle: Path) -> int:
    policy = _as_the_site(bundle)
    for run, own in charges(policy).items():
        print(f"epsilon {own.epsilon:<6g} delta {own.delta:<6g} {run}")
    print(f"{standing(policy)}.")
    if policy.max_epsilon:
        print(f"One run may spend epsilon {policy.max_epsilon:g} and delta {policy.max_delta:g}.")
    _print_approvals(policy)
    return 0


def verdict(bundle: Path) -> int:
    from flsuite.deploy.alone import catch_up

    policy = _as_the_site(bundle)
    if not models.entries(policy.state):
        raise InputError(f"{policy.site} has received no model yet")
    catch_up(policy.state)
    print(models.entries(policy.state)[-1].read_record().text())
    return 0


def _reviews(policy: Policy) -> list[reviews.Review]:
    return [reviews.review(own, policy) for own in records.waiting(policy.state)]


def _print_approvals(policy: Policy) -> None:
    for own in reversed(records.approvals(policy.state)):
        spent = "with no noise"
        if own.budget:
            so_far = spent_under(policy.ledger(), own.id).epsilon
            spent = f"with epsilon {so_far:g} of {own.budget:g} spent"
        print(
            printable(f"{own.id}, '{own.title:.60}', was approved on {own.approved[:10]}, {spent}.")
        )


def _as_the_site(bundle: Path) -> Policy:
    """What root wrote for its owner alone, a site that runs as another user could not read."""
    policy = site_file.policy_of(bundle)
    key = policy.state / identity_key.KEY_FILE
    if os.name == "posix" and not os.geteuid() and key.exists() and (owner := key.stat()).st_uid:
        os.setgroups([])
        os.setgid(owner.st_gid)
        os.setuid(owner.st_uid)
    os.environ.setdefault("FLSUITE_CACHE", str((bundle / "state" / "cache").absolute()))
    return policy

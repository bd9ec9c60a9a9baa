"""A waiting study as its steward is shown it, and its approval."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from flclassificationdata.errors import InputError, RefusalError
from flsuite.protocol.roster import digest_of
from flsuite.resolve import parse, resolve
from flsuite.settings import Settings
from flsuite.site.answering.identity_key import public_key
from flsuite.site.approval import records
from flsuite.site.approval.clearance import has_few_new_rows, rows_read
from flsuite.site.approval.examination import Examined, as_sentence, examine
from flsuite.site.approval.listed_code import admit
from flsuite.site.approval.policy import Policy
from flsuite.site.approval.records import Approval, Waiting, terms_of
from flsuite.site.ledger.budget import charges
from flsuite.site.ledger.database import cost_of

_CONTROL = re.compile(r"\\[bfnrtu]|[\x7f-\x9f\u2028\u2029]")  # in JSON, which escapes most


@dataclass
class Review:
    waiting: Waiting
    runs: list[Examined] = field(default_factory=list)  # those that list this site
    obstacles: list[str] = field(default_factory=list)
    cost: float = 0  # the epsilon of the runs that have not been paid for
    few_new_rows: bool = False

    @property
    def id(self) -> str:
        """It changes with the study, the roster, and the way in which the file is read."""
        readings = [run.reading.model_dump_json() for run in self.runs]
        return digest_of([self.waiting.salt, self.waiting.proposal.name, readings])[:10]

    @property
    def rosters(self) -> list[dict[str, str]]:
        """The keys of each set of sites with which this one would mask."""
        keys = self.waiting.proposal.keys or {}
        masked = (run.settings for run in self.runs if run.settings.secagg == "pairwise")
        groups = dict.fromkeys(tuple(sorted(settings.data.sites or ())) for settings in masked)
        return [{site: keys[site] for site in sites if site in keys} for sites in groups]

    @property
    def keys(self) -> dict[str, str]:
        return {site: key for roster in self.rosters for site, key in roster.items()}

    @property
    def epsilon(self) -> float:
        return sum(run.epsilon or 0 for run in self.runs)

    @property
    def delta(self) -> float:
        return sum(run.settings.privacy.delta for run in self.runs if run.epsilon)


def invites(keys: Mapping[str, Any], policy: Policy) -> bool:
    return bool(keys.get("data.remote")) and policy.site in keys.get("data.sites", ())


def settings_here(keys: Mapping[str, Any], policy: Policy) -> Settings:
    """Checked as the site's own flsuite would. No path that the server names is opened."""
    admit(keys, policy.code)
    if terms_of(settings := resolve(sent := parse(keys))) != terms_of(sent):
        raise RefusalError("this site's flsuite reads the study in another way than the server's")
    return settings


def review(waiting: Waiting, policy: Policy) -> Review:
    found, proposal, ledgers = Review(waiting), waiting.proposal, []
    if _CONTROL.search(json.dumps(proposal.model_dump(), ensure_ascii=False).replace("\\\\", "")):
        found.obstacles.append("Its names hold line breaks, with which it could forge this page.")
        return found
    for place, keys in enumerate(proposal.runs):
        if not invites(keys, policy):
            continue
        try:
            found.runs.append(run := examine(settings_here(keys, policy), policy, policy.reading))
            found.obstacles += run.obstacles
            if run.account and run.epsilon:
                edition = proposal.editions[place] if proposal.editions else run.mark
                ledgers.append(run.account.ledger(str(policy.site), edition))
        except (InputError, RefusalError) as error:
            found.obstacles.append(as_sentence(error))
    try:
        found.cost = cost_of(ledgers)
    except RefusalError as error:
        # Before the other sites have told of their rows, a run like one that is paid may be it.
        paid = {_words(run) for run in charges(policy)}
        if proposal.editions or any(_words(ledger.run) not in paid for ledger in ledgers):
            found.obstacles.append(as_sentence(error))
        found.cost = found.epsilon
    found.obstacles += _key_faults(found.keys, policy) if found.rosters else ()
    found.obstacles = list(dict.fromkeys(found.obstacles))
    found.few_new_rows = any(has_few_new_rows(run, policy) for run in found.runs)
    return found


def approve(found: Review, policy: Policy, budget: float | None = None) -> Approval:
    """With a `budget`, it stands for runs on new rows and later periods until that is spent."""
    if found.obstacles:
        raise InputError(f"{found.id} cannot be approved: `flsuite deploy review` says why")
    if budget is not None and not found.epsilon:
        raise InputError("--budget is an epsilon, and this study has no noise")
    if budget is not None and not found.epsilon <= budget < float("inf"):
        raise InputError(f"--budget must be at least the study's epsilon of {found.epsilon:g}")
    standing = budget is not None
    approval = Approval(
        id=found.id,
        title=found.waiting.proposal.title,
        approved=records.now(),
        runs={terms_of(run.settings, standing=standing): run.reading for run in found.runs},
        keys=found.keys,
        budget=budget or found.epsilon,
        delta=found.delta * (budget / found.epsilon if budget else 1),
        studies=[terms_of(run.settings, standing=True) for run in found.runs],
        rows_seen=[read.digest for read in map(rows_read, found.runs) if read],
        standing=standing,
        waited=found.waiting,
    )
    records.add(policy.state, approval)
    records.dismiss(policy.state, found.waiting.proposal)
    return approval


def _words(entry: str) -> str:
    """Of a ledger's entry, all but the run's digest and the site."""
    return entry.partition("/")[0].rpartition("-")[0]


def _key_faults(keys: Mapping[str, str], policy: Policy) -> Iterator[str]:
    if keys.get(str(policy.site)) != public_key(policy.state):
        yield "The roster has another key for this site than its own. Find out who changed it."
    if len(set(keys.values())) < len(keys):
        yield "The roster has one key for two sites."
    for site, key in keys.items():
        if not _is_sound(key):
            yield f"The roster's key for {site} would not keep its masks secret."


def _is_sound(key: str) -> bool:
    try:
        X25519PrivateKey.generate().exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(key)))
    except ValueError:
        return False
    return bool(re.fullmatch("[0-9a-f]{64}", key))

"""One run beside a site's own file and ceilings. What it finds never leaves the site."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from flclassificationdata.errors import InputError, RefusalError
from flclassificationdata.own.mends import Reading
from flclassificationdata.own.site.misfits import person_misfit
from flclassificationdata.prepared.fit import fit_of
from flclassificationdata.prepared.remote import undated
from flclassificationdata.prepared.vertical import PartyTable, read_party
from flsuite.classifier import family
from flsuite.data.loading import at_server
from flsuite.privacy.plan import Plan
from flsuite.settings import Settings
from flsuite.site.approval.analysed_rows import AnalysedRows
from flsuite.site.approval.least_counts import count_obstacles, few_obstacles
from flsuite.site.approval.policy import Policy
from flsuite.site.ledger.account import Account
from flsuite.site.own_data import own_rows, with_own_vectors

WEAK_EPSILON = 10  # above it, noise no longer hides a row in a small sum


@dataclass
class Examined:
    settings: Settings
    reading: Reading  # with the file's format
    obstacles: list[str]  # each keeps the run from being approved, or answered
    notes: list[str] = field(default_factory=list)
    plan: Plan | None = None  # of a horizontal run, whether the file fits or not
    # Where the file fits: its rows, in a horizontal run or in a vertical one.
    account: Account | None = None
    party: PartyTable | None = None

    @property
    def epsilon(self) -> float | None:
        """What the site's own noise, or its share, makes sure of."""
        privacy = self.settings.privacy
        return privacy.epsilon if privacy.record_level and not privacy.repeatable else None

    @property
    def hides_rows(self) -> bool:
        return 0 < (self.epsilon or 0) <= WEAK_EPSILON

    @property
    def mark(self) -> str:
        if self.party:
            return self.party.digest
        assert self.account
        return self.account.mark


def examine(settings: Settings, policy: Policy, reading: Reading) -> Examined:
    """The settings are resolved. Without a pinned format, the `reading` finds the file's."""
    data = undated(settings.data) if settings.privacy.record_level else settings.data
    fit = fit_of(data, str(policy.site), Path(str(policy.path)), reading)
    found = Examined(settings, fit.reading, [*fit.misfits], [*fit.notes])
    if fit.reading.form and (ids := fit.reading.form.person) and (why := _needs_persons(settings)):
        found.obstacles.append(person_misfit(fit.reading, ids, why))
    try:
        if not family(settings.model.name).vertical:
            _read_rows(found, policy)
        elif not fit.misfits:
            _read_party(found, policy)
        policy.check(settings, None, found.epsilon)
    except (InputError, RefusalError) as error:
        found.obstacles.append(as_sentence(error))
    return found


def _needs_persons(settings: Settings) -> str | None:
    """Why a site cannot take an id for the person by itself: all sites must then agree on it."""
    if settings.privacy.record_level:
        return "the study's epsilon covers only a single row"
    if settings.model.has_analysis(settings):
        return "the study's standard errors take each row for another person"
    return None


def as_sentence(error: Exception) -> str:
    text = str(error).rstrip(".")
    return f"{'T' + text[1:] if text.startswith('th') else text}."


def _read_rows(found: Examined, policy: Policy) -> None:
    settings = found.settings
    known = at_server(
        settings.changed(data=with_own_vectors(settings, policy)), None, lambda _: None
    )
    found.plan = plan = Plan.of(settings, known)
    if found.obstacles:
        return
    dataset, shared = own_rows(settings, policy, found.reading)
    found.account = Account(settings, plan, dataset, shared, policy)
    if not plan.fitting:
        rows = AnalysedRows(plan, dataset, policy)
        found.obstacles += list(rows.faults()) or ([] if found.hides_rows else rows.obstacles())
    elif not found.hides_rows:
        found.obstacles += count_obstacles(settings, dataset, policy)


def _read_party(found: Examined, policy: Policy) -> None:
    data, least = found.settings.data, policy.least_count
    number = (data.sites or []).index(str(policy.site))
    found.party = party = read_party(data, number, Path(str(policy.path)), reading=found.reading)
    counts = zip(party.classes, np.bincount(party.labels), strict=False)
    few = [f"the class '{name}' has {count}" for name, count in counts if 0 < count < least]
    found.obstacles += few_obstacles(few, least)

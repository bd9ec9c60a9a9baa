"""Studies that a site paid for before ledgers had format 4. None of them is charged again.

Their files resolved to other settings then: exact scores, and no masks or quorum unasked. The noise
of training was the same, so the stored answers still serve, and the run's epsilon covers one noisy
scoring of the rows that it held out.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from flclassificationdata.prepared.dataset import Dataset
from flsuite.learning.column_survey import ColumnSurvey
from flsuite.privacy.plan import Plan
from flsuite.protocol.roster import digest_of
from flsuite.settings import Settings
from flsuite.site.approval.policy import Policy
from flsuite.site.ledger.database import earlier_runs
from flsuite.store.absent import ABSENT
from flsuite.store.identity import run_digest, run_name


@dataclass(frozen=True)
class Paid:
    settings: Settings | None  # under which it is entered, if its answers still serve


def paid_earlier(plan: Plan, dataset: Dataset, shared: str, policy: Policy) -> Paid | None:
    settings, entries = plan.settings, earlier_runs(policy.ledger())
    hashed = {entry.digest: entry for entry in entries if entry.hashed}
    for then in _as_resolved_then(settings) if hashed else ():
        if entry := hashed.get(run_digest(then, f"{dataset.digest} {shared}", read_files=False)):
            # Scores that have all of a site's noise cannot go into a sum of shares, and rows at
            # several sites have no budget left for any.
            scored = then.privacy.shared and entry.last_round == max(plan.steps)
            # The survey of ranges had no bin for gaps then.
            surveyed = isinstance(plan.steps[min(plan.steps)].without_noise(), ColumnSurvey)
            return Paid(None if scored or surveyed or then.privacy.sites_per_row > 1 else then)
    # Under the stratified split, rows that are scored now were trained on.
    words = run_name(settings, "", read_files=False).rpartition("-")[0]
    on_these_rows = (entry for entry in entries if entry.rows == dataset.rows_digest)
    if any(own.run.startswith(f"{words}-") and not own.hashed for own in on_these_rows):
        return Paid(None)
    return None


def study_in_earlier_sums(settings: Settings, study: str) -> str:
    """What a record of sums of format 1 called the `study`."""
    given = settings.model_dump(mode="json", exclude={"superlink", "metric"}, exclude_defaults=True)
    model = given["model"].items()  # a default of then counts as one, whatever it is today
    given["model"] = {key: value for key, value in model if value != ABSENT.get(f"model.{key}")}
    return digest_of([given | ({} if settings.data.name else {"defaults": "0.2"}), study])


def _as_resolved_then(settings: Settings) -> Iterator[Settings]:
    unasked = settings.secagg == "pairwise" and not settings.privacy.shared
    masks = [settings.secagg, False] if unasked else [settings.secagg]
    for scores, secagg, quorum in product(("noisy", "exact"), masks, (settings.quorum, None)):
        yield settings.changed("privacy", scores=scores).changed(secagg=secagg, quorum=quorum)

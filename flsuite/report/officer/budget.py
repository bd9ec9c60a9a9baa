"""The budget that a study has spent on the same rows, by basic composition."""

from dataclasses import dataclass
from math import fsum

from flsuite.report.statistics.arms import grouped
from flsuite.report.wording import formatting
from flsuite.store.records import RunRecord
from flsuite.store.results import LabelledRun, Results


@dataclass(frozen=True)
class Spent:
    runs: int  # with a bound
    failed: int  # of those
    epsilon: float
    delta: float
    unbounded: int  # runs with no noise, or with noise that gives no bound
    mixed: bool  # whether the bounds are for different units


def of(results: Results) -> dict[str, Spent]:
    """By run: the sum over all the study's runs on its data. A run in two arms counts once."""
    entries = {entry.record.run: entry for entry in results.scored}.values()
    digests = {_source(e.record): e.record.data.digest for e in entries if e.record.data}

    def rows(entry: LabelledRun) -> str:
        """Real sites may hold the same rows whatever a run asks of them."""
        source = _source(entry.record)
        return "" if entry.record.settings["data"].get("remote") else digests.get(source, source)

    sums = [(group, _sum(group)) for group in grouped(entries, rows).values()]
    return {entry.record.run: spent for group, spent in sums for entry in group}


def _source(record: RunRecord) -> str:
    """A run that failed early has no digest, but names its data."""
    data = record.settings["data"]
    return formatting.setting([data.get(key) for key in ("name", "path", "files", "parties")])


def _cost(record: RunRecord) -> tuple[float, float] | None:
    """A run whose process died has no guarantee, and is taken to have spent all that it might."""
    if given := record.privacy:
        if given.epsilon_run is not None:  # the starting model's is not spent again
            return given.epsilon_run, given.delta_run or 0
        return None if given.epsilon is None else (given.epsilon, given.delta or 0)
    asked = record.settings.get("privacy", {})
    if asked.get("mechanism") in ("record", "client") and not asked.get("repeatable"):
        return asked["epsilon"], asked["delta"]
    return None


def _sum(entries: list[LabelledRun]) -> Spent:
    """Sites that train alone on one split have different rows, so a row pays only for its own."""

    def split(entry: LabelledRun) -> str:
        label, settings = entry.label, entry.record.settings
        alone = [label.arm, label.sweep, settings["seed"]]
        return formatting.setting(alone) if settings["mode"] == "local" else label.run

    bounded = [entry for entry in entries if _cost(entry.record)]
    costs = []
    for group in grouped(bounded, split).values():
        homes = group[0].record.settings["privacy"].get("sites_per_row", 1)
        costs += sorted(filter(None, (_cost(entry.record) for entry in group)))[-homes:]
    return Spent(
        runs=len(bounded),
        failed=sum(entry.record.status == "failed" for entry in bounded),
        epsilon=round(fsum(epsilon for epsilon, _ in costs), 12),
        delta=fsum(delta for _, delta in costs),
        unbounded=len(entries) - len(bounded),
        mixed=len({entry.record.privacy.unit for entry in bounded if entry.record.privacy}) > 1,
    )

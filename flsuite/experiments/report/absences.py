"""Which sites were left out of which rounds, and why."""

import itertools
from collections.abc import Sequence

from flsuite.experiments.report import text
from flsuite.experiments.report.arms import Arm, grouped
from flsuite.records import Absence, RunRecord


def by_site(run: RunRecord) -> str:
    """One line for a run: `north: rounds 2 and 7; east: the final scoring`."""
    sites = grouped(run.absences, lambda absence: absence.site)
    return "; ".join(f"{site}: {_missed(run, absences)}" for site, absences in sites.items())


def listing(arms: Sequence[Arm]) -> list[list[str]]:
    """The run, the site, what it missed and why, once for each reason."""
    return [
        [f"{arm.title}, seed {run.settings['seed']}", site, _missed(run, absences), reason]
        for arm in arms
        for run in arm.records
        for (site, reason), absences in grouped(run.absences, lambda a: (a.site, a.reason)).items()
    ]


def warnings(arms: Sequence[Arm]) -> list[str]:
    """What the absences mean for the scores."""
    notes = []
    for final, missed, effect in (
        (False, "training rounds", ""),
        (True, "the final scoring", ", so the score covers fewer rows"),
    ):
        found = [
            (f"“{arm.title}”", text.printable(absence.site))
            for arm in arms
            for run in arm.runs
            for absence in run.absences
            if (absence.round > run.settings["rounds"]) == final
        ]
        if found:
            titles, sites = (text.listed(dict.fromkeys(c), 4) for c in zip(*found, strict=True))
            notes.append(f"In {titles}, {sites} missed {missed}{effect}.")
    return notes


def _missed(run: RunRecord, absences: list[Absence]) -> str:
    numbers = sorted({absence.round for absence in absences})
    rounds = [number for number in numbers if number <= run.settings["rounds"]]
    parts = []
    for _, stretch in itertools.groupby(enumerate(rounds), lambda pair: pair[1] - pair[0]):
        first, *rest = (number for _, number in stretch)
        parts.append(f"{first}–{rest[-1]}" if rest else str(first))
    if parts:
        parts[0] = f"round{'s' * (len(rounds) > 1)} {parts[0]}"
    parts += ["the final scoring"] * (rounds != numbers)
    return text.listed(parts, most=len(parts))

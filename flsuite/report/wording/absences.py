"""Which sites were left out of which rounds, and why."""

import itertools
from collections.abc import Sequence

from flsuite.protocol.messages import StepName
from flsuite.report.statistics.arms import Arm, grouped
from flsuite.report.wording import formatting
from flsuite.store.records import ALL_CLIENTS, Absence, RunRecord

_MOST = 4  # lines for one arm and reason, or stretches of rounds in a line; more are only counted
# By `_kind`: what a site missed, and what follows for the reader.
_EFFECTS = {
    "round": "training rounds",
    "final scoring": "the final scoring, so the score covers fewer rows",
    "final model": "the final model. The same study with another --out hands it out again",
}


def by_site(run: RunRecord) -> str:
    """One line for a run: `north: rounds 2 and 7; east: the final scoring`."""
    if run.absences and run.settings.get("cohort"):
        return f"{formatting.counted(sum(a.count for a in run.absences), 'answer')} in all"
    sites = grouped(run.absences, lambda absence: absence.site)
    return "; ".join(f"{site}: {_missed(absences)}" for site, absences in sites.items())


def listing(arms: Sequence[Arm]) -> list[list[str]]:
    """The runs, the sites, what they missed and why. A frequent reason gets one line per arm."""
    lines = []
    for arm in arms:
        found = [(run.settings["seed"], absence) for run in arm.records for absence in run.absences]
        for reason, pairs in grouped(found, lambda pair: pair[1].reason).items():
            places = grouped(pairs, lambda pair: (pair[0], pair[1].site))
            if pairs[0][1].site == ALL_CLIENTS:
                missed = _counted([absence for _, absence in pairs])
                lines.append([arm.title, "clients", f"{missed} in all", reason])
            elif len(places) <= _MOST:
                lines += [
                    [f"{arm.title}, seed {seed}", site, _missed([a for _, a in own]), reason]
                    for (seed, site), own in places.items()
                ]
            else:
                seeds, sites = map(set, zip(*places, strict=True))
                runs = f"{arm.title}, {formatting.counted(len(seeds), 'seed')}"
                missed = _counted([absence for _, absence in pairs])
                lines.append([runs, _sites(sorted(sites)), f"{missed} in all", reason])
    return lines


def aggregated(arm: Arm) -> tuple[int, int]:
    """Over all its runs, the rounds that aggregated and those that were held."""
    return sum(len(run.rounds) for run in arm.runs), sum(map(_rounds_held, arm.runs))


def skipped(run: RunRecord) -> int:
    return _rounds_held(run) - len(run.rounds)


def share(arm: Arm) -> float:
    """Of the answers that the rounds asked of the training sites, the fraction left out.

    A cohort whose size is not recorded is taken to be as large as the study asks.
    """
    if arm.settings.get("cohort"):
        drawn = [entry.drawn for run in arm.runs for entry in run.rounds if entry.drawn is not None]
        asked = sum(drawn) + (aggregated(arm)[1] - len(drawn)) * int(arm.settings["cohort"])
        return sum(a.count for run in arm.runs for a in run.absences if _in_training(a)) / asked
    trainers = {site.name for site in arm.data.sites if site.trains}
    missed = sum(_in_training(a) and a.site in trainers for run in arm.runs for a in run.absences)
    return missed / (len(trainers) * aggregated(arm)[1])


def warnings(arms: Sequence[Arm]) -> list[str]:
    """What the absences mean for the scores."""
    notes = []
    for kind, missed in _EFFECTS.items():
        found = [
            (f"“{arm.title}”", formatting.printable(absence.site))
            for arm in arms
            for run in arm.runs
            for absence in run.absences
            if (_kind(absence) if absence.final else "round") == kind
        ]
        if found:
            titles, sites = (list(dict.fromkeys(column)) for column in zip(*found, strict=True))
            notes.append(f"In {formatting.listed(titles, _MOST)}, {_sites(sites)} missed {missed}.")
    counts = {f"“{arm.title}”": aggregated(arm) for arm in arms}
    if short := [
        f"{who} {held - n:,} of {held:,}" for who, (n, held) in counts.items() if n < held
    ]:
        said = f"Rounds skipped for lack of a quorum: {formatting.listed(short, _MOST)}."
        if any(arm.epsilon and any(map(skipped, arm.runs)) for arm in arms):
            said += " A private run has spent their budget all the same."
        notes.append(said)
    return notes


def _kind(absence: Absence) -> str:
    if absence.final:
        return "final model" if absence.step == StepName.HAND_OUT else "final scoring"
    return "round" if absence.round > 0 else "survey"


def _in_training(absence: Absence) -> bool:
    return absence.round >= 1 and not absence.final


def _rounds_held(run: RunRecord) -> int:
    """The classifier sets this, and not always by `rounds`. A skipped round leaves absences."""
    return max([run.rounds[-1].round, *(a.round for a in run.absences if not a.final)])


def _sites(names: list[str]) -> str:
    if ALL_CLIENTS in names:
        return "some clients"
    return (
        formatting.listed(names) if len(names) <= _MOST else formatting.counted(len(names), "site")
    )


def _counted(absences: list[Absence]) -> str:
    return formatting.listed(
        formatting.counted(sum(absence.count for absence in found), kind)
        for kind, found in grouped(absences, _kind).items()
    )


def _missed(absences: list[Absence]) -> str:
    rounds = sorted({absence.round for absence in absences if _in_training(absence)})
    parts = []
    for _, stretch in itertools.groupby(enumerate(rounds), lambda pair: pair[1] - pair[0]):
        first, *rest = (number for _, number in stretch)
        parts.append(f"{first}–{rest[-1]}" if rest else str(first))
    if len(parts) > _MOST:
        parts = [formatting.counted(len(rounds), "round")]
    elif parts:
        parts[0] = f"{'rounds' if len(rounds) > 1 else 'round'} {parts[0]}"
    if any(absence.round < 1 for absence in absences):
        parts.insert(0, "a survey")
    parts += dict.fromkeys(f"the {_kind(absence)}" for absence in absences if absence.final)
    return formatting.listed(parts)

"""The runs' warnings, each said once."""

from collections.abc import Sequence
from itertools import chain

from flsuite.outcomes.quality import FEWEST_ROWS, Fault, beats_guessing, too_few
from flsuite.report.statistics.arms import Arm, grouped
from flsuite.report.wording import formatting
from flsuite.store.records import RunRecord, SiteRound


def faults_of(arm: Arm) -> list[str]:
    """Each kind of fault with its share of the runs. It is found anew, as old records name none."""
    affected = _affected(arm)
    runs = sum(len(arm.runs_by_site[site]) for site in affected)
    found = (fault for own in affected.values() for fault in own)
    lines = []
    for kind, alike in grouped(found, lambda fault: fault.kind).items():
        classes = sorted({label for fault in alike for label in fault.classes})
        share = f"in {len(alike):,} of {formatting.counted(runs, 'run')}"
        share += ", by noisy counts" if arm.noisy else ""
        lines.append(formatting.printable(f"{share}, {Fault(kind, tuple(classes))}"))
    if not lines and _tells_only_sites_apart(arm):
        return ["within a site, the model is no better than guessing"]
    return lines


def _tells_only_sites_apart(arm: Arm) -> bool:
    """Where base rates differ, site intercepts alone give a fair AUC on all sites' rows."""
    if not (arm.runs and arm.settings.get("model.site_intercepts") and arm.positive):
        return False
    by_site = ([own for own in arm.scores_at(site) if own.auc is not None] for site in arm.sites)
    scored = [some for some in by_site if not too_few(some, "auc")]
    overlap = (arm.design.overlap or 1) / max(len(scored), 1)
    return bool(scored) and not beats_guessing([*chain(*scored)], overlap)


def model_warnings(arms: Sequence[Arm]) -> list[str]:
    """A line for each arm that has faults. Arms with the same ones share it."""
    said = [(_called(arm), "; ".join(found)) for arm in arms if (found := faults_of(arm))]
    fits = ((arm, run.fit) for arm in arms for run in arm.runs if run.fit)
    said += [(f"“{arm.title}”", line) for arm, fit in fits for line in fit.warnings]
    return [
        formatting.printable(f"{formatting.listed(dict(pairs))}: {line}.")
        for line, pairs in grouped(said, lambda pair: pair[1]).items()
    ]


def _called(arm: Arm) -> str:
    if arm.mode != "local" or arm.vertical:
        return f"“{arm.title}”"
    sites = formatting.printable(formatting.listed(filter(None, _affected(arm)), 4))
    return f"“{arm.title}”, trained at {sites} alone and scored on the site's own rows"


def _affected(arm: Arm) -> dict[str | None, list[Fault]]:
    """Only the sites that have faults, lest sound ones dilute a local arm's share."""
    return {site: own for site, runs in arm.runs_by_site.items() if (own := _faults(arm, runs))}


def _faults(arm: Arm, runs: Sequence[RunRecord]) -> list[Fault]:
    """Of one model under several seeds. One draw of the held-out rows may hide what it knows."""
    found = [fault for run in runs for fault in faults_in(run)]
    site = None if arm.vertical else runs[0].settings["site"]
    judged = arm.scores_at(site) if site else [run.scores for run in runs if run.scores]
    seldom = 2 * sum(fault.is_guessing for fault in found) < len(runs)
    if seldom or beats_guessing(judged, arm.design.overlap or 1):
        return [fault for fault in found if not fault.is_guessing]
    return found


def faults_in(run: RunRecord) -> list[Fault]:
    """A local model is judged on its own site's rows, which may hold few of a class or none."""
    if not (run.scores and run.data):
        return []
    if (site := run.settings["site"]) is None or run.data.parties:
        return run.data.outcome.faults(run.scores)
    own = run.rounds[-1].sites.get(site, SiteRound()).scores
    if own is None or own.rows < FEWEST_ROWS or sum(map(any, own.confusion)) == 1:
        return []
    return [fault for fault in run.data.outcome.faults(own) if fault.is_guessing]


def data_warnings(arms: Sequence[Arm]) -> list[str]:
    found = (run.data.warnings for arm in arms for run in arm.records if run.data)
    lines = (f"{formatting.printable(line).rstrip('.')}." for some in found for line in some)
    return list(dict.fromkeys(lines))


def other_warnings(arm: Arm) -> list[str]:
    """The runs' own findings. Skipped rounds are told with the absences."""
    found = (str(own) for run in arm.records for own in run.findings if own.kind != "skipped")
    return [
        f"“{arm.title}”: {formatting.printable(own).rstrip('.')}." for own in dict.fromkeys(found)
    ]

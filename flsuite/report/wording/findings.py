"""What is wrong with a study's data, models or runs, in plain words."""

from flsuite.report.statistics.arms import Arm, grouped
from flsuite.report.wording import absences, epsilon_text, faults, formatting, tuning, unseen
from flsuite.store.records import RunRecord
from flsuite.store.results import Results


def caveats(results: Results, arms: list[Arm], models: list[Arm] | None = None) -> list[str]:
    """What is wrong with the data or a joint model, and what the figures do not cover.

    Of the faulty arms that are not among the `models`, only the names are said.
    """
    failed = sum(entry.record.status == "failed" for entry in results.entries)
    planned = formatting.counted(len(results.entries) + results.pending, "run")
    notes = epsilon_text.alarms(arms) + faults.data_warnings(arms)
    joint = [arm for arm in arms if arm.mode != "local"]
    others = [] if models is None else [arm for arm in joint if arm not in models]
    notes += faults.model_warnings(joint if models is None else models)
    if named := [f"“{arm.title}”" for arm in others if faults.model_warnings([arm])]:
        notes.append(f"The report has warnings about {formatting.listed(named, 3)}.")
    if chosen := dict.fromkeys(f"“{formatting.printable(a.name)}”" for a in arms if a.validation):
        whose = (
            "All scores"
            if all(a.validation for a in arms)
            else f"The scores of {formatting.listed(chosen)}"
        )
        notes.append(f"{whose} are on validation rows: they serve to choose, not to report.")
    notes += tuning.warnings(arms) + tuning.failures(arms)
    if failed:
        notes.append(f"{failed:,} of {planned} failed. No figure here includes a failed run.")
    for fit in (entry for entry in results.final_fits if entry.record.status == "failed"):
        notes.append(
            formatting.printable(f"The final fit of “{fit.label.arm}” failed: {fit.record.error}")
        )
    notes += unseen.failures(results)
    if results.pending:
        notes.append(f"{results.pending:,} of {planned} did not finish. Run the study again.")
    if unscored := [f"“{arm.title}”" for arm in arms if not arm.runs]:
        notes.append(f"There is no score for {formatting.listed(unscored)}.")
    for arm in arms:
        notes += faults.other_warnings(arm)
        if left_out := sorted({run.settings["seed"] for run in arm.complete} - arm.seeds.keys()):
            noun = "seeds" if len(left_out) > 1 else "seed"
            seeds = f"{noun} {formatting.listed(map(str, left_out))}"
            notes.append(f"“{arm.title}” leaves out {seeds}, which not every site completed.")
        if unscored_seeds := len(arm.seeds) - len(arm.headlines):
            notes.append(
                f"The {arm.metric.name} of “{arm.title}” leaves out "
                f"{formatting.counted(unscored_seeds, 'seed')} whose held-out rows have "
                f"{arm.words.undefined}."
            )
        if arm.mode == "local" and arm.runs:
            listed = None if arm.vertical else arm.settings.get("data.sites")
            sites = len(listed or arm.data.sites)
            if (trained := len(arm.runs_by_site)) < sites:
                notes.append(f"“{arm.title}” covers only {trained} of {sites} sites.")
    notes += absences.warnings(arms)
    if results.superseded:
        older = formatting.counted(results.superseded, "stored run")
        notes.append(f"Left out: {older} of other settings, data or code (superseded).")
    return notes


def failures(arms: list[Arm]) -> list[tuple[str, str]]:
    """Which runs failed and why, once for each arm and error."""
    return [
        (
            f"{arm.title}: {formatting.listed(map(_place, runs), most=4)}",
            formatting.uncoloured(error),
        )
        for arm in arms
        for error, runs in grouped(
            (run for run in arm.records if run.status == "failed"), lambda run: str(run.error)
        ).items()
    ]


def _place(run: RunRecord) -> str:
    site = run.settings["site"]
    return f"seed {run.settings['seed']}" + ("" if site is None else f" at {site}")

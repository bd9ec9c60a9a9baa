"""What the figures say, in plain words."""

from dataclasses import dataclass

from flsuite.experiments.report import text
from flsuite.experiments.report.arms import Arm, grouped
from flsuite.experiments.report.estimates import Estimate
from flsuite.experiments.store import Results
from flsuite.records import RunRecord

# Baselines differ in these by their nature, so naming them would say nothing.
_EXPECTED = ("mode", "engine", "strategy")
_TIE = 0.00005  # a difference that prints as 0.00 points


@dataclass(frozen=True)
class Finding:
    """One federated arm against its baselines."""

    score: str
    cost: str


def findings(arms: list[Arm]) -> list[Finding]:
    """A finding for each federated arm that has a comparable local or central arm."""
    found = []
    for arm in arms:
        local, central = (baseline(arm, mode, arms) for mode in ("local", "central"))
        if arm.mode == "federated" and (local or central):
            subject = _called(arm, "Federated training")
            sentences = [f"{subject} reaches an F1 of {text.percent(_mean_f1(arm))}%."]
            sentences += [_against(arm, other) for other in (local, central) if other]
            if local and local.seeds.keys() == arm.seeds.keys():
                sentences += _better_alone(arm, local)
            found.append(Finding(" ".join(sentences), _cost(arm, central)))
    return found


def baseline(arm: Arm, mode: str, arms: list[Arm]) -> Arm | None:
    """The most alike arm of that mode with the same data, the same model and a seed in common."""
    alike = [
        other
        for other in arms
        if other.mode == mode
        and other.seeds.keys() & arm.seeds.keys()
        and other.data.digest == arm.data.digest
        and not any(key.startswith(("data.", "model.")) for key in _differing(arm, other))
    ]
    return min(alike, key=lambda other: len(_differing(arm, other)), default=None)


def difference(arm: Arm, other: Arm) -> Estimate:
    """F1 of `arm` less that of `other`, paired by seed, since a seed also fixes the split."""
    ours, theirs = arm.scores(), other.scores()
    return Estimate.of([ours[seed] - theirs[seed] for seed in ours if seed in theirs])


def caveats(results: Results, arms: list[Arm]) -> list[str]:
    """Every way in which the figures cover less than the study asks for."""
    failed = sum(entry.record.status == "failed" for entry in results.entries)
    planned = text.counted(len(results.entries) + results.pending, "run")
    notes = []
    if failed:
        notes.append(f"{failed:,} of {planned} failed. No figure here includes a failed run.")
    if results.pending:
        notes.append(f"{results.pending:,} of {planned} did not finish. Run the study again.")
    if unscored := [f"“{arm.title}”" for arm in arms if not arm.runs]:
        notes.append(f"There is no score for {text.listed(unscored)}.")
    for arm in arms:
        if left_out := sorted({run.settings["seed"] for run in arm.complete} - arm.seeds.keys()):
            seeds = f"seed{'s' * (len(left_out) > 1)} {text.listed(map(str, left_out))}"
            notes.append(f"“{arm.title}” leaves out {seeds}, which not every site completed.")
        if arm.mode == "local" and arm.runs:
            sites = len(arm.settings.get("data.sites") or arm.data.sites)
            if (trained := len(arm.runs_by_site)) < sites:
                notes.append(f"“{arm.title}” covers only {trained} of {sites} sites.")
    if results.superseded:
        older = text.counted(results.superseded, "stored run")
        notes.append(f"Left out: {older} of other settings, data or code (superseded).")
    return notes


def failures(arms: list[Arm]) -> list[tuple[str, str]]:
    """Which runs failed and why, once for each arm and error."""
    return [
        (f"{arm.title}: {text.listed(map(_place, runs), most=4)}", error)
        for arm in arms
        for error, runs in grouped(
            (run for run in arm.records if run.status == "failed"), lambda run: str(run.error)
        ).items()
    ]


def _place(run: RunRecord) -> str:
    site = run.settings["site"]
    return f"seed {run.settings['seed']}" + ("" if site is None else f" at {site}")


def _mean_f1(arm: Arm) -> float:
    return Estimate.of(arm.scores().values()).mean


def _differing(arm: Arm, other: Arm) -> list[str]:
    keys = arm.settings | other.settings
    return [k for k in keys if k not in _EXPECTED and arm.settings.get(k) != other.settings.get(k)]


def _called(arm: Arm, kind: str) -> str:
    return kind if arm.title == arm.mode else f"{kind} (“{arm.title}”)"


def _against(arm: Arm, other: Arm) -> str:
    gap = difference(arm, other)
    kind = "the average site training alone" if other.mode == "local" else "central training"
    whom = _called(other, kind)
    if abs(gap.mean) < _TIE and (gap.margin or 0) < _TIE:
        sentence = f"It matches {whom}"
    else:
        points = text.interval(Estimate(abs(gap.mean), gap.margin))
        sentence = f"It is {points} points {'above' if gap.mean >= 0 else 'below'} {whom}"
        if gap.margin is None:
            sentence += ", though one seed cannot tell that from noise"
        elif abs(gap.mean) <= gap.margin:
            sentence += ", which is within seed noise"
    if arm.seeds.keys() != other.seeds.keys():
        sentence += (
            f", on the {text.counted(len(arm.seeds.keys() & other.seeds), 'seed')} in common"
        )
    if differing := _differing(arm, other):
        sentence += f"; the two also differ in {text.listed(differing, most=3)}"
    return f"{sentence}."


def _better_alone(arm: Arm, local: Arm) -> list[str]:
    """The mean over sites can hide that some sites do better without the others."""
    federated, alone = _mean_f1(arm), local.alone()
    better = [text.printable(site) for site, f1 in alone.items() if f1 > federated + _TIE]
    return [f"Training alone scores higher for {text.listed(better, 4)}."] if better else []


def _cost(arm: Arm, central: Arm | None) -> str:
    sentence = f"Training takes {text.seconds(arm.total('train_cpu_s'))} of CPU over all sites"
    if central:
        sentence += f", against {text.seconds(central.total('train_cpu_s'))} centrally"
    sent, received = arm.total("bytes_sent"), arm.total("bytes_received")
    if sent is not None and received is not None:
        sentence += f"; a site sends {text.size(sent)} and receives {text.size(received)} a round"
    return f"{sentence}."

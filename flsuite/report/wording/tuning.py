"""The values that `tune` chose, and whether the arms had an equal chance."""

from collections.abc import Iterable, Iterator, Sequence

from flsuite.report.statistics.arms import Arm, grouped
from flsuite.report.statistics.choices import choices, chosen_values, edges, trial_count
from flsuite.report.wording import formatting

NOT_TUNED = "not tuned"
_FAR_FEWER = 4  # times the trials
_MOST_NAMED = 4


def chosen(arm: Arm) -> list[str]:
    """A line for each key. Where the seeds chose differently, each value has its count."""
    lines, whole = [], len(choices(arm))
    for key, counts in chosen_values(arm).items():
        values = (value + f" (×{n})" * (n < whole) for value, n in counts.most_common())
        lines.append(formatting.printable(f"{arm.labels.key(key)} = {', '.join(values)}"))
    return lines or [NOT_TUNED]


def method(arms: Sequence[Arm]) -> str:
    """How the values were chosen."""
    said = "Values were chosen on validation rows, cut from the training rows"
    if any(choices(arm)[1:] for arm in arms):
        said += ", for each seed apart, since each has its own test rows"
    counted = any(len(own) > 1 for arm in arms for own in chosen_values(arm).values())
    return f"{said}." + " × counts the seeds that chose a value." * counted


def warnings(arms: Sequence[Arm]) -> list[str]:
    said = [line for some in _by_task(arms) for line in _unequal(some)]
    at_edge = ((arm, edge) for arm in arms for edge in edges(arm))
    for (key, end), pairs in grouped(at_edge, lambda pair: pair[1]).items():
        whose = (f"“{arm.title}” ({arm.labels.text(key, edges(arm)[edge])})" for arm, edge in pairs)
        said.append(
            f"The best {key} is the {end} that was tried in {_named(whose)}. "
            f"Add a {end.removesuffix('st')}r value, which may do better."
        )
    return list(map(formatting.printable, said))


def failures(arms: Sequence[Arm]) -> list[str]:
    lost = {arm: sum(trial.score is None for trial in arm.trials) for arm in arms}
    whose = [f"{n:,} of {len(arm.trials):,} in “{arm.title}”" for arm, n in lost.items() if n]
    said = f"Trials that failed, and so lost: {_named(whose)}."
    return [f"{said} `tuning.csv` says why."] if whose else []


def doubts(arms: Sequence[Arm]) -> Iterator[str]:
    """The `warnings`, in a few words."""
    if any(line for some in _by_task(arms) for line in _unequal(some)):
        yield "the arms were not tuned alike"
    if any(map(edges, arms)):
        yield "a best value lies at the edge of its grid"


def _by_task(arms: Sequence[Arm]) -> list[list[Arm]]:
    scored = (arm for arm in arms if arm.runs)
    return list(grouped(scored, lambda arm: (arm.data.digest, arm.target)).values())


def _unequal(arms: list[Arm]) -> Iterator[str]:
    counts = {arm: trial_count(arm) for arm in arms}
    most = max(arms, key=counts.__getitem__)
    if not counts[most]:
        return
    had = f"“{most.title}” had {formatting.counted(counts[most], 'trial')}"
    if untuned := [f"“{arm.title}”" for arm, count in counts.items() if not count]:
        verb = "were" if untuned[1:] else "was"
        yield f"{had}, and {_named(untuned)} {verb} not tuned, which favours the tuned arms."
    lacking = (arm for arm in arms if counts[arm] and arm.untuned)
    for keys, some in grouped(lacking, lambda arm: formatting.listed(arm.untuned)).items():
        whom = _named(f"“{arm.title}”" for arm in some)
        yield f"Other arms are tuned over {keys}, but not {whom}. That favours the others."
    fewer = (arm for arm in arms if 0 < _FAR_FEWER * counts[arm] <= counts[most])
    if few := [f"“{arm.title}” {counts[arm]:,}" for arm in fewer]:
        yield f"{had}, but {_named(few)}. More trials favour an arm."


def _named(items: Iterable[str]) -> str:
    return formatting.listed(items, _MOST_NAMED)

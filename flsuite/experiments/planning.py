"""The runs that a study asks for, and warnings of what it does not mean."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from flclassificationdata.names import listed
from flsuite.experiments.study import StudyRun, expand, read_study
from flsuite.experiments.tuning import check_tuning
from flsuite.resolve import unused_keys


def plan_study(
    study: Path | Mapping[str, Any],
    overrides: Mapping[str, Any],
    note: Callable[[str], None],
    *,
    quick: bool = False,
) -> list[StudyRun]:
    if isinstance(study, Path):
        plan = read_study(study, overrides, quick=quick)
    else:
        plan = expand(study, overrides, Path(), quick)
    check_tuning(plan)
    for warning in [*idle_key_warnings(plan), *_unequal_steps(plan)]:
        note(warning)
    return plan


def idle_key_warnings(plan: Iterable[StudyRun]) -> list[str]:
    """One for each key that no run of an arm uses, or whose sweep changes nothing in some."""
    idle: defaultdict[tuple[str, str, bool], dict[str, None]] = defaultdict(dict)
    used: set[tuple[str, str]] = set()
    for run in {(run.arm, repr(run.sweep)): run for run in plan}.values():  # one of its seeds
        unused = {} if run.app else unused_keys(run.settings)
        used |= {(run.arm, key) for key in run.given - unused.keys()}
        for key in sorted(run.given & unused.keys()):
            idle[key, unused[key], key in run.sweep and key not in run.tune][run.arm] = None
    warnings = []
    for (key, reason, swept), arms in idle.items():
        if names := [repr(arm) for arm in arms if swept or (arm, key) not in used]:
            where = f"{'arm' if len(names) == 1 else 'arms'} {listed(names)}"
            sweep = ", so its sweep repeats the same run" if swept else ""
            warnings.append(f"Warning: {key} has no effect on {where}{sweep}: {reason}.")
    return warnings


def _unequal_steps(plan: Iterable[StudyRun]) -> Iterator[str]:
    """Under an epsilon FedAvg takes summed steps by default, which other strategies cannot."""
    strategies: defaultdict[bool, set[str]] = defaultdict(set)
    for run in plan:
        settings = run.settings
        if not run.app and settings.mode == "federated" and settings.privacy.record_level:
            chosen = settings.privacy.summed and "privacy.updates" in run.given
            if settings.model.takes_gradient_steps(settings) and not chosen:
                strategies[settings.privacy.summed].add(str(settings.strategy))
    if strategies[True] and strategies[False] - strategies[True]:
        yield (
            f"Warning: {listed(sorted(strategies[True]))} takes summed steps of DP-SGD, and the "
            "other strategies take local ones, so more than the strategy differs. For a fair "
            'comparison set privacy.updates = "local".'
        )

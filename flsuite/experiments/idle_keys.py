"""Warnings of keys that a study sets in vain."""

from collections import defaultdict
from collections.abc import Iterable

from flclassificationdata.names import listed
from flsuite.experiments.study import StudyRun
from flsuite.resolve import unused_keys


def idle_key_warnings(plan: Iterable[StudyRun]) -> list[str]:
    """One for each key that no run of an arm uses, or whose sweep changes nothing in some."""
    idle: defaultdict[tuple[str, str, bool], dict[str, None]] = defaultdict(dict)
    used: set[tuple[str, str]] = set()
    for run in {(run.arm, repr(run.sweep)): run for run in plan}.values():  # one of its seeds
        unused = unused_keys(run.settings)
        used |= {(run.arm, key) for key in run.given - unused.keys()}
        for key in sorted(run.given & unused.keys()):
            idle[key, unused[key], key in run.sweep][run.arm] = None
    warnings = []
    for (key, reason, swept), arms in idle.items():
        if names := [repr(arm) for arm in arms if swept or (arm, key) not in used]:
            where = f"{'arm' if len(names) == 1 else 'arms'} {listed(names)}"
            sweep = ", so its sweep repeats the same run" if swept else ""
            warnings.append(f"Warning: {key} has no effect on {where}{sweep}: {reason}.")
    return warnings

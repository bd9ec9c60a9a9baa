"""Which arms may be set against each other, and how they differ."""

from collections.abc import Iterable

from flsuite.experiments.report import text
from flsuite.experiments.report.arms import EPSILON, Arm, grouped
from flsuite.experiments.report.estimates import Estimate

PRIVACY, SECAGG = "privacy", "secure aggregation"
DROPOUT = "faults.dropout"
# Each mode may be tuned by itself and still be the same model. A finding names the difference.
_TUNING = {"model.learning_rate", "model.schedule", "model.batch_size", "model.epochs"}
_TUNING |= {"model.encrypt", "model.key_bits"}  # they change no tree
_SUBJECT = ("data.", "model.")


def baseline(arm: Arm, mode: str, arms: Iterable[Arm]) -> Arm | None:
    """The most alike arm of that mode with the same data, the same model and a seed in common.

    One with the same privacy comes first, then one with none. Of equals, that with the same
    strategy wins, and then that with `fedavg`, which the other strategies build on.
    """
    alike = [
        other
        for other in arms
        if other.mode == mode
        and other.seeds.keys() & arm.seeds.keys()
        and other.data.digest == arm.data.digest
        and not any(key.startswith(_SUBJECT) for key in {*differing(arm, other)} - _TUNING)
    ]

    def distance(other: Arm) -> tuple[int, ...]:
        keys, strategy = differing(arm, other), other.settings["strategy"]
        ties = strategy != arm.settings["strategy"], strategy != "fedavg"
        return PRIVACY in keys, other.privacy is not None, all(ties), len(keys), *ties

    return min(alike, key=distance, default=None)


def without_privacy(arm: Arm, arms: Iterable[Arm]) -> Arm | None:
    plain = (other for other in arms if not other.privacy)
    return baseline(arm, arm.mode, plain) if arm.privacy else None


def without_secagg(arm: Arm, arms: Iterable[Arm]) -> Arm | None:
    """Only an arm with the same privacy will do: noise costs far more than masking."""
    plain = (other for other in arms if not other.secagg and PRIVACY not in differing(arm, other))
    return baseline(arm, arm.mode, plain) if arm.secagg else None


def without_dropouts(arm: Arm, arms: Iterable[Arm]) -> Arm | None:
    whole = (o for o in arms if not o.has_dropouts and PRIVACY not in differing(arm, o))
    return baseline(arm, arm.mode, whole) if arm.has_dropouts else None


def difference(arm: Arm, other: Arm) -> Estimate:
    """F1 of `arm` less that of `other`, paired by seed, since a seed also fixes the split."""
    ours, theirs = arm.scores(), other.scores()
    return Estimate.of([ours[seed] - theirs[seed] for seed in ours if seed in theirs])


def differing(arm: Arm, other: Arm) -> list[str]:
    """The settings that differ, with all of `privacy.*` as one.

    A top-level key that one arm lacks is newer than its records, and is passed over.
    """
    ours, theirs = arm.settings, other.settings
    # Baselines differ in these by their nature, so naming them would say nothing.
    expected = ["mode", "engine", *["strategy"] * (arm.mode != other.mode)]
    keys = [
        key
        for key in ours | theirs
        if ours.get(key) != theirs.get(key)
        and key not in (*expected, "secagg")
        and not key.startswith("privacy.")
        and (key.startswith(_SUBJECT) or key in ours.keys() & theirs.keys())
    ]
    private = _privacy_settings(arm) != _privacy_settings(other)
    return [PRIVACY] * private + [SECAGG] * (arm.secagg != other.secagg) + keys


def families(arms: Iterable[Arm]) -> list[list[Arm]]:
    """The scored arms that differ in epsilon alone, each family from its smallest epsilon up."""

    def kin(arm: Arm) -> str:
        # Defaults may follow epsilon, so a sweep is known by its name and not by its settings.
        rest = {"arm": arm.stem} if EPSILON in arm.sweep or not arm.privacy else arm.settings
        return text.setting([rest | {EPSILON: arm.epsilon is None}, arm.data.digest])

    groups = grouped((arm for arm in arms if arm.runs), kin).values()
    return [sorted(group, key=lambda arm: arm.settings.get(EPSILON) or 0) for group in groups]


def family_title(family: Iterable[Arm]) -> str:
    return text.listed(dict.fromkeys(arm.stem for arm in family), most=3)


def _privacy_settings(arm: Arm) -> dict[str, object]:
    return {k: v for k, v in arm.settings.items() if arm.privacy and k.startswith("privacy.")}

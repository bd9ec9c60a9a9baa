"""Which arms may be compared, and how they differ."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import combinations
from statistics import fmean

from flsuite.outcomes.verdicts import verdict
from flsuite.report.statistics.arms import EPSILON, Arm, grouped
from flsuite.report.statistics.estimates import Estimate, less
from flsuite.report.statistics.units import size_of
from flsuite.report.wording import formatting

# By themselves, these change no model. Only records of release 0.2.0 have `defaults`.
_IDLE = ("evaluate_every", "metric", "defaults", "data.positive")
# These leave every row on its side of the split, and at its site.
_SAME_SITES = {
    f"data.{key}"
    for key in (
        *("sites", "features", "buckets", "dimensions", "vectors", "subword_model", "domains"),
        *("ranges", "fill", "categories", "positive", "outcome"),
    )
}
# These deal the rows out anew, but hold out the same ones.
_SAME_ROWS = _SAME_SITES | {
    f"data.{key}" for key in ("clients", "partition", "partitioner", "alpha", "fraction")
}
MOST_PAIRED = 100  # arms on the same splits. Of more, each is compared with the best alone
_DECIMALS = 4  # in which two arms that are the same agree
_VERDICTS = {"gains": "better", "loses": "worse", "cannot tell": "cannot tell"}


@dataclass(frozen=True)
class Comparison:
    """Two arms on the held-out rows of all sites."""

    arm: Arm
    other: Arm
    difference: Estimate  # the headline of `arm` less that of `other`
    seeds: int

    @property
    def verdict(self) -> str:
        unit = size_of(self.arm.metric)
        if not any(round(end / unit, _DECIMALS) for end in self.difference.ends):
            return "same"
        gain = self.arm.metric.gain(self.difference.mean, 0)
        return _VERDICTS[verdict(replace(self.difference, mean=gain, unit=unit))]


def paired(arms: Iterable[Arm]) -> list[Comparison]:
    """Each arm against each earlier one on the same splits."""
    found = []
    for group in _by_split(arms):
        pairs = ((arm, other) for other, arm in combinations(group, 2))
        found += compared(pairs) if len(group) <= MOST_PAIRED else against_best(group)
    return found


def against_best(arms: Iterable[Arm]) -> list[Comparison]:
    """Each arm against the best one on the same splits."""
    groups = ((group, ranked(group)[0]) for group in _by_split(arms))
    return compared((arm, best) for group, best in groups for arm in group if arm is not best)


def compared(pairs: Iterable[tuple[Arm, Arm]]) -> list[Comparison]:
    """Those that have a seed in common, scored on rows that neither has trained on."""
    found = []
    for arm, other in pairs:
        ours, theirs = arm.headlines, other.headlines
        changes = {seed: ours[seed] - theirs[seed] for seed in ours if seed in theirs}
        if changes and not (arm.flattered or other.flattered):
            design = max(arm.design, other.design, key=lambda design: design.overlap)
            blocks = less(arm.blocks(arm.metric.key), other.blocks(arm.metric.key))
            difference = design.estimate(changes, arm.metric.gain_bounds, blocks)
            found.append(Comparison(arm, other, difference, len(changes)))
    return found


def rivals(arms: list[Arm]) -> list[Arm]:
    """A local arm is set against a joint one site by site, and not on other sites' rows."""
    return [arm for arm in arms if arm.mode != "local" or arm.vertical] or arms


def ranked(arms: Iterable[Arm]) -> list[Arm]:
    """The scored arms, from the best headline down."""
    scored = (arm for arm in arms if arm.headlines)
    return sorted(scored, key=lambda arm: -arm.metric.sign * fmean(arm.headlines.values()))


def on_same_splits(arm: Arm, arms: Iterable[Arm]) -> list[Arm]:
    """Those in which a seed holds out the same rows."""
    own = _splits(arm)
    return [other for other in arms if other.runs and _splits(other) == own]


def _by_split(arms: Iterable[Arm]) -> Iterable[list[Arm]]:
    return grouped((arm for arm in arms if arm.headlines), _splits).values()


def _splits(arm: Arm, ignored: set[str] = _SAME_ROWS) -> str:
    keys = sorted(key for key in arm.settings.keys() - ignored if key.startswith("data."))
    stated = {key: value for key in keys if (value := arm.settings[key])}
    return formatting.setting([arm.data.digest, arm.target, stated])


def most_alike(arm: Arm, mode: str, arms: Iterable[Arm]) -> Arm | None:
    """Of the other arms of that mode with the same sites and splits, and a seed in common.

    One without privacy comes first, then one with the same model, and then one with the same
    strategy or with `fedavg`, which the other strategies build on.
    """

    def distance(other: Arm) -> tuple[int, ...]:
        keys, strategy = differing(arm, other), other.settings["strategy"]
        ties = strategy != arm.settings["strategy"], strategy != "fedavg"
        return other.privacy is not None, "model.name" in keys, all(ties), len(keys), *ties

    own = _splits(arm, _SAME_SITES)
    alike = (
        other
        for other in arms
        if other.mode == mode
        and other is not arm
        and other.seeds.keys() & arm.seeds.keys()
        and _splits(other, _SAME_SITES) == own
    )
    return min(alike, key=distance, default=None)


def without_privacy(arm: Arm, arms: Iterable[Arm]) -> Arm | None:
    """What a private arm is weighed against. The best model with noise need not be the same."""
    plain = (other for other in arms if not other.privacy)
    return most_alike(arm, arm.mode, plain) if arm.privacy else None


def differing(arm: Arm, other: Arm) -> list[str]:
    """The settings that differ, with all of `privacy.*` as one.

    A top-level key that one arm lacks is newer than its records, and is passed over.
    """
    ours, theirs = arm.settings, other.settings
    # Baselines differ in these by their nature, so naming them would say nothing.
    expected = ["mode", "engine", "strategy"] if arm.mode != other.mode else ["mode", "engine"]
    keys = [
        key
        for key in ours | theirs
        if ours.get(key) != theirs.get(key)
        and key not in (*expected, *_IDLE, "secagg")
        and not key.startswith("privacy.")
        and (key.startswith(("data.", "model.")) or key in ours.keys() & theirs.keys())
    ]
    if arm.secagg != other.secagg:
        keys.insert(0, "secure aggregation")
    if _privacy_settings(arm) != _privacy_settings(other):
        keys.insert(0, "privacy")
    return keys


def families(arms: Iterable[Arm]) -> list[list[Arm]]:
    """The scored arms that differ in epsilon alone, each family from its smallest epsilon up."""

    def kin(arm: Arm) -> str:
        # Defaults may follow epsilon, so a sweep is known by its name and not by its settings.
        rest = {"arm": arm.stem} if EPSILON in arm.sweep or not arm.privacy else arm.settings
        return formatting.setting([rest | {EPSILON: arm.epsilon is None}, arm.data.digest])

    groups = grouped((arm for arm in arms if arm.runs), kin).values()
    return [sorted(group, key=lambda arm: arm.settings.get(EPSILON) or 0) for group in groups]


def family_title(family: Iterable[Arm]) -> str:
    return formatting.listed(dict.fromkeys(arm.stem for arm in family), most=3)


def _privacy_settings(arm: Arm) -> dict[str, object]:
    return {k: v for k, v in arm.settings.items() if arm.privacy and k.startswith("privacy.")}

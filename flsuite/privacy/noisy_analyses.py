"""The noise on a study's analyses. They share its budget equally."""

from collections.abc import Mapping, Sequence
from typing import Any

from flsuite.classifier import Method, Step
from flsuite.privacy import accounting
from flsuite.privacy.accounting import Release, Target
from flsuite.privacy.categories import CategoryThreshold, share_of
from flsuite.privacy.noisy_steps import NoisySums
from flsuite.privacy.shared_noise import SharedNoise


def noisy_analyses(
    method: Method[Any], steps: Mapping[str, Sequence[Step]]
) -> tuple[dict[str, Sequence[Step]], Sequence[Release]]:
    """Each analysis's steps with their noise, and its account."""
    privacy, releases = method.settings.privacy, list[Release]()
    if not privacy.mechanism:
        return dict(steps), releases
    target, left = Target.of(method.settings), 1.0
    if threshold := CategoryThreshold.of_run(method.settings, method.schema):
        target, releases, left = threshold.rest, [threshold.release], 1 - share_of(method.settings)
    whole = accounting.gaussian_multiplier(target)
    noise = SharedNoise if privacy.shared else NoisySums

    def noisy(step: Step, among: Sequence[Step]) -> Step:
        share = left * step.budget_share / sum(own.budget_share for own in among) / len(steps)
        releases.append(Release(whole / share**0.5))
        return noise(step, releases[-1].multiplier, privacy)

    return {name: [noisy(step, own) for step in own] for name, own in steps.items()}, releases

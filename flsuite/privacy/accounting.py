"""From a budget to noise, and back, with Google's dp-accounting.

The unit is one row added or removed. A row that several sites hold meets the noise of each, so
every release is composed `sites_per_row` times.
"""

from dataclasses import dataclass
from functools import cache

from flsuite.settings import PrivacySettings

# Beyond this the loss distributions grow too wide to compute, and sampling is given no credit.
_LARGEST_SAMPLED_EPSILON = 1000.0


@dataclass(frozen=True)
class Release:
    """A Gaussian mechanism, run `steps` times on fresh Poisson samples of a site's rows."""

    multiplier: float  # the noise's deviation over the L2 sensitivity
    sampling_rate: float = 1.0
    steps: int = 1


def gaussian_multiplier(privacy: PrivacySettings) -> float:
    """The noise with which one release spends the whole budget (Balle and Wang, 2018).

    This is exact at every epsilon, where the textbook formula holds only below 1.
    """
    from dp_accounting import get_sigma_gaussian

    exact = get_sigma_gaussian(privacy.epsilon, privacy.delta)
    return float((exact + 2e-12) * privacy.sites_per_row**0.5)  # past the search's tolerance


def gaussian_epsilon(release: Release, privacy: PrivacySettings) -> float:
    """What a release on all rows spends."""
    from dp_accounting import get_epsilon_gaussian

    times = release.steps * privacy.sites_per_row
    return float(get_epsilon_gaussian(release.multiplier / times**0.5, privacy.delta))


@cache
def sampled_multiplier(
    before: tuple[Release, ...], sampling_rate: float, steps: int, privacy: PrivacySettings
) -> float:
    """The least noise for DP-SGD that keeps the run, with the releases before it, in budget.

    It composes privacy loss distributions, rounded pessimistically (Doroshenko et al., 2022).
    """
    import dp_accounting as dp

    epsilon = privacy.value("epsilon")
    left = gaussian_multiplier(privacy) ** -2 - sum(r.steps / r.multiplier**2 for r in before)
    unsampled = float((steps / left) ** 0.5)
    if epsilon > _LARGEST_SAMPLED_EPSILON or sampling_rate == 1:
        return unsampled

    def event(multiplier: float) -> object:
        parts = []
        for release in (*before, Release(multiplier, sampling_rate, steps)):
            noise = dp.GaussianDpEvent(release.multiplier)
            if release.sampling_rate < 1:
                noise = dp.PoissonSampledDpEvent(release.sampling_rate, noise)
            parts.append(dp.SelfComposedDpEvent(noise, release.steps * privacy.sites_per_row))
        return dp.ComposedDpEvent(parts)

    def accountant() -> "dp.pld.PLDAccountant":
        return dp.pld.PLDAccountant(value_discretization_interval=epsilon / 1000)

    def within_budget(multiplier: float) -> bool:
        return bool(accountant().compose(event(multiplier)).get_epsilon(privacy.delta) <= epsilon)

    # Sampling never costs privacy, so the search starts from the noise that needs none. It comes
    # from above, since too little noise is slow to account for.
    enough = unsampled
    while within_budget(enough / 2):
        enough /= 2
        if enough < unsampled * sampling_rate / 1000:  # so few rows are sampled that delta pays
            return enough
    if not within_budget(enough):
        return unsampled
    bracket = dp.ExplicitBracketInterval(enough / 2, enough)
    return float(
        dp.calibrate_dp_mechanism(
            accountant, event, epsilon, privacy.delta, bracket, tol=enough / 2000
        )
    )

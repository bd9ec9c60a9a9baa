"""The defaults that follow from where a study runs, and from its mode."""

from flsuite.resolve.privacy import mechanism_of
from flsuite.settings import (
    ClockSettings,
    CompressSettings,
    FaultSettings,
    LinkSettings,
    RaySettings,
    Settings,
)


def for_real_sites(settings: Settings) -> Settings:
    """With pairwise masks over all sites, and with noise on the scores of a private run."""
    if mechanism_of(settings) == "record":
        settings = settings.changed(privacy=settings.privacy.with_defaults(scores="noisy"))
    sites = len(settings.data.sites or ())
    if settings.mode != "federated" or sites < 2 or settings.cohort:
        return settings
    settings = settings.with_defaults(secagg="pairwise")
    if settings.secagg == "pairwise" and not (settings.quorum or settings.skips_rounds):
        return settings.changed(
            quorum=sites
        )  # a sum that lacks a site can be taken from one with it
    return settings


def for_mode_and_engine(settings: Settings) -> Settings:
    """Without what they have no use for, so that a study's baselines can share its top level."""
    if settings.mode != "federated":
        settings = without_federated_keys(settings)
    if settings.mode == "local":
        settings = settings.changed(leave_site_out=False)
    if settings.deployed and settings.mode == "central":
        settings = settings.changed(engine="inprocess")
    return settings.changed(
        ray=settings.ray if settings.engine == "simulation" else RaySettings(),
        superlink=settings.superlink if settings.engine == "deployment" else LinkSettings(),
    )


def without_federated_keys(settings: Settings) -> Settings:
    """Masks that a study promises to real sites are never dropped: a rule refuses them instead."""
    return settings.changed(
        faults=FaultSettings(),
        clock=ClockSettings(),
        compress=CompressSettings(),
        personalise=False,
        cohort=None,
        secagg=bool(settings.data.remote) and settings.secagg,
    )

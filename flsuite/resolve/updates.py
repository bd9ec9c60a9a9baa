"""The keys that only a federation has a use for."""

from flsuite.settings import CompressSettings, FaultSettings, Settings


def without_federated_keys(settings: Settings) -> Settings:
    """Masks that a study promises to real sites are never dropped: a rule refuses them instead."""
    return settings.changed(
        faults=FaultSettings(),
        compress=CompressSettings(),
        personalise=False,
        cohort=None,
        secagg=bool(settings.data.remote) and settings.secagg,
    )

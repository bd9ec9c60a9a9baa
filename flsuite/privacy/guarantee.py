"""The words that stand beside every epsilon."""

from dataclasses import asdict

from flclassificationdata.dataset import Description
from flsuite.plan import Plan
from flsuite.records import Guarantee

_TRUSTED = {
    "federated": "each site with its own rows; the server only to follow the protocol",
    "local": "the site that trains",
    "central": "whoever pools the rows and trains",
}
_NO_GUARANTEE = "no stated guarantee: nothing bounds what one row does to the weights"
_CAVEATS = {
    "laplace": _NO_GUARANTEE,
    "gaussian": _NO_GUARANTEE,
    "update": "the nominal epsilon is for one round, at a sensitivity that nothing enforces",
    "diffprivlib": "no bound holds: diffprivlib reads a site's classes from its rows, so the only "
    "row of a class shows, and the nominal epsilon is for one round",
}


def guarantee(plan: Plan, dataset: Description) -> Guarantee | None:
    settings, privacy = plan.classifier.settings, plan.privacy
    if privacy.mechanism is None:
        return None
    caveat = _CAVEATS.get(privacy.mechanism)
    if privacy.mechanism != "record" and plan.classifier.surveys:
        caveat = f"{caveat}; the features' ranges or scaling are read from the rows with no noise"
    if privacy.repeatable:
        caveat = "NOT PRIVATE: whoever knows the seed can take the noise out"
    excludes = [
        *dataset.learned_from_rows,
        "row counts (also of classes, and of repeated or dropped rows), the data's size and hash",
        "evaluation scores and the held-out rows behind them",
        "CPU, memory and timing figures",
        *(["audit figures and the choice of canaries"] if settings.audit else []),
        "other runs on the same rows",
    ]
    held = "one site" if privacy.sites_per_row == 1 else f"up to {privacy.sites_per_row} sites"
    return Guarantee(
        mechanism=privacy.mechanism,
        epsilon=plan.epsilon,
        delta=None if plan.epsilon is None else privacy.delta,
        epsilon_nominal=privacy.epsilon if caveat else None,
        caveat=caveat,
        unit=f"one training row, added or removed, held by {held}",
        trusted=_TRUSTED[settings.mode],
        excludes=excludes,
        noise=[asdict(release) for release in plan.releases],
    )

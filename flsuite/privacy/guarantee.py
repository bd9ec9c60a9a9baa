"""The words that stand beside every epsilon."""

from dataclasses import asdict

from flclassificationdata.prepared.dataset import Description
from flclassificationdata.resolve import sites_per_person
from flsuite.privacy.categories import CategoryThreshold
from flsuite.privacy.plan import Plan
from flsuite.resolve.privacy import pools_persons
from flsuite.resolve.traits import LOCAL_STEPS
from flsuite.settings import Settings
from flsuite.store.records import Exclusion, Guarantee

_OPENINGS = {
    "no bound": "no bound holds: ",
    "no stated guarantee": "no stated guarantee: ",
    "not private": "NOT PRIVATE: ",
}


def guarantee(plan: Plan, dataset: Description) -> Guarantee | None:
    settings, privacy = plan.settings, plan.privacy
    if privacy.mechanism is None:
        return None
    mechanism = plan.mechanism
    lack, reasons = mechanism.lack, [mechanism.caveat]
    if not privacy.covers_surveys and plan.classifier.due_surveys:
        reasons.append("the features' ranges or scaling are read from the rows with no noise")
    if privacy.repeatable:
        lack, reasons = "not private", ["whoever knows the seed can take the noise out"]
    reason = "; ".join(filter(None, reasons)) or None
    central = plan.central
    epsilon = privacy.epsilon if central and not privacy.repeatable else plan.epsilon
    opening = _OPENINGS[lack] if epsilon is None else ""
    trusted = (
        _shared_trust(privacy.colluders) if privacy.shared else mechanism.trusted[settings.mode]
    )
    excluded = _excluded(plan, dataset)
    return Guarantee(
        mechanism=privacy.mechanism,
        epsilon=epsilon,
        delta=None if epsilon is None else privacy.delta,
        epsilon_nominal=privacy.epsilon if reason else None,
        lack=lack if epsilon is None else None,
        reason=reason,
        caveat=reason and opening + reason,
        unit=central.unit if central else unit_of(settings, mechanism.unit),
        trusted=central.trusted if central else trusted,
        sampling=central.sampling if central else None,
        excludes=list(excluded),
        kinds={what: kind for what, kind in excluded.items() if kind},
        noise=_noise(plan),
    )


def _excluded(plan: Plan, dataset: Description) -> dict[str, Exclusion | None]:
    settings, exact = plan.settings, not plan.privacy.noisy_scores
    central = plan.central.excludes if plan.central else []
    of_data = [*dataset.learned_from_rows, *uncovered_by_data_keys(settings, dataset)]
    found: dict[str, Exclusion | None] = dict.fromkeys([*of_data, *central])
    if plan.privacy.mechanism == "update" or LOCAL_STEPS.holds(settings):
        rows = "each site's exact number of training rows"
        found[f"{rows}, which scales its local steps"] = "exact rows"
    if settings.audit:
        found["audit figures and the choice of canaries"] = None
    if settings.personalise and not settings.data.remote:  # a real site keeps both to itself
        found["each site's tuned model, and its scores"] = None
    if exact and settings.analyses_only:
        results = "the exact counts and timings in the experiment's record"
        found[f"{results}, of which the tables hold none"] = "exact results"
    elif exact:
        results = "the exact scores, counts and timings in the experiment's results"
        found[f"{results}, of which the model holds none"] = "exact results"
    elif settings.data.path:
        found["the hash of the data's files, by which the experiment knows its run"] = None
    if exact and settings.start_from:
        scores = "the exact scores of the held-out rows"
        found[f"{scores}, as far as they decide whether latest/ takes the update"] = None
    return found | {"other runs on the same rows": "other runs"}


def _noise(plan: Plan) -> list[dict[str, float]]:
    """The choice of categories comes first, with the part of delta that its threshold takes."""
    noise = [asdict(release) for release in (plan.central or plan).releases]
    if threshold := CategoryThreshold.of_run(plan.settings, plan.method.schema):
        noise[0] |= {"threshold": threshold.rows, "threshold_delta": threshold.delta}
    return noise


def _shared_trust(colluders: int) -> str:
    if not colluders:
        return (
            "every site, to add its share of the noise and not to study the model; not the server"
        )
    sites = "one site" if colluders == 1 else f"{colluders} sites"
    return f"all but {sites}, to add their shares of the noise and keep them secret; not the server"


def unit_of(settings: Settings, row: str) -> str:
    """`row` is the mechanism's own unit."""
    copies = settings.privacy.sites_per_row
    sites = "one site" if copies == 1 else f"up to {copies} sites"
    if not settings.protects_persons:
        row = row.replace("training ", "") if settings.analyses_only else row
        return f"{row}, held by {sites}"
    at = "any number of sites" if pools_persons(settings) else sites
    return f"one person, with all of their rows, at {at}"


def uncovered_by_data_keys(settings: Settings, dataset: Description) -> list[str]:
    """Only a user's own rows in an experiment leave any: built-in data have a public split."""
    if not settings.data.path:
        return []
    counts_sites = settings.protects_persons and not pools_persons(settings)
    found = {
        "the split into training and held-out rows, which comes first: one more row in the data "
        "can move others across it": not dataset.stable_split,
        "the most sites that hold one person, which was read from the rows": (
            counts_sites and 1 < sites_per_person(settings.data) == settings.privacy.sites_per_row
        ),
    }
    return [what for what, applies in found.items() if applies]

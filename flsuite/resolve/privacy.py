"""The defaults of `[privacy]`, and those that follow from it."""

from typing import Any

from flclassificationdata.errors import InputError
from flclassificationdata.features.subword_files import is_at_hand
from flclassificationdata.resolve import data_kind, sites_per_person, sites_per_row
from flsuite.classifier import Family
from flsuite.settings import PrivacySettings, Settings


def mechanism_of(settings: Settings) -> str:
    privacy = settings.privacy
    own = "client" if privacy.unit == "client" else "record"
    return privacy.mechanism or ("none" if privacy.epsilon is None else own)


def with_privacy(settings: Settings, kind: Family) -> Settings:
    """The settings with `privacy` resolved, and with the masks and rounds that follow from it."""
    if (mechanism := mechanism_of(settings)) == "none":
        return settings.changed(privacy=PrivacySettings())
    defaults: dict[str, Any] = {"unit": "client"}  # any gradient model takes that mechanism
    if mechanism != "client":
        defaults = dict(kind.mechanisms[mechanism])
    given = settings.privacy.model_dump(exclude_defaults=True)
    if "epsilon" not in given | defaults:
        raise InputError(f"privacy.mechanism {mechanism!r} needs privacy.epsilon")

    has_dp_sgd = mechanism == "record" and settings.model.takes_gradient_steps(settings)
    if has_dp_sgd and _is_summed(settings, kind):
        defaults = {"updates": "summed"}  # the classifier's rule fills in the rest
        if kind.summed_rounds and not settings.rounds:
            settings = settings.changed(rounds=kind.summed_rounds(given["epsilon"]))
    elif has_dp_sgd and "clip" in given and {"clip", "learning_rate"} <= defaults.keys():
        # A step, and its noise, are as long as the clip times the rate.
        defaults["learning_rate"] *= defaults["clip"] / given["clip"]
    values: dict[str, Any] = defaults | given | {"mechanism": mechanism}
    if settings.privacy.shared and settings.mode == "federated":
        settings = settings.with_defaults(secagg="pairwise")
    else:  # a baseline that inherits these has nobody to share with
        values = {key: values[key] for key in values.keys() - {"noise", "colluders"}}
    # `model_fields_set` keeps to what was given, so that `Family.adjust` can tell.
    privacy = PrivacySettings.model_construct(set(given), **values)
    return _with_public_vectors(settings.changed(privacy=privacy), kind)


def _is_summed(settings: Settings, kind: Family) -> bool:
    """Local steps rest on the exact row count, so a study has to ask for them.

    More than one step does that, and so does a strategy that combines such steps.
    """
    privacy = settings.privacy
    if privacy.updates or (privacy.steps or 1) > 1:
        return privacy.summed
    if privacy.shared or privacy.noisy_scores:
        return True
    averages = settings.strategy in (None, "fedavg", "fault-tolerant")
    return averages and bool(settings.data.path or kind.summed_rounds)


def _with_public_vectors(settings: Settings, kind: Family) -> Settings:
    """Vectors that are trained on a user's own mail would put its words into the model."""
    data = settings.data
    needs_vectors = settings.privacy.mechanism == "diffprivlib" or kind.features[0] == "word2vec"
    chosen = data.features or data.vectors or settings.start_from
    if chosen or not (needs_vectors and data.path and data_kind(data) == "mail"):
        return settings
    if "subword_model" not in data.model_fields_set and not is_at_hand(data):
        raise InputError(
            f"a private {settings.model.name} reads mail as public subwords, which this machine "
            'does not have yet: set data.features = "subwords" to download them once (91 MB). The '
            "model 'logistic' needs no download"
        )
    return settings.changed("data", features="subwords")


def with_copies_counted(settings: Settings) -> Settings:
    """`privacy.sites_per_row` is at least what the resolved data show."""
    if not settings.privacy.mechanism:
        return settings
    copies = max(settings.privacy.sites_per_row, sites_per_row(settings.data))
    if settings.protects_persons and not pools_persons(settings):
        copies = max(copies, sites_per_person(settings.data))
    return settings.changed("privacy", sites_per_row=copies)


def pools_persons(settings: Settings) -> bool:
    """Whether one row stands for a person at all sites. Audits and noisy scores go by site."""
    return settings.mode == "central" and not (settings.audit or settings.privacy.noisy_scores)

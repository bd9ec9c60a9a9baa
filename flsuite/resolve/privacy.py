"""The defaults of `[privacy]`, and the keys that do not go together."""

from typing import Any

from flclassificationdata.errors import InputError
from flclassificationdata.features.subword_files import is_at_hand
from flclassificationdata.resolve import data_kind
from flsuite.classifier import Family
from flsuite.settings import PrivacySettings, Settings

_COMMON = {
    *("mechanism", "epsilon", "delta", "sites_per_row", "repeatable"),
    *("noise", "colluders", "scores", "unit"),
}


def mechanism_of(settings: Settings) -> str:
    privacy = settings.privacy
    if privacy.unit == "client" and privacy.mechanism not in (None, "none", "client"):
        raise InputError(
            f'privacy.unit = "client" has a mechanism of its own: remove {privacy.mechanism!r}'
        )
    own = "client" if privacy.unit == "client" else "record"
    return privacy.mechanism or ("none" if privacy.epsilon is None else own)


def with_privacy(settings: Settings, kind: Family) -> Settings:
    """The settings with `privacy` resolved, and with the masks and rounds that follow from it."""
    mechanism, model = mechanism_of(settings), settings.model.name
    if mechanism != "none" and settings.privacy.noisy_scores:
        check_noisy_scores(settings, mechanism)
    if mechanism == "none":
        return settings.model_copy(update={"privacy": PrivacySettings()})
    defaults: dict[str, Any] = {"clip": None, "unit": "client"}  # any gradient model takes it
    if mechanism != "client":
        defaults = dict(kind.mechanisms[mechanism])
    given = settings.privacy.model_dump(exclude_defaults=True)
    if "epsilon" not in given | defaults:
        raise InputError(f"privacy.mechanism {mechanism!r} needs privacy.epsilon")
    has_dp_sgd = mechanism == "record" and settings.model.takes_gradient_steps(settings)
    for key in given.keys() - {*defaults, *_COMMON, *(["updates"] if has_dp_sgd else [])}:
        raise InputError(f"privacy.{key} has no effect on {model} with mechanism {mechanism!r}")

    changes: dict[str, Any] = {}
    filled: dict[str, Any] = {"mechanism": mechanism}
    if has_dp_sgd and _is_summed(settings, kind, given):
        filled["updates"], defaults = "summed", {}  # the classifier's rule fills in the rest
        if kind.summed_rounds and not settings.rounds:
            changes["rounds"] = kind.summed_rounds(given["epsilon"])
    elif has_dp_sgd and "clip" in given and {"clip", "learning_rate"} <= defaults.keys():
        # A step, and its noise, are as long as the clip times the rate.
        defaults["learning_rate"] *= defaults["clip"] / given["clip"]
    if settings.privacy.shared and settings.mode == "federated":
        changes["secagg"] = _masks_for_shared_noise(settings, mechanism)
    else:  # a baseline that inherits these has nobody to share with
        filled |= {"noise": "site", "colluders": PrivacySettings().colluders}
    # `model_fields_set` keeps to what was given, so that `Family.adjust` can tell.
    values: dict[str, Any] = dict(settings.privacy) | defaults | given | filled
    changes["privacy"] = PrivacySettings.model_construct(set(given), **values)
    return _without_pooled_vectors(settings.model_copy(update=changes), kind)


def _without_pooled_vectors(settings: Settings, kind: Family) -> Settings:
    """Vectors that are trained on a user's own mail would put its words into the model."""
    data = settings.data
    if not data.path or data.vectors or settings.start_from or data_kind(data) != "mail":
        return settings
    model, needs_vectors = settings.model.name, settings.privacy.mechanism == "diffprivlib"
    if data.features == "word2vec":
        choices = [name for name in kind.features if name != "word2vec"]
        raise InputError(
            'data.features = "word2vec" trains vectors on the mail, whose words a private model '
            f"must not hold: choose {' or '.join(map(repr, choices))}, or name public vectors in "
            "data.vectors"
        )
    if data.features or not (needs_vectors or kind.features[0] == "word2vec"):
        return settings
    if "subword_model" not in data.model_fields_set and not is_at_hand(data):
        raise InputError(
            f"a private {model} reads mail as public subwords, which this machine does not have "
            'yet: set data.features = "subwords" to download them once (91 MB). The model '
            "'logistic' needs no download"
        )
    return settings.model_copy(update={"data": data.model_copy(update={"features": "subwords"})})


def pools_persons(settings: Settings) -> bool:
    """Whether one row stands for a person at all sites. Audits and noisy scores go by site."""
    return settings.mode == "central" and not (settings.audit or settings.privacy.noisy_scores)


def check_noisy_scores(settings: Settings, mechanism: str | None) -> None:
    """Refuse what would send or use an exact count after all."""
    privacy = settings.privacy
    faults = {
        f"mechanism {mechanism!r}, which sends the exact row count": mechanism != "record",
        "local steps of DP-SGD, which use the exact row count": privacy.updates == "local"
        or (privacy.steps or 1) > 1,
        "an audit, whose figures come from the rows": settings.audit,
    }
    what = "an epsilon at real sites" if settings.data.remote else 'privacy.scores = "noisy"'
    for fault in filter(faults.get, faults):
        raise InputError(f"{what} cannot go with {fault}")


def _is_summed(settings: Settings, kind: Family, given: dict[str, Any]) -> bool:
    """Local steps rest on the exact row count, so a study of own data has to ask for them.

    A server optimiser does that, and on built-in data so does any key of DP-SGD.
    """
    privacy = settings.privacy
    asks_for_local = privacy.updates == "local" or (privacy.steps or 1) > 1
    if not (privacy.shared or privacy.summed or privacy.noisy_scores):
        if asks_for_local or settings.strategy not in (None, "fedavg", "fault-tolerant"):
            return False
        return bool(settings.data.path or (kind.summed_rounds and not given.keys() - _COMMON))
    if asks_for_local:
        raise InputError(
            "shared noise and summed updates take one gradient step for each sum, since a second "
            "would run at weights that the noise does not cover: raise rounds, not privacy.steps"
        )
    return True


def _masks_for_shared_noise(settings: Settings, mechanism: str) -> str:
    if mechanism != "record":
        raise InputError(f"shared noise needs mechanism 'record', not {mechanism!r}")
    if settings.secagg != "pairwise" and "secagg" in settings.model_fields_set:
        raise InputError(
            'shared noise needs secagg = "pairwise": a share of the noise must never leave a site '
            "without a mask that no server can have removed"
        )
    return "pairwise"

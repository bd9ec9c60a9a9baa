"""What a key means where a stored thing lacks it. Nothing here may ever change.

A default in `Settings` can change, since neither a stored file nor a run's name rests on it. A
new key enters `ABSENT` with the value that runs had before it existed, unless that is None.
"""

from collections.abc import Mapping
from typing import Any

from flsuite.resolve import flatten, known_keys, parse
from flsuite.settings import Settings

ABSENT: Mapping[str, Any] = {
    **{"evaluate_every": 1, "fault_tolerant": False, "personalise": False, "disjoint": False},
    **{"final_fit": False, "faults.poison": 0.0, "superlink.insecure": False},
    **{"privacy.unit": "row", "privacy.noise": "site", "privacy.colluders": 1},
    **{"privacy.scores": "exact", "data.domains": False},
    "data.subword_model": "sentence-transformers/all-MiniLM-L6-v2",
    **{"model.beta_2": 0.99, "model.tau": 0.001, "model.byzantine": 0.2, "model.selected": 1},
    **{"model.tuning_rounds": 3, "model.penalty": 0.0, "model.site_intercepts": False},
    **{"model.complete_cases": False, "model.word_dropout": 0.0, "model.fit_prior": True},
    **{"model.column_share": 0.3, "model.validation": 0.1, "model.patience": 1},
    **{"model.optimiser": "adam", "model.weight_decay": 0.0, "model.local_momentum": 0.0},
    "model.matching": "rsa",
    "leave_site_out": False,
    "params": {},
    **{"faults.attack": "reverse", "clock.slow": 0.0, "clock.slowdown": 10.0, "clock.link": 10.0},
}


def stored_settings(tree: Mapping[str, Any]) -> Settings:
    """The settings that a record or a model's file of any release holds."""
    stored = flatten(tree)
    stored.pop("defaults", None)  # release 0.2 noted whose defaults had filled them in
    known = known_keys(stored.get("model.name"))
    return parse({key: value for key, value in ABSENT.items() if key in known} | stored)

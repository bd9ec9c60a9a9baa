"""Made-up patients with a number, a count and a time to an event."""

import numpy as np
import pandas as pd

SITES = ["north", "south", "west"]
COLUMNS = ["age", "dose", "smokes"]
KEYS = {
    "number": {"outcome": "number", "label": "pressure"},
    "count": {"outcome": "count", "label": "falls"},
    "survival": {"outcome": "survival", "label": "died", "duration": "days"},
}
RANGES = {"number": "pressure=50..250", "count": "falls=0..40"}


def cohort(rows=600, seed=0):
    """Each site has its own baseline hazard, and times are tied."""
    rng = np.random.default_rng(seed)
    site = rng.integers(len(SITES), size=rows)
    age, dose = rng.integers(20, 90, rows), rng.gamma(4, 250, rows).round(1)
    smokes = rng.integers(2, size=rows)
    margin = (age - 55) / 30 - (dose - 1000) / 1500 + smokes / 2
    event, end = rng.exponential(np.exp(site - margin)), rng.exponential(4, rows)
    columns = {
        "pressure": (130 + 20 * margin + rng.normal(0, 8, rows)).round(2),
        "falls": rng.poisson(np.exp(margin)),
        "died": (event < end).astype(int),
        "days": np.ceil(20 * np.minimum(event, end)).astype(int),
    }
    frame = {"age": age, "dose": dose, "smokes": smokes, "site": np.array(SITES)[site]}
    return pd.DataFrame(frame | columns)


def study(folder, outcome, frame=None, **data):
    """Of the model `linear`, on a file that has only this outcome."""
    frame, keys = cohort() if frame is None else frame, KEYS[outcome]
    others = {name for own in KEYS.values() for name in own.values()} - {*keys.values()}
    path = folder / f"{outcome}.csv"
    frame.drop(columns=others, errors="ignore").to_csv(path, index=False)
    return {"model.name": "linear", "data": {"path": str(path), "site": "site"} | keys | data}


def concordance(risks, times, events):
    """Pair by pair: the concordant pairs, and all that can be compared."""
    right = pairs = 0
    for risk, time in zip(risks[events > 0], times[events > 0], strict=True):
        later = risks[(times > time) | ((times == time) & (events == 0))]
        right += np.sum(later < risk) + np.sum(later == risk) / 2
        pairs += len(later)
    return right, pairs

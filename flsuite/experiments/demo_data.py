"""The demo's made-up patients."""

from typing import Any

import numpy as np

from flclassificationdata.seeds import stream

# Each hospital's patients, their mean age, and how far its log-odds of a readmission lie apart.
_HOSPITALS = {
    "university": (1_500, 58, 0.6),
    "city": (500, 64, 0.0),
    "county": (250, 70, -0.3),
    "village": (150, 76, -0.8),
}
_TESTS = [f"test_{number + 1}" for number in range(30)]  # as standard scores

STORY = """\
Four made-up hospitals, of 150 to 1,500 patients, predict who is readmitted:
alone, together, and together with privacy noise. Should they join?"""
KEYS: dict[str, Any] = {
    "data.label": "readmitted",
    "data.site": "hospital",
    "data.positive": "yes",
    "data.ranges": ["age=18..100", *(f"{name}=-3..3" for name in _TESTS)],
    "model.name": "logistic",
    "privacy.noise": "site",  # one private arm is enough, and takes half the time
}


def table() -> bytes:
    """As a CSV file, which is always the same."""
    random, lines = stream(0, "demo"), [",".join(["hospital", "age", *_TESTS, "readmitted"])]
    effects = random.normal(0, 0.3, len(_TESTS))
    for name, (patients, mean_age, shift) in _HOSPITALS.items():
        ages = random.normal(mean_age, 12, patients).clip(18, 100).round()
        tests = random.normal(size=(patients, len(_TESTS))).clip(-3, 3).round(1)
        odds = shift - 0.7 + 0.03 * (ages - 60) + tests @ effects
        labels = np.where(odds > random.logistic(size=patients), "yes", "no")
        for row, label in zip(np.c_[ages, tests], labels, strict=True):
            lines.append(",".join([name, *(f"{value:g}" for value in row), label]))
    return "\n".join([*lines, ""]).encode()

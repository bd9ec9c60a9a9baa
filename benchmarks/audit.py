"""Whether the audit notices missing noise: its lower bound on epsilon, with and without."""

import logging
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np

from flsuite.experiments.launch import execute
from flsuite.privacy.entropy import Entropy
from flsuite.resolve import parse, resolve
from flsuite.store.records import RunRecord
from flsuite.system.processes.metering import hardware

STUDY = {"data.name": "enron", "audit": True, "rounds": 20}
PRIVACY = {"privacy.epsilon": 1.0, "privacy.repeatable": True}
MODELS = {"naive-bayes": {}, "logistic": {"privacy.sampling_rate": 0.5, "privacy.updates": "local"}}


def lower_bound(model: str) -> float:
    settings = resolve(parse(STUDY | PRIVACY | {"model.name": model} | MODELS[model]))
    with tempfile.TemporaryDirectory() as out:
        execute(settings, Path(out), 1)
        return RunRecord.load(*Path(out).glob("runs/*")).audit.epsilon_lower


def main() -> None:
    logging.disable(logging.INFO)
    print(hardware())
    for model in MODELS:
        sound = lower_bound(model)
        with patch.object(Entropy, "normal", lambda self, deviation, shape: np.zeros(shape)):
            broken = lower_bound(model)
        print(
            f"{model:<12} epsilon 1: lower bound {sound:.2f} with the noise, {broken:.2f} without"
        )


if __name__ == "__main__":
    main()

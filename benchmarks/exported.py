"""How far exported models are from `predict` in onnxruntime, on all rows of real files.

    python benchmarks/exported.py DATA [PATTERN]

DATA holds the tables that `tables` names. pandas reads each, and its cells go in by what the
exported file says of them alone. The mail is SpamAssassin's hard ham and spam.
"""

import json
import logging
import os
import re
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from private_heart import RANGES

import flsuite
from flclassificationdata.rows import Array
from flsuite.experiments.launch import execute
from flsuite.exporting.files import export_model
from flsuite.exporting.mail import mail_input
from flsuite.resolve import parse, resolve
from flsuite.system.processes.metering import hardware

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is on by default, and read at the import
onnxruntime = import_module("onnxruntime")

NETWORK = """from torch import nn
def Net(shape, classes, width):
    hidden = nn.Linear(shape[0], width), nn.LayerNorm(width), nn.ReLU(), nn.Dropout(0.1)
    return nn.Sequential(*hidden, nn.Linear(width, classes))
"""
CLASSIFIERS = "logistic", "naive-bayes", "forest", "boosting", "torch"
REGRESSORS = "linear", "boosting", "torch"
PRIVATE = {"privacy.epsilon": 4.0, "privacy.repeatable": True}
Keys = dict[str, Any]


def tables(data: Path) -> dict[str, pd.DataFrame]:
    hearts = sorted(data.glob("heart-disease/processed.*.data"))
    heart = pd.concat(pd.read_csv(own, names=[*RANGES, "num"], na_values="?") for own in hearts)
    stays = data / "diabetes-130/diabetic_data.csv.zip"
    stays = pd.read_csv(stays, nrows=20_000, na_values="?", keep_default_na=False, low_memory=False)
    return {
        "heart": heart.assign(num=heart.num > 0),
        "diabetes": stays.drop(columns=["encounter_id", "patient_nbr"]),
        "credit": pd.read_csv(data / "credit-default/UCI_Credit_Card.csv").drop(columns="ID"),
        "tcga": pd.read_csv(data / "trials/tcga_brca.csv").drop(columns=["pid", "fold"]),
    }


def studies() -> Iterator[tuple[str, str, Keys]]:
    """The data, what is predicted, and the study's keys."""
    heart = {"data.label": "num", "data.categorical": ["cp", "restecg", "slope", "thal"]}
    stays = {"data.label": "time_in_hospital", "data.outcome": "count"}
    for data, outcome, keys, models in [
        ("heart", "classes", heart, CLASSIFIERS),
        ("heart", "classes, private", heart | PRIVATE, CLASSIFIERS),
        ("diabetes", "classes", {"data.label": "readmitted"}, CLASSIFIERS),
        ("credit", "classes", {"data.label": "default.payment.next.month"}, CLASSIFIERS),
        ("heart", "number", {"data.label": "thalach", "data.outcome": "number"}, REGRESSORS),
        ("credit", "number", {"data.label": "LIMIT_BAL", "data.outcome": "number"}, REGRESSORS),
        ("diabetes", "count", stays, REGRESSORS),
        (
            "diabetes",
            "count, private",
            stays | PRIVATE | {"data.ranges": ["time_in_hospital=1..14"]},
            ["linear", "boosting"],
        ),
        (
            "tcga",
            "survival",
            {"data.label": "E", "data.outcome": "survival", "data.duration": "T"},
            ["linear"],
        ),
        ("mail", "classes", {}, CLASSIFIERS[:3]),
    ]:
        yield from ((data, outcome, keys | {"model.name": model}) for model in models)


def cells(path: Path, facts: Keys) -> Array:
    """As the program in docs/guides/prediction.md."""
    table, found = pd.read_csv(path, dtype=str, keep_default_na=False), []
    for column in facts["columns"]:
        words, levels = table[column["name"]].str.lower(), column.get("levels", {})
        codes = dict.fromkeys(facts["empty"], np.nan)
        codes |= {level.lower(): numbers[0] for level, numbers in levels.items()}
        others = pd.to_numeric(words, errors="coerce").fillna(-1 if levels else np.inf)
        found.append(words.map(codes).where(words.isin(codes), others))
    return np.column_stack(found).astype(np.float32)


def difference(source: Path, keys: Keys, home: Path) -> str:
    module = None
    if keys["model.name"] == "torch":
        (module := home / "net.py").write_text(NETWORK)
        keys = keys | {"model.module": f"{module}:Net", "params.width": 32, "rounds": 5}
    execute(resolve(parse(keys | {"data.path": str(source), "data.clients": 3})), home, 1)
    (model,), path = home.glob("runs/*"), home / "model.onnx"
    export_model(model, path, lambda line: None, module=module and str(module))
    session = onnxruntime.InferenceSession(path)
    facts = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    x = mail_input(model, source) if source.is_dir() else cells(source, facts)
    ours = session.run(None, {session.get_inputs()[0].name: x})[0]
    probabilities = "classes" in facts
    theirs = flsuite.predict(
        model, source, probabilities=probabilities, module=module, as_frame=True
    )
    theirs = theirs.iloc[:, -ours.shape[1] :].to_numpy()
    gap = np.abs(ours - theirs).max()
    return f"{len(x):8,}{path.stat().st_size / 1000:9,.0f}{gap:12.1e}{theirs.std():12.3g}"


def main(data: Path, pattern: str = "") -> None:
    logging.disable(logging.INFO)
    print(hardware(), f"onnxruntime {onnxruntime.__version__}")
    print(f"{'':40}{'rows':>8}{'kB':>9}{'difference':>12}{'answers SD':>12}")
    with tempfile.TemporaryDirectory() as folder:
        sources = {"mail": Path(folder, "mail")}
        for name, frame in tables(data).items():
            frame.to_csv(sources.setdefault(name, Path(folder, f"{name}.csv")), index=False)
        for name in ("hard_ham", "spam"):
            with tarfile.open(data / f"spamassassin/20030228_{name}.tar.bz2") as archive:
                archive.extractall(sources["mail"], filter="data")
        for name, outcome, keys in studies():
            if re.search(pattern, title := f"{name:<10}{outcome:<18}{keys['model.name']:<12}"):
                home = Path(tempfile.mkdtemp(dir=folder))
                print(title + difference(sources[name], keys, home), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])

"""Readmission within 30 days, from the diabetes table as published, beside scikit-learn.

python benchmarks/diabetes.py diabetic_data.csv

scikit-learn gets the same split, and an encoding chosen by hand: the three kinds of admission and
discharge and the diagnoses as categories, rare categories pooled, and counts standardised.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import flsuite
from flclassificationdata.splits.holdout import Split
from flsuite.data.loading import load_dataset
from flsuite.resolve import parse, resolve
from flsuite.system.processes.metering import hardware

STUDY = {
    "model.name": "logistic",
    "data.label": "readmitted",
    "data.person": "patient_nbr",
    "data.relabel": ["<30=early", ">30=other", "NO=other"],
}


def split_of(study: dict[str, object]) -> Split:
    return load_dataset(resolve(parse(study)))._split


def reference_auc(table: pd.DataFrame, split: Split, site: str | None) -> float:
    train, test = (table.iloc[np.concatenate([*p.values()])] for p in (split.train, split.test))
    assert set(train.patient_nbr).isdisjoint(test.patient_nbr)
    names = table.columns.difference(["encounter_id", "patient_nbr", "readmitted", site or ""])
    counts = [name for name in names if name.startswith(("num", "time_"))]
    one_hot = OneHotEncoder(min_frequency=100, handle_unknown="infrequent_if_exist")
    model = make_pipeline(
        make_column_transformer(
            (StandardScaler(), counts), (one_hot, list(names.difference(counts)))
        ),
        LogisticRegression(max_iter=1000),
    ).fit(train, train.readmitted == "<30")
    return float(roc_auc_score(test.readmitted == "<30", model.decision_function(test)))


def main() -> None:
    path = Path(sys.argv[1]).resolve()
    table = pd.read_csv(path, keep_default_na=False, low_memory=False)
    print(hardware())
    for site in (None, "medical_specialty"):
        study = STUDY | {"data.path": str(path)} | ({"data.site": site} if site else {})
        with tempfile.TemporaryDirectory() as out:
            (row,) = flsuite.run(study, out)
        split = split_of(study)
        print(
            f"{len(split.test)} sites ({site or 'at random'}), {len(split.unsplit)} too small to "
            f"split, {row['rows_test']:,} held-out rows: AUC {row['auc']:.4f} federated, "
            f"{reference_auc(table, split, site):.4f} by scikit-learn. "
            f"Training took {row['train_cpu_s']:.0f} CPU s. Warning: {row['warning'] or 'none'}",
            flush=True,
        )


if __name__ == "__main__":
    main()

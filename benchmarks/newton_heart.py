"""Newton's estimates and standard errors on the four heart-disease hospitals, beside statsmodels'.

    python benchmarks/newton_heart.py HEART_DISEASE_FOLDER

statsmodels gets the pooled rows, with each number as the file writes it, in float64.
Among all rows, the empty cells of three columns are separated, so those fits leave the three out.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from statsmodels.discrete.discrete_model import Logit

import flsuite
from flsuite.data.loading import load_dataset
from flsuite.learning.summed_loss import ROUNDING
from flsuite.resolve import flatten, parse, resolve
from flsuite.store.records import RunRecord

HEADER = "age sex cp trestbps chol fbs restecg thalach exang oldpeak slope ca thal num"


def pooled(record: RunRecord) -> pd.DataFrame:
    data = load_dataset(resolve(parse(flatten(record.settings)))).with_all_rows()
    parts = [
        pd.DataFrame(data.train(site).x.astype(str).astype(float), columns=data.schema.columns)
        .assign(y=data.train(site).y == data.schema.classes.index("ill"), intercept=1.0)
        .assign(**{f"site = {other}": float(other == site) for other in data.trainers})
        for site in data.trainers
    ]
    rows = pd.concat(parts, ignore_index=True)
    if "thal" not in rows:
        rows["thal is empty"] = 1 - rows.filter(like="thal = ").sum(axis=1)
    gaps = rows.filter(like=" is empty").any(axis=1)
    return rows[~gaps] if record.settings["model"]["complete_cases"] else rows


def rounding_bound(x: np.ndarray, covariance: np.ndarray, sites: int) -> float:
    """The most that the masks' rounding of the gradient moves an estimate, to first order."""
    means, spreads = np.r_[0, x[:, 1:].mean(axis=0)], np.r_[1, x[:, 1:].std(axis=0)]
    per_row = (2 * np.abs(x).max(axis=0) + np.abs(means)) / spreads  # ranges are powers of two
    to_own_units = np.diag(spreads)
    to_own_units[:, 0] += means
    return (np.abs(covariance @ to_own_units) @ (sites * ROUNDING * per_row)).max()


def compare(title: str, data: dict, model: dict) -> None:
    study = {"strategy": "newton", "seeds": [0], "secagg": [False, True, "pairwise"]}
    study |= {"data": data, "model": {"name": "logistic"} | model}
    with tempfile.TemporaryDirectory() as out:
        plain = None
        for row in flsuite.run(study, out):
            run = Path(out, "runs", row["run"])
            record, found = RunRecord.load(run), pd.read_csv(run / "coefficients.csv", index_col=0)
            rows = pooled(record)
            x = rows[found.index].to_numpy()
            oracle = Logit(rows.y.to_numpy(), x).fit(disp=0, tol=1e-12)
            both = found[["estimate", "std_error"]].to_numpy()
            plain = both if plain is None else plain
            gaps = np.abs(both - np.c_[oracle.params, oracle.bse]).max(axis=0)
            print(
                f"{title:<17}{record.settings['secagg']!s:<9}{len(x):5}{len(found):7}"
                f"{record.fit.rounds:8}{gaps[0]:11.1e}{gaps[1]:12.1e}"
                f"{np.abs(both - plain).max():10.1e}"
                f"{rounding_bound(x, oracle.cov_params(), len(record.data.sites)):9.1e}"
            )


def main(folder: str) -> None:
    data = {"path": folder, "header": HEADER.split(), "label": "num", "positive": "ill"}
    data["relabel"] = ["0=well", "1=ill", "2=ill", "3=ill", "4=ill"]
    ten = data | {"categorical": ["cp", "thal"], "exclude": ["restecg", "trestbps", "exang"]}
    print("Largest absolute difference from statsmodels, and from the run without masks")
    print(f"{'':17}secagg    rows  terms  rounds  estimates  std errors  unmasked    bound")
    compare("all rows", ten, {})
    compare("site intercepts", ten, {"site_intercepts": True})
    compare("complete cases", data, {"complete_cases": True})


if __name__ == "__main__":
    main(sys.argv[1])

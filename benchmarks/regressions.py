"""The CPU of a regression on a million rows and 20 terms at five sites, beside statsmodels'.

Both start from loaded data and use one thread. flsuite's time is that of a whole run under pairwise
masks, with the checks of the rows and each site's own estimates. statsmodels gets the pooled design
matrix ready made, and uses its fastest fit. Each figure is the least of three.
"""

import logging
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from threadpoolctl import threadpool_limits

from flsuite.experiments.launch import execute
from flsuite.experiments.study import expand
from flsuite.store.records import RunRecord

ROWS, NUMBERS, SITES = 1_000_000, 15, 5


def made_up() -> tuple[pd.DataFrame, np.ndarray]:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(ROWS, NUMBERS)).round(4)).add_prefix("x")
    frame["stage"] = rng.choice(list("abcde"), ROWS)
    x = sm.add_constant(pd.get_dummies(frame, drop_first=True, dtype=float)).to_numpy()
    margin = x @ rng.normal(0, 0.2, x.shape[1])
    frame["site"] = rng.choice([f"site-{k + 1}" for k in range(SITES)], ROWS)
    frame["linear"] = margin + rng.normal(size=ROWS)
    frame["logistic"] = 1 * (rng.logistic(size=ROWS) < margin - 1)
    frame["poisson"] = rng.poisson(np.exp(margin))
    return frame, np.ascontiguousarray(x)


def timed(work):
    seconds = []
    for _ in range(3):
        start = time.process_time()
        result = work()
        seconds.append(time.process_time() - start)
    return min(seconds), result


def federated(path: Path, model: str):
    formula = f"{model} ~ {' + '.join(f'x{k}' for k in range(NUMBERS))} + stage"
    study = {"secagg": "pairwise", "data": {"path": str(path)}}
    study["analyses"] = [{"name": model, "model": model, "formula": formula}]
    (planned,) = expand(study, {}, Path())  # which reads the file into the cache

    def work():
        execute(planned.settings, out := Path(tempfile.mkdtemp(dir=path.parent)), 1)
        return RunRecord.load(next((out / "runs").iterdir())).analyses[0]

    return timed(work)


def pooled(y: np.ndarray, x: np.ndarray, model: str):
    def work():
        if model == "linear":
            fit = sm.OLS(y, x).fit()
        else:
            fit = (sm.Logit if model == "logistic" else sm.Poisson)(y, x).fit(disp=0)
        return fit.params, fit.bse

    return timed(work)


def main() -> None:
    logging.getLogger("flwr").disabled = True
    frame, x = made_up()
    print("model     exchanges  flsuite  statsmodels  ratio  largest difference of an estimate")
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        frame.to_parquet(path := Path(folder, "rows.parquet"))
        for model in ("linear", "logistic", "poisson"):
            ours, found = federated(path, model)
            theirs, (estimates, _) = pooled(frame[model].to_numpy(), x, model)
            apart = np.abs([term.estimate for term in found.table.terms] - estimates).max()
            print(
                f"{model:<9} {found.exchanges:>9} {ours:>6.2f} s {theirs:>10.2f} s "
                f"{ours / theirs:>6.2f}  {apart:.1e}"
            )


if __name__ == "__main__":
    main()

"""Monthly updates beside retraining: python scenarios/mail_monthly.py MAIL [--out FOLDER]

Each month's models are scored on the month after. The default months suit SpamAssassin's public
corpus, whose archives easy_ham, hard_ham and spam may lie in MAIL as they were published.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import flsuite

MODELS = ("naive-bayes", "logistic")
HEAD = (
    *("Scored on", "Mails", "Model", "F1 % before", "Updated", "Retrained"),
    *("Training mails, update", "Retraining", "Training CPU s, update", "Retraining"),
)


def study(mail: Path, month: pd.Period, earlier: dict[str, Path]) -> dict:
    """The first month's model learns from all that came before it too.

    Each update goes on from the one before, whether or not that has reached `latest/`.
    """
    arms = []
    for model in MODELS:
        update = {"start_from": earlier.get(f"{model}-updated"), "data.since": str(month)}
        arms.append({"name": f"{model}-updated", "model.name": model} | (update if earlier else {}))
        arms.append({"name": f"{model}-retrained", "model.name": model})
    data = {"path": mail, "folders": "labels", "clients": 3, "time": "Date"}
    data |= {"test_since": str(month + 1), "before": str(month + 2)}
    return {"data": data, "metric": "f1", "evaluate_every": 60, "arms": arms}


def line(month: pd.Period, model: str, updated: dict, retrained: dict) -> list[str]:
    scores = updated["f1_start"], updated["f1"], retrained["f1"]
    return [
        *(str(month + 1), f"{updated['rows_test']:,}", model),
        *(f"{100 * score:.1f}" for score in scores),
        *(f"{row['rows_train']:,}" for row in (updated, retrained)),
        *(f"{row['train_cpu_s']:.3f}" for row in (updated, retrained)),
    ]


def bayes_difference(models: dict[str, Path]) -> float:
    arms = ("naive-bayes-updated", "naive-bayes-retrained")
    one, other = (np.load(models[arm]) for arm in arms)
    return max(
        np.abs(one[key] / other[key] - 1).max() for key in ("model/frequency", "model/prior")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mail", type=Path)
    parser.add_argument("--out", type=Path, default=Path("flsuite-results/mail-monthly"))
    parser.add_argument("--first", default="2002-07")
    parser.add_argument("--last", default="2002-11")
    options = parser.parse_args()

    months, table = pd.period_range(options.first, options.last, freq="M"), []
    models: dict[str, Path] = {}
    for month in months:
        keys, out = study(options.mail, month, models), options.out / str(month)
        rows = {row["arm"]: row for row in flsuite.run(keys, out)}
        models = {arm: out / row["model_path"] for arm, row in rows.items()}
        for model in () if month == months[0] else MODELS:
            table.append(line(month, model, rows[f"{model}-updated"], rows[f"{model}-retrained"]))
    for cells in (HEAD, ["---"] * len(HEAD), *sorted(table, key=lambda cells: cells[2])):
        print(f"| {' | '.join(cells)} |")
    print(
        f"\nAfter {len(months) - 1} updates, no parameter of Naive Bayes differs from the "
        f"retrained model's by more than {bayes_difference(models):.1e} "
        "of its value."
    )


if __name__ == "__main__":
    main()

"""`flsuite predict`."""

import sys
from pathlib import Path
from typing import Any

from flclassificationdata.errors import InputError
from flsuite.cli.output import note, utf8_output
from flsuite.prediction.answers import answer
from flsuite.prediction.rule import ThresholdOptions
from flsuite.store.saved_model import ModelFile
from flsuite.system.files.csv_output import write_predictions


def predict(model: Path, inputs: list[Path], **options: Any) -> int:
    if not inputs and ModelFile.read(model).header.get("at_sites"):
        from flsuite.experiments.launch import predict_at_sites

        if given := [name for name, value in options.items() if _is_given(value)]:
            flag = given[0].replace("_", "-")
            raise InputError(f"--{flag} needs the input here, and the sites keep theirs")
        predict_at_sites(model)
        note("The predictions are with the label holder, in its state/predictions.csv")
        return 0
    wishes = ThresholdOptions(*map(options.pop, ("threshold", "max_fpr", "unsure_from")))
    answers = answer(model, inputs, note, wishes=wishes, **options)
    utf8_output()
    write_predictions((columns for columns, _ in answers.parts), sys.stdout)
    return 0


def _is_given(value: object) -> bool:
    return bool(value) or isinstance(value, float)  # a threshold may be 0

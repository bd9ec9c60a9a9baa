"""An exported file as its user runs it: in onnxruntime, knowing only what the file says."""

import json
import os
from importlib import import_module

import numpy as np
import pandas as pd

import flsuite
from flsuite.cli.parser import main

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is on by default, and read at the import
onnxruntime = import_module("onnxruntime")


def export(model, path, **flags):
    """The exit status."""
    given = [f"--{flag}={value}" for flag, value in flags.items() if value]
    return main(["export", str(model), str(path), *given])


class Exported:
    def __init__(self, model, folder, **flags):
        path = folder / "exported.onnx"
        assert export(model, path, **flags) == 0
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self.model, self.flags, self.path = model, flags, path
        metadata = self.session.get_modelmeta().custom_metadata_map
        self.facts = {key: json.loads(text) for key, text in metadata.items()}

    def run(self, x):
        return self.session.run(None, {self.session.get_inputs()[0].name: x})

    def cells(self, frame):
        """Numbers go in as they are, and words by the levels that the file lists."""
        columns = []
        for column in self.facts["columns"]:
            cells = frame[column["name"]]
            if not pd.api.types.is_numeric_dtype(cells):
                codes = {level: own[0] for level, own in column["levels"].items()}
                cells = cells.map(codes).fillna(-1).where(cells.notna())
            columns.append(cells.to_numpy(np.float32))
        return np.column_stack(columns)

    def assert_as_predict(self, source, x=None):
        """`source` is what `predict` reads. A table needs no x."""
        ours = self.run(self.cells(pd.read_csv(source)) if x is None else x)
        classes = self.facts.get("classes")
        theirs = flsuite.predict(
            self.model, source, probabilities=bool(classes), as_frame=True, **self.flags
        )
        wanted = theirs[[f"p_{label}" for label in classes] if classes else theirs.columns[1:]]
        assert np.ptp(wanted.to_numpy(), axis=0).max() > 0
        np.testing.assert_allclose(ours[0], wanted, rtol=0, atol=1e-5 if classes else 1e-4)
        if classes:
            assert [classes[place] for place in ours[1]] == list(theirs["label"])
        return ours[0]

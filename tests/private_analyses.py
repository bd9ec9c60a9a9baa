"""The benchmark's made-up patients, and its way through a private plan without messages."""

import runpy
from pathlib import Path

_BENCHMARK = runpy.run_path(Path(__file__).parents[1] / "benchmarks" / "private_intervals.py")
FORMULAS, SLOPES, Study, judged, patients = map(
    _BENCHMARK.get, ("FORMULAS", "SLOPES", "Study", "judged", "patients")
)

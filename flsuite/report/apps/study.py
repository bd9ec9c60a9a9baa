"""The runs of an app by arm, with means over seeds and differences that are paired by seed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, cycle
from typing import Any, get_args

from flsuite.report.palette import LINES
from flsuite.report.statistics.arms import grouped
from flsuite.report.statistics.comparisons import MOST_PAIRED
from flsuite.report.statistics.estimates import Design, Estimate, mean
from flsuite.report.wording.labels import Labels
from flsuite.store import app_runs
from flsuite.store.app_runs import AppRun, Key, Meters, Source
from flsuite.store.records import RunRecord, run_folder
from flsuite.store.results import Label, Results

IDENTITY = ("run", "arm", "seed", "app", "clients", "engine")
FIGURES = (*Meters.model_fields, "error", "warning")
_TAKEN = {*IDENTITY, *FIGURES, "status", "round", "rounds"}
_ANY = (-math.inf, math.inf)
_USUAL = ("acc", "auc", "f1", "loss")  # in the name of the metric to show first


@dataclass(frozen=True)
class Run:
    label: Label
    record: RunRecord
    measured: AppRun

    @property
    def seed(self) -> int:
        return int(self.record.settings["seed"])


@dataclass(frozen=True, eq=False)
class Arm:
    """One point of an arm's sweep."""

    title: str
    colour: str
    runs: list[Run]

    @property
    def complete(self) -> list[Run]:
        return [run for run in self.runs if run.record.status == "complete"]

    def finals(self, key: Key) -> dict[int, float]:
        """By seed."""
        return {r.seed: r.measured.final[key] for r in self.complete if key in r.measured.final}

    def score(self, key: Key) -> Estimate | None:
        return _estimate(self.finals(key))

    def meter(self, name: str) -> float | None:
        return mean(getattr(run.measured.meters, name) for run in self.complete)


@dataclass(frozen=True)
class Difference:
    arm: Arm
    other: Arm
    metric: str
    estimate: Estimate  # the final value of `arm` less that of `other`
    seeds: int


class Study:
    def __init__(self, results: Results) -> None:
        self.results = results
        self.runs = [
            Run(own.label, own.record, _measured(results, own.record)) for own in results.entries
        ]
        self.swept = list({key: None for run in self.runs for key in run.label.sweep})
        labels = Labels(run.label.sweep for run in self.runs)
        several = len({run.label.arm for run in self.runs}) > 1
        groups = grouped(self.runs, lambda run: (run.label.arm, repr(run.label.sweep))).values()
        self.arms = [
            Arm(_title(runs[0].label, labels, named=several), colour, runs)
            for runs, colour in zip(groups, cycle(LINES))
        ]
        self.asked = next((run.label.metric for run in self.runs if run.label.metric), None)
        self.metrics = self._metrics()  # by column, the headline first

    def _metrics(self) -> dict[str, Key]:
        """Each keeps the app's name for it, unless that is taken: then its source goes in front."""
        found: dict[str, Key] = {}
        keys = {key: None for run in self.runs for key in run.measured.final}
        for source, name in sorted(keys, key=lambda key: get_args(Source).index(key[0])):
            column = name
            while column in found or column in _TAKEN or column in self.swept:
                column = f"{source}.{column}"
            found[column] = source, name

        def place(column: str) -> tuple[Any, ...]:
            usual = (k for k, word in enumerate(_USUAL) if word in column.lower())
            return column != self.asked, found[column][0] == "train", next(usual, len(_USUAL))

        return {column: found[column] for column in sorted(found, key=place)}

    def differences(self) -> Iterator[Difference]:
        """Each arm against each earlier one. Of very many, against the first alone."""
        arms = [arm for arm in self.arms if arm.complete]
        pairs = combinations(arms, 2)
        for other, arm in (own for own in pairs if not arms[MOST_PAIRED:] or own[0] is arms[0]):
            yield from filter(None, (self.difference(arm, other, own) for own in self.metrics))

    def difference(self, arm: Arm, other: Arm, column: str) -> Difference | None:
        ours, theirs = (own.finals(self.metrics[column]) for own in (arm, other))
        changes = {seed: ours[seed] - theirs[seed] for seed in ours if seed in theirs}
        found = _estimate(changes)
        return Difference(arm, other, column, found, len(changes)) if found else None


def _estimate(by_seed: dict[int, float]) -> Estimate | None:
    """None if a run has diverged, since a mean of the others would flatter the arm."""
    if by_seed and all(map(math.isfinite, by_seed.values())):
        return Design().estimate(by_seed, _ANY)
    return None


def _measured(results: Results, record: RunRecord) -> AppRun:
    folder = run_folder(results.folder, record.run)
    has_died = record.status == "failed" and not (folder / app_runs.FILE_NAME).exists()
    return AppRun() if has_died else AppRun.load(folder)


def _title(label: Label, labels: Labels, *, named: bool) -> str:
    if not label.sweep:
        return label.arm
    return f"{label.arm}, " * named + labels.point(label.sweep)

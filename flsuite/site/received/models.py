"""The models that a real site has received, in its state folder. None of it is ever sent.

`models/` has a model and a record for each run, and a job while the site has yet to train alone.
`model.npz`, `scores.json` and `verdict.txt` are those of the model in service.
"""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import BaseModel

from flclassificationdata.errors import InputError
from flclassificationdata.own.mends import Reading
from flclassificationdata.storage.files import write_file
from flsuite.outcomes.metrics import HEADLINES, METRICS, Metric
from flsuite.outcomes.quality import FEWEST_ROWS, TOO_FEW, events, too_few
from flsuite.outcomes.verdicts import DECIMALS, Verdict
from flsuite.store.operating_points import SITE_RECORD as SCORES
from flsuite.store.operating_points import Stored
from flsuite.store.records import Scores, read_versioned
from flsuite.store.saved_model import FILE_NAME

FORMAT = 2
FOLDER, VERDICT = "models", "verdict.txt"

_VERDICTS = {
    "gains": "This site gains by joining",
    "loses": "This site does better alone",
    "cannot tell": "These rows cannot tell whether this site gains by joining",
}


class Gain(BaseModel):
    """How much better the joint model's score is than the site's own, with its 95% interval."""

    metric: str
    gain: float
    low: float
    high: float
    verdict: Verdict
    rows_to_tell: int | None = None  # held out


class SiteRecord(BaseModel):
    """Both scores are exact, and on the site's own held-out rows."""

    format: int = FORMAT
    site: str
    run: str  # as the server names it
    received: str
    epsilon: float | None
    predict_flags: list[str] = []
    joined: Scores | None = None
    alone: Scores | None = None
    twin: Scores | None = None  # of a final fit: those of the same run without the held-out rows
    comparison: Gain | None = None
    warnings: list[str] = []  # on the joint model
    pending: bool = True  # the site has yet to train alone
    failure: str | None = None  # why there is no comparison
    kept_aside: str | None = None  # why it was not put into service
    # A private filter's counts, which its file must not hold, and by what they know that file.
    cuts: Stored | None = None
    model_file_bytes: int | None = None

    def place(self, state: Path) -> str:
        if self.kept_aside is None:
            return f"the model of {self.run} is in service as {state / FILE_NAME}"
        return f"the model of {self.run} is kept aside, since {self.kept_aside}"

    def text(self) -> str:
        lines = [f"{self.site} received the model of {self.run} at {self.received}."]
        compared = self.comparison.metric if self.comparison else ""
        for title, scores in (("Joint model", self.joined), ("Alone", self.alone)):
            if scores and (said := ", ".join(_headlines(scores, compared))):
                lines.append(f"{title}: {said}, on this site's {scores.rows:,} held-out rows.")
        if self.joined and too_few([self.joined], compared):
            lines.append(f"There is no verdict: {too_few_for_a_verdict(self.joined)}")
        elif own := self.comparison:
            metric = METRICS[own.metric]
            gain, low, high = (_written(metric, x, "+") for x in (own.gain, own.low, own.high))
            lines.append(
                f"{_VERDICTS[own.verdict]}: {metric.name} {_better(metric)}{gain}, with a "
                f"95% interval of {low} to {high}."
            )
            if own.verdict == "cannot tell":
                more = own.rows_to_tell and f" About {own.rows_to_tell:,} held-out rows would tell."
                lines.append(f"A gain above {high} is ruled out.{more or ''}")
        elif self.pending:
            lines.append("It has yet to train alone: `flsuite deploy verdict` does that now.")
        else:
            lines.append(f"There is no verdict: {self.failure}")
        if self.joined and self.joined.rows >= FEWEST_ROWS:
            lines += [f"Warning: {warning}." for warning in self.warnings]
        if self.kept_aside:
            lines.append(
                f"It is kept aside, since {self.kept_aside}. `flsuite deploy promote` puts it into "
                "service."
            )
        if self.predict_flags:
            lines.append(f"`flsuite predict` needs {shlex.join(self.predict_flags)}")
        return "\n".join(lines)


def _headlines(scores: Scores, compared: str) -> Iterator[str]:
    for metric in HEADLINES:
        if metric.key == "balanced_accuracy" and metric.key != compared:
            continue
        if (value := getattr(scores, metric.key)) is not None and not too_few([scores], metric.key):
            yield f"{metric.name} {_written(metric, value)}"


def _written(metric: Metric, value: float, sign: str = "") -> str:
    if metric.has_unit:
        return sign * (value >= 0) + metric.number(value)
    return f"{value:{sign}.{DECIMALS}f}"


def _better(metric: Metric) -> str:
    return "lower by " if metric.sign < 0 else ""


def too_few_for_a_verdict(scores: Scores | None) -> str:
    if scores is None or scores.rows < FEWEST_ROWS:
        held = scores.rows if scores else "none"
        return f"{TOO_FEW}. This site holds out {held}, and a score needs {FEWEST_ROWS}."
    held = f"Of {scores.rows:,} held out"
    if scores.events is not None:
        return f"{TOO_FEW} for a C-index. {held}, {scores.events} have the event."
    return f"{TOO_FEW} for an AUC. {held}, the rarer class has {events(scores)}."


class RunInputs(BaseModel):
    """What it takes to prepare the run's rows again."""

    format: int = FORMAT
    settings: dict[str, Any]
    policy: dict[str, Any]
    digest: str
    reading: Reading = Reading()


@dataclass(frozen=True, order=True)
class ReceivedModel:
    """One run's files. Names begin with the time, so the greatest is the latest."""

    state: Path
    name: str

    @property
    def model(self) -> Path:
        return self.state / FOLDER / f"{self.name}.npz"

    @property
    def job(self) -> Path:
        return self.model.with_suffix(".job")

    def read_record(self) -> SiteRecord:
        return read_versioned(self.model.with_suffix(".json"), FORMAT, SiteRecord)

    def read_job(self) -> RunInputs:
        return read_versioned(self.job, FORMAT, RunInputs)

    def publish(self, record: SiteRecord, *, serve: bool = False) -> None:
        """A model that is in service already stays there, with this record."""
        content = record.model_dump_json(indent=1).encode()
        with FileLock(self.state / FOLDER / ".lock"):
            write_file(self.model.with_suffix(".json"), content)
            if serve:
                write_file(self.state / FILE_NAME, self.model.read_bytes())
            serving = record if serve else in_service(self.state)
            if serving and (serving.run, serving.received) == (record.run, record.received):
                write_file(self.state / SCORES, content)
                write_file(self.state / VERDICT, f"{record.text()}\n".encode())

    def leave_job(self, job: RunInputs) -> None:
        write_file(self.job, job.model_dump_json().encode())


def entries(state: Path, suffix: str = ".json") -> list[ReceivedModel]:
    """Oldest first. With ".job", those for which the site has yet to train alone."""
    return sorted(ReceivedModel(state, path.stem) for path in (state / FOLDER).glob(f"*{suffix}"))


def promote(state: Path, run: str) -> SiteRecord:
    """Put a run's latest model into service. The end of the run's name is enough."""
    kept = {entry.read_record().run: entry for entry in entries(state)}
    if len(named := [name for name in kept if run and name.endswith(run)]) != 1:
        raise InputError(
            f"{'several models' if named else 'no model'} here came from a run named {run}. "
            f"These were received: {', '.join(kept) or 'none'}"
        )
    record = kept[named[0]].read_record().model_copy(update={"kept_aside": None})
    kept[named[0]].publish(record, serve=True)
    return record


def in_service(state: Path) -> SiteRecord | None:
    return read_versioned(state / SCORES, FORMAT, SiteRecord) if (state / SCORES).exists() else None

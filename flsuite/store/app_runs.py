"""`app.json`: what a run of a user's Flower app measured. Its `run.json` has the rest."""

import hashlib
import json
import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeAlias, get_args

from pydantic import BaseModel, ConfigDict

from flclassificationdata.storage.files import write_file
from flsuite.resolve.app import AppSettings
from flsuite.store import identity, records
from flsuite.store.records import RunRecord, read_versioned
from flsuite.system.files.formats import DamagedError

FORMAT = 1
FILE_NAME = "app.json"
FILES = "files"  # the folder that the app works in
_REVISION = 1  # rises when an app would give other results, as by another way of seeding

# Who reported a metric: the nodes as they evaluated, the server, or the nodes as they trained.
Source: TypeAlias = Literal["evaluate", "server", "train"]
Key: TypeAlias = tuple[Source, str]  # of a metric
Metrics: TypeAlias = dict[Source, dict[str, float]]

_METHODS = {
    "train_cpu_s": "CPU time of the ClientApp at all nodes, except as it evaluates.",
    "eval_cpu_s": "CPU time of the ClientApp at all nodes, as it evaluates.",
    "aggregate_cpu_s": "CPU time of the ServerApp's own thread, with its own evaluation.",
    "wall_s": "Clock time of the ServerApp, without the engine's start and the app's imports.",
    "peak_rss_mb": "Peak resident memory of the processes that run the ServerApp and the "
    "ClientApps, added up.",
    "bytes": "Size of the app's messages as protocol buffers, without HTTP and TLS framing.",
}


class AppRound(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")  # an app may diverge

    round: int  # 0 is before any training
    metrics: Metrics
    sent_bytes: int  # by all nodes, up to and including this round
    wall_s: float


class Failures(BaseModel):
    """The messages of one type that a node answered with an error."""

    message_type: str
    count: int
    of: int
    node: int  # the `partition-id` of the first
    reason: str  # likewise, with its traceback

    def __str__(self) -> str:
        return (
            f"The ClientApp failed on {self.count:,} of {self.of:,} {self.message_type} messages, "
            f"first at partition-id {self.node}: {self.reason}"
        )


class Meters(BaseModel):
    train_cpu_s: float
    eval_cpu_s: float
    aggregate_cpu_s: float
    wall_s: float
    peak_rss_mb: float
    bytes_sent: int | None  # median for one node in one round
    bytes_received: int | None
    sent_bytes: int  # by all nodes, in the whole run


class AppRun(BaseModel):
    """A failed run has the rounds that it finished, and no meters."""

    format: int = FORMAT
    rounds: list[AppRound] = []
    meters: Meters | None = None
    failures: list[Failures] = []
    left_out: list[str] = []  # the metrics that are no single number
    averaged: bool = False  # whether flsuite averaged the nodes' metrics, as no strategy did

    @property
    def last_round(self) -> int:
        return self.rounds[-1].round if self.rounds else 0

    def curve(self, key: Key) -> dict[int, float]:
        found = {own.round: own.metrics.get(key[0], {}).get(key[1]) for own in self.rounds}
        return {number: value for number, value in found.items() if value is not None}

    @cached_property
    def final(self) -> dict[Key, float]:
        """The last value of each metric, in the order of their sources."""
        return {
            (source, name): value
            for source in get_args(Source)
            for own in self.rounds
            for name, value in own.metrics.get(source, {}).items()
        }

    def save(self, folder: Path) -> None:
        write_file(folder / FILE_NAME, self.model_dump_json().encode())

    @classmethod
    def load(cls, folder: Path) -> "AppRun":
        return read_versioned(folder / FILE_NAME, FORMAT, cls)


def run_name(settings: AppSettings) -> str:
    """The app's files count, wherever they lie."""
    stated = [settings.stated() | {"app": None}, _REVISION]
    digest = hashlib.sha256(json.dumps(stated, sort_keys=True).encode()).hexdigest()
    word = re.sub(r"[^A-Za-z0-9]+", "-", Path(settings.app).name).strip("-")[:24]
    return f"{word or 'app'}-seed{settings.seed}-{digest[:12]}"


def new_record(settings: AppSettings, folder: Path) -> RunRecord:
    return RunRecord.begun(folder, settings.stated(), identity.own_versions(), _METHODS)


def is_done(folder: Path, note: Callable[[str], None] = lambda _: None) -> bool:
    """As `records.is_done`, for a run of any kind."""
    if not (folder / FILE_NAME).exists():
        return records.is_done(folder, note)
    try:
        AppRun.load(folder)
        return (folder / records.FILE_NAME).exists() and RunRecord.load(folder).status == "complete"
    except DamagedError as error:
        note(str(error))
        return False

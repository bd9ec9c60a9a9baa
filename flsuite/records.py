"""`run.json`: all that one run measured. `None` marks a figure that was not measured."""

import json
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ValidationError

from flclassificationdata.errors import InputError
from flclassificationdata.files import atomic_write

FORMAT = 1
FILE_NAME = "run.json"

Stored = TypeVar("Stored", bound=BaseModel)


class Scores(BaseModel):
    """Fractions. Classes are weighted by their rows, or equally in the `_macro` figures."""

    rows: int
    accuracy: float
    precision: float
    recall: float
    f1: float
    auc: float | None
    precision_macro: float
    recall_macro: float
    f1_macro: float
    auc_macro: float | None
    loss: float  # mean cross-entropy, in nats
    confusion: list[list[int]]  # [true class][predicted class]


class SiteRound(BaseModel):
    """One site in one round. `scores` are those of the round's new model on its held-out rows."""

    scores: Scores | None = None
    train_loss: float | None = None
    train_cpu_s: float | None = None
    eval_cpu_s: float | None = None
    inference_us: float | None = None  # CPU microseconds to classify one row
    peak_rss_mb: float | None = None
    bytes_sent: int | None = None
    bytes_received: int | None = None


class Round(BaseModel):
    round: int  # from 1; a round that was skipped for want of a quorum leaves a gap
    sites: dict[str, SiteRound]
    scores: Scores | None = None  # on the held-out rows of all sites together
    site_mean: dict[str, float] | None = None  # accuracy, precision, recall, f1: mean over sites
    aggregate_cpu_s: float
    cpu_slowest_s: float  # the slowest site's training, plus aggregation
    cpu_sum_s: float  # all sites' training, plus aggregation
    wall_s: float
    # Of a linear model on a table, in its first and last round: [class][column], on standardised
    # columns, with the intercept last.
    coefficients: list[list[float]] | None = None


class Box(BaseModel):
    """A column's spread over the rows of all sites: least, the three quartiles, greatest."""

    column: str
    by_class: list[list[float] | None]  # None for a class with no rows


class SiteData(BaseModel):
    name: str
    trains: bool  # whether its training rows went into this run's model
    rows_train: int
    rows_test: int
    train_by_class: list[int] | None
    test_by_class: list[int]
    data_bytes: int
    digest: str | None = None  # of a deployed site's own data


class PartyData(BaseModel):
    """A party of a vertical run."""

    name: str
    rows: int
    features: int
    data_bytes: int
    dropped: dict[str, int]
    digest: str


class Data(BaseModel):
    name: str
    digest: str
    credit: str
    notes: list[str]  # what a reader of the results must know about this copy of the data
    dropped: dict[str, int]  # rows left out before the split, by reason
    classes: list[str]
    sites: list[SiteData]
    columns: list[str] | None = None  # of a table
    boxes: list[Box] = []  # for a narrow table; none in a private run
    parties: list[PartyData] = []  # of a vertical run, whose one site is the label holder


class Totals(BaseModel):
    rows_train: int
    rows_test: int
    train_cpu_s: float
    eval_cpu_s: float
    aggregate_cpu_s: float
    wall_s: float
    peak_rss_mb: float | None
    bytes_sent: float | None  # median for one site in one round
    bytes_received: float | None
    model_bytes: int | None  # the trained parameters
    model_file_bytes: int | None  # with all else that prediction needs
    inference_us: float | None


class Guarantee(BaseModel):
    """What a run with a privacy mechanism promises for one row, over the whole run."""

    mechanism: str
    epsilon: float | None = None  # None where no bound holds
    delta: float | None = None
    epsilon_nominal: float | None = None  # what a published or repeatable mechanism was told
    caveat: str | None = None  # why no bound holds, or why it is not the nominal one
    unit: str
    trusted: str
    excludes: list[str]
    noise: list[dict[str, float]] = []  # each Gaussian: `multiplier`, `sampling_rate`, `steps`


class Audit(BaseModel):
    """A membership-inference test of the final model."""

    attack_auc: float  # training rows against held-out rows; 0.5 is a guess
    attack_tpr: float  # members found, at a threshold set for 1% false positives on other rows
    attack_fpr: float  # the false positives that this threshold really gave
    epsilon_lower: float  # with 95% confidence, no smaller epsilon can hold
    canaries: int  # those guessed on; as many again chose the thresholds
    guesses: int
    correct: int


class Absence(BaseModel):
    """A site that was left out of an exchange."""

    round: int  # below 1 for a survey
    site: str
    reason: str
    final: bool = False  # whether the exchange was the one that scores the final model


class RunRecord(BaseModel):
    """A failed run has an `error`, the rounds that it finished, and no totals or model."""

    format: int = FORMAT
    run: str
    status: Literal["complete", "failed"]
    error: str | None = None
    started: str  # ISO 8601, UTC
    settings: dict[str, Any]  # resolved, nested as in a study file, with `seed` and `site`
    versions: dict[str, str]
    hardware: dict[str, Any]
    methods: dict[str, str] = {}  # how each figure was taken, by the figure's name
    data: Data | None = None
    rounds: list[Round] = []
    totals: Totals | None = None
    absences: list[Absence] = []
    resumed: list[int] = []  # the rounds after which the run went on from its checkpoint
    encrypted: bool = False
    warning: str | None = None  # what must be shown wherever the run is
    privacy: Guarantee | None = None
    audit: Audit | None = None
    model_file: str | None = None  # in the run's folder

    @property
    def scores(self) -> Scores | None:
        """The final round's scores, for a complete run."""
        return self.rounds[-1].scores if self.status == "complete" else None

    def save(self, folder: Path) -> None:
        with atomic_write(folder / FILE_NAME) as file:
            file.write(self.model_dump_json().encode())

    @classmethod
    def load(cls, folder: Path) -> "RunRecord":
        return read_versioned(folder / FILE_NAME, FORMAT, cls)


def run_folder(results: Path, run: str) -> Path:
    return results / "runs" / run


def is_done(folder: Path) -> bool:
    """Whether the run in the folder is complete, with its model in place."""
    if not (folder / FILE_NAME).exists():
        return False
    record = RunRecord.load(folder)
    return record.status == "complete" and (folder / str(record.model_file)).exists()


def read_versioned(path: Path, known: int, model: type[Stored]) -> Stored:
    """Read a JSON file whose `format` key is at most `known`."""
    try:
        content = json.loads(path.read_bytes())
        if content["format"] > known:
            raise InputError(f"{path} has format {content['format']}: upgrade flsuite to read it")
        return model.model_validate(content)
    except (OSError, KeyError, TypeError, UnicodeError, json.JSONDecodeError, ValidationError) as e:
        cause = e.strerror if isinstance(e, OSError) else "the file is damaged"
        raise InputError(f"cannot read {path}: {cause}") from e

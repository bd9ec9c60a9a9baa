"""`run.json`: all that one run measured. `None` marks a figure that was not measured."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias, TypeVar, get_args

from pydantic import BaseModel, ValidationError, model_validator

from flclassificationdata.errors import InputError
from flclassificationdata.storage.files import write_file
from flsuite.outcomes.kinds import outcome_of
from flsuite.outcomes.metrics import METRICS, Metric
from flsuite.outcomes.outcome import Outcome
from flsuite.outcomes.scores import Curves as Curves
from flsuite.outcomes.scores import Scores as Scores
from flsuite.outcomes.tables import Analysed, Fit
from flsuite.store import saved_model
from flsuite.store.findings import RunFinding, migrated
from flsuite.store.lineage import SourceFiles
from flsuite.system.files.formats import DamagedError, check_format
from flsuite.system.files.npz import read_archive
from flsuite.system.processes.metering import hardware

FORMAT = 1
FILE_NAME = "run.json"
ALL_CLIENTS = "all clients"  # stands for clients that are too many to name, or drawn in secret
TUNED = "tuned"  # the folder of the sites' own models, with `personalise`

Stored = TypeVar("Stored", bound=BaseModel)
# By site, or `POOLED` for all, and by metric: the score without each block of the held-out rows.
# It is None where the site has no row in the block, or the rest define no score.
Jackknife: TypeAlias = dict[str, dict[str, list[float | None]]]
Lack: TypeAlias = Literal["no bound", "no stated guarantee", "not private"]


@dataclass(slots=True)  # a model takes ten times as long to set a field, at thousands of sites
class SiteRound:
    """One site in one round. `scores` are those of the round's new model on its held-out rows."""

    scores: Scores | None = None
    tuned: Scores | None = None  # in the last round, with `personalise`: of its own tuned model
    start: Scores | None = None  # in the last round, with `start_from`: of the starting model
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
    drawn: int | None = None  # with `cohort`: the clients that were asked, unless that is secret
    answered: int | None = None
    scores: Scores | None = None  # on the held-out rows of all sites that scored, together
    tuned: Scores | None = None  # likewise, with each site's tuned model on its own rows
    start: Scores | None = None  # likewise, of the model in `start_from`
    site_mean: dict[str, float] | None = None  # of accuracy, precision, recall and f1, if any
    aggregate_cpu_s: float
    cpu_slowest_s: float  # the slowest site's training, plus aggregation
    cpu_sum_s: float  # all sites' training, plus aggregation
    wall_s: float
    sent_bytes: int | None = None  # by all sites, up to and including this round
    simulated_s: float | None = None  # the simulated clock at the round's end
    attack_success: float | None = None  # under a backdoor: of the round's new model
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
    withheld: bool = False  # whether it told no count or size: its rows are then an estimate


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
    recounted: list[str] = []  # those of the notes on rows that a starting model has counted
    warnings: list[str] = []  # what the checks before training found
    positive: str | None = None  # of two classes: the one that sensitivity refers to
    dropped: dict[str, int]  # rows left out before the split, by reason
    kind: str = "classes"  # of outcome, as in `data.outcome`. Any other has no classes
    classes: list[str]
    sites: list[SiteData]
    columns: list[str] | None = None  # of a table
    boxes: list[Box] = []  # for a narrow table; none in a private run
    parties: list[PartyData] = []  # of a vertical run, whose one site is the label holder

    @property
    def outcome(self) -> Outcome:
        return outcome_of(self.kind, self.classes, self.positive)


class ClientGroup(BaseModel):
    """The clients with so many training rows, and the final model on their held-out rows."""

    fewest_rows: int
    most_rows: int
    clients: int
    rows_test: int
    accuracy: float | None


class Clients(BaseModel):
    """Of a run with cohorts. Each list has the percentiles 0, 10, 50, 90 and 100 over clients."""

    count: int
    scored: int  # those that scored the final model on rows of their own
    rows_train: list[float]
    rows_test: list[float]
    accuracy: list[float]  # over those that scored
    groups: list[ClientGroup]


class Totals(BaseModel):
    rows_train: int
    rows_test: int
    train_cpu_s: float | None
    eval_cpu_s: float | None
    aggregate_cpu_s: float
    wall_s: float
    peak_rss_mb: float | None
    bytes_sent: float | None  # median for one site in one round
    bytes_received: float | None
    model_bytes: int | None  # the trained parameters
    model_file_bytes: int | None  # with all else that prediction needs
    inference_us: float | None


class Asked(BaseModel):
    """One kind of question to the sites that train."""

    step: str  # the name of its class
    survey: bool
    times: int  # as planned
    # The most values in each array of an answer, or None for any number. Empty until it is asked.
    arrays: dict[str, int | None] = {}
    exact: list[str] = []  # the arrays that declare no noise


# Of what a guarantee leaves out, the kinds that something depends on.
Exclusion: TypeAlias = Literal["exact rows", "exact results", "other runs"]
# Up to release 0.3.0 a record had only their words, which began so.
_EXCLUSIONS_THEN: dict[str, Exclusion] = {
    "each site's exact number of training rows": "exact rows",
    "the exact scores, counts and timings in the experiment": "exact results",
    "other runs": "other runs",
}


class Guarantee(BaseModel):
    """What a run with a privacy mechanism promises for one row, over the whole run."""

    mechanism: str
    epsilon: float | None = None  # None where no bound holds
    delta: float | None = None
    # With `start_from`, those two cover all runs that led to the model, and these this run alone.
    epsilon_run: float | None = None
    delta_run: float | None = None
    epsilon_nominal: float | None = None  # what a published or repeatable mechanism was told
    lack: Lack | None = None  # what stands in place of a missing epsilon
    reason: str | None = None  # why no bound holds, or why it is not the nominal one
    caveat: str | None = None  # both in one sentence
    unit: str
    trusted: str
    sampling: str | None = None  # for whole clients: how they are drawn, and who adds the noise
    excludes: list[str]
    kinds: dict[str, Exclusion] = {}  # of those entries of `excludes` that have one
    noise: list[dict[str, float]] = []  # each Gaussian: `multiplier`, `sampling_rate`, `steps`
    questions: list[Asked] = []

    @model_validator(mode="after")
    def _from_sentences(self) -> Self:
        """Earlier releases stored only those."""
        if "kinds" not in self.model_fields_set:
            then = _EXCLUSIONS_THEN.items()
            self.kinds = {own: k for own in self.excludes for old, k in then if own.startswith(old)}
        if "reason" not in self.model_fields_set:
            opening, _, rest = (self.caveat or "").partition(": ")
            opening = opening.lower().removesuffix(" holds")
            self.reason = rest if opening in get_args(Lack) else self.caveat
            if self.epsilon is not None:
                self.lack = None
            elif self.mechanism == "record" or opening == "not private":
                self.lack = "not private"
            else:
                published = self.mechanism in ("laplace", "gaussian")
                self.lack = "no stated guarantee" if published else "no bound"
        return self


class Lineage(BaseModel):
    """What a later run must know of the runs that led to a model. Its file holds this too."""

    updates: int = 0  # the runs among them that had `start_from`
    sources: list[SourceFiles]
    # What they trained on. In a private run it has noise, unless it is among the exclusions.
    rows: int | None = None
    clients: int | None = None  # in runs with the client as the unit of privacy
    share: float | None = None  # of the way that the last run moved the model, which it kept
    split: str | None = None  # what decided the held-out rows, if all shared one stable split
    privacy: Guarantee | None = None
    doubt: str | None = None  # what goes wrong if rows of the earlier runs were in the last too

    def for_model_file(self) -> "Lineage":
        """A private model holds no hash of its rows, and no exact count of them."""
        if self.privacy is None:
            return self
        sources = [own.model_copy(update={"digest": None}) for own in self.sources]
        exact = "exact rows" in self.privacy.kinds.values()
        counts = {"rows": None, "share": None} if exact else {}
        return self.model_copy(update={"sources": sources, **counts})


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
    count: int = 1  # of the clients, if `site` is `ALL_CLIENTS`
    step: str | None = None  # the `StepName`, of one that comes after the final scoring

    @model_validator(mode="after")
    def _from_sentence(self) -> Self:
        """Up to release 0.3.0, only the reason told that step."""
        if "step" not in self.model_fields_set and self.reason.startswith("has no copy of the m"):
            self.step = "hand-out"
        return self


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
    clients: Clients | None = None
    rounds: list[Round] = []
    totals: Totals | None = None
    curves: Curves | None = None
    # A filter's counts, its own or taken over from another model, where its file holds none.
    cuts: list[dict[str, Any]] | None = None
    # Of a rare outcome: the probability from which the model answers `Data.positive`, and the
    # validation rows that chose it. With none, docs/guides/results.md says what did.
    threshold: float | None = None
    threshold_rows: int | None = None
    intervals: dict[str, tuple[float, float]] = {}  # 95%, of the final scores if they are noisy
    jackknife: Jackknife = {}  # of the final scores, where no seed changes the held-out rows
    fit: Fit | None = None
    analyses: list[Analysed] = []  # of a study that has these in place of a model
    absences: list[Absence] = []
    resumed: list[int] = []  # the rounds after which the run went on from its checkpoint
    encrypted: bool = False
    findings: list[RunFinding] = []
    warning: str | None = None  # those in words with the `other_warnings`, joined by "; "
    privacy: Guarantee | None = None
    audit: Audit | None = None
    lineage: Lineage | None = None
    model_file: str | None = None  # in the run's folder

    @classmethod
    def begun(
        cls,
        folder: Path,
        settings: dict[str, Any],
        versions: dict[str, str],
        methods: dict[str, str],
    ) -> Self:
        """Of a run that has achieved nothing yet."""
        return cls(
            run=folder.name,
            status="failed",
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            settings=settings,
            versions=versions,
            hardware=hardware(),
            methods=methods,
        )

    @property
    def analyses_only(self) -> bool:
        """As `Settings.analyses_only`."""
        return bool(self.settings["data"].get("outcome") == "none")

    @property
    def scores(self) -> Scores | None:
        """The final round's scores, for a complete run."""
        return self.rounds[-1].scores if self.status == "complete" else None

    @property
    def headline(self) -> Metric:
        """What stands for the run where the study names no `metric`."""
        if self.settings["data"].get("name") or self.data is None:
            return METRICS["f1"]  # as in the published studies
        return self.data.outcome.headline

    @property
    def other_warnings(self) -> list[str]:
        """Of the data, the final scores and the fit."""
        if self.data is None:
            return []
        scores = self.rounds[-1].scores if self.rounds else None
        faults = map(str, self.data.outcome.faults(scores)) if scores else ()
        of_analyses = [f"{a.name}: {text}" for a in self.analyses for text in a.table.warnings]
        return [
            *self.data.warnings,
            *faults,
            *of_analyses,
            *(self.fit.warnings if self.fit else ()),
        ]

    @model_validator(mode="after")
    def _from_earlier_releases(self) -> Self:
        if self.warning and "findings" not in self.model_fields_set:
            self.findings = migrated(self.warning, self.other_warnings)
        return self

    def save(self, folder: Path) -> None:
        write_file(folder / FILE_NAME, self.model_dump_json().encode())

    @classmethod
    def load(cls, folder: Path) -> "RunRecord":
        return read_versioned(folder / FILE_NAME, FORMAT, cls)


def run_folder(results: Path, run: str) -> Path:
    return results / "runs" / run


def is_done(folder: Path, note: Callable[[str], None] = lambda _: None) -> bool:
    """Whether the run in the folder is complete, with its record and its model whole.

    `note` hears of a file that is lost or damaged. One of a later format raises.
    """
    if not (folder / FILE_NAME).exists():
        return False
    try:
        record = RunRecord.load(folder)
        if record.status != "complete":
            return False
        if record.analyses:
            return True
        header = _read_whole(folder / str(record.model_file), saved_model.FORMAT)
        if not header.get("at_sites"):
            for number, _ in enumerate(header.get("parties", [])):
                _read_whole(saved_model.part_path(folder, number), saved_model.PART_FORMAT)
    except DamagedError as error:
        note(str(error))
        return False
    return True


def _read_whole(path: Path, known: int) -> dict[str, Any]:
    """A model file's header. Reading the arrays tests their checksums."""
    if not path.is_file():
        raise DamagedError(f"{path} is missing")
    return read_archive(path, known)[0]


def read_versioned(path: Path, known: int, model: type[Stored]) -> Stored:
    """Read a JSON file whose `format` key is at most `known`."""
    try:
        content = json.loads(path.read_bytes())
        check_format(path, content["format"], known)
        return model.model_validate(content)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (KeyError, TypeError, UnicodeError, json.JSONDecodeError, ValidationError) as error:
        raise DamagedError(f"cannot read {path}: the file is damaged") from error

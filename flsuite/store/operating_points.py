"""What a model of two classes did at each threshold, from the sites' summed histograms."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from flclassificationdata.rows import Array
from flsuite.outcomes.class_scores import odds_edges
from flsuite.outcomes.tally import Tally
from flsuite.store.model_archive import FORMAT
from flsuite.system.files.npz import read_archive, write_archive

USUAL_RATE = 0.005  # of good mail that a filter may call spam: see `Cuts.usual`
SITE_RECORD = "scores.json"

_GROWTH = 1.05  # of the false positives, from one stored cut to the next
_FEW = 50  # negatives
_QUANTILES = (0.5, 0.9)  # of the negatives' log-odds, by which two models' are compared

Stored: TypeAlias = list[dict[str, Any]]  # the `Cuts` of each class, in JSON's types


class OperatingPoint(NamedTuple):
    """The held-out rows that are flagged from these log-odds up."""

    odds: float
    false_positives: int
    true_positives: int


@dataclass(frozen=True)
class Cuts:
    """For one positive class, from the highest threshold down."""

    cuts: list[OperatingPoint]
    negatives: int
    positives: int
    held_out: str  # "validation" or "test"
    noisy: bool = False
    least_known: float = 0  # words: the counts say nothing of a mail with fewer

    @classmethod
    def load(cls, stored: dict[str, Any]) -> "Cuts":
        return replace(cls(**stored), cuts=[OperatingPoint(*cut) for cut in stored["cuts"]])

    def flagged(self, odds: float) -> tuple[int, int]:
        """At most so many negatives, and at least so many positives, lie above these log-odds."""
        false = next((cut.false_positives for cut in self.cuts if cut.odds <= odds), self.negatives)
        return false, next((cut.true_positives for cut in self.cuts[::-1] if cut.odds >= odds), 0)

    def within(self, rate: float) -> OperatingPoint:
        """The lowest threshold whose expected false-positive rate on new rows is at most `rate`.

        A new negative is as likely as each of n held-out ones to take any rank among them. So it
        passes a threshold that k of them pass with a chance of at most (k + 1) / (n + 1).
        Where the counts cannot show the rate, it is the safest that they can, and at least a half.
        """
        shown = max(rate, self.least_rate)
        allowed = [cut for cut in self.cuts if self._rate(cut.false_positives) <= shown]
        lowest = allowed[-1] if allowed else self._even
        return lowest if rate == shown else max(lowest, self._even, key=lambda cut: cut.odds)

    @property
    def usual(self) -> OperatingPoint:
        """From where a filter without options says spam: within the usual rate, and likelier than
        not. Good mail of a new kind lies near even odds, where the held-out mail has none.
        """
        return max(self.within(USUAL_RATE), self._even, key=lambda cut: cut.odds)

    @property
    def least_rate(self) -> float:
        """That these counts can show."""
        return self._rate(min((cut.false_positives for cut in self.cuts), default=self.negatives))

    def _rate(self, false_positives: int) -> float:
        return (false_positives + 1) / (self.negatives + 1)

    @property
    def _even(self) -> OperatingPoint:
        return OperatingPoint(0.0, *self.flagged(0.0))


def to_header(tally: Tally, validation: bool, least_known: Sequence[float] = (0, 0)) -> Stored:
    """Each cut lies just above a negative row, or at even odds."""
    found = []
    for counts, least in zip(tally["odds"], least_known, strict=True):
        above = counts.sum(axis=1, keepdims=True) - counts.cumsum(axis=1)
        edges = odds_edges(counts.shape[1])
        cuts: list[OperatingPoint] = []
        for cell in np.flatnonzero(counts[0, :-1])[::-1]:  # the last bin has no upper edge
            if not cuts or above[0, cell] >= _GROWTH * cuts[-1].false_positives:
                cuts.append(OperatingPoint(float(edges[cell + 1]), *above[:, cell].tolist()))
        even = OperatingPoint(0.0, *above[:, counts.shape[1] // 2 - 1].tolist())
        cuts = sorted({*cuts, even}, reverse=True)
        negatives, positives = counts.sum(axis=1).tolist()
        found.append(asdict(Cuts(cuts, negatives, positives, _held_out(validation), False, least)))
    return found


def inherited(earlier: Stored, before: Tally, now: Tally, *, validation: bool) -> Stored | None:
    """An update that holds out fewer negatives than its starting model did adds that one's counts.

    The tallies are of both models on the new rows. The earlier thresholds rise as far as the update
    has raised those negatives, and never fall. With few negatives, the positives' rise counts too.
    """
    found = to_header(now, validation) if earlier else []
    for new, kept in zip(found, earlier, strict=False):
        new["least_known"] = kept.get("least_known", 0)
    fewer = [k for k, own in enumerate(found) if own["negatives"] < earlier[k]["negatives"]]
    for k in fewer:
        old, own = Cuts.load(earlier[k]), Cuts.load(found[k])
        sides = (0,) if own.negatives >= _FEW else (0, 1)
        rises = [_quantiles(now["odds"][k, s]) - _quantiles(before["odds"][k, s]) for s in sides]
        found[k] = asdict(_joined(old, float(np.max(rises, initial=0)), own, now["odds"][k]))
    return found if fewer else None


def _quantiles(counts: Array) -> Array:
    cells = np.searchsorted(counts.cumsum(), np.multiply(_QUANTILES, counts.sum()))
    return np.asarray(odds_edges(len(counts))[cells + 1])


def _joined(old: Cuts, rise: float, own: Cuts, counts: Array) -> Cuts:
    """`counts` is the (2, bins) histogram that `own` was made from."""
    old = replace(old, cuts=[cut._replace(odds=cut.odds + rise) for cut in old.cuts])
    by_count, upper = {}, odds_edges(counts.shape[1])[1:]  # of equal counts the lowest cut stays
    for odds in sorted({cut.odds for cut in old.cuts + own.cuts}, reverse=True):
        false, true = (counts[:, upper > odds].sum(axis=1) + old.flagged(odds)).tolist()
        by_count[false, odds < 0] = OperatingPoint(odds, false, true)
    negatives, positives = old.negatives + own.negatives, old.positives + own.positives
    return replace(old, cuts=[*by_count.values()], negatives=negatives, positives=positives)


def exact_cuts(path: Path, header: dict[str, Any]) -> Stored:
    """Of both classes, wherever the model has them, for another model to take over."""
    found = [cuts_of(path, header, k) for k in (0, 1) if len(header["schema"]["classes"]) == 2]
    return [asdict(own) for own in found if own and not own.noisy]


def replace_in(model: Path, stored: Stored) -> bool:
    """Whether the model's file holds its counts, which are then these."""
    header, arrays = read_archive(model, FORMAT)
    if "cuts" in header:
        write_archive(model, header | {"cuts": stored}, arrays)
    return "cuts" in header


def lend(twin: Path, final: Path) -> bool:
    """A final fit takes the counts in the file of the same run without that. Whether it did."""
    stored = read_archive(twin, FORMAT)[0].get("cuts")
    header, arrays = read_archive(final, FORMAT)
    if not stored or header.get("cuts"):
        return False
    write_archive(final, header | {"cuts": stored}, arrays)
    return True


def cuts_of(path: Path, header: dict[str, Any], positive: int) -> Cuts | None:
    """From the model file, or else from the record beside it: a private file holds no counts."""
    if stored := header.get("cuts"):
        return Cuts.load(stored[positive])
    if not (beside := record_beside(path)).is_file():
        return None
    record = json.loads(beside.read_bytes())  # a `RunRecord` would take a filter too long
    if beside.name == SITE_RECORD:
        is_own = record.get("cuts") and record["model_file_bytes"] == path.stat().st_size
        return Cuts.load(record["cuts"][positive]) if is_own else None
    size = (record["totals"] or {}).get("model_file_bytes")
    if (record["model_file"], size) != (path.resolve().name, path.stat().st_size):
        return None
    if record.get("cuts"):
        return Cuts.load(record["cuts"][positive])
    # A final fit has trained on the rows that it is scored on.
    return None if record["settings"].get("final_fit") else _from_record(record, positive)


def record_beside(model: Path) -> Path:
    """That of the run, or of the real site that has the model in service."""
    of_site = model.resolve().with_name(SITE_RECORD)
    return of_site if of_site.exists() else of_site.with_name("run.json")


def _from_record(record: dict[str, Any], positive: int) -> Cuts:
    """Release 0.1 counted only at a probability of a half."""
    settings, data = record["settings"], record["data"]
    confusion = record["rounds"][-1]["scores"]["confusion"]
    negatives, positives = sum(confusion[1 - positive]), sum(confusion[positive])
    cuts = [OperatingPoint(0.0, confusion[1 - positive][positive], confusion[positive][positive])]
    if record.get("curves"):
        cuts, false, true = [], 0, 0
        for level in record["curves"]["levels"][:0:-1]:  # the first begins at a probability of 0
            false, true = false + level["negatives"], true + level["positives"]
            cuts.append(
                OperatingPoint(math.log(level["threshold"] / (1 - level["threshold"])), false, true)
            )
        if data["classes"][positive] != data["positive"]:
            cuts = [
                OperatingPoint(-odds, negatives - tp, positives - fp) for odds, fp, tp in cuts[::-1]
            ]
    held_out = _held_out(settings["data"].get("validation"))
    return Cuts(cuts, negatives, positives, held_out, settings["privacy"].get("scores") == "noisy")


def _held_out(validation: bool | None) -> str:
    return "validation" if validation else "test"

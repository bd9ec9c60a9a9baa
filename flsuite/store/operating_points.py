"""What a model of two classes did at each threshold, from the sites' summed histograms."""

import json
import math
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.rows import Array
from flsuite.outcomes.class_scores import odds_edges
from flsuite.outcomes.tally import Tally
from flsuite.store.model_archive import FORMAT
from flsuite.system.files.npz import read_archive, write_archive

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
        """
        rates = [(cut.false_positives + 1) / (self.negatives + 1) for cut in self.cuts]
        if allowed := [cut for cut, own in zip(self.cuts, rates, strict=True) if own <= rate]:
            return allowed[-1]
        least = math.ceil(min(rates, default=1) * 1e6) / 1e6
        raise InputError(
            f"--max-fpr {rate:g} is out of reach: the least rate that this model's "
            f"{self.negatives:,} negative {self.held_out} rows can show is {least:g}"
        )


def to_header(tally: Tally, validation: bool) -> Stored:
    """Each cut lies just above a negative row."""
    found = []
    for counts in tally["odds"]:
        above = counts.sum(axis=1, keepdims=True) - counts.cumsum(axis=1)
        edges = odds_edges(counts.shape[1])
        cuts: list[OperatingPoint] = []
        for cell in np.flatnonzero(counts[0, :-1])[::-1]:  # the last bin has no upper edge
            if not cuts or above[0, cell] >= _GROWTH * cuts[-1].false_positives:
                cuts.append(OperatingPoint(float(edges[cell + 1]), *above[:, cell].tolist()))
        negatives, positives = counts.sum(axis=1).tolist()
        found.append(asdict(Cuts(cuts, negatives, positives, _held_out(validation))))
    return found


def inherited(earlier: Stored, before: Tally, now: Tally, *, validation: bool) -> Stored | None:
    """An update that holds out fewer negatives than its starting model did adds that one's counts.

    The tallies are of both models on the new rows. The earlier thresholds rise as far as the update
    has raised those negatives, and never fall. With few negatives, the positives' rise counts too.
    """
    found = to_header(now, validation) if earlier else []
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
        by_count[false] = OperatingPoint(odds, false, true)
    negatives, positives = old.negatives + own.negatives, old.positives + own.positives
    return Cuts([*by_count.values()], negatives, positives, old.held_out)


def exact_cuts(path: Path, header: dict[str, Any]) -> Stored:
    """Of both classes, wherever the model has them, for another model to take over."""
    try:
        found = [cuts_of(path, header, k) for k in (0, 1) if len(header["schema"]["classes"]) == 2]
    except InputError:
        return []
    return [asdict(own) for own in found if not own.noisy]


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


def cuts_of(path: Path, header: dict[str, Any], positive: int) -> Cuts:
    """From the model file, or else the coarser ones from the record of its run."""
    if stored := header.get("cuts"):
        return Cuts.load(stored[positive])
    if (beside := record_beside(path)).is_file():
        record = json.loads(beside.read_bytes())  # a `RunRecord` would take a filter too long
        size = (record["totals"] or {}).get("model_file_bytes")
        own = (record["model_file"], size) == (path.resolve().name, path.stat().st_size)
        if own and record.get("cuts"):
            return Cuts.load(record["cuts"][positive])
        if own and not record["settings"].get("final_fit"):  # whose rows were not held out
            return _from_record(record, positive)
    raise InputError(
        f"--max-fpr needs counts of held-out rows, and {path} holds none: name the folder of "
        "its run, with run.json, or set --threshold"
    )


def record_beside(model: Path) -> Path:
    return model.resolve().with_name("run.json")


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

"""Undeclared categories, chosen by the Gaussian sparse histogram (Wilkins et al., 2024).

Each category that occurs is counted with Gaussian noise, and kept if it passes a threshold. On the
categories that two neighbouring tables share, that is a Gaussian release like any other of the run.
The chance that a category of one unit passes is a delta of its own, and the two deltas add.
"""

import hashlib
import json
import math
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from scipy.special import ndtri

from flclassificationdata.features.columns import COMMONEST, entries_for
from flclassificationdata.features.private_columns import Candidates, chosen_columns
from flclassificationdata.rows import Schema
from flclassificationdata.seeds import stream
from flclassificationdata.storage.files import write_file
from flsuite.privacy import accounting
from flsuite.privacy.accounting import Release, Target
from flsuite.privacy.entropy import Entropy
from flsuite.privacy.persons import one_row_each
from flsuite.settings import Settings
from flsuite.system.files.formats import DamagedError, check_format

FOLDER = "categories"
FORMAT = 1
SHARE = 0.2  # of the run's Gaussian budget
_OF_ANALYSES = 0.05  # in its place: they need more rows of a level than the threshold then does
_DELTA_SHARE = 0.25  # for the threshold; the Gaussian releases of the run have the rest


@dataclass(frozen=True)
class CategoryThreshold:
    rest: Target  # what the run's Gaussian releases may spend, this one included
    release: Release
    noise: float  # the standard deviation on each count
    rows: float  # the noisy count that a category must reach
    delta: float  # the most chance that any category of one unit does

    @classmethod
    def of(cls, settings: Settings, columns: int) -> Self:
        """A unit has a cell in each of the columns, at each of the sites that hold it."""
        whole, copies = Target.of(settings), settings.privacy.sites_per_row
        delta = whole.delta * _DELTA_SHARE
        rest = replace(whole, delta=whole.delta - delta)
        release = Release(accounting.gaussian_multiplier(rest) / math.sqrt(share_of(settings)))
        # The copies meet in one histogram, whatever the account takes of other releases.
        noise = release.multiplier / rest.reach * copies * math.sqrt(columns)
        rows = copies - noise * float(ndtri(delta / (columns * copies)))
        return cls(rest, release, noise, rows, delta)

    @classmethod
    def of_run(cls, settings: Settings, schema: Schema) -> Self | None:
        """None if the run chooses no categories, and so pays for none."""
        chooses = settings.privacy.record_level and settings.data.path and not settings.start_from
        declared = settings.data.categories or []
        columns = chosen_columns(schema) + sum(
            levels is not None and not entries_for(declared, [name])
            for name, levels in zip(schema.columns or (), schema.levels, strict=False)
        )
        return cls.of(settings, columns) if chooses and columns else None

    def passed(self, candidates: Candidates, entropy: Entropy) -> dict[str, list[str]]:
        """By column, the categories that pass. Of many, those with the largest noisy counts."""
        cells, chosen = candidates.cells, {}
        if candidates.persons is not None:
            cells = cells[one_row_each(candidates.persons, entropy)]
        for (column, names), own in zip(candidates.names.items(), cells.T, strict=True):
            places, counts = np.unique(own[~np.isnan(own)].astype(np.int64), return_counts=True)
            noisy = counts + entropy.normal(self.noise, counts.shape)
            largest = np.argsort(-noisy)[:COMMONEST]
            chosen[column] = sorted(names[k] for k in places[largest[noisy[largest] >= self.rows]])
        return chosen


def share_of(settings: Settings) -> float:
    return _OF_ANALYSES if settings.analyses_only else SHARE


def choose(settings: Settings, results: Path, candidates: Candidates) -> dict[str, list[str]]:
    """Drawn once, and kept in `results` for the other parties and for a resume.

    The noise is kept nowhere. Runs on the same rows with the same threshold share one choice,
    which each of their accounts holds. Any other run draws afresh.
    """
    from filelock import FileLock

    threshold, privacy = CategoryThreshold.of(settings, len(candidates.names)), settings.privacy
    identity = [candidates.digest, asdict(threshold.rest), privacy.repeatable and [settings.seed]]
    name = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:24]
    path = results / FOLDER / f"{name}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(".lock")):
        if not path.exists():
            entropy = Entropy(privacy, stream(settings.seed, "categories"))
            content = {"format": FORMAT, "categories": threshold.passed(candidates, entropy)}
            write_file(path, json.dumps(content).encode())
        return _read(path, candidates)


def _read(path: Path, candidates: Candidates) -> dict[str, list[str]]:
    try:
        content = json.loads(path.read_bytes())
        check_format(path, content["format"], FORMAT)
        return {column: list(content["categories"][column]) for column in candidates.names}
    except (json.JSONDecodeError, UnicodeDecodeError, LookupError, TypeError) as error:
        raise DamagedError(
            f"{path} is damaged. To draw the categories again, which spends the budget again, "
            "use another results folder"
        ) from error

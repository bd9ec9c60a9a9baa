"""A regression on all rows. Sites sum their derivatives, so the fit is that of the pooled rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from flclassificationdata.errors import RunError
from flclassificationdata.rows import Array, Arrays, Rows
from flsuite.analyses.cases import groups_in, person_numbers
from flsuite.analyses.design import Block, Design
from flsuite.analyses.estimates import Estimates
from flsuite.analyses.findings import fit_of
from flsuite.analyses.likelihood import Likelihood
from flsuite.analyses.search import Status, status_of
from flsuite.analyses.sums import LEAST, STANDARDISED, ExactSums, Shapes, added
from flsuite.classifier import Analysis, Reach, SiteContext, State, Step, without
from flsuite.outcomes.tables import Fit, OwnEstimate
from flsuite.settings import Settings

MOST_EXCHANGES = 25  # few fits take over twelve, and those are all but separated or far off
MOST_SITES = 200  # that tell their own estimates
_ROWS_PER_TERM = 3  # with fewer, a site's own estimates would show its rows
_LEAST_SPREAD = 1e-6  # of a column's mean: a smaller one is lost in the rounding of its moments


class Regression(Analysis):
    def __init__(
        self, settings: Settings, likelihood: Likelihood, exchanges: int = MOST_EXCHANGES
    ) -> None:
        self.settings, self.likelihood, self.design = settings, likelihood, likelihood.design
        self.exchanges = exchanges

    @property
    def steps(self) -> Sequence[Step]:
        newton = Derivatives(self.settings, self.likelihood)
        first = OwnEstimates(self.settings, self.likelihood) if self.compares_sites else newton
        return [TermMoments(self.settings, self.design), first, *[newton] * (self.exchanges - 2)]

    @property
    def compares_sites(self) -> bool:
        return 1 < len(self.design.sites) <= MOST_SITES

    def finished(self, state: State) -> bool:
        return status_of(state.memory) != Status.SEARCHING

    def table(self, state: State) -> Fit:
        found = Estimates(self.design, state.memory)
        return fit_of(self.settings, found, self._own(state.memory))

    def faults(self, rows: Rows, site: SiteContext) -> Iterator[str]:
        return self.design.cases.faults(rows, site)

    def reach(self, rows: Rows, site: SiteContext) -> Reach:
        design = self.design
        values, places = next(design.cases.complete(rows, site, whole=True))
        groups: Arrays = {}
        for own, cells in zip(design.cases.variables, values, strict=True):
            groups |= groups_in(own, cells, places) if own.levels is None else {}
        if not len(places):
            return Reach({"": places}, groups)
        blocks = list(design.blocks(rows, site, np.arange(len(design.candidates))))
        z, order = np.vstack([own.z for own in blocks]), np.concatenate([b.places for b in blocks])
        groups |= {f"'{design.name(k)}'": order[own != 0] for k, own in enumerate(z.T)}
        groups["the group that the terms single out"] = order[_leverages(z) > 1 - 1e-6]
        terms = len(design.coded(design.level_counts(values[: len(design.factors)]))[0])
        return Reach({"": places}, groups, terms)

    def _own(self, memory: Arrays) -> dict[int, list[OwnEstimate]]:
        if "own" not in memory:
            return {}
        told = memory["own"].reshape(len(self.design.sites), 3, -1).transpose(2, 0, 1).tolist()
        return {
            column: [
                OwnEstimate(site, estimate, error or None)
                for site, (known, estimate, error) in zip(self.design.sites, sites, strict=True)
                if known > 0.5
            ]
            for column, sites in zip(memory["columns"].tolist(), told, strict=True)
        }


class TermMoments(ExactSums):
    """The persons in each level, and each column's mean and spread."""

    def __init__(self, settings: Settings, design: Design) -> None:
        super().__init__(settings)
        self.design = design

    def shapes(self, asked: Arrays) -> Shapes:
        design = self.design
        counts = ("rows", "dropped", "persons", "events", "outcome", "outcome squares")
        levels = design.level_counts(np.zeros((len(design.factors), 0)))
        moments = dict.fromkeys(("sums", "squares"), (len(design.candidates),))
        return dict.fromkeys(counts, (1,)) | moments | {"levels": (len(levels) + 1,)}

    def sums(self, asked: Arrays, rows: Rows, site: SiteContext) -> Arrays:
        design, used = self.design, []

        def of_block(block: Block) -> Arrays:
            used.append((block.places, block.y.copy()))
            return {
                "levels": np.r_[design.level_counts(block.factors), 0],  # never an empty array
                "sums": block.z.sum(axis=0),
                "squares": np.einsum("ij,ij->j", block.z, block.z),
            }

        sums = added(map(of_block, design.blocks(rows, site, np.arange(len(design.candidates)))))
        if rows.persons is not None:
            values, places = next(design.cases.complete(rows, site, whole=True))
            factors, persons = values[: len(design.factors)], person_numbers(rows)[places]
            sums["levels"] = np.r_[design.level_counts(factors, persons), 0]
        return sums | _of_outcome(rows, used)

    def learned(self, memory: Arrays, sums: Arrays) -> Arrays:
        design, rows = self.design, sums["rows"]
        if rows[0] < 0.5:
            raise RunError("no row is complete: each has an empty cell in a column of the formula")
        if design.model in ("poisson", "cox") and not sums["events"][0]:
            raise RunError(f"no complete row has an event: '{design.outcome[-1].name}' is always 0")
        columns = design.coded(sums["levels"][:-1])[0]
        means = np.r_[sums["sums"][columns], sums["outcome"]] / rows
        squares = np.r_[sums["squares"][columns], sums["outcome squares"]] / rows
        if not (design.has_intercept or design.model == "cox"):
            means[:] = 0
        spreads = np.sqrt(np.maximum(squares - means**2, (_LEAST_SPREAD * means) ** 2))
        spreads[spreads == 0] = 1
        if design.has_intercept:
            means[0], spreads[0] = 0, 1
        scaling = {"means": means[:-1], "spreads": spreads[:-1]}
        scaling |= {"origin": np.array(means[-1]), "unit": np.array(spreads[-1])}
        return without(sums, "sums", "squares") | scaling | {"columns": columns}


class Derivatives(ExactSums):
    """The loss, its gradient and its Hessian, at each of the trials."""

    room = STANDARDISED

    def __init__(self, settings: Settings, likelihood: Likelihood) -> None:
        super().__init__(settings)
        self.likelihood = likelihood

    def asked(self, memory: Arrays) -> Arrays:
        return self.likelihood.asked(memory)

    def shapes(self, asked: Arrays) -> Shapes:
        shapes, trials = self.likelihood.shapes(asked), len(asked.get("trials", [0]))
        return {f"{name} {k}": shape for k in range(trials) for name, shape in shapes.items()}

    def sums(self, asked: Arrays, rows: Rows, site: SiteContext) -> Arrays:
        """A trial that has overshot may be off the scale. Its loss then is too, and rejects it."""
        return _by_trial(self.likelihood.sums(asked, rows, site), self.room[0])

    def learned(self, memory: Arrays, sums: Arrays) -> Arrays:
        names, trials = self.likelihood.shapes(self.asked(memory)), memory.get("trials", [0])
        each = [{name: sums[f"{name} {k}"] for name in names} for k in range(len(trials))]
        rounds = {"rounds": np.array(memory.get("rounds", 0) + 1)}
        return self.likelihood.searched(memory, each) | rounds


class OwnEstimates(Derivatives):
    """Beside the first derivatives, a site that allows it tells the fit of its own rows.

    Each site has its own places in the sum, so no mask hides these.
    """

    room = 2.0**200, 21

    def shapes(self, asked: Arrays) -> Shapes:
        sites = len(self.likelihood.design.sites)
        return {**super().shapes(asked), "own": (sites * 3 * len(asked["columns"]),)}

    def sums(self, asked: Arrays, rows: Rows, site: SiteContext) -> Arrays:
        sites, first = self.likelihood.design.sites, self.likelihood.sums(asked, rows, site)
        own = np.zeros((len(sites), 3, len(asked["columns"])))
        if site.tells_own and (found := self._alone(asked, first, rows, site)):
            own[sites.index(site.name)] = _comparable(found)
        return _by_trial(first, self.room[0]) | {"own": own.ravel()}

    def learned(self, memory: Arrays, sums: Arrays) -> Arrays:
        return super().learned(memory, sums) | {"own": sums["own"]}

    def _alone(
        self, asked: Arrays, first: list[Arrays], rows: Rows, site: SiteContext
    ) -> Estimates | None:
        likelihood, design = self.likelihood, self.likelihood.design
        memory = _of_outcome(rows, [(b.places, b.y) for b in likelihood.blocks(asked, rows, site)])
        if memory["persons"][0] < LEAST or (design.model != "linear" and not memory["events"][0]):
            return None
        memory = likelihood.searched(memory | asked, first)
        if memory["rows"][0] < _ROWS_PER_TERM * len(memory["used"]):
            return None
        for _ in range(MOST_EXCHANGES):
            if status_of(memory) != Status.SEARCHING:
                break
            sums = likelihood.sums(likelihood.asked(memory), rows, site)
            memory = likelihood.searched(memory, sums)
        return Estimates(design, memory)


def _leverages(z: Array) -> Array:
    """At 1, the fit passes through the row, and so shows its outcome."""
    z = np.where(np.isfinite(z), z, 0)  # which is a fault of its own
    axes, sizes, _ = np.linalg.svd(z / (np.abs(z).max(axis=0) + 1e-300), full_matrices=False)
    return np.asarray((axes[:, sizes > 1e-9 * sizes[0]] ** 2).sum(axis=1))


def _of_outcome(rows: Rows, blocks: Sequence[tuple[Array, Array]]) -> Arrays:
    """From the places and the outcomes of the complete rows."""
    places, y = map(np.concatenate, zip(*blocks, strict=True))
    first, last = (y, y) if y.ndim == 1 else y.T
    persons = np.count_nonzero(np.bincount(person_numbers(rows)[places]))
    counts = {"rows": len(y), "dropped": len(rows) - len(y), "persons": persons}
    sums = counts | {"events": last.sum(), "outcome": first.sum(), "outcome squares": first @ first}
    return {name: np.array([own], np.float64) for name, own in sums.items()}


def _by_trial(sums: Sequence[Arrays], most: float) -> Arrays:
    return {
        f"{name} {k}": np.clip(array, -most, most)
        for k, own in enumerate(sums)
        for name, array in own.items()
    }


def _comparable(found: Estimates) -> Array:
    """(3, columns): whether a column has an estimate here, that, and its error or 0.

    A column that another has been left out for means something else than in the pooled fit.
    """
    design, told = found.design, np.zeros((3, len(found.columns)))
    changed = {*found.separated, *(k for others in found.collinear.values() for k in others)}
    for place, column in enumerate(found.columns):
        is_effect = design.candidates[column].term and not design.is_of_site(column)
        if is_effect and column in found.values and column not in changed:
            told[:, place] = 1, found.values[column], found.errors.get(column, 0)
    return told

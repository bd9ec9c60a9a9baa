"""From the noisy sums of Table 1 to the table, with an interval for each mean and each share."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from flclassificationdata.names import listed
from flclassificationdata.rows import Array, Arrays
from flsuite.analyses.describe import Contents
from flsuite.analyses.private.sums import STANDS_OUT, rounded_up, widening
from flsuite.analyses.private.wording import SPARE, noise_notes, too_few, unit_of
from flsuite.analyses.summary import mean_over_pairs, of_means, of_shares
from flsuite.outcomes.tables import Cell, Described, Line, Stratum, Summary
from flsuite.settings import Settings

BINS = 34  # of the histogram that the quartiles are read from
_Z = NormalDist().inv_cdf(0.975)
_FEWEST = 100  # rows of a cell, however little noise there is
_ROWS = 8.0  # that a cell needs, in standard deviations of the noise on their count
# The most noise in a variance beside itself, in a quartile's rank and in a difference.
_IN_VARIANCE, _IN_RANK, _IN_DIFFERENCE = 0.3, 0.04, 0.03
_MOST_NAMED = 10


@dataclass(frozen=True)
class PrivateSummary:
    settings: Settings
    contents: Contents
    memory: Arrays

    def table(self) -> Summary:
        contents, memory = self.contents, self.memory
        rows = np.maximum(self._by_stratum("rows"), 0).round().astype(np.int64).tolist()
        strata = [Stratum("all", "all", rows[0])]
        strata += [Stratum("group", *own) for own in zip(contents.groups, rows[1:], strict=False)]
        notes = noise_notes(self.settings)
        if contents.numbers:
            notes.append(
                "Standard deviations and quartiles are approximate, and are left out where the "
                "noise would rule them. A few values far beyond all others may count as less."
            )
        if len(contents.sites) > 1:
            notes.append("With noise, no site has a column of its own.")
        dropped = memory["sizes"][-1] * (memory["sizes"][-1] > STANDS_OUT * memory["sizes noise"])
        return Summary(
            contents.by.name if contents.by else None,
            strata,
            list(map(self._described, range(len(contents.variables)))),
            round(dropped) if contents.by else 0,
            notes,
            list(self._warnings()),
        )

    @cached_property
    def _adding(self) -> Array:
        """(strata, groups): all rows are the sum of the groups."""
        groups = len(self.contents.groups)
        return np.vstack([np.ones(groups), np.eye(groups)])[: None if self.contents.by else 1]

    def _by_stratum(self, name: str) -> Array:
        return np.tensordot(self._adding, self.memory[name], 1)

    def _noise(self, name: str) -> Array:
        return np.asarray(np.sqrt(self._adding.sum(axis=1)) * self.memory[f"{name} noise"])

    def _needed(self, name: str) -> Array:
        """By stratum: the rows on which a ratio to this count has an interval."""
        return np.maximum(_ROWS * self._noise(name), _FEWEST)

    @cached_property
    def _has_rows(self) -> Array:
        return np.asarray(self._adding @ self.memory["sizes"][:-1] >= self._needed("rows"))

    @cached_property
    def _has_values(self) -> Array:
        """(numbers, strata)."""
        return np.asarray(self.memory["filled"] @ self._adding.T >= self._needed("known"))

    def _described(self, place: int) -> Described:
        own = self.contents.variables[place]
        if own.levels is None:
            return self._of_numbers(own.name, self.contents.numbers.index(place))
        pairs = zip(self.contents.variables[:place], self.contents.sizes, strict=False)
        start = sum(size for other, size in pairs if other.levels is not None)
        counts = self._by_stratum("counts")[:, start : start + len(own.levels) + 1].T
        rows, noise = self._by_stratum("rows"), self._noise("counts")
        lines = [
            Line("level", level, [self._share(count, k) for k, count in enumerate(by_stratum)])
            for level, by_stratum in zip(own.levels, counts, strict=False)
        ]
        known, difference = np.maximum(counts[:-1, 1:], 0), None
        if (noise[1:] * 2 * math.sqrt(len(known)) <= _IN_DIFFERENCE * rows[1:]).all():
            shares = known / np.maximum(known.sum(axis=0), 1)
            difference = mean_over_pairs(of_shares, list(shares.T))
        return Described(own.name, lines + self._gaps(counts[-1], noise[0]), difference)

    def _share(self, count: float, stratum: int) -> Cell:
        """Wilson's interval, with the noise of both counts as in Fieller's."""
        rows, of_rows = self._by_stratum("rows")[stratum], self._noise("rows")[stratum]
        noise, square = self._noise("counts")[stratum], rows**2 + _Z**2 * (rows - of_rows**2)
        if not self._has_rows[stratum] or rows <= _Z * of_rows:
            return Cell()
        middle = (count + _Z**2 / 2) * rows / square
        half = math.sqrt(max(middle**2 - (count**2 - (_Z * noise) ** 2) / square, 0))
        # Noise can push all of it past 0 or 1, and an interval of no width would claim too much.
        least = min(noise / 2 / rows, 0.5)
        ends = np.clip([middle - half, middle + half], [0, least], [1 - least, 1]).tolist()
        share = min(max(count / rows, 0), 1)
        return Cell(round(share * rows), float(share), interval=(ends[0], ends[1]))

    def _gaps(self, counts: Array, noise: float) -> list[Line]:
        """They have no interval: it would hold less often for being shown only when large."""
        if counts[0] <= max(STANDS_OUT * noise, 0.5):
            return []
        rows = np.maximum(self._by_stratum("rows"), 1)
        cells = [
            Cell(round(count), float(count / of)) if is_shown else Cell()
            for count, of, is_shown in zip(counts.clip(0, rows), rows, self._has_rows, strict=True)
        ]
        return [Line("gap", "", cells)]

    def _of_numbers(self, name: str, place: int) -> Described:
        shown = self._has_values[place] & self.memory["has ends"][place]
        cells = [self._mean(place, k) if own else Cell() for k, own in enumerate(shown)]
        gaps = self._by_stratum("rows") - self._by_stratum("known")[:, place]
        noise = math.hypot(self._noise("rows")[0], self._noise("known")[0])
        unit = np.diff(self.memory["ends"][:, place])[0] / 2 * self.memory["sums noise"]
        is_clear = all(unit <= _IN_DIFFERENCE * (c.sd or 0) * (c.count or 0) for c in cells[1:])
        difference = mean_over_pairs(of_means, cells[1:]) if is_clear else None
        lines = [Line("number", "", cells), *self._gaps(gaps, noise)]
        return Described(name, lines, difference)

    def _mean(self, place: int, stratum: int) -> Cell:
        """Fieller's interval, of values that run from -1 to 1 between their ends."""
        names = "known", "sums", "squares"
        known, total, squares = (self._by_stratum(name)[stratum, place] for name in names)
        of_known, of_total, of_squares = (self._noise(name)[stratum] for name in names)
        if (square := known**2 - (_Z * of_known) ** 2) <= 0 or known <= 0:
            return Cell()
        mean = float(np.clip(total / known, -1, 1))
        # The noise on the sum of the squares about the mean.
        unsure = math.hypot(of_squares, 2 * mean * of_total, mean**2 * of_known)
        scatter = min(max(squares - known * mean**2, unsure / 4), known)
        variance = scatter + of_total**2
        variance *= widening(unsure / variance) ** 2
        middle = total * known / square
        half = math.sqrt(middle**2 - (total**2 - _Z**2 * variance) / square)
        low, high = self.memory["ends"][:, place].tolist()
        centre, unit, rows = (low + high) / 2, (high - low) / 2, self._by_stratum("rows")[stratum]
        least = min(of_total / 2 / known, 1)
        ends = np.clip([middle - half, middle + half], [-1, least - 1], [1 - least, 1])
        return Cell(
            round(min(known, max(rows, 1))),
            float(known / max(rows, known)),
            centre + unit * mean,
            unit * math.sqrt(scatter / known) if unsure <= _IN_VARIANCE * scatter else None,
            self._quartiles(place, stratum, known),
            (float(centre + unit * ends[0]), float(centre + unit * ends[1])),
        )

    def _quartiles(
        self, place: int, stratum: int, known: float
    ) -> tuple[float, float, float] | None:
        noise = self._noise("bins")[stratum] * math.sqrt(BINS) / 2
        if not self.memory["has scale"][place] or noise > _IN_RANK * known:
            return None
        counts = self._by_stratum("bins")[stratum, place]
        below = np.cumsum(counts + (known - counts.sum()) / BINS)[:-1] / known
        low, high = self.memory["bulk"][:, place]
        edges = np.linspace(low, high, BINS - 1)
        found = np.interp([0.25, 0.5, 0.75], np.maximum.accumulate(below), edges)
        digits = 1 - math.ceil(math.log10(edges[1] - edges[0]))  # no finer than a bin can tell
        first, second, third = (found.round(digits) + 0.0).tolist()
        return first, second, third

    def _warnings(self) -> Iterator[str]:
        contents, memory = self.contents, self.memory
        rows = np.maximum(self._adding @ memory["sizes"][:-1], 1)
        names = ["the table", *(f"the group '{name}'" for name in contents.groups)]
        needed = self._needed("known" if contents.numbers else "rows")
        lacking = (rows < needed) | ~self._has_rows
        needed = np.maximum(needed, self._needed("rows"))
        for k in np.flatnonzero(lacking)[:_MOST_NAMED]:
            yield too_few(self.settings, names[k], rows[k], needed[k] * SPARE)
        if contents.numbers:
            yield from self._of_columns(~self._has_values & ~lacking)

    def _of_columns(self, sparse: Array) -> Iterator[str]:
        memory, unit = self.memory, unit_of(self.settings)
        names = np.array([self.contents.variables[k].name for k in self.contents.numbers])
        if sparse.any():
            needed = rounded_up(self._needed("known")[sparse.any(axis=0)].max() * SPARE)
            yield (
                f"too few values for some means of {_named(names[sparse.any(axis=1)])}: each needs "
                f"about {needed:,} {unit} that have one"
            )
        is_few = memory["filled"].sum(axis=1) < memory["for a scale"]
        needed = rounded_up(float(memory["for a scale"]) * SPARE)
        reasons = {
            f"finding a range through the noise needs about {needed:,} values": is_few,
            "nearly all rows have one value, and the noise hides the others": ~is_few,
        }
        for reason, applies in reasons.items():
            if len(lacking := names[applies & ~memory["has ends"]]):
                yield (
                    f"no mean of {_named(lacking)}, since {reason}. Give a range that is known "
                    f'without the rows, as in data.ranges = ["{lacking[0]}=LOW..HIGH"]'
                )


def _named(names: Array) -> str:
    return listed([f"'{name}'" for name in names], _MOST_NAMED)

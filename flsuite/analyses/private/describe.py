"""Table 1 under noise: the sums that it needs, of each group."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from flclassificationdata.limits import check_limit
from flclassificationdata.rows import Array, Arrays, Range, Rows
from flsuite.analyses.cases import LARGEST, Cases, Demand
from flsuite.analyses.describe import Contents, Describe
from flsuite.analyses.private import tails
from flsuite.analyses.private.scales import Magnitudes, Numbers, Zoom, binned
from flsuite.analyses.private.summary import BINS, PrivateSummary
from flsuite.analyses.private.sums import MOST_VALUES, Bound, BoundedSums, counted, noise_at
from flsuite.analyses.sums import Shapes
from flsuite.analyses.variables import Variable
from flsuite.classifier import SiteContext, State, Step, Total
from flsuite.outcomes.tables import Summary
from flsuite.settings import Settings

_MOST_NUMBERS = 60  # so that a histogram of each has at most `MOST_VALUES`
# Shares of the budget, for each column of numbers. A column of categories has one of 1.
_MAGNITUDES, _ZOOM, _TAILS = 0.3, 0.12, 0.5
_OF_A_NUMBER = {"known": 0.3, "sums": 1.0, "squares": 0.5, "bins": 0.5}
_BULK = 3.0  # spreads on either side of the centre, in which the quartiles lie


class PrivateDescribe(Describe):
    def __init__(self, settings: Settings, contents: Contents) -> None:
        super().__init__(settings, contents)
        self.described, what = _Described(contents), "With privacy.epsilon, it"
        remedy = "Name fewer columns or groups."
        check_limit(what, len(contents.numbers), "columns of numbers", _MOST_NUMBERS, remedy)
        values = sum(np.prod(own.shape) for own in GroupSums(self.described).bounds({}).values())
        check_limit(what, int(values), "sums", MOST_VALUES, remedy)

    @cached_property
    def steps(self) -> Sequence[Step]:
        own, count = self.described, len(self.contents.numbers)
        scales = [Magnitudes(own, _MAGNITUDES * count), *[Zoom(own, _ZOOM * count)] * 3, Tails(own)]
        return [GroupSizes(own), *(scales if count else []), GroupSums(own)]

    def table(self, state: State) -> Summary:
        return PrivateSummary(self.settings, self.contents, state.memory).table()

    def faults(self, rows: Rows, site: SiteContext) -> Iterator[str]:
        """Cut to a wrong range, values would give a wrong mean, and nothing would tell."""
        for own in self.contents.variables:
            demands = [_is_in_range(own, own.bounds)] if own.bounds and not own.levels else []
            yield from Cases([own], self.contents.sites, demands).faults(rows, site)


def _is_in_range(variable: Variable, ends: Range) -> Demand:
    remedy = " Widen data.ranges, or list such cells in data.missing."
    what = f"outside {ends[0]:g}..{ends[1]:g}"
    return Demand(variable, lambda values: (values >= ends[0]) & (values <= ends[1]), what, remedy)


class _Described(Numbers):
    def __init__(self, contents: Contents) -> None:
        self.contents, self.width = contents, len(contents.numbers)
        self.factors = [k for k, own in enumerate(contents.variables) if own.levels is not None]

    def asks(self, known: Arrays) -> Shapes:
        return {}

    def ranges(self, known: Arrays) -> Sequence[Range | None]:
        return [self.contents.variables[k].bounds for k in self.contents.numbers]

    def values(self, asked: Arrays, rows: Rows, site: SiteContext) -> Array:
        return self.by_group(rows, site)[0][self.contents.numbers]

    def by_group(self, rows: Rows, site: SiteContext) -> tuple[Array, Array]:
        """(variables, rows) values, in which an undefined one is a gap, and the rows' groups."""
        values, groups, _ = self.contents.values(rows, site)
        kept = (groups >= 0) & (groups < len(self.contents.groups))
        return np.where(np.abs(values) <= LARGEST, values, np.nan)[:, kept], groups[kept]


class GroupSizes(BoundedSums):
    """These decide which cells are shown. The last sum's own counts would select its noise."""

    def __init__(self, described: _Described) -> None:
        shares = {"sizes": 0.08 * len(described.contents.variables)}
        super().__init__(shares | ({"filled": 0.15 * described.width} if described.width else {}))
        self.described = described

    def asks(self, known: Arrays) -> Shapes:
        return {}

    def bounds(self, asked: Arrays) -> Mapping[str, Bound]:
        groups, width = len(self.described.contents.groups), self.described.width
        found = {"sizes": Bound((groups + 1,)), "filled": Bound((width, groups), width)}
        return {name: found[name] for name in self.shares}

    def sums(self, asked: Arrays, rows: Rows, site: SiteContext) -> Arrays:
        contents = self.described.contents
        (values, groups), count = self.described.by_group(rows, site), len(contents.groups)
        found = {
            "sizes": np.r_[np.bincount(groups, minlength=count), len(rows) - len(groups)],
            "filled": counted(np.where(np.isnan(values[contents.numbers]), -1, groups), count),
        }
        return {name: found[name] for name in self.shares}

    def learned(self, memory: Arrays, total: Total) -> Arrays:
        return _with_noise(total)


class Tails(BoundedSums):
    """Each number is cut where that cannot move its mean, or else to its public range."""

    def __init__(self, described: _Described) -> None:
        super().__init__({"sizes": _TAILS * described.width})
        self.described = described

    def asks(self, known: Arrays) -> Shapes:
        return dict.fromkeys(("centres", "spreads"), (self.described.width,))

    def bounds(self, asked: Arrays) -> Mapping[str, Bound]:
        return {"sizes": Bound((self.described.width, tails.BINS), self.described.width)}

    def sums(self, asked: Arrays, rows: Rows, site: SiteContext) -> Arrays:
        values = self.described.values(asked, rows, site).T
        return {"sizes": tails.histogram(np.abs((values - asked["centres"]) / asked["spreads"]).T)}

    def learned(self, memory: Arrays, total: Total) -> Arrays:
        noise, filled = total.noise["sizes"], memory["filled"].sum(axis=1)
        needed = max(tails.rows_for_trend(noise), float(memory["for a bulk"]))
        reaches = np.full(len(filled), np.inf)
        for k in np.flatnonzero((filled >= needed) & ~memory["is one value"]):
            tail = tails.Tail(total["sizes"][k], noise)
            if tail.is_on_scale:  # all of the tail may be in one group
                variance = tail.squares / memory["filled"].shape[1]
                reaches[k] = tail.cut(noise_at(memory, _OF_A_NUMBER["sums"]), variance)
        sides, limits = np.array([[-1], [1]]), self.described.limits(memory)
        ends, bulk = (
            np.clip(memory["centres"] + sides * memory["spreads"] * own, *limits)
            for own in (reaches, _BULK)
        )
        is_cut = np.isfinite(ends).all(axis=0) & (ends[0] < ends[1])
        return {
            "ends": np.where(is_cut, ends, sides),
            "bulk": np.where(bulk[0] < bulk[1], bulk, sides),
            **{"has ends": is_cut, "has scale": np.isfinite(reaches)},
            "for a scale": np.array(needed),
        }


class GroupSums(BoundedSums):
    """By group: the rows of each level, and each number's moments and histogram."""

    def __init__(self, described: _Described) -> None:
        width, factors = described.width, len(described.factors)
        shares = {"rows": 0.2 * (width + factors) ** 0.5 + 0.1 * factors, "counts": factors}
        shares |= {name: share * width for name, share in _OF_A_NUMBER.items()}
        super().__init__({name: share for name, share in shares.items() if share})
        self.described, self.contents = described, described.contents

    def asks(self, known: Arrays) -> Shapes:
        width = self.described.width
        return dict.fromkeys(("ends", "bulk"), (2, width)) if width else {}

    def bounds(self, asked: Arrays) -> Mapping[str, Bound]:
        groups, width, factors = len(self.contents.groups), self.described.width, self._factors
        found = dict.fromkeys(_OF_A_NUMBER, Bound((groups, width), width)) | {
            "rows": Bound((groups,)),
            "counts": Bound((groups, sum(factors.values())), len(factors)),
            "bins": Bound((groups, width, BINS), width),
        }
        return {name: found[name] for name in self.shares}

    def sums(self, asked: Arrays, rows: Rows, site: SiteContext) -> Arrays:
        values, groups = self.described.by_group(rows, site)
        each = [self._of(asked, values[:, groups == k]) for k in range(len(self.contents.groups))]
        return {name: np.array([own[name] for own in each]) for name in self.shares}

    def learned(self, memory: Arrays, total: Total) -> Arrays:
        return _with_noise(total)

    @cached_property
    def _factors(self) -> dict[int, int]:
        """Each one's kinds of cell. The last is the gap."""
        return {k: self.contents.sizes[k] for k in self.described.factors}

    def _of(self, asked: Arrays, values: Array) -> Arrays:
        counts = [
            counted(np.nan_to_num(values[k : k + 1], nan=size - 1), size)[0]
            for k, size in self._factors.items()
        ]
        found = {"rows": np.array(values.shape[1]), "counts": np.concatenate([[], *counts])}
        if not self.described.width:
            return found
        numbers, (low, high) = values[self.contents.numbers], asked["ends"][:, :, None]
        within = np.clip((2 * numbers - low - high) / (high - low), -1, 1)
        return found | {
            "known": (~np.isnan(numbers)).sum(axis=1),
            "sums": np.nansum(within, axis=1),
            "squares": np.nansum(within**2, axis=1),
            "bins": counted(binned(numbers, asked["bulk"], BINS), BINS),
        }


def _with_noise(total: Total) -> Arrays:
    return total.arrays | {f"{name} noise": np.array(own) for name, own in total.noise.items()}

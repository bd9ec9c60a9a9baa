"""What one site sums for a regression at some weights, and the fit that those sums lead to."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from flclassificationdata.rows import Array, Arrays, Rows
from flsuite.analyses import search
from flsuite.analyses.cases import person_numbers
from flsuite.analyses.design import Block, Design
from flsuite.analyses.search import Status
from flsuite.analyses.sums import Shapes, added
from flsuite.classifier import SiteContext, only
from flsuite.learning.cox import Cox
from flsuite.learning.losses import Binomial, Gaussian, Loss, Poisson

_LOSSES: dict[str, type[Loss]] = {
    **{"linear": Gaussian, "logistic": Binomial, "poisson": Poisson, "cox": Cox}
}
_MOST_KEPT = 2**25  # values of a site's design matrix
_SHIFT = 0.1  # of the counts that Poisson regression starts from, as in R


@dataclass(frozen=True)
class Likelihood:
    """Its questions hold the columns with their `means` and `spreads`, and any `trials`.

    The first has none, and asks for the start. `origin` and `unit` standardise a linear model's
    outcome, or the times.
    """

    design: Design
    clustered: bool
    penalty: float = 0  # times the rows and half the squared standardised slopes

    def asked(self, memory: Arrays) -> Arrays:
        used = memory.get("used", slice(None))
        scaling = {name: memory[name][used] for name in ("columns", "means", "spreads")}
        return scaling | only(memory, "origin", "unit", "trials")

    def shapes(self, asked: Arrays) -> Shapes:
        """Of one trial."""
        one, width, model = (1,), len(asked["columns"]), self.design.model
        shapes = {"loss": one, "gradient": (width,), "hessian": (width, width)}
        shapes |= {"pearson": one} if model == "poisson" else {}
        shapes |= {"astray": one} if model == "logistic" else {}
        shapes |= {"scatter": (width, width)} if self.clustered else {}
        if model == "cox":
            shapes |= {"drift": (width,), "by time": (width, width), "by square": (width, width)}
        return shapes

    def sums(self, asked: Arrays, rows: Rows, site: SiteContext) -> list[Arrays]:
        """For each trial."""
        trials = asked.get("trials", np.zeros((1, len(asked["columns"]))))
        persons = person_numbers(rows) if self.clustered else None
        return [self._at(weights, asked, rows, site, persons) for weights in trials]

    def _at(
        self, weights: Array, asked: Arrays, rows: Rows, site: SiteContext, persons: Array | None
    ) -> Arrays:
        count = 0 if persons is None else persons.max(initial=0) + 1
        by_person = np.zeros((count, len(weights)))

        def of_block(block: Block) -> Arrays:
            z, y, here = block.z, block.y, self._loss(block, weights, asked)
            sums = {"loss": np.array([here.value]), "hessian": here.hessian(z)}
            sums["gradient"] = here.gradient[:, 0] @ z
            if isinstance(here, Binomial):  # it is 0 once every row is on its own side
                sums["astray"] = np.array([np.maximum(np.abs(here.gradient) - 0.4999, 0).sum()])
            if isinstance(here, Poisson):
                if "trials" not in asked:  # its loss was taken at the counts themselves
                    sums["gradient"] -= here.curvature[:, 0] * _start(block)[:, 0] @ z
                squares = here.gradient**2 / np.maximum(here.curvature, np.finfo(float).tiny)
                sums["pearson"] = np.array([np.minimum(squares, 1e100).sum()])
            if isinstance(here, Cox):
                sums |= _with_time(here, z, (here.times - asked["origin"]) / asked["unit"])
            if persons is not None and len(y):
                parts = here.row_gradients(z) if isinstance(here, Cox) else z * here.gradient
                np.add.at(by_person, persons[block.places], parts)
            return sums

        sums = added(map(of_block, self.blocks(asked, rows, site)))
        return sums | ({"scatter": by_person.T @ by_person} if self.clustered else {})

    def blocks(self, asked: Arrays, rows: Rows, site: SiteContext) -> Iterable[Block]:
        """Standardised. Making them takes longer than the sums do, so a site keeps them."""
        if len(rows) * len(asked["columns"]) > _MOST_KEPT:
            return self._made(asked, rows, site)
        key = id(self), *(asked[name].tobytes() for name in ("columns", "means", "spreads"))
        if site.scratch.get("blocks of") != key:
            site.scratch.update({"blocks": [*self._made(asked, rows, site)], "blocks of": key})
        return cast(list[Block], site.scratch["blocks"])

    def _made(self, asked: Arrays, rows: Rows, site: SiteContext) -> Iterator[Block]:
        for block in self.design.blocks(rows, site, asked["columns"]):
            np.subtract(block.z, asked["means"], out=block.z)
            np.multiply(block.z, 1 / asked["spreads"], out=block.z)
            yield block._replace(y=block.y.copy(), factors=np.zeros(0))  # or views keep all alive

    def _loss(self, block: Block, weights: Array, asked: Arrays) -> Loss:
        model, margins = self.design.model, (block.z @ weights)[:, None]
        if model == "linear":
            y = (block.y - asked["origin"]) / asked["unit"]
            return Gaussian(margins + block.offset / asked["unit"], y)
        if model == "poisson" and "trials" not in asked:
            return Poisson(_start(block) + block.offset, block.y)
        return _LOSSES[model](margins + block.offset, block.y)

    def searched(self, memory: Arrays, sums: Sequence[Arrays]) -> Arrays:
        """The memory after one exchange. It keeps the best trial's sums as "at best"."""
        model, is_first = self.design.model, "used" not in memory
        if is_first:
            memory, sums = self._first_look(memory, sums[0])
        if not len(memory["used"]):
            return memory | {"status": np.array(int(Status.CONVERGED))}
        sure = [k for k, own in enumerate(sums) if "astray" in own and not own["astray"][0]]
        sure = [] if self.penalty or self.design.offsets else sure
        if (best := sure[-1] if sure else search.best_trial(memory, sums)) is None:
            return search.shortened(memory)
        own = sums[best]
        memory = search.advanced(memory, memory["trials"][best], own, quadratic=model == "linear")
        if model == "poisson" and is_first:
            memory |= {name: np.array(np.inf) for name in ("objective", "decrement")}
            memory["status"] = np.array(int(Status.SEARCHING))
        if sure:
            memory["status"] = np.array(int(Status.COMPLETELY_SEPARATED))
        return memory | {f"{name} at best": array for name, array in own.items()}

    def _first_look(self, memory: Arrays, sums: Arrays) -> tuple[Arrays, list[Arrays]]:
        """The first Hessian tells which columns can be estimated."""
        design, gram, columns = self.design, sums["hessian"], memory["columns"].tolist()
        weight = float(memory["events"][0] if design.model == "cox" else np.diag(gram).max())
        used, combinations = search.independent(gram, weight)
        if design.has_intercept:
            combinations[:, 0] = 0
        if self.penalty:  # it shares an effect among collinear columns
            used = np.union1d(used, np.flatnonzero(np.abs(combinations).max(axis=1) > 1e-6))
        slopes = [bool(design.candidates[k].term) and not design.is_of_site(k) for k in columns]
        sums = {
            name: own if name in ("loss", "pearson", "astray") else own[np.ix_(*[used] * own.ndim)]
            for name, own in sums.items()
        }
        return memory | {
            "used": used,
            "combinations": combinations,
            "gram": sums["hessian"],
            "ridge": self.penalty * memory["rows"] * np.array(slopes)[used],
            "trials": np.zeros((1, len(used))),
        }, [sums]


def _start(block: Block) -> Array:
    """The margins, less the offset, that fit each count."""
    return np.asarray(np.log(block.y + _SHIFT)[:, None] - block.offset)


def _with_time(here: Cox, z: Array, times: Array) -> Arrays:
    """For the score test of each column times the time (Grambsch and Therneau, 1994)."""
    return {
        "drift": times @ here.schoenfeld(z),
        "by time": here.hessian(z, times),
        "by square": here.hessian(z, times**2),
    }

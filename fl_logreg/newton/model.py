"""Each site sums the loss, the gradient and the Hessian of its rows, as in DataSHIELD's ds.glm."""

import json
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import expit

from fl_logreg import LogisticSettings
from fl_logreg.newton.census import Census, TermSums
from fl_logreg.newton.findings import Findings
from fl_logreg.newton.solver import Status, advance, own_units, status_of
from fl_logreg.newton.sums import PreciseSums
from fl_logreg.newton.terms import Terms
from flclassificationdata.errors import InputError, RunError
from flclassificationdata.limits import check_limit
from flclassificationdata.names import listed
from flclassificationdata.rows import Array, Arrays, Features, Rows, Schema
from flsuite.classifier import Classifier, Fit, Question, SiteContext, State, Step, Total
from flsuite.learning.ranges import surveys_for
from flsuite.settings import Settings

MOST_TERMS = 1000  # an answer holds half their square
_MOST_VISITS = 1024  # rows of one person, for which a secure sum has room


class Newton(TermSums, Classifier[LogisticSettings]):
    """The model has `slopes` and an `intercept` for the second class, in the features' own units.

    With site intercepts, `sites` is their names as UTF-8 JSON, and `offsets` has a number for each.
    """

    spares_rows = False  # the estimates need them all, and the fit is calibrated by its nature

    def __init__(self, settings: Settings, schema: Schema) -> None:
        super().__init__(settings, schema)
        if len(schema.classes) != 2:
            raise InputError(
                f"strategy 'newton' gives odds ratios between two classes, and the data have "
                f"{len(schema.classes)}: {listed(schema.classes, 10)}. Merge them into two with "
                "data.relabel, or use strategy 'fedavg'."
            )

    @cached_property
    def terms(self) -> Terms:  # type: ignore[override]
        several = self.options.site_intercepts and self.settings.mode != "local"
        sites = self.sites if several and len(self.sites) > 1 else []
        terms = Terms(self.schema, sites, complete_cases=self.options.complete_cases)
        remedy = "Name fewer columns in data.columns, or use strategy 'fedavg'."
        check_limit("The model of strategy 'newton'", len(terms), "terms", MOST_TERMS, remedy)
        return terms

    @property
    def surveys(self) -> Sequence[Step]:
        masked = bool(self.settings.secagg)
        census = Census(self.schema, self.terms, self._answering, masked=masked)
        return [*(surveys_for(self.schema) if masked else []), census]

    def start(self, rng: np.random.Generator) -> State:
        names = np.frombuffer(json.dumps(self.terms.sites).encode(), np.uint8)
        return State({"sites": names} if self.terms.sites else {})

    def question(self, state: State, number: int) -> Question:
        used = state.memory["used"]
        scaling = {name: state.memory[name][used] for name in ("means", "spreads", "bounds")}
        trial = {"used": used, "weights": state.memory["weights"]}
        return Question(number, state.model | scaling | trial)

    def sums(self, question: Question) -> PreciseSums:
        bounds = question.arrays["bounds"]
        per_row = {
            "loss": np.array([1 + bounds @ np.abs(question.arrays["weights"])]),
            "gradient": bounds,
            "hessian": np.outer(bounds, bounds)[np.triu_indices(len(bounds))] / 4,
        }
        if self.settings.data.person:
            per_row |= {"scatter": 4 * _MOST_VISITS * per_row["hessian"], "persons": np.ones(2)}
        return PreciseSums(per_row, masked=bool(self.settings.secagg))

    def of_rows(self, question: Question, values: Array, y: Array) -> Arrays:
        sign = 2 * y - 1
        z = _standardised(question, values)
        margins = sign * (z @ question.arrays["weights"])
        errors = expit(-margins)  # not 1 - p, which loses the digits of a separated row
        weighted = z * np.sqrt(errors * expit(margins))[:, None]
        return {
            "loss": np.logaddexp(0, -margins).sum(),
            "gradient": -(sign * errors) @ z,
            "hessian": (weighted.T @ weighted)[np.triu_indices(z.shape[1])],
        }

    def of_persons(self, question: Question, rows: Rows, site: SiteContext) -> Arrays:
        """The middle of the sandwich (Liang and Zeger, 1986), the persons, and their rows."""
        if not self.settings.data.person:
            return {}
        known = np.zeros(len(rows), np.uint64) if rows.persons is None else rows.persons
        keys = np.where(known > 0, known, np.arange(len(rows), dtype=np.uint64))
        persons = np.unique(keys, return_inverse=True)[1]
        gradients = np.zeros((persons.max(initial=0) + 1, len(question.arrays["used"])))
        visits = np.zeros(len(gradients))
        for values, places in self.terms.chunks(Rows(rows.x, np.arange(len(rows))), site):
            z = _standardised(question, values)
            errors = expit(z @ question.arrays["weights"]) - rows.y[places]
            np.add.at(gradients, persons[places], z * errors[:, None])
            np.add.at(visits, persons[places], 1)
        return {
            "scatter": (gradients.T @ gradients)[np.triu_indices(gradients.shape[1])],
            "persons": np.array([np.count_nonzero(visits), visits.sum()]),
        }

    def update(self, state: State, question: Question, total: Total) -> State:
        memory = state.memory
        # The likelihood of some sites has another maximum, so such a question is asked again.
        if round(total["sites"][0]) == self._answering:
            sums, used = self.sums(question).joined(total), memory["used"]
            slopes = ~np.isin(self.terms.kinds[used], ["intercept", "site"])
            ridge = self.options.penalty * memory["rows"].sum() * slopes
            hessian = _symmetric(sums["hessian"], len(used))
            memory = advance(memory, float(sums["loss"][0]), sums["gradient"], hessian, ridge)
            persons, rows = np.rint(sums.get("persons", np.zeros(2)))
            if persons < rows:
                kept = np.isin(used, memory["used"])
                scatter = _symmetric(sums["scatter"], len(used)) * persons / max(persons - 1, 1)
                scatter = (scatter + np.diag(ridge))[np.ix_(kept, kept)]
                memory |= {"scatter": scatter, "persons": np.array([persons])}
        estimates = np.zeros(len(self.terms))
        estimates[memory["used"]] = own_units(memory) @ memory["weights"]
        return State(state.model | self.terms.folded(estimates, memory["means"]), memory)

    def finished(self, state: State) -> bool:
        return status_of(state.memory) != Status.SEARCHING

    def fitted_terms(self, state: State, positive: int | None) -> Fit:
        if "covariance" not in state.memory:
            raise RunError("strategy 'newton' needs all sites in one round, and no round had them")
        assert positive is not None
        return Findings(self.settings, self.terms, state.memory).fit(self.schema, positive)

    def sites_in(self, model: Arrays) -> list[str]:
        return list(json.loads(model["sites"].tobytes())) if "sites" in model else []

    def at_site(self, model: Arrays, site: str) -> Arrays:
        """A site that did not train keeps the mean intercept."""
        if site not in (names := self.sites_in(model)):
            return model
        return model | {"intercept": model["intercept"] + model["offsets"][names.index(site)]}

    def predict(self, model: Arrays, x: Features) -> Array:
        logits = x @ model["slopes"] + model["intercept"]
        return np.asarray(-np.logaddexp(0, np.column_stack([logits, -logits])))

    @property
    def _answering(self) -> int:
        return len(self.sites) if self.settings.mode == "federated" else 1


def _standardised(question: Question, values: Array) -> Array:
    given = question.arrays
    return np.asarray((values[:, given["used"]] - given["means"]) / given["spreads"])


def _symmetric(triangle: Array, size: int) -> Array:
    upper = np.zeros((size, size))
    upper[np.triu_indices(size)] = triangle
    return upper + np.triu(upper, 1).T

"""Each site sums the loss, the gradient and the Hessian of its rows, as in DataSHIELD's ds.glm."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from fl_logreg import LogisticSettings
from fl_logreg.newton.findings import Findings
from fl_logreg.newton.search import Status, first_look, own_units, searched, status_of
from fl_logreg.newton.terms import Terms
from flclassificationdata.errors import InputError, RunError
from flclassificationdata.limits import check_limit
from flclassificationdata.names import listed
from flclassificationdata.rows import Array, Arrays, Features, Rows, Schema
from flsuite.classifier import (
    Analysis,
    Answer,
    Classifier,
    Part,
    Procedure,
    Question,
    SiteContext,
    State,
    Step,
    Total,
)
from flsuite.learning.losses import Binomial, log_probabilities
from flsuite.learning.standardise import scaling_surveys
from flsuite.learning.summed_loss import PreciseSums, per_row, summed
from flsuite.outcomes.tables import Fit
from flsuite.settings import Settings

MOST_TERMS = 1000  # an answer holds half their square
_MOST_VISITS = 1024  # rows of one person, for which a secure sum has room


class MaximumLikelihood(Procedure[LogisticSettings]):
    """The fit that `Newton` makes of the training rows, and `OddsRatios` of all rows."""

    def __init__(self, settings: Settings, schema: Schema) -> None:
        super().__init__(settings, schema)
        if len(schema.classes) != 2:
            raise InputError(
                f"strategy 'newton' gives odds ratios between two classes, and the data have "
                f"{len(schema.classes)}: {listed(schema.classes, 10)}. Merge them into two with "
                "data.relabel, or remove the key strategy."
            )

    @cached_property
    def terms(self) -> Terms:
        several = self.options.site_intercepts and self.settings.mode != "local"
        sites = self.sites if several and len(self.sites) > 1 else []
        terms = Terms(self.schema, sites, complete_cases=self.options.complete_cases)
        remedy = "Name fewer columns in data.columns, or remove the key strategy."
        check_limit("The model of strategy 'newton'", len(terms), "terms", MOST_TERMS, remedy)
        return terms

    @property
    def clustered(self) -> bool:
        """Whether the sites also send what standard errors need where a person has several rows."""
        return False

    @property
    def surveys(self) -> Sequence[Step]:
        return scaling_surveys(self.settings, self.schema)

    def question(self, state: State, number: int) -> Question:
        memory = self._memory(state)
        scaling = {name: memory[name][memory["used"]] for name in ("means", "spreads", "reach")}
        trial = {"used": memory["used"], "weights": memory["weights"]}
        return Question(number, state.model | scaling | trial)

    def layout(self, question: Question) -> dict[str, Part]:
        return self._sums(question).layout() | {"sites": Part((1,), per_row=1)}

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        return self.respond(question, rows, SiteContext("", rng))

    def respond(self, question: Question, rows: Rows, site: SiteContext) -> Answer:
        sums = summed(Binomial, self._chunks(question, rows, site), _weights(question))
        if self.clustered:
            sums |= self._of_persons(question, rows, site)
        loss = (sums["loss"] / sums["rows"]).item() if sums["rows"] else None
        return Answer(self._sums(question).split(sums) | {"sites": np.ones(1)}, loss)

    def update(self, state: State, question: Question, total: Total) -> State:
        # The likelihood of some sites has another maximum, so such a question is asked again.
        if round(total["sites"][0]) < (len(self.sites) if self.settings.mode == "federated" else 1):
            return state
        memory, sums = self._memory(state), self._sums(question).joined(total)
        if "gram" not in memory:
            memory, matrix = first_look(
                self.terms, memory, sums, penalised=bool(self.options.penalty)
            )
            sums |= {name: matrix.T @ own @ matrix for name, own in sums.items() if own.ndim == 2}
            sums["gradient"] = sums["gradient"] @ matrix
        slopes = ~np.isin(self.terms.kinds[memory["used"]], ["intercept", "site"])
        ridge = (self.options.penalty or 0) * memory["rows"].sum() * slopes
        memory = searched(memory, sums, ridge)
        if (persons := np.rint(sums.get("persons", sums["rows"]))) < memory["rows"].sum():
            scatter = sums["scatter"] * persons / np.maximum(persons - 1, 1) + np.diag(ridge)
            memory |= {"scatter": scatter, "persons": persons}
        return State(state.model, memory)

    def finished(self, state: State) -> bool:
        return status_of(state.memory) != Status.SEARCHING

    def _memory(self, state: State) -> Arrays:
        """The first round takes all terms, as the surveys have scaled the features."""
        if "used" in state.memory:
            return state.memory
        spread = self.terms.of_features
        return {
            "means": spread(state.model["centre"], 0),
            "spreads": spread(state.model["scale"], 1),
            "reach": spread(state.memory.get("reach", np.ones(1)), 1),
            "used": np.arange(len(self.terms)),
            "weights": np.zeros(len(self.terms)),
        }

    def _sums(self, question: Question) -> PreciseSums:
        bounds = per_row(Binomial, question.arrays["reach"], _weights(question))
        if self.clustered:
            bounds |= {"scatter": 4 * _MOST_VISITS * bounds["hessian"], "persons": np.ones(1)}
        return PreciseSums(bounds, masked=bool(self.settings.secagg))

    def _chunks(
        self, question: Question, rows: Rows, site: SiteContext
    ) -> Iterator[tuple[Array, Array]]:
        given = question.arrays
        for values, y in self.terms.chunks(rows, site):
            yield (values[:, given["used"]] - given["means"]) / given["spreads"], y

    def _of_persons(self, question: Question, rows: Rows, site: SiteContext) -> Arrays:
        """The middle of the sandwich (Liang and Zeger, 1986), and the number of persons."""
        known = np.zeros(len(rows), np.uint64) if rows.persons is None else rows.persons
        keys = np.where(known > 0, known, np.arange(len(rows), dtype=np.uint64))
        persons = np.unique(keys, return_inverse=True)[1]
        gradients = np.zeros((persons.max(initial=0) + 1, len(question.arrays["used"])))
        seen = np.zeros(len(gradients), bool)
        for z, places in self._chunks(question, Rows(rows.x, np.arange(len(rows))), site):
            errors = Binomial(z @ _weights(question), rows.y[places]).gradient
            np.add.at(gradients, persons[places], z * errors)
            seen[persons[places]] = True
        return {"scatter": gradients.T @ gradients, "persons": np.array([seen.sum()], float)}


def _weights(question: Question) -> Array:
    return question.arrays["weights"][:, None]


class OddsRatios(MaximumLikelihood, Analysis[LogisticSettings]):
    @property
    def clustered(self) -> bool:
        return bool(self.settings.data.person)

    def update(self, state: State, question: Question, total: Total) -> State:
        rounds, state = state.memory.get("rounds", 0) + 1, super().update(state, question, total)
        return State(state.model, state.memory | {"rounds": np.array(rounds)})

    def table(self, state: State, positive: int | None) -> Fit:
        if "covariance" not in state.memory:
            raise RunError("strategy 'newton' needs all sites in one round, and no round had them")
        assert positive is not None
        return Findings(self.settings, self.terms, state.memory).fit(self.schema, positive)


class Newton(MaximumLikelihood, Classifier[LogisticSettings]):
    """The model has `slopes` and an `intercept` for the second class, in the features' own units.

    With site intercepts, `sites` is their names as UTF-8 JSON, and `offsets` has a number for each.
    """

    spares_rows = False  # the fit is calibrated by its nature

    def analysis(self) -> OddsRatios:
        analysis = OddsRatios(self.settings, self.schema)
        analysis.sites = self.sites
        return analysis

    def start(self, rng: np.random.Generator) -> State:
        names = np.frombuffer(json.dumps(self.terms.sites).encode(), np.uint8)
        return State({"sites": names} if self.terms.sites else {})

    def update(self, state: State, question: Question, total: Total) -> State:
        state, estimates = super().update(state, question, total), np.zeros(len(self.terms))
        memory = self._memory(state)
        estimates[memory["used"]] = own_units(memory) @ memory["weights"]
        return State(state.model | self.terms.folded(estimates, memory["means"]), state.memory)

    def sites_in(self, model: Arrays) -> list[str]:
        return list(json.loads(model["sites"].tobytes())) if "sites" in model else []

    def at_site(self, model: Arrays, site: str) -> Arrays:
        """A site that did not train keeps the mean intercept."""
        if site not in (names := self.sites_in(model)):
            return model
        return model | {"intercept": model["intercept"] + model["offsets"][names.index(site)]}

    def predict(self, model: Arrays, x: Features) -> Array:
        return log_probabilities((x @ model["slopes"] + model["intercept"])[:, None])

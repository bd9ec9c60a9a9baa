"""Each site sums the loss, the gradient and the Hessian of its rows, as in DataSHIELD's ds.glm."""

from collections.abc import Iterator, Sequence

import numpy as np

from fl_logreg import LogisticSettings
from fl_logreg.newton.findings import Findings
from fl_logreg.newton.search import Status, first_look, searched, status_of
from fl_logreg.newton.terms import Terms
from flclassificationdata.errors import InputError
from flclassificationdata.limits import check_limit
from flclassificationdata.names import listed
from flclassificationdata.rows import Array, Arrays, Rows, Schema
from flsuite.classifier import Analysis, Answer, Part, Question, SiteContext, State, Step, Total
from flsuite.learning.losses import Binomial
from flsuite.learning.standardise import scaling_surveys
from flsuite.learning.summed_loss import PreciseSums, per_row, summed
from flsuite.outcomes.tables import Fit
from flsuite.settings import Settings

MOST_TERMS = 1000  # an answer holds half their square
_MOST_VISITS = 1024  # rows of one person, for which a secure sum has room


class OddsRatios(Analysis[LogisticSettings]):
    def __init__(self, settings: Settings, schema: Schema, sites: Sequence[str]) -> None:
        super().__init__(settings, schema)
        if len(schema.classes) != 2:
            raise InputError(
                f"strategy 'newton' gives odds ratios between two classes, and the data have "
                f"{len(schema.classes)}: {listed(schema.classes, 10)}. Merge them into two with "
                "data.relabel, or remove the key strategy."
            )
        homes = self.options.with_intercepts(settings, sites)
        self.terms = Terms(schema, homes, complete_cases=self.options.complete_cases)
        remedy = "Name fewer columns in data.columns, or remove the key strategy."
        check_limit("The model of strategy 'newton'", len(self.terms), "terms", MOST_TERMS, remedy)

    @property
    def surveys(self) -> Sequence[Step]:
        return scaling_surveys(self.settings, self.schema)

    def question(self, state: State, number: int) -> Question:
        memory = self._memory(state)
        scaling = {name: memory[name][memory["used"]] for name in ("means", "spreads", "reach")}
        trial = {"used": memory["used"], "weights": memory["weights"]}
        return Question(number, state.model | scaling | trial)

    def layout(self, question: Question) -> dict[str, Part]:
        return self._sums(question).layout()

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        return self.respond(question, rows, SiteContext("", rng))

    def respond(self, question: Question, rows: Rows, site: SiteContext) -> Answer:
        sums = summed(Binomial, self._chunks(question, rows, site), _weights(question))
        if self.settings.data.person:
            sums |= self._of_persons(question, rows, site)
        return Answer(self._sums(question).split(sums))

    def update(self, state: State, question: Question, total: Total) -> State:
        rounds = {"rounds": np.array(state.memory.get("rounds", 0) + 1)}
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
        return State(state.model, memory | rounds)

    def finished(self, state: State) -> bool:
        return status_of(state.memory) != Status.SEARCHING

    def table(self, state: State, positive: int | None) -> Fit:
        assert positive is not None
        return Findings(self.settings, self.terms, state.memory).fit(self.schema, positive)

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
        if self.settings.data.person:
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

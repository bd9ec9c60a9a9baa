"""The exact head: ridge regression on one-hot labels, solved from sums over the rows.

Sums do not depend on which site holds a row, so neither does the model.
"""

import numpy as np
from scipy.special import log_softmax

from fl_cnn_mnist.settings import CnnSettings
from flclassificationdata.errors import InputError
from flclassificationdata.rows import Array, Arrays, Features, Rows
from flsuite.classifier import Answer, Classifier, Earlier, Part, Question, State, Total
from flsuite.learning.running_sums import as_memory, plus_earlier

SHARPNESS = 12.0  # turns scores near 0 and 1 into logits; it changes no label
_NOISE_RIDGE = 0.3  # times the noise's standard deviation and the root of the width


class ExactHead(Classifier[CnnSettings]):
    @property
    def rounds(self) -> int:
        return 1

    def layout(self, question: Question) -> dict[str, Part]:
        """A row has an L2 norm of at most 1, and so has its outer product. It is in one class."""
        classes, width = len(self.schema.classes), self.schema.width
        return {
            "counts": Part((classes,), per_row=1, sensitivity=1, share=0.1),
            "sums": Part((classes, width), per_row=1, sensitivity=1, share=0.3),
            "gram": Part((width * (width + 1) // 2,), per_row=1, sensitivity=1, share=0.6),
        }

    def answer(self, question: Question, rows: Rows, rng: np.random.Generator) -> Answer:
        x, labels = _unit_rows(rows.x), np.eye(len(self.schema.classes))[rows.y]
        gram = (x.T @ x)[np.triu_indices(self.schema.width)]
        return Answer({"counts": labels.sum(axis=0), "sums": labels.T @ x, "gram": gram})

    def go_on(self, fresh: State, earlier: Earlier) -> State:
        if not earlier.carried:
            raise InputError(
                "strategy 'exact' adds to a model's sums, and this one holds none: it was trained "
                "by gradient steps, or by flsuite 0.1"
            )
        return State({}, earlier.carried)

    def carried(self, state: State) -> Arrays:
        return state.memory

    def update(self, state: State, question: Question, total: Total) -> State:
        total = plus_earlier(state.memory, total)
        width, counts, sums = self.schema.width, total["counts"], total["sums"]
        rows = max(counts.sum(), 1 + total.noise["counts"])
        mean = sums.sum(axis=0) / rows
        gram = np.zeros((width, width))
        gram[np.triu_indices(width)] = total["gram"]
        # Centring leaves the intercepts out of the penalty.
        values, vectors = np.linalg.eigh(gram - rows * np.outer(mean, mean), UPLO="U")
        # Noise gives the matrix false eigenvalues of either sign, which must not be inverted.
        ridge = self.options.ridge + _NOISE_RIDGE * total.noise["gram"] * width**0.5
        inverse = (vectors / (np.maximum(values, 0) + ridge)) @ vectors.T
        slopes = inverse @ (sums - np.outer(counts, mean)).T
        model = {"slopes": slopes, "intercepts": counts / rows - mean @ slopes}
        return State(model, as_memory(total))

    def predict(self, model: Arrays, x: Features) -> Array:
        return predict_exact(model, x)


def predict_exact(model: Arrays, x: Features) -> Array:
    scores = _unit_rows(x) @ model["slopes"] + model["intercepts"]
    return np.asarray(log_softmax(SHARPNESS * scores, axis=1))


def _unit_rows(x: Array) -> Array:
    """Rows of L2 norm 1, less a margin for rounding. That bounds the sums with no survey."""
    exact = x.astype(np.float64)
    norms = np.sqrt(np.einsum("ij,ij->i", exact, exact))
    exact /= np.where(norms > 0, norms * (1 + 1e-12), 1)[:, None]
    return exact

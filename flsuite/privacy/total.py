"""Exact answers that no row can make fail. A failure would tell of that row, with no noise.

A question is first tried on made-up rows, and refused if it fails there. After that nothing is
refused: a real row that the step cannot handle counts as zero, by itself.
"""

import logging
from collections.abc import Callable, Mapping
from copy import deepcopy

import numpy as np
from scipy import sparse

from flclassificationdata.errors import InputError, RefusalError
from flclassificationdata.rows import Arrays, Rows, Sequences
from flsuite.classifier import Answer, Part, Question, SiteContext, Step
from flsuite.settings import PrivacySettings
from flsuite.system.user_code import CodeError, with_traceback

# Far below where a network's sums overflow. A NaN there would spread through the padding of a
# batch, and one row could then change what others contribute.
LARGEST_WEIGHT = 1e15

_log = logging.getLogger("flwr")


def check_values(question: Question, privacy: PrivacySettings) -> None:
    for name, array in question.arrays.items():
        if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
            raise RefusalError(f"the question's {name} holds other values than finite numbers")
    weights = question.arrays.get("weights", np.zeros(0)).astype(np.float64)
    if privacy.record_level and (np.abs(weights) > LARGEST_WEIGHT).any():
        raise RefusalError(f"a weight is beyond {LARGEST_WEIGHT:g} in size: training has diverged")


def _made_up(like: Rows, count: int) -> Rows:
    """Rows of the first class, with nothing of the real ones but their form and width."""
    x, shape = like.x, (count, like.x.shape[1])
    if isinstance(x, Sequences):
        x = Sequences(np.zeros(count, np.int32), np.arange(count + 1), x.vectors)
    else:
        x = (sparse.csr_array if sparse.issparse(x) else np.zeros)(shape, dtype=x.dtype)
    return Rows(x, np.zeros(count, np.int64))


def try_out(attempt: Callable[[Rows], object], like: Rows) -> None:
    """Refuse a question on which an `attempt` with made-up rows fails.

    An array of the question that lines up with the rows would treat each by its position, which
    one more row shifts. No such array fits two numbers of rows.
    """
    try:
        with np.errstate(all="ignore"):
            for count in (2, 3):
                attempt(_made_up(like, count))
    except (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError) as error:
        if isinstance(error, RefusalError):
            raise
        raise RefusalError(f"the question does not fit the model: {error!r}") from error


def exact_sums(step: Step, question: Question, rows: Rows, site: SiteContext) -> Arrays:
    """The step's answer, which is a sum over rows."""
    layout = step.layout(question)

    def checked(some: Rows, context: SiteContext) -> Arrays:
        arrays = step.respond(question, some, context).arrays
        _check_ranges(arrays, layout, len(some))
        return arrays

    if site.stands_for and site.holds == 1:  # sites that pool their rows have tried its like alone
        nobody = SiteContext(site.name, np.random.default_rng(0), deepcopy(site.memory), site.peers)
        try_out(lambda some: checked(some, nobody), rows)
    return without_failures(lambda some: checked(some, site), rows, layout, question.round)


def without_failures(
    add: Callable[[Rows], Arrays], rows: Rows, layout: Mapping[str, Part], number: int
) -> Arrays:
    """Sums over rows, in which a row that makes `add` fail counts as zero. The log tells of it."""
    failures = list[Exception]()

    def by_halves(some: Rows) -> Arrays:
        try:
            return add(some)
        except Exception as error:
            if len(some) < 2:
                failures.extend([error] * len(some))
                return {name: np.zeros(part.shape) for name, part in layout.items()}
        halves = np.array_split(np.arange(len(some)), 2)
        one, other = (by_halves(some.take(half)) for half in halves)
        return {name: np.add(one[name], other[name], dtype=np.float64) for name in layout}

    with np.errstate(all="ignore"):
        sums = by_halves(rows)
    if failures:
        _log.warning("round %d: %d rows count as zero (%r)", number, len(failures), failures[0])
    return sums


def answer_or_zeros(step: Step, question: Question, rows: Rows, site: SiteContext) -> Answer:
    """For an answer that is no sum over rows. It is zero if a user's network fails on them."""
    try:
        if len(rows):
            return step.respond(question, rows, site)
    except (CodeError, InputError) as error:
        _log.error(
            "round %d: the answer counts as zero: %s",
            question.round,
            with_traceback(error) or error,
        )
    layout = step.layout(question)
    shapes = {k: (0, *part.shape) if part.stacked else part.shape for k, part in layout.items()}
    return Answer({name: np.zeros(shape) for name, shape in shapes.items()})


def _check_ranges(arrays: Arrays, layout: Mapping[str, Part], rows: int) -> None:
    for name, part in layout.items():
        limit = np.asarray(part.per_row) * rows
        if np.shape(arrays[name]) != part.shape or not (np.abs(arrays[name]) <= limit).all():
            raise RefusalError(f"{name} is outside its declared range or shape")

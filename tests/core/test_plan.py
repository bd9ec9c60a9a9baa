"""A run's steps have names, and a site serves those of its own plan alone."""

import itertools
import json

import pytest
from privacy.sites import patients, request, site

from flclassificationdata.errors import RefusalError
from flsuite.classifier import Question
from flsuite.flower import wire
from flsuite.protocol.messages import Request, StepName

LOGISTIC = {"model.name": "logistic", "strategy": "fedavg", "rounds": 2}
EXACT = LOGISTIC | {"privacy.epsilon": None}


def names(planned):
    return [f"{own.name} {own.number}" for own in planned]


def test_the_numbers_by_which_a_ledger_knows_its_answers_stay(tmp_path):
    plan = site(tmp_path, patients(), **LOGISTIC).plan
    assert names(plan.sequence) == [
        *("survey -1", "units 0", "survey 0", "training 1", "training 2"),
        *("scoring 3", "hand-out 3"),
    ]
    assert list(plan.steps) == [-1, 0, 1, 2, 3]


@pytest.mark.parametrize("keys", [LOGISTIC, EXACT], ids=["private", "exact"])
def test_a_site_refuses_every_step_that_its_plan_lacks(tmp_path, keys):
    node = site(tmp_path, patients(), **keys)
    allowed = {(own.name, None, own.number) for own in node.plan.sequence}
    if keys is EXACT:
        allowed |= {("progress", None, 2), ("training", "progress", 2)}
    for step, rider, number in itertools.product(StepName, [None, *StepName], range(-8, 8)):
        asked = request(node, Question(number, {}), step, rider)
        if (step, rider, number) in allowed:
            assert keys is EXACT or not node.plan.find(asked).bins  # no exact score
        else:
            with pytest.raises(RefusalError, match=r"has no step|may ride"):
                node.serve(asked)


def test_a_name_that_is_no_step_is_refused():
    content = wire.pack_requests([Request("a", StepName.SURVEY, Question(0, {}))])["a"]
    content["request"]["header"] = json.dumps(["a", "rows", None, 0, None, ""])
    with pytest.raises(RefusalError, match="no run has a step 'rows'"):
        wire.unpack_request(content)

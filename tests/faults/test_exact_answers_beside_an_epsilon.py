"""Whatever a real site sends in a private run has noise, or holds nothing of its rows."""

import hashlib
import json
from dataclasses import replace

import numpy as np
import pytest
from real_sites import NAMES, SHARED, TABLE, patients
from runs import parameters, settings_of

from flclassificationdata.errors import InputError, RefusalError
from flclassificationdata.storage.cache import files_digest
from flsuite.classifier import Question
from flsuite.flower import internals, wire
from flsuite.flower.exchange import GridExchange
from flsuite.flower.proposing import propose
from flsuite.protocol.messages import Request, StepName

OWN = {"privacy.epsilon": 1.0, "secagg": False}


@pytest.mark.slow
def test_a_site_whose_budget_is_spent_scores_no_other_model_and_none_exactly(sites):
    sites.configure("north", "lifetime-epsilon = 1.0")
    model, settings = parameters(sites.run(**OWN)[1]), settings_of(TABLE, **OWN)
    exchange = GridExchange(grid := sites.grid(settings, sites.folder)[0], settings)
    exchange.expect(marks := propose(grid, "again", [settings])[0])
    exchange.greet(NAMES)

    def ask(request):
        return exchange.ask([request], {}).replies["north"]

    scoring = Request("north", StepName.SCORING, Question(2, model))
    np.testing.assert_equal(ask(scoring).answer, ask(scoring).answer)
    other = {name: array + 1 for name, array in model.items()}
    with pytest.raises(RefusalError, match="spent, on another question"):
        ask(replace(scoring, question=Question(2, other)))
    exchange.expect(marks | {"made up": "1"})
    with pytest.raises(RefusalError, match="approval is spent"):
        ask(scoring)
    for step in (StepName.PROGRESS, StepName.START_SCORING, StepName.TUNING):
        for number in range(4):
            with pytest.raises(RefusalError, match="has no step"):
                ask(Request("north", step, Question(number, model)))
    assert sites.spent("north") == [1]


@pytest.mark.slow
@pytest.mark.parametrize("keys", [OWN, SHARED, OWN | {"secagg": True}])
def test_no_count_hash_or_timing_is_sent_or_stored(sites, keys):
    rows = patients("north")
    sites.write("north", [*rows, "blank,50,f,"])
    record, folder = sites.run(**keys)
    assert record.privacy.excludes == ["other runs on the same rows"]
    assert not record.data.dropped
    assert not any("repeat" in note for note in record.data.notes)
    assert not any(
        s.digest or s.rows_train or s.rows_test or s.data_bytes for s in record.data.sites
    )
    low, high = record.intervals["auc"]
    assert low < record.scores.auc <= high

    stored = b"".join(path.read_bytes() for path in folder.iterdir())
    path = sites.folder / "north.csv"
    for digest in (hashlib.sha256(path.read_bytes()).hexdigest(), files_digest([path])):
        assert digest[:16].encode() not in stored + b"".join(sites.sent)
    for content in (internals.from_bytes(raw) for raw in sites.sent):
        if "reply" in content.content:
            reply = wire.unpack_reply(content.content)
            assert reply.tally is None
            assert json.loads(content.content["reply"]["meters"]) == {}


@pytest.mark.parametrize(
    "keys",
    [
        {"privacy.scores": "exact"},
        {"privacy.steps": 2},
        {"privacy.mechanism": "update"},
        {"privacy.unit": "client"},
        {"data.holdout": "stratified"},
    ],
)
def test_no_key_takes_anything_out_from_under_the_epsilon(keys):
    with pytest.raises(InputError, match="real sites"):
        settings_of(TABLE, **{"model.name": "logistic", "privacy.epsilon": 1.0} | keys)

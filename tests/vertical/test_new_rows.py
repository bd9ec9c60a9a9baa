import os
import shutil

import pytest
from party_fixtures import study_of, write_parties
from privacy.sites import approve
from runs import run, settings_of

from flclassificationdata.errors import RefusalError
from flsuite.classifier import Question
from flsuite.protocol.messages import Request, StepName
from flsuite.site.approval import records
from flsuite.site.approval.clearance import UnapprovedError
from flsuite.site.approval.policy import Policy
from flsuite.vertical.party import Task
from flsuite.vertical.prediction import NewRowsNode

TOKEN = "0" * 32
REMOTE = {
    "data": {"remote": "table", "sites": ["bank", "shop"], "classes": ["class-0", "class-1"]},
    "data.label": "outcome",
    "model.name": "secureboost",
    "engine": "deployment",
    "superlink": {"address": "127.0.0.1:8000", "insecure": True},
}


@pytest.fixture
def bank(tmp_path):
    """The configuration of a label holder that has its part, and its training table no longer."""
    paths = write_parties(tmp_path, partners=1)[0]
    folder = run(tmp_path, study_of(paths), mode="central")[1]
    (tmp_path / TOKEN).mkdir()
    shutil.copy(folder / "part-0.npz", tmp_path / TOKEN / "part.npz")
    config = {"site": "bank", "path": paths[0], "new-rows": paths[0], "ledger-dir": str(tmp_path)}
    approve(settings_of(REMOTE), Policy.of(config))
    return config | {"path": "gone.csv"}


def test_a_party_refuses_to_go_on_with_other_rows_than_it_began_with(bank):
    def node():  # as a stock SuperNode makes one for each message
        return NewRowsNode(settings_of(REMOTE), TOKEN, Policy.of(bank))

    (own,) = node().greet().parties
    request = Request("bank", StepName.VERTICAL, Question(Task.PREDICT, {}), digest=own.digest)
    assert list(node().serve(request).answer) == ["1/offer"]
    os.utime(bank["new-rows"], (0, 0))
    with pytest.raises(RefusalError, match="have changed"):
        node().serve(request)


def test_a_party_classifies_only_what_it_offers_with_a_part_of_its_own(bank):
    with pytest.raises(RefusalError, match="no valid token"):
        NewRowsNode(settings_of(REMOTE), f"./{TOKEN}", Policy.of(bank))
    del bank["new-rows"]
    with pytest.raises(RefusalError, match="names no `new-rows`"):
        NewRowsNode(settings_of(REMOTE), TOKEN, Policy.of(bank))


def test_a_party_classifies_only_under_the_approval_of_the_study(bank):
    policy = Policy.of(bank)
    with pytest.raises(UnapprovedError):
        NewRowsNode(settings_of(REMOTE, seed=1), TOKEN, policy)
    records.revoke(policy.state, NewRowsNode(settings_of(REMOTE), TOKEN, policy).approval)
    with pytest.raises(UnapprovedError):
        NewRowsNode(settings_of(REMOTE), TOKEN, policy)

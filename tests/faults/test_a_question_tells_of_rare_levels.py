"""What a site does with a question, beside answering it, shows none of its rows."""

import pytest
from real_sites import TABLE, patients
from runs import settings_of

from flclassificationdata.errors import ApprovalError, RefusalError
from flsuite.classifier import Question
from flsuite.deploy.site_file import policy_of
from flsuite.learning.threshold import Threshold
from flsuite.protocol.messages import Request, StepName
from flsuite.site.answering.node import Node


def approved_node(sites, **keys):
    with pytest.raises(ApprovalError):
        sites.start(**keys)
    sites.approve("north")
    return Node(settings_of(TABLE, **keys), 0, 1, policy_of(sites.bundle("north")), sites.folder)


def asked(node, arrays, number=1):
    return node.serve(Request("north", StepName.TRAINING, Question(number, arrays))).answer


@pytest.mark.parametrize("added", [[], ["n,77,x,yes"]])
def test_a_private_round_is_spent_on_the_question_as_it_was_sent(sites, added):
    sites.write("north", [*patients("north"), *added])
    keys = {"data.categories": ["sex=f", "sex=m", "sex=x"], "privacy.epsilon": 1.0}
    node = approved_node(sites, secagg=False, **keys)
    asked(node, Threshold(0, spares=True).arrays)
    with pytest.raises(RefusalError, match="spent, on another question"):
        asked(node, Threshold(0).arrays)


def test_a_site_spares_no_handful_of_rows_which_two_sums_would_show(sites):
    sites.write("north", [f"n{k},{30 + k},f,{'yes' if k % 2 else 'no'}" for k in range(16)])
    node = approved_node(sites, secagg=False)
    every, fitted = (
        asked(node, Threshold(0, spares=spares).arrays)["counts"].sum() for spares in (False, True)
    )
    assert every == fitted

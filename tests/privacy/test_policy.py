"""A node's own configuration, which no study can change."""

import numpy as np
import pytest
from flwr.app import Context, Message, RecordDict
from flwr.supercore.task_identity import TaskIdentity
from privacy.sites import patients, request, site, study
from runs import BAYES, settings_of

from flclassificationdata.errors import InputError, RefusalError, RunError
from flclassificationdata.prepared import shards
from flsuite.data.loading import load_dataset
from flsuite.flower import wire
from flsuite.flower.apps import client_app
from flsuite.flower.config import from_run_config, to_run_config
from flsuite.site.answering.node import Node
from flsuite.site.approval.policy import Policy
from flsuite.site.ledger.budget import charges

CEILING = {"max-epsilon": 1.0}
FINE = {"privacy.epsilon": 1.0}


def node(tmp_path, **changes):
    return Node(settings_of(BAYES, **FINE | changes), 0, 5, Policy.of(CEILING), tmp_path)


def test_a_run_at_the_ceiling_is_served(tmp_path):
    assert node(tmp_path).greet().sites == ["site-1"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"privacy.epsilon": 1.01}, "at most epsilon 1 "),
        ({"privacy.delta": 0.5}, "and delta 1e-05"),
        ({"privacy.epsilon": None}, "does not keep to an epsilon"),
        ({"privacy.repeatable": True}, "does not keep to an epsilon"),
        ({"privacy.mechanism": "diffprivlib"}, "does not keep to an epsilon"),
        ({"mode": "central"}, "does not keep to an epsilon"),
    ],
)
def test_no_study_setting_passes_it(tmp_path, changes, message):
    with pytest.raises(RefusalError, match=message):
        node(tmp_path, **changes)


@pytest.mark.parametrize("config", [{"secagg": "pairwise"}, {"least-sites": 3}, {"data": "x=1"}])
def test_a_demand_that_no_longer_counts_is_refused_and_not_ignored(config):
    with pytest.raises(InputError, match="`flsuite deploy approve` pins that"):
        Policy.of(config)


def test_poison_lifts_no_sites_answer_past_masks_or_shared_noise():
    poisoned = {"model.name": "logistic", "faults.poison": 0.2}
    with pytest.raises(InputError, match=r"real sites cannot go with faults\.poison"):
        study({"sites": list("abcde")}, **poisoned)
    with pytest.raises(InputError, match="shared noise cannot go with faults"):
        settings_of(BAYES, **poisoned, privacy={"epsilon": 1.0, "noise": "shared"})


@pytest.mark.parametrize("changes", [{"seed": 1}, {"data": {"test_fraction": 0.5}}])
def test_another_split_is_another_run_and_is_charged(tmp_path, changes):
    for keys in ({}, changes):
        own = site(tmp_path, patients(), **keys)
        own.serve(request(own))
    assert [run.epsilon for run in charges(own.policy).values()] == [1, 1]


def test_the_same_rows_in_another_file_are_the_same_run(tmp_path):
    first = site(tmp_path, patients())
    answer = first.serve(request(first)).answer
    again = site(tmp_path, [f"{row}\r" for row in patients()])
    assert again.dataset.digest != first.dataset.digest
    np.testing.assert_equal(again.serve(request(again)).answer, answer)
    assert len(charges(again.policy)) == 1


def test_a_delta_that_would_protect_nothing_is_refused():
    with pytest.raises(InputError, match="no effect without `lifetime-epsilon`"):
        Policy.of({"lifetime-delta": 1e-6})


def test_a_site_whose_data_changed_during_the_run_does_not_answer(tmp_path):
    as_it_was = request(site(tmp_path, patients()))
    with pytest.raises(RunError, match="its data has changed"):
        site(tmp_path, patients(61)).serve(as_it_was)


def test_a_site_opens_no_path_that_a_study_names(tmp_path):
    config = {"set": 'data.path="/nowhere/at/all"'}
    settings = from_run_config(config, "naive-bayes", own_data=True)
    with pytest.raises(RefusalError, match="reads only its own data"):
        Node(settings, 0, 1, Policy.of({"site": "north", "path": str(tmp_path)}), tmp_path)


def test_a_deployed_site_keeps_its_ledger_out_of_the_studys_folder(tmp_path):
    settings = settings_of(BAYES, privacy={"epsilon": 1.0})
    shards.write_for_site(tmp_path, load_dataset(settings), "site-2")
    sent = from_run_config(to_run_config(settings, tmp_path), "naive-bayes", own_data=True)
    policy = Policy.of({"site": "site-2", "path": str(tmp_path)})
    assert Node(sent, 0, 1, policy, tmp_path).greet().holding.train_by_class is None
    assert not policy.ledger(tmp_path, "site-2").is_relative_to(tmp_path)


def test_a_site_that_is_not_listed_stays_out_even_of_a_study_that_it_cannot_read():
    config = {"set": 'data.remote="mail", data.sites=["north"], key.of_a_later_release=1'}

    def greeting(site):
        context = Context(1, len(site), {"site": site, "path": "mail"}, RecordDict(), config)
        TaskIdentity.run_id, TaskIdentity.node_id, TaskIdentity.task_id = 1, 1, 1
        return client_app("naive-bayes")(Message(wire.pack_hello(), len(site), "query"), context)

    assert "unknown key" in greeting("north").error.reason
    assert wire.unpack_greeting(greeting("west").content).sites == []

"""What real sites allow of a user's method, and of a fixed number of steps."""

import hashlib

import pytest
from real_sites import NAMES, TABLE, Sites
from runs import settings_of

from flclassificationdata.errors import ApprovalError, InputError, RunError
from flsuite.flower import apps

METHOD = """
from pathlib import Path
import numpy as np
from flsuite.plugins import FedAvg

class Named(FedAvg):
    separate = True

    def __init__(self, share):
        self.share = share
        Path(__file__).with_name(f"made with {share}").touch()

    def combine(self, total):
        assert set(total["site"]) <= {"north", "south", "west"}
        return self.share * super().combine(total)

class Own(FedAvg):
    remembers = True

    def train(self, question, site, local):
        site.memory["own"] = local.fit(question.arrays["weights"])
        return site.memory["own"]

    def personal(self, weights, site):
        return site.memory.get("own", weights)

def right(predicted, targets):
    return predicted.argmax(axis=1) == targets
"""
STEPS = {"model.name": "logistic", "strategy": "fedavg", "rounds": 2}


@pytest.fixture
def sites(tmp_path):
    sites, digest = Sites(tmp_path), hashlib.sha256(METHOD.encode()).hexdigest()
    (tmp_path / "method.py").write_text(METHOD)
    for name in NAMES:
        sites.configure(name, f'[node.code]\n"{tmp_path}/method.py" = "{digest}"')
    return sites


def test_without_noise_a_round_must_reach_all_of_a_sites_rows(sites):
    with pytest.raises(ApprovalError):
        sites.start(**STEPS, model={"steps": 1, "batch_size": 1})
    assert "model.steps reads only 1" in sites.review("north")


def test_enough_steps_are_answered_and_the_review_tells_of_further_arrays(sites):
    keys = STEPS | {"strategy": "scaffold", "model": {"steps": 7}}
    with pytest.raises(ApprovalError):
        sites.start(**keys)
    assert "the further arrays of scaffold, exact and under masks" in sites.review("north")
    assert sites.run(**keys)[0].status == "complete"


def test_a_site_gives_its_code_no_params_that_it_has_not_approved(sites, tmp_path):
    keys = STEPS | {"strategy": f"{tmp_path}/method.py:Named", "secagg": False}
    assert sites.run(**keys, params={"share": 0.5})[0].status == "complete"
    assert "Alone" in sites.deploy("verdict", "north")
    grid, _ = sites.grid(settings_of(TABLE, **keys, params={"share": 0.25}), tmp_path)
    (made := tmp_path / "made with 0.25").unlink()  # by the server
    with pytest.raises(RunError, match="approv"):
        apps._new_node(grid.context(grid.get_node_ids()[0]), "logistic")
    assert not made.exists()


def test_a_sites_own_model_is_scored_only_where_no_masks_are_promised(sites, tmp_path):
    keys = STEPS | {"strategy": f"{tmp_path}/method.py:Own"}
    with pytest.raises(InputError, match="secagg = false"):
        sites.start(**keys)
    record = sites.run(**keys, secagg=False)[0]
    assert (record.status, record.absences) == ("complete", [])
    assert list(sites.state("north").glob("tuned/*/north.npz"))


def test_an_own_metric_is_refused(sites, tmp_path):
    with pytest.raises(InputError, match="a single person"):
        sites.start(**STEPS, own_metric=f"{tmp_path}/method.py:right")

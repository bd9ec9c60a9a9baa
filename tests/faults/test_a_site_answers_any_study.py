import pytest
from real_sites import NAMES, SHARED, TABLE, patients
from runs import settings_of

from flclassificationdata.errors import ApprovalError, InputError


def test_a_study_that_would_copy_every_row_waits_and_cannot_be_approved(sites):
    ids = [row.split(",")[0] for name in NAMES for row in patients(name)]
    theft = {"data.label": "patient_id", "data.classes": ids, "final_fit": True}
    with pytest.raises(ApprovalError, match="north, south, west"):
        sites.start(**theft)
    assert not list(sites.folder.rglob("*.npz"))
    review = sites.review("north")
    assert "fewer than 5 persons" in review
    assert "deploy approve" not in review
    sites.deploy("approve", "north", review.partition("has the ID ")[2][:10], status=2)
    with pytest.raises(ApprovalError):
        sites.start(**theft)


def test_no_row_is_read_before_approval(sites, monkeypatch):
    monkeypatch.setattr("flsuite.site.approval.examination.fit_of", None)
    with pytest.raises(ApprovalError):
        sites.start(**SHARED)


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"secagg": False},
        {"quorum": 2},
        {"privacy.epsilon": 1.1},
        {"data.test_fraction": 0.5},
        {"data.ranges": ["age=0..100"]},
        {"model.var_smoothing": 1e-3},
    ],
)
def test_an_approval_covers_no_other_study(sites, change):
    with pytest.raises(ApprovalError):
        sites.start(**{"privacy.epsilon": 1.0})
    sites.approve()
    with pytest.raises(ApprovalError):
        sites.start(**{"privacy.epsilon": 1.0} | change)


def test_a_server_that_skips_the_proposal_gets_no_further(sites, monkeypatch):
    monkeypatch.setattr("flsuite.flower.apps._marks", lambda *_: None)
    with pytest.raises(Exception, match="north: waiting for approval"):
        sites.start()


@pytest.mark.parametrize("name", ["../other.csv", "/srv/other.csv", "C:\\other.csv"])
def test_no_study_names_a_file_outside_the_sites_path(name):
    with pytest.raises(InputError, match=r"data\.files outside"):
        settings_of(TABLE, **{"data.files": [name]})

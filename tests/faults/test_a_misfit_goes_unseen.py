import pytest
from real_sites import SHARED, patients, said
from runs import assert_same_model

from flclassificationdata.errors import ApprovalError, RefusalError


def in_months_and_letters(rows):
    cells = [row.split(",") for row in rows]
    return [f"{who},{int(age) * 12},{sex},{ill[0].upper()}" for who, age, sex, ill in cells]


@pytest.mark.slow
def test_a_site_in_other_codes_and_units_waits_and_once_mended_gives_the_clean_model(sites):
    _, clean = sites.run()
    before = said("predict", clean, sites.folder / "west.csv")
    sites.write("west", in_months_and_letters(patients("west")))
    with pytest.raises(ApprovalError, match="at west\\."):
        sites.start()
    review = sites.review("west")
    assert all(part in review for part in ("'Y'", "[node.columns.ill]", "[node.columns.age]"))
    assert "deploy approve" not in review
    assert b"'Y'" not in b"".join(sites.sent)

    sites.configure("west", '[node.columns.ill]\nrecode = { Y = "yes", N = "no" }')
    sites.configure("west", f"[node.columns.age]\ntimes = {1 / 12}")
    assert_same_model(sites.run()[1], clean, atol=1e-4)
    assert said("predict", sites.state("west") / "model.npz", sites.folder / "west.csv") == before


def test_a_row_that_stops_fitting_is_not_dropped_in_a_private_run(sites):
    with pytest.raises(ApprovalError):
        sites.start(**SHARED)
    sites.approve()
    sites.write("north", [*patients("north"), "n,50,f,Y"])
    with pytest.raises(ApprovalError, match="at north\\."):
        sites.start(**SHARED)
    assert sites.spent("south") == []


def test_a_sum_that_passes_its_range_is_not_cut(sites):
    with pytest.raises(RefusalError, match="outside the range of the secure sum"):
        sites.run(max_rows=10)

import pytest
from real_sites import HEADER, NAMES, SHARED, TABLE, patients
from runs import assert_same_model, settings_of

from flclassificationdata.errors import ApprovalError
from flsuite.flower.proposing import propose

pytestmark = pytest.mark.slow


def test_the_same_command_trains_on_a_file_that_has_tripled(sites):
    first, _ = sites.run(out=(out := sites.folder / "out"))
    assert sites.start(out=out)[0].started == first.started
    sites.write("north", patients("north", 600))
    again, _ = sites.start(out=out)
    assert again.totals.rows_train + again.totals.rows_test == 1000
    assert len(list(out.glob("runs/*"))) == 2


def test_the_same_rows_cost_nothing_and_new_ones_wait_at_every_site(sites):
    first, folder = sites.run(**SHARED)
    path = sites.folder / "north.csv"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    same, other_folder = sites.start(**SHARED)
    assert same.run == first.run
    assert_same_model(folder, other_folder)

    sites.write("north", patients("north", 600))
    with pytest.raises(ApprovalError, match="north, south, west"):
        sites.start(**SHARED)
    assert [sites.spent(name) for name in NAMES] == [[1]] * 3
    assert sites.run(**SHARED)[0].run != first.run
    assert [sites.spent(name) for name in NAMES] == [[1, 1]] * 3


def test_a_standing_approval_serves_monthly_updates_until_its_budget_is_spent(sites):
    def month(number, since=None):
        for name in NAMES:
            rows = enumerate(patients(name, 100 * number))
            dated = [f"{row},2026-{n // 100 + 1:02}-15" for n, row in rows]
            sites.write(name, dated, f"{HEADER},seen")
        period = {"data.time": "seen", "data.since": since or f"2026-{number:02}"}
        return sites.start(**SHARED | period)

    with pytest.raises(ApprovalError):
        month(1)
    sites.approve(flags=["--budget", 2.5])
    month(1)
    month(2, since="2030-01")  # a period with no row is answered like any other
    with pytest.raises(ApprovalError):
        month(3)
    assert "with epsilon 2 of 2.5 spent" in sites.deploy("budget", "west")


def test_a_site_that_is_away_makes_no_new_run(sites):
    study = SHARED | {"quorum": 2, "deadline": 0.5}
    sites.run(**study)
    settings = settings_of(TABLE, **study)
    (before,) = propose(sites.grid(settings, sites.folder)[0], "again", [settings])
    sites.gone = lambda site, message: site == "west"
    assert propose(sites.grid(settings, sites.folder)[0], "again", [settings], [before]) == [before]


def test_new_pseudonyms_hold_other_persons_out_and_so_make_a_new_run(sites):
    study = SHARED | {"data.person": "patient_id"}
    sites.run(**study)
    sites.write("north", [f"x{row}" for row in patients("north")])
    with pytest.raises(ApprovalError):
        sites.start(**study)

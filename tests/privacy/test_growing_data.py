"""A real site's lifetime budget, as its file grows."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from privacy.sites import approve, request, study

from flclassificationdata.errors import RefusalError
from flsuite.site.answering.node import Node
from flsuite.site.approval.policy import Policy
from flsuite.site.ledger.budget import standing
from flsuite.site.ledger.growth import Period, most_on_one_row

DATED = {"time": "day"}


@pytest.fixture
def ask(tmp_path):
    """One question to a site that has the rows of so many months. Gives the site's data.

    Its steward approves whatever the budget, so that only the ledger stands in the way.
    """

    def ask(months, epsilon, data=None, **changes):
        rows = [f"p{n % 9},{n / 4},{n % 2},2024-{n // 40 + 1:02}-15" for n in range(40 * months)]
        (tmp_path / "t.csv").write_text("\n".join(["id,age,sick,day", *rows]))
        config = {"site": "a", "path": str(tmp_path / "t.csv"), "ledger-dir": str(tmp_path)}
        settings = study(data, **{"privacy.epsilon": epsilon} | changes)
        approve(settings, Policy.of(config))
        node = Node(settings, 0, 1, Policy.of(config | {"lifetime-epsilon": 2.0}), tmp_path)
        node.serve(request(node))
        return node.dataset

    return ask


def test_rows_that_are_added_move_no_other_and_reset_no_budget(ask):
    before, after = ask(1, 1.0), ask(3, 1.0)
    assert set(before.train("a").x[:, 0]) == {age for age in after.train("a").x[:, 0] if age < 10}
    with pytest.raises(RefusalError, match=r"epsilon 2\.5 .* past its lifetime budget"):
        ask(4, 0.5)
    with pytest.raises(RefusalError, match="past its lifetime budget"):
        ask(4, 0.5, seed=1)


@pytest.mark.slow
def test_each_months_rows_have_the_whole_budget(ask, tmp_path):
    for month in (1, 2, 3):
        period = {"since": f"2024-{month:02}", "before": f"2024-{month + 1:02}"}
        data = ask(month, 1.5, DATED | period)
        assert len(data.train("a")) + len(data.test("a")) == 40
    policy = Policy.of({"site": "a", "path": "t.csv", "ledger-dir": str(tmp_path)})
    assert "in its most used period, a has spent epsilon 1.5 " in standing(policy)
    ask(3, 0.5, DATED)
    ask(3, 1.5, DATED | {"since": "2030"})  # a period with no row is charged like any other
    for period in ({"since": "2024-03-31", "before": "2024-05"}, {"since": "2031"}):
        with pytest.raises(RefusalError, match=r"epsilon 2\.1 "):
            ask(4, 0.1, DATED | period)


def test_a_person_may_return_so_periods_add_up(ask):
    ask(2, 1.5, DATED | {"person": "id", "before": "2024-02"})
    with pytest.raises(RefusalError, match="epsilon 3 "):
        ask(2, 1.5, DATED | {"person": "id", "since": "2024-02"})


def test_an_older_ledger_keeps_its_balance_in_every_period(ask, tmp_path):
    ask(1, 1.0)
    with closing(sqlite3.connect(tmp_path / "ledger.sqlite")) as book:
        book.executescript("DROP TABLE periods; DROP TABLE approvals; PRAGMA user_version = 2")
    ask(2, 1.0, DATED | {"since": "2024-02", "before": "2024-03"})
    with pytest.raises(RefusalError, match=r"epsilon 2\.5 "):
        ask(3, 1.5, DATED | {"since": "2024-03"})


def test_held_out_rows_that_a_study_chooses_by_their_day_are_charged_too(ask):
    assert len(ask(2, 1.5, DATED | {"test_since": "2024-02"}).test("a")) == 40
    with pytest.raises(RefusalError, match="epsilon 3 "):
        ask(2, 1.5, DATED | {"since": "2024-02"})


def test_the_sum_is_that_of_the_dearest_possible_row():
    rng, days = np.random.default_rng(0), [f"2024-0{month}-01" for month in range(1, 10)]
    for _ in range(200):
        runs = [
            (rng.random(), rng.choice(["in", "out", ""]), *sorted(rng.choice(11, 2, replace=False)))
            for _ in range(rng.integers(1, 7))
        ]
        dearest = max(
            sum(cost for cost, time, low, high in runs if not time or low <= row[time] < high)
            for row in ({"in": a, "out": b} for a in range(10) for b in range(10))
        )
        ends = [None, *days, None]
        costs = [(c, Period(t, ends[a], ends[b]) if t else None) for c, t, a, b in runs]
        assert most_on_one_row(costs) == pytest.approx(dearest)

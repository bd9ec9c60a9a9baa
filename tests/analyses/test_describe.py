"""Table 1 against pandas, and what it must not show."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog
from trials import summed, trial

from flclassificationdata.errors import RunError
from flsuite.analyses.suppression import hidden_counts


def described(frame, formula, **options):
    table = summed(frame, "describe", formula, **options)[0]
    return table, {own.name: own for own in table.variables}


def counts(variable):
    return {line.level or line.kind: [cell.count for cell in line.cells] for line in variable.lines}


@pytest.mark.parametrize("seed", range(4))
def test_every_figure_is_that_of_the_pooled_rows(seed):
    frame = trial(seed, 2000 + seed).assign(stamp=lambda own: 1.7e9 + own.falls)
    frame["skewed"] = np.random.default_rng(seed).lognormal(0, 3, len(frame)) - 1
    numbers = ["age", "cost", "trace", "weight", "stamp", "skewed"]
    formula = f"~ {' + '.join(numbers)} + stage + ill | arm"
    table, found = described(frame, formula, masked=bool(seed % 2))
    parts = [frame, *(own for key in ("arm", "site") for _, own in frame.groupby(key))]
    assert [own.rows for own in table.strata] == list(map(len, parts))
    for name in numbers:
        for cell, part in zip(found[name].lines[0].cells, parts, strict=True):
            values = part[name].dropna()
            assert cell.count == len(values)
            assert (cell.mean, cell.sd) == pytest.approx((values.mean(), values.std()), 1e-9, 0)
            quartiles = values.quantile([0.25, 0.5, 0.75])
            np.testing.assert_allclose(cell.quartiles, quartiles, 0, 1e-9 * values.std())
    for level, shown in counts(found["stage"]).items():
        assert shown == [sum(part.stage.fillna("gap") == level) for part in parts]
    assert found["ill"].lines[1].cells[0].share == frame.ill.mean()
    one, other = parts[1:3]
    spread = np.sqrt((one.age.var() + other.age.var()) / 2)
    assert found["age"].between_groups == pytest.approx(
        abs(one.age.mean() - other.age.mean()) / spread
    )
    spread = np.sqrt((one.ill.var(ddof=0) + other.ill.var(ddof=0)) / 2)
    assert found["ill"].between_groups == pytest.approx(
        abs(one.ill.mean() - other.ill.mean()) / spread
    )


def test_the_groups_may_stand_before_the_tilde_and_rows_in_none_are_counted():
    frame = trial()
    table = described(frame, "stage ~ cost")[0]
    assert table == described(frame, "~ cost | stage")[0]
    assert (table.dropped, table.strata[0].rows) == (frame.stage.isna().sum(), frame.stage.count())


@pytest.mark.parametrize("seed", range(25))
def test_no_small_count_is_shown_or_can_be_worked_out(seed):
    """For each small cell, some table that has the same shown cells has five or more in it."""
    rng = np.random.default_rng(seed)
    levels, sizes = rng.integers(2, 5), rng.integers(2, 4, 2)
    joint = rng.poisson(rng.choice([0.3, 1, 8], (levels, 1, 1)) * np.ones(sizes))
    joint[0] += 3
    table = np.c_[joint.sum(axis=(1, 2)), joint.sum(axis=2), joint.sum(axis=1)]
    families = np.split(np.arange(1, table.shape[1]), [sizes[0]])
    hidden, small = hidden_counts(table, families), (table > 0) & (table < 5)
    assert hidden[small].all()
    assert small.any() or not hidden.any()

    cells = np.eye(table.size).reshape(*table.shape, -1)
    known = [*cells[~hidden], *cells.sum(axis=0)]
    known += [row[0] - row[family].sum(axis=0) for row in cells for family in families]
    for cell in cells[small]:
        assert -linprog(-cell, A_eq=known, b_eq=np.array(known) @ table.ravel()).fun >= 5 - 1e-6


def test_a_small_site_or_one_that_declines_is_joined_with_another():
    frame = pd.concat([trial(), trial(1, 3).assign(site="tiny")])
    assert [own.name for own in described(frame, "~ cost")[0].strata] == [
        *("all", "east", "north", "tiny + west")
    ]
    table = described(trial(), "~ cost", silent=["east"])[0]
    assert [own.name for own in table.strata] == ["all", "north", "east + west"]
    two = trial().query("site != 'west'")
    assert len(described(two, "~ cost", silent=["east"])[0].strata) == 1


def test_no_mean_shows_a_few_values_by_itself_or_by_subtraction():
    frame = trial().assign(dose=2.0, flag=0.0, ecog=lambda own: own.ill)
    frame.loc[0, "ecog"] = 2
    frame.loc[frame.query("site == 'west'").index[3:], "cost"] = None
    frame.loc[:1, ["dose", "flag"]] = [7.5, 1]
    found = described(frame, "~ cost + dose + flag + ecog")[1]
    assert [cell.mean is None for cell in found["cost"].lines[0].cells] == [0, 0, 1, 1]
    assert found["cost"].between_sites is None
    assert {cell.mean for cell in found["dose"].lines[0].cells} == {None}
    assert counts(found["flag"]) == {"0": [None] * 4, "1": [None] * 4}
    assert [line.cells[0].count is None for line in found["ecog"].lines] == [0, 1, 1]


def test_a_cell_is_small_by_its_persons_however_many_rows_they_have():
    frame = trial().dropna().assign(id=lambda own: np.arange(len(own)))
    frame = pd.concat([frame, *[frame[:2].assign(stage="V")] * 4])
    assert counts(described(frame, "~ stage")[1]["stage"])["V"][0] == 8
    assert counts(described(frame, "~ stage", person="id")[1]["stage"])["V"][0] is None
    visits = trial(0, 360).assign(
        id=np.arange(360) // 6, site="east", units=np.repeat([0.5] * 59 + [7], 6)
    )
    assert described(visits, "~ units", person="id")[1]["units"].lines[0].cells[0].mean is None


def test_a_handful_of_rows_is_not_described():
    with pytest.raises(RunError, match="fewer than 5 persons"):
        described(trial(0, 4), "~ cost")

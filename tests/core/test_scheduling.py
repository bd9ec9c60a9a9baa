from unittest.mock import MagicMock

import pytest
from federation import until
from runs import BAYES, run, settings_of

from flsuite.experiments import progress
from flsuite.experiments.schedule import schedule
from flsuite.experiments.study import StudyRun


@pytest.mark.parametrize(("training_s", "later"), [(0.1, 1), (0.9, 1), (1.9, 2)])
def test_each_arm_has_one_seed_first_and_the_rest_get_one_core_if_that_hardly_trained(
    tmp_path, training_s, later
):
    (record, _), given = run(tmp_path, BAYES), []
    record.totals.train_cpu_s, record.totals.wall_s = training_s, 1.0

    def carry_out(run, folder, cores, measured):
        given.append((folder.name, cores, measured))
        (folder / "log.txt").touch()
        record.save(folder)
        return 0

    pool = MagicMock()
    pool.take().carry_out = carry_out
    runs = {
        tmp_path / f"{arm}{seed}": StudyRun(arm, {}, settings_of(BAYES, seed=seed))
        for arm in "ab"
        for seed in (0, 1)
    }
    schedule(runs, 2, pool, MagicMock(), trials=False)
    assert given[:2] == [("a0", 2, True), ("b0", 2, True)]
    assert sorted(given[2:]) == [("a1", later, False), ("b1", later, False)]


def test_the_time_left_goes_by_what_each_arm_costs():
    now = 0
    with progress.progress_bars() as bars:
        bars.get_time = lambda: now
        counter = progress.RunCounter(bars, "Study", ["quick", "slow"] * 10)
        counter.estimate([("quick", 0.5, 0)])
        assert progress._line(bars.tasks[0]) == "Study: 0 of 20 runs"
        counter.count("quick", 1)
        now = 31
        counter.estimate([("slow", 30, 0.5)])
        assert progress._line(bars.tasks[0]) == "Study: 1 of 20 runs, about 10 min left"


def test_a_log_hears_of_a_long_run_before_its_end(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_S", 0.01)
    with progress.progress_bars() as bars:
        bars.add_task("federated, seed 0", total=60, completed=32, unit="rounds")
        said = until(lambda: capsys.readouterr().err)
    assert said.startswith("federated, seed 0: 32 of 60 rounds, about 1 s left")

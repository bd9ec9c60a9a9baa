import pytest
from real_sites import NAMES, SHARED, TABLE
from runs import settings_of

from flclassificationdata.errors import InputError
from flsuite.experiments import proposals
from flsuite.experiments.study import StudyRun
from flsuite.flower import internals
from flsuite.flower.pairwise.server import PairwiseExchange

STUDY = SHARED | {"model.name": "logistic", "rounds": 6}


@pytest.mark.slow
def test_a_run_outlives_a_second_first_contact_with_its_sites(sites):
    settings, met = settings_of(TABLE, **STUDY), []

    def meet_them_in_round_three(site, message):
        if message and message.metadata.group_id == "3" and not met:
            met.append(site)
            grid, _ = sites.grid(settings, sites.folder / "second")
            met.extend(PairwiseExchange(grid, settings, sites.folder).greet(NAMES))
            internals.identify(message.metadata.run_id, internals.SERVER_NODE_ID)
        return False

    sites.gone = meet_them_in_round_three
    record, _ = sites.run(**STUDY)
    assert (len(met), len(record.rounds), record.absences) == (4, 6, [])


def test_a_second_command_is_turned_away_before_it_meets_any(monkeypatch, tmp_path):
    plan, met = [StudyRun("arm", {}, settings_of(TABLE, **STUDY))], []
    monkeypatch.setattr(proposals, "_with_marks", lambda plan, title, file: met.append(title))
    with (
        proposals.proposed(plan, "first", tmp_path),
        pytest.raises(InputError, match="running already"),
    ):
        proposals.proposed(plan, "second", tmp_path / "other").__enter__()
    with proposals.proposed(plan, "third", tmp_path):
        assert met == ["first", "third"]

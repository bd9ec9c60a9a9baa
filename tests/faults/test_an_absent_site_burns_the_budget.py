import pytest
from real_sites import NAMES, SHARED
from runs import assert_same_model

from flsuite.protocol.messages import QuorumError

pytestmark = pytest.mark.slow

STUDY = SHARED | {"model.name": "logistic", "rounds": 9}


@pytest.fixture(autouse=True)
def _quick_polls(monkeypatch):
    monkeypatch.setattr("flsuite.flower.exchange._RETURN_POLL_S", 0.01)


def cut_off(sites, names, number, polls=float("inf")):
    """From that round on, until the server has looked for them so many times."""
    left = dict.fromkeys(names, polls)
    since = []

    def gone(site, message):
        if message and message.metadata.group_id == str(number):
            since.append(message)
        if not since or site not in left:
            return False
        left[site] -= message is None
        return left[site] > 0

    sites.gone = gone


def rounds_of(record):
    return [entry.round for entry in record.rounds]


@pytest.mark.parametrize("number", [0, 6, 10], ids=["survey", "round", "scores"])
def test_the_run_waits_for_it_and_loses_nothing(sites, number):
    cut_off(sites, ["west"], number, polls=5)
    record, folder = sites.run(**STUDY)
    assert rounds_of(record) == list(range(1, 10))
    assert "skipped" not in (record.warning or "")
    assert_same_model(sites.state("west"), folder)
    assert [sites.spent(name) for name in NAMES] == [[1]] * 3


@pytest.mark.parametrize(
    "keys",
    [{}, {"privacy.noise": "site", "secagg": False, "quorum": 3, "fault_tolerant": True}],
)
def test_at_the_deadline_it_stops_and_the_same_command_goes_on(sites, keys):
    study, out = STUDY | keys | {"deadline": 3.0}, sites.folder / "out"
    cut_off(sites, ["west"], 6)
    with pytest.raises(QuorumError, match="round 6 needs"):
        sites.run(out=out, **study)
    sites.gone = lambda site, message: False
    record, _ = sites.start(out=out, **study)
    assert (record.resumed, rounds_of(record)) == ([5], list(range(1, 10)))
    assert sites.spent("north") == [1]


def test_with_a_lower_quorum_it_costs_one_round_and_the_warning_says_so(sites):
    cut_off(sites, ["west"], 6)
    record, _ = sites.run(**STUDY, quorum=2)
    assert rounds_of(record) == [1, 2, 3, 4, 5, 7, 8, 9]
    assert "1 of 9 rounds were skipped" in record.warning


def test_a_lower_quorum_that_is_lost_too_is_waited_for(sites):
    cut_off(sites, ["south", "west"], 6, polls=5)
    assert len(sites.run(**STUDY, quorum=2)[0].rounds) == 9

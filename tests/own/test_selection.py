"""Which candidates `compare` goes on trying, and which it takes."""

from types import SimpleNamespace

import pytest

from flsuite.experiments import selection

STEADY, LUCKY = [0.82, 0.82, 0.82, 0.82, 0.82], [0.8, 0.8, 0.8, 0.8, 0.85]


@pytest.fixture
def choose(monkeypatch, tmp_path):
    """From each candidate's AUC by seed: both choices, and the trials of each in the federation."""

    def choose(**aucs):
        def run_plan(plan, *_, trials):
            asked[:] = [run.arm for run in plan]
            return SimpleNamespace(entries=[entry(run) for run in plan])

        def entry(run):
            scores = SimpleNamespace(auc=aucs[run.arm.split(",")[0]][run.settings.seed], rows=10)
            last = SimpleNamespace(sites={"site-1": SimpleNamespace(scores=scores)})
            record = SimpleNamespace(settings=vars(run.settings), scores=scores, rounds=[last])
            return SimpleNamespace(label=run, record=record)

        asked, candidates = [], {name: {"model.name": name} for name in aucs}
        monkeypatch.setattr(selection, "run_plan", run_plan)
        monkeypatch.setattr(selection, "faults_in", lambda run: [])
        keys = {"data.name": "breast-cancer", "metric": "auc"}
        joined, alone = selection.choose_models(candidates, keys, ["site-1"], 5, tmp_path, 1)
        return joined, alone, [asked.count(name) for name in aucs]

    return choose


def test_a_steady_lead_wins_and_the_loser_is_not_tried_to_the_end(choose):
    joined, alone, trials = choose(logistic=[0.8] * 5, forest=STEADY)
    assert (joined.name, alone.name, trials) == ("forest", "forest", [3, 5])
    assert joined.reason.endswith("forest 0.820. Behind after 3 splits: logistic.")


def test_a_lead_from_one_split_counts_only_for_the_sites_alone(choose):
    joined, alone, trials = choose(logistic=[0.8] * 5, forest=LUCKY)
    assert (joined.name, alone.name, trials) == ("logistic", "forest", [5, 5])

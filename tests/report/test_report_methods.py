"""What a methods paper reads: tuning, labels, backdoors, simulated time and a user's metric."""

import csv
import io
from statistics import stdev

import pytest
from record_fixtures import arm, record, results
from report.reading import cells, page, printed

from flclassificationdata.errors import InputError
from flsuite.report import arms_of, figures, summary_rows
from flsuite.report.outputs.csv_files import rounds_csv
from flsuite.report.outputs.latex import table_tex
from flsuite.report.wording import advice, tuning
from flsuite.store.results import Trial

RATE, DIGEST = "model.learning_rate", "@" + "0" * 64
SGD = {"name": "torch", "optimiser": "sgd", "schedule": "cosine", "epochs": 2, "batch_size": 8}


def tuned(name, scores_by_seed, untuned=(), **settings):
    """For each seed, the validation score of each learning rate."""
    entries = []
    for seed, scores in enumerate(scores_by_seed):
        best = max(scores, key=lambda rate: scores[rate] or 0)
        run = record(
            0.8 + seed**2 / 100, seed=seed, model=SGD | {"learning_rate": best}, **settings
        )
        (entry,) = arm(name, [run])
        entry.label.untuned = list(untuned)
        entry.label.trials = [
            Trial(values={RATE: rate}, metric="f1", score=own, seeds=[seed], chosen=rate == best)
            for rate, own in scores.items()
        ]
        entries.append(entry)
    return entries


def with_rounds(run, **by_round):
    for name, values in by_round.items():
        for entry, value in zip(run.rounds, values, strict=True):
            setattr(entry, name, value)
    return run


def headline(study):
    return advice.headline(study, arms_of(study))


INSIDE, AT_THE_TOP = {0.01: 0.7, 0.1: 0.8, 1.0: None}, {0.01: 0.7, 0.1: 0.8, 1.0: 0.9}


def test_the_paper_states_training_and_each_seeds_choice(tmp_path):
    mine = tuned("mine", [INSIDE, AT_THE_TOP, INSIDE], strategy=f"/a/b/ditto.py:Ditto{DIGEST}")
    plain = [record(0.7, seed=seed, model=SGD | {"learning_rate": 0.5}) for seed in range(3)]
    study = results(tmp_path, mine, arm("plain", plain))
    text = table_tex(study, sd=True).replace("\\raggedright ", "")
    assert rf"mine & 3 & 81.67 $\pm$ {stdev([80, 81, 84]):.2f} & best" in text
    assert r"plain & 3 & 70.00 $\pm$ 0.00 & $-$11.67 $\pm$ 5.17" in text  # t = 4.303
    assert (
        r"mine & SGD, batch 8 & cosine, 1 round of 2 epochs & 3 & "
        r"learning\_rate = 0.1 ($\times$2), 1.0 ($\times$1)"
    ) in text
    assert "plain & SGD, rate 0.5, batch 8 & cosine, 1 round of 2 epochs & -- & not tuned" in text
    assert [row[RATE] for row in summary_rows(study)] == [0.1, 1.0, 0.1, 0.5, 0.5, 0.5]
    html = page(study)
    assert cells(html.find(id="scores").table)["mine"]["Model"] == "torch Ditto"
    assert cells(html.find(id="tuning").table)["mine"]["Trials"] == "3"
    assert "learning_rate = 0.1 (×2), 1.0 (×1)" in printed(study)


@pytest.mark.parametrize(
    ("other", "said"),
    [
        (tuned("b", [INSIDE]), None),
        (tuned("b", [{0.01: 0.7, 0.1: 0.9, 1.0: 0.9}]), None),
        (tuned("b", [{0: 0.9, 0.1: 0.8}]), None),
        (tuned("b", [AT_THE_TOP]), "the highest that was tried in “b” (1.0)"),
        (tuned("b", [{0.01: 0.9, 0.1: 0.8}]), "the lowest that was tried in “b” (0.01)"),
        (tuned("b", [INSIDE], ["model.epochs"]), "tuned over model.epochs, but not “b”"),
        (tuned("b", [INSIDE | dict.fromkeys(range(2, 11), 0.5)]), "“b” had 12 trials, but “a” 3"),
        (arm("b", [record()]), "“b” was not tuned"),
    ],
)
def test_unequal_care_and_the_edge_of_a_grid_are_said(tmp_path, other, said):
    study = results(tmp_path, tuned("a", [INSIDE]), other)
    assert [said in line for line in tuning.warnings(arms_of(study))] == [True] * bool(said)
    assert headline(study).endswith(").") == bool(said)


@pytest.mark.parametrize(
    ("key", "values", "labels"),
    [
        ("strategy", [f"/m/ditto.py:Ditto{DIGEST}", "fedavg"], ["Ditto", "fedavg"]),
        ("strategy", ["/m/a.py:Own", "/m/b.py:Own"], ["a.py:Own", "b.py:Own"]),
        ("data.path", ["/x/a/t.csv", "/x/b/t.csv", "/u.csv"], ["a/t.csv", "b/t.csv", "u.csv"]),
        ("params.pull", [0.1, 1], ["pull = 0.1", "pull = 1"]),
    ],
)
def test_labels_are_the_shortest_that_tell_arms_apart(tmp_path, key, values, labels):
    study = results(tmp_path, *(arm("a", [record()], {key: value}) for value in values))
    assert [own.title for own in arms_of(study)] == [f"a ({label})" for label in labels]


def test_the_answer_is_what_a_sound_defence_leaves_of_a_backdoor(tmp_path):
    def attacked(strategy, f1, success, poison=0.2):
        run = record([0.5, f1], strategy=strategy, faults={"poison": poison})
        return arm(strategy, [with_rounds(run, attack_success=[None, success])])

    arms = attacked("median", 0.9, 0.25), attacked("fedavg", 0.92, 0.98), attacked("mean", 0.9, 0.6)
    ruined, milder = attacked("krum", 0.5, 0.0), attacked("mild", 0.9, 0.1, 0.1)
    study = results(tmp_path, *arms, ruined, milder, attacked("honest", 0.93, 0.01, 0))
    assert headline(study) == (
        "The backdoor's success is 98.0% against “fedavg” (clean F1 92.00%), and at its lowest "
        "25.0% against “median” (clean F1 90.00%). With no hostile site it is 1.0%."
    )
    row = cells(page(study).find(id="answer").table)["fedavg"]
    assert (row["Backdoor success %"], row["Clean F1 %"]) == ("98.00", "92.00")
    assert summary_rows(study)[0]["attack_success"] == 0.25
    assert "& 25.00" in table_tex(study)
    assert "25.00" in printed(study)
    assert "backdoor" in advice.objection(arms_of(study)[0], arms_of(study))


def test_the_time_to_the_baselines_score_is_the_median_of_first_arrivals(tmp_path):
    def timed(name, curves, seconds, **keys):
        runs = (record(own, seed=k, clock={"slow": 0.1}, **keys) for k, own in enumerate(curves))
        sums = {"simulated_s": seconds, "sent_bytes": [1000, 2000, 3000]}
        return arm(name, [with_rounds(run, **sums) for run in runs])

    curves = [[0.9, 0.6, 0.6], [0.6, 0.8, 0.9], [0.6, 0.6, 0.7]]
    quick = timed("quick", curves, [1, 4, 9], strategy="fedbuff")
    weak = timed("weak", [[0.6, 0.6, 0.9], *[[0.6, 0.6, 0.7]] * 2], [1, 2, 3], strategy="median")
    study = results(tmp_path, quick, weak, timed("plain", [[0.6, 0.8, 0.8]] * 3, [10, 20, 30]))
    assert headline(study) == (
        "“quick” reaches the final F1 of “plain”, 80.00%, after 4.00 s of simulated time "
        "(in 2 of 3 seeds), where “plain” takes 20.0 s."
    )
    html = page(study)
    table = cells(html.find(id="time").table)
    assert list(table["quick"].values())[2:] == ["4.00 s", "5.00×", "2.00 kB", "2 of 3"]
    assert table["weak"]["Simulated time"] == "never"
    assert html.find(id="answer").figure["aria-label"] == "Score against simulated time"
    assert html.find(id="time").figure["aria-label"] == "Score against traffic"
    (line,) = figures.curve_figure(arms_of(study)[:1], "f1", "sent_bytes").axes[0].lines
    assert line.get_xydata().T.round(1).tolist() == [[1, 2, 3], [70, 66.7, 73.3]]
    rows = list(csv.DictReader(io.StringIO(rounds_csv(study))))
    assert (rows[1]["sent_bytes"], rows[1]["simulated_s"]) == ("2000", "4")
    with pytest.raises(InputError, match="have no simulated_s"):
        figures.curve_figure(
            arms_of(results(tmp_path, arm("old", [record()]))), "f1", "simulated_s"
        )


def test_a_users_metric_is_shown_and_takes_no_column_of_ours(tmp_path):
    runs = [record(0.9), record(0.8)]
    runs[0].scores.own, runs[1].scores.own = {"net_cost": 12.5}, {"accuracy": 7.0}
    study = results(tmp_path, arm("a", runs[:1]), arm("b", runs[1:]))
    first, second = summary_rows(study)
    assert list(first.items())[-2:] == [("net_cost", 12.5), ("own.accuracy", None)]
    assert (second["accuracy"], second["own.accuracy"]) == (0.799, 7.0)
    assert first["balanced_accuracy"] == pytest.approx(0.9)
    assert rounds_csv(study).splitlines()[1].endswith(",12.5,")
    assert cells(page(study).find(id="scores").table)["a"]["Net_cost"] == "12.50"
    assert "12.50" in printed(study)
    assert r"Net\_cost" in table_tex(study)

"""What shows while the details are folded, for each kind of study."""

from dataclasses import replace

import pytest
from record_fixtures import arm, guarantee, record, results, scores
from report.reading import cells, page

from flsuite.outcomes.metrics import Metric
from flsuite.report.outputs.first_screen import first_screen
from flsuite.report.statistics.arms import arms_of

HOSPITALS = [f"St Mary of the {k}th Hill" for k in range(12)]


def seeds(name, f1, sweep=None, **keys):
    return arm(name, [record(f1 + 0.001 * seed, seed=seed, **keys) for seed in (0, 1)], sweep)


def joining(sites, f1=0.9, count=2):
    def runs(score, **keys):
        return [record(score + 0.1 * (k % 2), seed=k, sites=sites, **keys) for k in range(count)]

    alone = [
        record(0.72, seed=seed, mode="local", site=site, sites=sites)
        for seed in range(count)
        for site in sites
    ]
    private = (arm(f"private at {e}", runs(0.6, privacy=guarantee(e))) for e in (1, 2, 3, 4))
    return [arm("local", alone), arm("the joint model", runs(f1 - 0.05)), *private]


def updated():
    run = record(0.9, sites=HOSPITALS, start_from="old")
    run.settings["privacy"] = {}
    for holder in (run.rounds[-1], *run.rounds[-1].sites.values()):
        holder.start = scores(0.7)
    return [arm("update", [run])]


def by_epsilon(name):
    return [seeds(name, 0.8, {"privacy.epsilon": e}, privacy=guarantee(e)) for e in (0.1, 1, 10)]


KINDS = {
    "long names": (lambda: joining(HOSPITALS[:7]), "Verdict", "Gain by site"),
    "undecided": (lambda: joining(HOSPITALS[:4], 0.7, 10), "Verdict", "Gain by site"),
    "many sites": (lambda: joining(list("abcdefghijkl")), "Verdict", "Gain by site"),
    "sweep": (
        lambda: [seeds("a", 0.5 + k / 100, {"model.mu": k, "rounds": 9}) for k in range(20)],
        "F1 %",
        "Score by arm",
    ),
    "epsilons": (
        lambda: [seeds("plain", 0.9), *(a for k in range(6) for a in by_epsilon(f"noise {k}"))],
        "F1 %",
        "Score against epsilon",
    ),
    "one run": (lambda: [arm("a", [record(classes=HOSPITALS[:4])])], "Score", "Confusion matrix"),
    "classes": (lambda: [arm("a", [record(classes=HOSPITALS)])], "Score", "Recall by class"),
    "update": (updated, "Before", "Gain by site"),
    "failed": (
        lambda: [arm(f"a{k}", [record(error="It is so. " * 99)]) for k in range(9)],
        "Why",
        None,
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_it_is_one_sentence_one_table_and_one_plot_in_under_250_words(kind, tmp_path):
    make, column, plot = KINDS[kind]
    shown = page(results(tmp_path, *make(), pending=1), drawn=True)
    for details in shown("details"):
        assert not details.has_attr("open")
        details.replace_with(details.summary)
    assert len(shown.body.get_text(" ").split()) < 250
    assert shown.select_one(".advice").text.count(". ") == 0
    (table,) = shown("table")
    assert column in next(iter(cells(table).values()))
    assert [figure["aria-label"] for figure in shown("figure")] == [plot] * bool(plot)


def test_of_too_many_arms_it_shows_the_best_and_the_worst_and_says_so(tmp_path):
    study = results(tmp_path, *(seeds(f"a{k}", 0.5 + 0.01 * (7 * k % 30)) for k in range(30)))
    shown = page(study).find(id="answer")
    found = sorted(float(row["F1 %"].split()[0]) for row in cells(shown.table).values())
    assert found == pytest.approx([33.33, *(50.05 + k for k in (0, 1, 2, 3, 4, *range(25, 30)))])
    assert "the lowest and highest of 30 arms" in shown.text


def test_a_score_without_bounds_of_which_less_is_better_is_drawn_as_it_is(tmp_path):
    study = results(tmp_path, *(seeds(name, 0.9) for name in "ab"))
    for entry, loss in zip(study.entries, (40, 42, 300, 301), strict=True):
        entry.record.scores.loss = loss
    error = Metric("loss", "error", sign=-1, bounds=(0, float("inf")), scale=1)
    screen = first_screen([replace(own, metric=error) for own in arms_of(study)], "")
    assert "lower is better" in screen.table.note
    assert [row[1].text for row in screen.table.rows] == ["41.000", "300.500"]
    low, high = screen.plot.figures[0][1].axes[0].get_xlim()
    assert 0 < low < 41 < 300.5 < high

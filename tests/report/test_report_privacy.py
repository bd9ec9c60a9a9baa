import re

import numpy as np
import pytest
from record_fixtures import arm, attack, guarantee, record, results
from report.reading import cells, page, printed

from flsuite.report import figures
from flsuite.report.statistics.arms import arms_of
from flsuite.report.wording import epsilon_text, formatting
from flsuite.report.wording.advice import privacy_cost
from flsuite.report.wording.findings import caveats

UPDATE = guarantee(2341.2, "update", nominal=1, caveat="composed over <b>all</b> rounds")
UNBOUNDED = guarantee(None, "diffprivlib", nominal=1, caveat="bounds come [/b] from the data")
REPEATABLE = guarantee(None, nominal=1, caveat="the noise follows from the seed")


def seeds(name, f1, sweep=None, **settings):
    return arm(name, [record(f1 + 0.01 * seed, seed=seed, **settings) for seed in (0, 1)], sweep)


def swept(name="private", **settings):
    points = [
        seeds(name, f1, {"privacy.epsilon": e}, privacy=guarantee(e), cpu=3, **settings)
        for e, f1 in ((1, 0.9), (10, 0.94), (0.1, 0.7))
    ]
    return [entry for point in points for entry in point]


def arms(*entries):
    return arms_of(results(None, *entries))


def flat(shown):
    return " ".join(shown.split())


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return results(
        tmp_path_factory.mktemp("privacy"),
        seeds("fed", 0.95, audit=attack(0.7, 2)),
        swept(audit=attack(0.52, 0.05), secagg=True),
        seeds("update", 0.6, privacy=UPDATE, audit=attack(0.55, 1.5)),
        seeds("bayes", 0.8, privacy=UNBOUNDED),
        seeds("again", 0.9, privacy=REPEATABLE),
    )


@pytest.fixture(scope="module")
def report(study):
    return page(study)


@pytest.mark.parametrize(
    ("value", "shown"),
    [(0.1, "0.1"), (1.0001, "1.01"), (999.1, "1,000"), (2341.2, "2,342"), (1.231e7, "1.24e+07")],
)
def test_an_epsilon_is_short(value, shown):
    assert formatting.epsilon(value) == shown


def test_an_epsilon_is_never_rounded_down():
    for value in (10 ** np.random.default_rng(0).uniform(-6, 12, 2000)).tolist():
        assert value <= float(formatting.epsilon(value).replace(",", "")) <= 1.01 * value


@pytest.mark.parametrize(("other", "shown"), [(guarantee(3), "3"), (UNBOUNDED, "no bound")])
def test_an_arm_claims_the_weakest_guarantee_of_its_seeds(other, shown):
    runs = [record(privacy=guarantee(2)), record(seed=1, privacy=other)]
    assert epsilon_text.claim(*arms(arm("a", runs))) == shown


def test_the_scores_set_the_true_epsilon_beside_the_nominal_one(report):
    assert list(cells(report.select_one("#scores table")))[1:-1] == [
        *(f"private ε = {epsilon}, SecAgg+" for epsilon in (1, 10, 0.1)),
        "update ε = 2,342 (nominal 1)",
        *("bayes no bound (nominal 1)", "again not private (nominal 1)"),
    ]


def test_each_guarantee_is_spelled_out_once(report):
    terms = "one row, added or removed. Trusted: each site, with its own rows. Not covered: "
    shown = flat(report.text)
    assert shown.count(terms) == 2  # the sweep, and the published mechanism
    assert f"{terms}row counts" in shown
    assert f"{terms}as above" in shown
    assert UPDATE.caveat in shown
    assert f"“bayes”: No bound on ε holds: {UNBOUNDED.caveat}." in shown
    assert f"“again”: Not private: {REPEATABLE.caveat}." in shown


def test_the_closing_table_shows_privacy_within_80_columns(study):
    shown = printed(study)
    assert max(map(len, shown.splitlines())) <= 80
    assert "private, ε = 1, SecAgg+" in shown
    assert "The cost of privacy in F1 is 25.00 ± 0.00 points at ε = 0.1" in flat(shown)


def test_a_study_without_privacy_shows_none(tmp_path):
    study = results(tmp_path, seeds("fed", 0.9))
    assert not re.search("ε|Privacy|SecAgg|Absent", page(study).body.text + printed(study))


def test_the_tables_give_each_epsilon_its_cost_and_its_audit(report):
    costs, audits = map(cells, report.select("#comparisons table, #privacy table"))
    assert (costs["bayes"]["Against"], costs["bayes"]["Difference"]) == ("fed", "−15.00")
    verdicts = {name.split()[0]: row["Verdict"] for name, row in audits.items()}
    assert verdicts == {
        "fed": "no claim",
        "private": "within the claim",
        "update": "exceeds the nominal ε in 2 of 2 runs",
    }
    assert not report.select("#warnings")


def test_one_run_above_its_claim_raises_the_alarm():
    runs = [record(seed=k, privacy=guarantee(1), audit=attack(0.6, 0.1 + k)) for k in (0, 1)]
    study = results(None, arm("leaky", runs))
    (alarm,) = caveats(study, arms_of(study))
    assert "reaches 1.1 and exceeds the claimed ε in 1 of 2 runs" in alarm


def test_the_plot_puts_each_arm_at_the_epsilon_that_holds(study):
    axes = figures.epsilon_figure(arms_of(study)).axes[0]
    private, update, bayes, again, plain, interval, *_ = axes.lines
    assert private.get_xydata() == pytest.approx(np.array([[0.1, 70.5], [1, 90.5], [10, 94.5]]))
    assert (axes.get_xscale(), list(update.get_xdata())) == ("log", [2341.2])
    (band,) = axes.patches
    assert 2341.2 < band.get_x() < bayes.get_xdata()[0] < again.get_xdata()[0] < axes.get_xlim()[1]
    assert plain.get_ydata() == pytest.approx([95.5] * 2)
    assert interval.get_ydata() == pytest.approx([64.147, 70.5, 76.853], abs=1e-3)


def test_the_attack_plot_marks_a_guess_and_the_arm_without_privacy(study):
    lines = figures.epsilon_figure(arms_of(study), "attack_auc").axes[0].lines[:4]
    assert [line.get_ydata()[0] for line in lines] == pytest.approx([0.52, 0.55, 0.7, 0.5])


def test_arms_that_differ_in_epsilon_alone_share_a_line():
    alike = (seeds(f"e{e}", 0.9, privacy=guarantee(e)) for e in (3, 1))
    central = seeds("central", 0.9, privacy=guarantee(2), mode="central")
    lines = figures.epsilon_figure(arms(*alike, central)).axes[0].lines[:2]
    assert [list(line.get_xdata()) for line in lines] == [[1, 3], [2]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("given", [guarantee(1), guarantee(0.3), REPEATABLE])
def test_a_lone_private_run_lies_within_its_plot(given):
    axes = figures.epsilon_figure(arms(arm("a", [record(privacy=given)]))).axes[0]
    assert axes.get_xlim()[0] < axes.lines[0].get_xdata()[0] < axes.get_xlim()[1]


def test_the_cost_of_a_sweep_is_said_for_its_ends_and_apart_from_that_of_masks():
    plain = seeds("fed", 0.99, secagg=False, quorum=2), seeds("masked", 0.95, secagg=True, quorum=2)
    assert privacy_cost(arms(swept(secagg=True), *plain)) == (
        "The cost of privacy in F1 is 25.00 ± 0.00 points at ε = 0.1, and 1.00 ± 0.00 points at "
        "ε = 10."
    )


def test_a_cost_never_has_a_nominal_epsilon_alone():
    said = privacy_cost(arms(seeds("fed", 0.9), seeds("update", 0.6, privacy=UPDATE)))
    assert said.endswith("points at ε = 2,342 (nominal 1).")


@pytest.mark.parametrize("mechanism", ["laplace", "gaussian"])
def test_published_noise_reads_as_giving_no_stated_guarantee(tmp_path, mechanism):
    given = guarantee(None, mechanism, caveat="no stated guarantee: nothing bounds a row")
    study = results(tmp_path, seeds("fed", 0.9), seeds("noisy", 0.8, privacy=given))
    shown = page(study)
    assert "noisy no stated guarantee" in cells(shown.table)
    said = flat(shown.text)
    assert "“noisy”: No stated guarantee: nothing bounds a row." in said
    assert "Unit protected" not in said
    assert "10.00 ± 0.00 points in “noisy”: no stated guarantee" in flat(printed(study))


def test_a_private_arm_does_not_repeat_the_split_of_the_others(report):
    (split,) = map(cells, report.select("#data table"))
    assert split["north"]["“ham”"] == "255"


def test_absences_are_stated_with_their_reasons(tmp_path):
    missed = [(1, "east", "<i>late</i>"), (2, "east", "<i>late</i>"), (3, "north", "gone [/b]")]
    study = results(tmp_path, arm("fed", [record([0.8, 0.9], absences=missed)]))
    shown, terminal = page(study), flat(printed(study))
    listed = shown.select("#absences table")[-1].tbody("tr")
    assert [[cell.text for cell in row("td")] for row in listed] == [
        ["east", "rounds 1–2", "<i>late</i>"],
        ["north", "the final scoring", "gone [/b]"],
    ]
    for said in (shown.find(id="warnings").text, terminal):
        assert "In “fed”, north missed the final scoring, so the score covers fewer rows." in said
    assert "fed, seed 0: east missed rounds 1–2: <i>late</i>" in terminal

import re
import subprocess
import sys

import matplotlib
import pytest
from record_fixtures import SITES, arm, record, results, store
from report.reading import cells, page, printed

from flsuite.report import figures, write_report
from flsuite.report.statistics.arms import arms_of

AWKWARD = ["<script>x</script>", "_$a^$ & `[/b]`", "東京 Ωμέγα", '"><g id="x"', "\x1b[2Jclear"]


def standard(folder):
    alone = [
        record([0.5, 0.7 + 0.1 * k], seed=seed, mode="local", site=site, cpu=k + 1)
        for seed in (0, 1)
        for k, site in enumerate(SITES)
    ]
    return results(
        folder,
        arm("central", [record([0.6, 0.97], seed=seed, mode="central") for seed in (0, 1)]),
        arm("local", alone),
        arm("fed", [record([0.99, 0.95]), record([0.99, 0.96], seed=1)]),
    )


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return page(standard(tmp_path_factory.mktemp("report")), drawn=True)


def test_the_sites_come_first_then_the_final_round_on_all_rows_then_the_pairs(report):
    first, _, scores, pairs = map(cells, report("table")[:4])
    assert [row["Gain"] for row in first.values()] == ["+25.50", "+15.50", "+5.50"]
    _, local, fed, trivial = scores.values()
    # t(1 degree of freedom) = 12.706, times 0.5, and no F1 is above 100.
    assert (fed["F1 %"], fed["Recall %"]) == ("95.50 89.15–100.00", "95.20")
    assert (local["F1 %"], trivial["F1 %"]) == ("80.00 80.00–80.00", "33.33")
    assert [list(row.values()) for row in pairs.values()] == [
        ["fed", "central", "−1.50", "−7.85 to +4.85", "cannot tell", "mode"]
    ]


def test_each_arm_and_each_site_has_its_costs(report):
    times, sizes, sites = map(cells, report.select("#costs table"))
    fed = times["fed"] | sizes["fed"]
    assert (fed["Training CPU"], fed["Server CPU"]) == ("12.0 s", "4.00 ms")
    assert (fed["Round: slowest site"], fed["Round: all sites"]) == ("3.00 s", "6.00 s")
    assert (fed["Peak RAM"], fed["Inference per row"]) == ("401 MB", "12.0 µs")
    assert [row["Sent per round"] for row in sizes.values()] == ["–", "–", "62.0 kB"]
    assert (sites["east"]["Training CPU"], sites["east"]["Sent per round"]) == ("6.00 s", "62.0 kB")
    assert "Peak RAM" not in sites["east"]


def test_the_data_and_the_machine_are_described_once(report):
    for fact in ("Ham was thinned.", "duplicates: 1,234", "Made up", "Abacus 3000"):
        assert report.text.count(fact) == 1
    assert "not train" not in report.text


def test_an_arm_has_one_colour_in_all_tables_and_plots(report, tmp_path):
    found = arms_of(standard(tmp_path))
    dots = {(dot.parent.contents[1].strip(), dot["style"]) for dot in report.select("tbody .dot")}
    assert dots == {(own.name, f"background:{own.colour}") for own in found}
    assert len({own.colour for own in found}) == 3
    for own in found:
        assert figures.curve_figure([own]).axes[0].lines[0].get_color() == own.colour
    for plot in ("Gain by site", "Paired differences"):
        assert f"stroke: {found[-1].colour}" in str(report.find(attrs={"aria-label": plot}))


def test_the_page_refers_to_nothing_outside_itself(report):
    ids = [tag["id"] for tag in report(id=True)]
    targets = re.findall(r'(?:href="|src="|url\()([^")]*)', str(report))
    assert len(ids) == len(set(ids))
    assert targets
    assert set(targets) <= {f"#{name}" for name in ids}
    assert not re.search("https?:|<script|@import", str(report))


@pytest.mark.slow
def test_a_method_that_differs_by_arm_names_its_arms(tmp_path):
    other = record().model_copy(update={"methods": {"train_cpu_s": "Ray's clock."}})
    shown = page(results(tmp_path, arm("here", [record()]), arm("there", [other])))
    assert [note.text for note in shown.select("#methods p")][-2:] == [
        "In here: The CPU clock of the site's thread.",
        "In there: Ray's clock.",
    ]


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_names_stay_text_in_the_page_its_figures_and_the_terminal(tmp_path):
    entries = [
        arm(name, [record([0.8, 0.9], sites=AWKWARD, classes=AWKWARD, data=AWKWARD[1])])
        for name in AWKWARD
    ]
    failed = arm("lost", [record(error=AWKWARD[0] + AWKWARD[1])])
    study = results(tmp_path, *entries, failed, title=AWKWARD[0])
    with matplotlib.rc_context({"text.usetex": True}):
        shown, terminal = page(study, drawn=True), printed(study)
    assert (shown.h1.text, shown.script, shown.find(id="x")) == (AWKWARD[0], None, None)
    for svg in shown.select("#answer svg, #thresholds svg, #rounds svg"):
        assert {label.text for label in svg("text")} >= set(AWKWARD[:4])
    assert all(name in terminal for name in AWKWARD[:4])
    assert "\x1b" not in terminal


def test_one_seed_and_one_round_are_said_to_be_so(tmp_path):
    study = results(tmp_path, arm("bayes", [record(0.9)]))
    shown = page(study)
    assert "One seed gives no interval." in shown.find(id="scores").text
    assert not shown.select("#rounds")


def test_a_study_in_which_all_failed_shows_why_and_no_score(tmp_path):
    runs = [
        record(seed=seed, error="\x1b[92mNo\x1b[0m rows.").model_copy(update={"data": None})
        for seed in (0, 1)
    ]
    study = results(tmp_path, arm("fed", runs))
    shown = page(study)
    assert (shown.figure, shown.table.td.text, shown.pre.text) == (None, "No rows.", "No rows.")
    assert "2 of 2 runs failed" in shown.text
    assert "fed: seed 0 and seed 1: No rows." in printed(study)


@pytest.mark.slow
def test_every_arm_of_a_wide_study_is_in_one_plot_and_one_site_table(tmp_path):
    sites = [f"site {k}" for k in range(100)]
    wide = [arm("a", [record([0.5, 0.9], sites=sites)], {"k": k}) for k in range(7)]
    shown = page(
        results(tmp_path, *wide, arm("b", [record([0.5, 0.9], data="digits")])), drawn=True
    )
    titles = [*(f"a (k = {k})" for k in range(7)), "b"]
    legends = [label.text for label in shown.select('[aria-label="F1 % by round"] text')]
    assert [label for label in legends if label in titles] == titles
    assert [th.text for th in shown.select("#sites thead th") if th.text != "Site"] == titles
    assert [heading.text for heading in shown.select("#scores h3")] == ["mail", "digits"]


def test_the_closing_table_keeps_every_figure_within_80_columns(tmp_path):
    runs = [record(f1, seed=seed, cpu=500) for seed, f1 in enumerate((0.2, 1.0))]
    lines = printed(results(tmp_path, arm("long" * 30, runs, {"k": "v" * 60}))).splitlines()
    assert max(map(len, lines)) <= 80
    assert re.search(r"60.00 \(0.00–100.00\) +3,000 s +62.0 kB", "\n".join(lines))


def test_curves_are_means_over_seeds(tmp_path):
    central, local, fed = figures.curve_figure(arms_of(standard(tmp_path))).axes[0].lines
    assert list(central.get_xdata()) == [1, 2]
    assert [*local.get_ydata(), *fed.get_ydata()] == pytest.approx([50, 80, 99, 95.5])


def test_a_confusion_row_is_a_true_class_over_all_seeds(tmp_path):
    runs = [record(seed=seed) for seed in (0, 1)]
    runs[0].scores.confusion, runs[1].scores.confusion = [[4, 1], [0, 0]], [[2, 1], [0, 0]]
    axes = figures.confusion_figure(*arms_of(results(tmp_path, arm("a", runs)))).axes[0]
    numbers = {t.get_position(): t.get_text() for t in axes.texts if t.get_text()[0].isdigit()}
    assert numbers == {(0.5, 0.5): "75.0", (1.5, 0.5): "25.0"}
    assert axes.yaxis_inverted()


@pytest.mark.parametrize("private", [False, True])
def test_the_split_shows_the_counts_that_sites_give(private):
    data = record().data
    if private:
        data.sites[0].train_by_class = None
    axes = figures.split_figure(data).axes[0]
    widths = [[bar.get_width() for bar in bars] for bars in axes.containers]
    counts = [site.test_by_class if private else site.train_by_class for site in data.sites]
    assert widths == [list(column) for column in zip(*counts, strict=True)]
    assert axes.get_title("left").startswith("Held-out" if private else "Training")


@pytest.mark.slow
def test_a_rebuild_gives_the_same_bytes_and_loads_no_training_code(tmp_path):
    study = standard(tmp_path)
    store(study)
    write_report(study)
    files = {
        path: path.read_bytes() for path in (tmp_path / "report.html", tmp_path / "summary.csv")
    }
    for path in files:
        path.unlink()
    script = """if True:
        import pathlib, sys
        from flsuite import report
        results = report.load_results(pathlib.Path(sys.argv[1]))
        assert "matplotlib" not in sys.modules
        report.write_report(results)
        assert not {"torch", "flwr", "fl_lstm", "matplotlib.pyplot"} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    assert {path: path.read_bytes() for path in files} == files

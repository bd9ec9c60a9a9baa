"""What a statistician gets of a study of analyses: files, frames, the terminal and the page."""

import html
import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from real_sites import said
from statsmodels.duration.survfunc import SurvfuncRight, survdiff
from statsmodels.stats.meta_analysis import combine_effects

import flsuite
from flclassificationdata.errors import RunError
from flsuite.outcomes.tables import Curve, Curves, Fit, OwnEstimate, Point, Term
from flsuite.report.analyses import numbers, regression, rows, survival
from flsuite.report.analyses.files import replace_files
from flsuite.store.records import RunRecord

slow = pytest.mark.slow
FORMULAS = {
    "table 1": ("describe", "~ age + sex + blood | arm"),
    "weight": ("linear", "weight ~ arm + age + sex"),
    "ill": ("logistic", "ill ~ arm + age"),
    "falls": ("poisson", "falls ~ arm + age"),
    "hazards": ("cox", "Surv(months, died) ~ arm + age"),
    "curves": ("kaplan-meier", "Surv(months, died) ~ arm + strata(site)"),
}
LINEAR = ["term", "estimate", "std_error", "low", "high", "p_value", "rows"]


def trial(count=400):
    rng = np.random.default_rng(0)
    treated, age = rng.integers(0, 2, count), rng.integers(30, 80, count)
    months = np.ceil(rng.exponential(12 * (1 + treated)))
    return pd.DataFrame(
        {
            "site": rng.choice(["north", "south", "west"], count),
            "arm": np.array(["control", "drug"])[treated],
            "age": age,
            "sex": rng.choice(["f", "m"], count),
            "blood": ["AB"] * 3 + ["B"] * 40 + list(rng.choice(["A", "O"], count - 43)),
            "weight": np.r_[[np.nan] * 7, rng.normal(70 + 2 * treated, 9).round(1)[7:]],
            "ill": rng.binomial(1, 0.5 - 0.2 * treated),
            "falls": rng.negative_binomial(2, 0.4 + 0.1 * treated),
            "months": np.minimum(months, 36),
            "died": 1 * (months <= 36),
        }
    )


def study_file(folder, frame, formulas, more=""):
    frame.to_csv(folder / "trial.csv", index=False)
    tables = (
        f"[[analyses]]\nname = {json.dumps(name)}\nmodel = '{model}'\n"
        f"formula = {json.dumps(formula)}\n"
        for name, (model, formula) in formulas.items()
    )
    (folder / "trial.toml").write_text(f"{more}\ndata.path = 'trial.csv'\n{''.join(tables)}")
    return folder / "trial.toml"


def run(folder, frame, formulas, more="", status=0):
    """What the terminal says."""
    study = study_file(folder, frame, formulas, more)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COLUMNS", "80")
        return said("run", study, "--out", folder / "out", status=status)


def words(page):
    text = re.sub(r"<style>.*?</style>|<[^>]*>", " ", page.read_text("utf-8"), flags=re.DOTALL)
    return " ".join(html.unescape(text).split())


def files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("[!.]*.*"))


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trial")
    terminal = run(folder, trial(), FORMULAS, "secagg = 'pairwise'")
    said("report", folder / "out", "--sd", status=2)
    said("report", folder / "out", "--paper")
    return folder / "out", terminal


def reference(name, frame):
    formula = FORMULAS[name][1]
    if name == "weight":
        return smf.ols(formula, frame).fit()
    if name == "ill":
        return smf.logit(formula, frame).fit(disp=False)
    return smf.glm(formula, frame, family=sm.families.Poisson()).fit(
        scale="X2", use_t=True, tol=1e-12
    )


def as_statsmodels(term):
    return re.sub(r"(.*) = (.*)", r"\1[T.\2]", term).replace("intercept", "Intercept")


@slow
@pytest.mark.parametrize("name", ["weight", "ill", "falls"])
def test_intervals_and_p_values_are_those_of_statsmodels(done, name):
    found, fit = pd.read_csv(done[0] / "analyses" / f"{name}.csv"), reference(name, trial())
    ratios = [] if name == "weight" else ["ratio", "ratio_low", "ratio_high"]
    assert list(found)[: len(LINEAR + ratios) + 1] == [*LINEAR, *ratios, "reference"]
    expected = pd.concat([fit.params, fit.bse, fit.conf_int(), fit.pvalues], axis=1)
    expected = expected.loc[found.term.map(as_statsmodels)].to_numpy()
    np.testing.assert_allclose(found[LINEAR[1:6]], expected, rtol=1e-5)
    assert set(found.rows) == {fit.nobs}
    if ratios:
        np.testing.assert_allclose(found[ratios], np.exp(expected[:, [0, 2, 3]]), rtol=1e-5)


@slow
def test_the_sites_estimates_and_their_spread_are_those_of_statsmodels(done):
    fits = {site: reference("ill", rows) for site, rows in trial().groupby("site")}
    effects, errors = np.array([(fit.params["age"], fit.bse["age"]) for fit in fits.values()]).T
    found = pd.read_csv(done[0] / "analyses/sites/ill.csv").query("term == 'age'")
    assert list(found.site) == list(fits)
    np.testing.assert_allclose(found.p_value, [f.pvalues["age"] for f in fits.values()], rtol=1e-5)
    pooled = pd.read_csv(done[0] / "analyses/ill.csv", index_col="term").loc["age"]
    test = combine_effects(effects, errors**2).test_homogeneity()
    np.testing.assert_allclose([pooled.q, pooled.q_p_value], [test.statistic, test.pvalue], 1e-5)


@slow
def test_the_files_of_survival(done):
    frame, folder = trial(), done[0] / "analyses"
    curves = pd.read_csv(folder / "curves.csv")
    assert list(curves) == ["group", "time", "at_risk", "survival", "low", "high"]
    for point in curves.itertuples():
        own = frame[frame.arm == point.group]
        exact = SurvfuncRight(own.months, own.died)
        expected = np.r_[1, exact.surv_prob][np.searchsorted(exact.surv_times, point.time, "right")]
        assert point.survival == pytest.approx(expected)
    for arm, own in frame.groupby("arm"):
        median = SurvfuncRight(own.months, own.died).quantile(0.5)
        assert re.search(rf"{arm} +{len(own)} +{own.died.sum()} +{median:g} \(", done[1])
    ((_, test),) = pd.read_csv(folder / "tests/curves.csv").iterrows()
    expected = survdiff(frame.months, frame.died, frame.arm, strata=frame.site)
    assert (test.chi_squared, test.p_value) == pytest.approx(expected)
    assert list(pd.read_csv(folder / "tests/hazards.csv").term) == ["arm", "age", "all terms"]


@slow
def test_table_1_is_tidy_and_a_small_count_is_in_no_output(done):
    found, frame = pd.read_csv(done[0] / "analyses/table 1.csv"), trial()
    ages = found.query("variable == 'age' and by == 'group'").set_index("group")
    expected = frame.groupby("arm").age.agg(["count", "mean", "std", "median"])
    np.testing.assert_allclose(ages[["count", "mean", "sd", "median"]], expected)
    rare = found.query("level == 'AB'")
    assert len(rare) == 6
    assert rare[["count", "share"]].isna().all(axis=None)
    page, tex = words(done[0] / "report.html"), (done[0] / "table.tex").read_text()
    assert f"age, mean (SD) {frame.age.mean():.1f} ({frame.age.std():.1f})" in page
    assert "AB * * * " in page
    assert "* Suppressed" in page
    assert r"\quad AB & {*} & {*} & {*}" in tex
    assert re.search(r"blood = AB, n \(%\) +\* +\* +\*", done[1])


@slow
def test_the_terminal_has_the_estimates_in_80_columns(done):
    out, terminal = done
    fit = reference("ill", trial())
    odds, low, high = np.exp([fit.params.iloc[1], *fit.conf_int().iloc[1]])
    line = rf"arm = drug \(vs control\) +{odds:.2f} +{low:.2f} to {high:.2f} +< 0.001"
    assert re.search(line, terminal)
    assert "393 rows; 7 dropped for an empty cell." in terminal
    assert "Log-rank test within sites: " in terminal
    *lines, estimates, report = terminal.splitlines()
    assert max(map(len, lines)) <= 80
    assert [estimates, report] == [f"Estimates: {out}/analyses/*.csv", f"Report: {out}/report.html"]


@slow
def test_the_methods_are_those_of_this_run(done):
    methods = words(done[0] / "report.html").partition(" Methods ")[2]
    for expected in (
        "The data of 3 sites were held in one place",
        f"flsuite {flsuite.__version__}",
        "under pairwise masks",
        "It used the 393 complete rows, and 7 with a missing value were left out.",
        "Student's t on 389 degrees of freedom",
        f"Pearson's dispersion, which was {reference('falls', trial()).scale:.2f}",
        "a baseline hazard for each site. Tied times were handled by Efron's method",
        "log-rank test on the exact times",
    ):
        assert expected in methods
    assert not re.search("cluster|noise|ε", methods)


@slow
def test_the_summary_has_the_cost_and_a_paper_has_every_figure(done):
    ((_, row),) = pd.read_csv(done[0] / "summary.csv").iterrows()
    assert (row.status, row.rows_train) == ("complete", 400)
    assert row.bytes_sent > 0
    figures = files(done[0] / "figures")
    assert {f"{name}.pdf" for name in list(FORMULAS)[1:]} < set(figures)
    assert {"sites/ill/1-arm-drug.pdf", "sites/ill/2-age.pdf"} < set(figures)
    assert (done[0] / "figures/curves.pdf").read_bytes().startswith(b"%PDF")


@slow
def test_a_frame_goes_in_and_frames_come_back(done, tmp_path):
    analyses = [{"name": n, "model": m, "formula": f} for n, (m, f) in FORMULAS.items()]
    study = {"data": {"x": trial().rename(columns={"site": "clinic"}), "site": "clinic"}}
    frames = flsuite.run(study | {"analyses": analyses}, tmp_path, as_frame=True)
    assert list(frames) == list(FORMULAS)
    for name, frame in frames.items():
        stored = pd.read_csv(done[0] / "analyses" / f"{name}.csv")
        assert list(frame) == list(stored)
        figures = list(stored.dropna(axis=1, how="all").select_dtypes("number"))
        np.testing.assert_allclose(frame[figures], stored[figures], rtol=1e-6, atol=1e-9)
    plain = flsuite.run(study | {"analyses": analyses}, tmp_path)
    assert plain["ill"][1]["reference"] == "arm = control"


@slow
def test_a_failed_run_leaves_no_estimate_of_an_earlier_one_and_every_file_of_the_user(tmp_path):
    frame, folder = trial(), tmp_path / "out" / "analyses"
    run(tmp_path, frame, {name: FORMULAS[name] for name in ("ill", "falls", "weight")})
    (folder / "mine.csv").write_text("mine")
    (folder / "weight.csv").write_text("with my remarks")
    run(tmp_path, frame, {"ill": FORMULAS["ill"]})
    assert files(folder) == ["ill.csv", "mine.csv", "sites/ill.csv", "weight.csv"]

    formulas = {"ill": FORMULAS["ill"], "none": ("poisson", "I(0 * falls) ~ age")}
    assert "analysis 'none': no complete row has an event" in run(tmp_path, frame, formulas, "", 1)
    assert files(folder) == ["mine.csv", "weight.csv"]
    assert "no complete row has an event" in words(tmp_path / "out" / "report.html")
    assert list(pd.read_csv(tmp_path / "out" / "summary.csv").status) == ["failed"]
    said("report", tmp_path / "out", "--paper", status=1)
    with pytest.raises(RunError, match="no complete row has an event"):
        flsuite.run(tmp_path / "trial.toml", tmp_path / "out")


def test_the_list_of_written_files_has_no_say_outside_its_folder(tmp_path):
    replace_files(tmp_path / "analyses", {"a.csv": b"same"})
    (listing,) = (tmp_path / "analyses").glob(".*")
    listing.write_text(listing.read_text().replace("a.csv", "../mine.csv"))
    (tmp_path / "mine.csv").write_bytes(b"same")
    replace_files(tmp_path / "analyses", {})
    assert (tmp_path / "mine.csv").exists()


@slow
def test_names_stay_text(tmp_path):
    column, level, site = "=1+1 <b>", "@[red]$\\x$ 50%&", "-<script>_{"
    frame = trial().replace({"drug": level, "control": "!", "west": site})
    formulas = {
        "ill": ("logistic", f"ill ~ `{column}` + age"),
        "table": ("describe", f"~ age + `{column}` | `{column}`"),
        "curves": ("kaplan-meier", f"Surv(months, died) ~ `{column}`"),
    }
    terminal, out = run(tmp_path, frame.rename(columns={"arm": column}), formulas), tmp_path / "out"
    said("report", out, "--paper")
    assert f"{column} = {level}" in terminal
    assert pd.read_csv(out / "analyses/ill.csv").term[1] == f"'{column} = {level}"
    assert f"'{site}" in set(pd.read_csv(out / "analyses/sites/ill.csv").site)
    assert f"'{level}" in set(pd.read_csv(out / "analyses/curves.csv").group)
    page = (out / "report.html").read_text("utf-8")
    assert "<script" not in page
    assert "1+1 <b>" not in page
    assert re.search(f"<text[^>]*>{re.escape(html.escape(level))}</text>", page)
    tex = (out / "table.tex").read_text()
    assert r"@{[}red{]}\$\textbackslash{}x\$ 50\%\&" in tex
    assert r"-$<$script$>$\_\{" in tex


@slow
def test_a_page_of_many_terms_and_sites_draws_those_that_differ_and_names_silent_sites(
    done, tmp_path
):
    (folder,) = (done[0] / "runs").iterdir()
    record, names = RunRecord.load(folder), [f"s{k}" for k in range(50)]
    record.data.sites = [record.data.sites[0].model_copy(update={"name": n}) for n in names]

    def term(number):
        own = [OwnEstimate(n, k % 2 * (number == 39), 0.1) for k, n in enumerate(names[1:])]
        return Term(f"x{number}", 0.1, 0.01, own=own)

    fit = replace(record.analyses[2].table, terms=list(map(term, range(40))))
    record.analyses = [replace(record.analyses[2], table=fit)]
    record.save(tmp_path / "runs" / record.run)
    said("report", tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    drawn = re.findall(r'aria-label="(x\d+), by site"', page)
    assert (drawn[0], drawn[-1]) == ("x0", "x39")
    assert len(drawn) < 15
    assert "No estimate came from s0:" in page
    assert len(pd.read_csv(tmp_path / "analyses/sites/ill.csv")) == 40 * 49


@slow
@pytest.mark.parametrize("count", [20_000, 300])
def test_a_private_study_states_its_guarantee_and_no_exact_count(tmp_path, count):
    formulas = {name: FORMULAS[name] for name in ("table 1", "ill", "weight")}
    levels = [
        "arm=control",
        "arm=drug",
        "sex=f",
        "sex=m",
        *(f"blood={k}" for k in ["A", "AB", "B", "O"]),
    ]
    keys = f"privacy.epsilon = 2\ndata.categories = {levels}"
    terminal, out = run(tmp_path, trial(count), formulas, keys), tmp_path / "out"
    said("report", out, "--paper")
    promised = "differentially private for each row, with ε = 2 and δ = 1e-05."
    page, flat = words(out / "report.html"), " ".join(terminal.split())
    assert promised in flat
    assert promised in page.partition(" Methods ")[2]
    assert flat.count("Every figure has noise") == 1
    assert "differentially private" in (out / "table.tex").read_text()
    assert not re.search("uppressed|pooled rows|It used all", page)
    (odds,) = pd.read_csv(out / "analyses/ill.csv").query("term == 'arm = drug'").itertuples()
    if count > 300:
        assert odds.low < odds.estimate < odds.high
        assert "Standard errors count both the sampling error and the noise" in page
    else:
        assert (np.isnan(odds.low), odds.note) == (True, "too few rows")
        assert "this regression needs about" in flat

    (officer,) = map(words, out.glob("runs/*/privacy.html"))
    assert "about any one row in the analyses, at ε = 2." in officer
    assert "“ill” (logistic: ill ~ arm + age)" in officer
    assert "For a regression, counts of rows by outcome and level: up to" in officer
    assert not re.search("model|train|score|held-out|Up to [0-9,]+ numbers", officer)


def fit_of(*terms, **changes):
    return replace(Fit("ill", 50, 20, 60.0, True, False, list(terms), [], []), **changes)


@pytest.mark.parametrize("term", [Term("a", 25.0, None, fault="separated"), Term("a", None, None)])
def test_a_term_without_a_finite_estimate_has_only_its_note(term):
    (row,) = rows.estimates(fit_of(term))
    assert {key for key, value in row.items() if value} <= {"term", "rows", "note"}
    assert row["note"] == term.fault
    assert regression.finding(fit_of(term)) is None


@pytest.mark.parametrize(
    ("model", "estimate", "error", "expected"),
    [
        ("logistic", -0.7616, 0.2618, ("0.47", "0.28 to 0.78")),
        ("cox", 2e-5, 5e-6, ("1.000020", "1.000010 to 1.000030")),
        ("logistic", 5.0, 1.0, ("148", "20.9 to 1,054")),
        ("logistic", 800.0, 1.0, ("∞", "∞ to ∞")),
        ("logistic", 0.5, None, ("1.65", "–")),
        ("linear", -123456.7, 10.0, ("−123,456.7", "−123,476.3 to −123,437.1")),
        ("linear", 3.21e-8, 1e-8, ("3.21e−08", "1.25e−08 to 5.17e−08")),
        ("linear", 0.0, 0.0, ("0", "0 to 0")),
    ],
)
def test_an_estimate_has_the_digits_that_its_interval_calls_for(model, estimate, error, expected):
    fit = fit_of(Term("a", estimate, error), model=model)
    assert regression.printed(fit, regression.effects(fit)[0][1]) == expected


def test_a_p_value_is_never_printed_as_0():
    assert list(map(numbers.p_is, (0.0, 0.0009, 0.001))) == ["p < 0.001"] * 2 + ["p = 0.001"]


def test_a_median_lies_between_the_times_of_the_grid():
    points = [Point(0, 90, 1, 1, 1), Point(10, 50, 0.6, 0.5, 0.7), Point(20, 30, 0.4, 0.3, 0.55)]
    curves = [Curve("a", 90, 50, points), Curve("b", 90, 0, points[:1]), Curve("c", 5, 0, [])]
    table = survival.medians(Curves("days", "died", "arm", curves, None, False, 0, [], []))
    assert [row[3] for row in table.rows] == ["15.0 (10.0 to NR)", "NR", "NR"]

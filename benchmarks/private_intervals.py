"""How often a private analysis's 95% intervals cover the truth, and how wide they are.

    python benchmarks/private_intervals.py [MODEL] [NOISE] [ROWS] [DATA_SETS]

Each data set goes through the steps and the noise of the study's own plan, at epsilon 1. A sum is
the same whoever holds the rows, so one site answers for all, with the noise of each. Coverage is
counted among the data sets that got an interval, and widths are beside statsmodels' on all rows.
"least" and "most" are over the estimates, such as the terms, that got any interval.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.special import expit

from flclassificationdata.rows import Rows
from flsuite.classifier import SiteContext, State, Total
from flsuite.data.loading import at_server
from flsuite.experiments.study import expand
from flsuite.privacy.plan import Plan

# By the rows: the data sets. Shared noise is largest with few sites, and their own with many.
SIZES = {500: 1000, 1_000: 600, 2_000: 600, 5_000: 600, 20_000: 600, 100_000: 500}
NOISES = (("shared", 3), ("site", 5))
# Sizes at which only some data sets get intervals, a skewed outcome, and Table 1 on more data sets:
# on 600, some of its 24 estimates stray from 95% by two points by chance.
FURTHER = [
    *((model, "shared", 3, 3_300, 1100) for model in ("logistic", "linear")),
    *((model, "site", 5, 5_500, 1100) for model in ("logistic", "linear")),
    ("skewed", "shared", 3, 20_000, 600),
    *(("describe", *noise, rows, 3000) for noise in NOISES for rows in (1_000, 5_000)),
]
Z, E_ROOT = 1.959964, np.exp(0.5)
TERMS = "arm + age + sex + bmi + crp"
FORMULAS = {
    "logistic": f"ill ~ {TERMS}",
    "linear": f"pressure ~ {TERMS}",
    "skewed": f"cost ~ {TERMS}",
    "describe": "~ age + bmi + crp + sex + stage | group",
}
DECLARED = {
    "ranges": ["arm=0..1", "age=18..100", "bmi=10..80", "pressure=0..400", "ill=0..1"],
    "categories": ["sex=f", "sex=m", "stage=1", "stage=2", "stage=3", "group=a", "group=b"],
}
SLOPES = {
    "logistic": np.array([-3.6, -0.4, 0.03, 0.3, 0.03, 0.08]),
    "linear": np.array([85, -4, 0.5, 3, 0.6, 0.5]),
}
SLOPES["skewed"] = SLOPES["linear"]
STAGES = (0.6, 0.35, 0.05)
# The same in each group. No range is declared for `crp`, which is skewed.
DESCRIBED = {
    ("age", ""): 55,
    ("bmi", ""): 27,
    ("crp", ""): 3,
    ("sex", "f"): 0.55,
    ("sex", "m"): 0.45,
}
DESCRIBED |= {("stage", str(k)): share for k, share in enumerate(STAGES, 1)}


def patients(random, rows):
    """The ages are cut evenly about their mean, which so stays 55."""
    age = random.normal(55, 12, rows).clip(18, 92)
    columns = {
        "arm": random.integers(2, size=rows),
        "age": age,
        "sex": random.random(rows) < 0.45,
        "bmi": (27 + 0.1 * (age - 55) + random.normal(0, 4, rows)).clip(10, 44),
        "crp": random.gamma(3, 1, rows),
    }
    x = np.column_stack([np.ones(rows), *columns.values()])
    return x, columns | {
        "ill": random.random(rows) < expit(x @ SLOPES["logistic"]),
        "pressure": x @ SLOPES["linear"] + random.normal(0, 15, rows),
        "cost": x @ SLOPES["linear"] + 15 * (1 + x[:, 1]) * (random.lognormal(size=rows) - E_ROOT),
        "stage": random.choice(3, rows, p=STAGES),
        "group": columns["arm"],
    }


class Study:
    def __init__(self, model, formula, noise, sites, declared=DECLARED, epsilon=1.0):
        model = "linear" if model == "skewed" else model
        columns = sorted({entry.split("=")[0] for own in declared.values() for entry in own})
        tree = {
            "engine": "deployment",
            "superlink": {"address": "127.0.0.1:8000", "insecure": True},
            "data": {"remote": "table", "sites": [f"site {k}" for k in range(sites)]},
            "analyses": [{"name": "it", "model": model, "formula": formula}],
            "privacy": {"epsilon": epsilon, "noise": noise},
        }
        tree["data"] |= declared | {"columns": columns}
        settings = expand(tree, {}, Path())[0].settings.changed("privacy", repeatable=True)
        self.plan, self.sites = Plan.of(settings, at_server(settings, None, print)), sites

    def rows(self, columns):
        x = np.array([columns[name] for name in self.plan.method.schema.columns], float).T
        return Rows(x, np.zeros(len(x), np.int8))

    def table(self, columns, random, note=lambda asked: None):
        rows, analysis = self.rows(columns), self.plan.method.analyses["it"]
        state, count = State({}), self.sites
        site = SiteContext("site 0", random, peers=count, stands_for=count, holds=count)
        for _, number, step, _ in self.plan.analysing["it"]:
            if not analysis.finished(state):
                note((step, question := step.question(state, number)))
                layout, sums = step.layout(question), step.respond(question, rows, site).arrays
                sums = {k: sums[k] * np.float64(part.grid or 1) for k, part in layout.items()}
                state = step.update(state, question, Total.of(sums, layout, count))
        return analysis.table(state)


def exact_errors(model, x, columns):
    import statsmodels.api as sm

    if model == "linear":
        return sm.OLS(columns["pressure"], x).fit().bse
    if model == "skewed":
        return sm.OLS(columns["cost"], x).fit(cov_type="HC1").bse
    return sm.Logit(columns["ill"], x).fit(SLOPES[model], disp=False).bse


def judged(model, table):
    """For each interval that is given: its kind, its name, and whether it covers."""
    if model != "describe":
        for term, truth in zip(table.terms, SLOPES[model], strict=False):
            if term.std_error:
                yield model, term.name, abs(term.estimate - truth) <= Z * term.std_error
        return
    for own in table.variables:
        for line in own.lines:
            for stratum, cell in zip(table.strata, line.cells, strict=True):
                if cell.interval:
                    covers = cell.interval[0] <= DESCRIBED[own.name, line.level] <= cell.interval[1]
                    kind = "shares" if line.level else "means"
                    yield kind, (own.name, line.level, stratum.name), covers


def measure(model, noise, sites, rows, data_sets):
    study = Study(model, FORMULAS[model], noise, sites)
    covers, widths = defaultdict(lambda: defaultdict(list)), []
    for seed in range(data_sets):
        random = np.random.default_rng([2027, sites, rows, seed])
        x, columns = patients(random, rows)
        table = study.table(columns, random)
        for kind, name, own in judged(model, table):
            covers[kind][name].append(own)
        if (
            model != "describe"
            and seed < (20 if rows > 20_000 else 100)
            and all(own.std_error for own in table.terms)
        ):
            widths.append([own.std_error for own in table.terms] / exact_errors(model, x, columns))
    for kind in ("means", "shares") if model == "describe" else (model,):
        line = f"{kind:<9}{noise:>7}{sites:>6}{rows:>9,}{data_sets:>7,}"
        print(line + summary(list(covers[kind].values()), data_sets, widths), flush=True)


def summary(covers, data_sets, widths):
    """An estimate's own coverage is told where it got 500 intervals or more."""
    if not covers:
        return f"{'none':>13}"
    given, each = list(map(len, covers)), [np.mean(own) for own in covers if len(own) >= 500]
    line = f"{min(given) / data_sets:>8.0%}{max(given) / data_sets:>5.0%}{sum(given):>10,}"
    line += f"{np.concatenate(covers).mean():>8.1%}"
    line += f"{min(each):>8.1%}{max(each):>8.1%}" if each else " " * 16
    return line + (f"{np.mean(widths, axis=0).max():>8.2f}" if widths else "")


def main(*wanted):
    print(f"{'given to':>51}{'coverage':>26}{'widest':>16}")
    print("           noise sites     rows   sets   least most intervals     all   least    most")
    cases = [
        (model, *noise, rows, data_sets)
        for rows, data_sets in SIZES.items()
        for noise in NOISES
        for model in ("logistic", "linear", "describe")
    ]
    for case in sorted([*cases, *FURTHER], key=lambda case: case[3]):
        if set(wanted) <= set(map(str, case)):
            measure(*case)


if __name__ == "__main__":
    main(*sys.argv[1:])

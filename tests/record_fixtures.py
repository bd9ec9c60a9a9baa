"""Run records made up to order, for tests of all that reads stored results."""

import itertools

import numpy as np

from flsuite.outcomes.classes import Classes
from flsuite.outcomes.tally import FINAL_BINS
from flsuite.store.records import (
    Absence,
    Audit,
    Box,
    Data,
    Guarantee,
    Round,
    RunRecord,
    Scores,
    SiteData,
    SiteRound,
    Totals,
    run_folder,
)
from flsuite.store.results import Index, Label, LabelledRun, Results, write_index

SITES = ("north", "south", "east")
CLASSES = ("ham", "spam")
_numbers = itertools.count()


def scores(f1, classes=2):
    """Every score lies at its own fixed distance from `f1`, so that a mix-up shows."""
    wrong = round(200 * (1 - f1) / (classes - 1))
    confusion = np.full((classes, classes), wrong)
    np.fill_diagonal(confusion, 200 - wrong * (classes - 1))
    lower = ("accuracy", "precision", "recall", "auc")
    lower += ("precision_macro", "recall_macro", "f1_macro", "auc_macro")
    others = {name: f1 - 0.001 * step for step, name in enumerate(lower, 1)}
    return Scores(rows=200 * classes, f1=f1, loss=1 - f1, confusion=confusion.tolist(), **others)


def outcome(classes):
    return Classes(tuple(map(str, range(classes))))


def tally_of(logs, labels, bins=FINAL_BINS):
    return outcome(logs.shape[1]).tally(logs, labels, bins)


def scores_of(counts):
    return outcome(len(counts["confusion"])).scores(counts)


def tally(labels, probabilities):
    """Of (rows, classes) probabilities, or of the second class's (rows,)."""
    if np.ndim(probabilities) == 1:
        probabilities = np.c_[1 - np.array(probabilities), probabilities]
    return tally_of(np.log(probabilities), np.array(labels))


def scored(labels, probabilities):
    return scores_of(tally(labels, probabilities))


def record(
    f1=0.9,
    *,
    seed=0,
    mode="federated",
    site=None,
    sites=SITES,
    classes=CLASSES,
    data="mail",
    error=None,
    cpu=1.0,
    privacy=None,
    audit=None,
    absences=(),
    columns=None,
    **settings,
):
    """A run whose F1 by round is `f1`. Site k scores k points lower and takes (k + 1) * `cpu`.

    `privacy` is a `Guarantee`, `audit` an `Audit`, and an absence is `(round, site, reason)`.
    A round whose F1 is `None` is skipped. With `columns`, the model is linear and the data a table.
    """
    curve = np.atleast_1d(f1).tolist()
    trains = {"federated": sites, "local": [site], "central": ["pooled"]}[mode]
    traffic = {"bytes_sent": 62_000, "bytes_received": 63_500} if mode == "federated" else {}
    if settings.get("secagg"):
        traffic = {"bytes_sent": 130_000, "bytes_received": 70_000}
    costs = {name: cpu * (k + 1) for k, name in enumerate(trains)}
    rounds = []
    for number, score in enumerate(curve, 1):
        if score is None:
            continue
        visits = {name: SiteRound(train_cpu_s=cost) for name, cost in costs.items()}
        for k, name in enumerate(sites):
            visits[name] = SiteRound(
                scores=scores(score - 0.01 * (k % 10), len(classes)),
                train_cpu_s=costs.get(name),
                train_loss=(k + 1 + seed) / number if name in costs else None,
                eval_cpu_s=0.25,
                inference_us=12.0,
                **traffic,
            )
        rounds.append(
            Round(
                round=number,
                sites=visits,
                scores=scores(score, len(classes)),
                aggregate_cpu_s=0.002,
                cpu_slowest_s=max(costs.values()) + 0.002,
                cpu_sum_s=sum(costs.values()) + 0.002,
                wall_s=2.0,
            )
        )
    for entry in (rounds[0], rounds[-1]) if columns else ():
        entry.coefficients = ((1 + seed) * entry.round * coefficients(classes, columns)).tolist()
    totals = Totals(
        rows_train=900,
        rows_test=300,
        train_cpu_s=len(curve) * sum(costs.values()),
        eval_cpu_s=0.25 * len(curve) * len(sites),
        aggregate_cpu_s=0.002 * len(curve),
        wall_s=2.0 * len(curve),
        peak_rss_mb=400 + cpu,
        bytes_sent=traffic.get("bytes_sent"),
        bytes_received=traffic.get("bytes_received"),
        model_bytes=61_704,
        model_file_bytes=2_400_000,
        inference_us=12.0,
    )
    shared = {"engine": "inprocess", "strategy": "fedavg", "rounds": len(curve)}
    shared |= {"model": {"name": "lstm"}, "data": {"name": data, "sites": None}}
    if audit:
        shared["audit"] = True
    if privacy:
        asked = privacy.epsilon_nominal or privacy.epsilon
        shared["privacy"] = {"mechanism": privacy.mechanism, "epsilon": asked, "clip": 1.0}
    return RunRecord(
        run=f"run{next(_numbers):05}",
        status="failed" if error else "complete",
        error=error,
        started="2025-03-01T12:00:00+00:00",
        settings=shared | {"seed": seed, "mode": mode, "site": site} | settings,
        versions={"flsuite": "0.1.0"},
        hardware={"cpu": "Abacus 3000", "cores": 2},
        methods={"train_cpu_s": "The CPU clock of the site's thread."},
        data=_data(data, sites, classes, site, columns, hidden=bool(privacy)),
        rounds=rounds,
        totals=None if error else totals,
        absences=[
            Absence(round=number, site=who, reason=why, final=number > len(curve))
            for number, who, why in absences
        ],
        encrypted=bool(settings.get("secagg")),
        privacy=privacy,
        audit=audit,
        model_file=None if error else "model.npz",
    )


def coefficients(classes, columns):
    """Those of seed 0 in round 1. They grow with the round, and with the seed."""
    return np.random.default_rng(0).normal(0, 0.1, (len(classes), len(columns) + 1))


def guarantee(epsilon, mechanism="record", *, nominal=None, caveat=None):
    return Guarantee(
        mechanism=mechanism,
        epsilon=epsilon,
        delta=None if epsilon is None else 1e-5,
        epsilon_nominal=nominal,
        caveat=caveat,
        unit="one row, added or removed",
        trusted="each site, with its own rows",
        excludes=["row counts", "evaluation scores"],
    )


def attack(auc=0.5, lower=0.0):
    """An audit whose true-positive rate rises from 1% with its AUC."""
    rates = {"attack_auc": auc, "attack_tpr": 0.01 + (auc - 0.5) / 2, "attack_fpr": 0.012}
    return Audit(**rates, epsilon_lower=lower, canaries=500, guesses=100, correct=60)


def _data(name, sites, classes, alone, columns, hidden):
    counts = np.random.default_rng(0).integers(5, 300, (len(sites), len(classes)))
    described = [
        SiteData(
            name=site,
            trains=alone in (None, site),
            rows_train=row.sum(),
            rows_test=(row // 4).sum(),
            train_by_class=None if hidden else row.tolist(),
            test_by_class=(row // 4).tolist(),
            data_bytes=80 * row.sum(),
        )
        for site, row in zip(sites, counts, strict=True)
    ]
    spreads = [[k, k + 2, k + 3, k + 5, k + 9] for k in range(len(classes))]
    return Data(
        name=name,
        digest=f"digest of {name}",
        credit="Made up for this test.",
        notes=["Ham was thinned."],
        dropped={"duplicates": 1234},
        classes=list(classes),
        sites=described,
        columns=columns,
        boxes=[] if hidden else [Box(column=c, by_class=spreads) for c in (columns or [])[:32]],
    )


def arm(name, records, sweep=None):
    return [LabelledRun(Label(run=r.run, arm=name, sweep=sweep or {}), r) for r in records]


def results(folder, *arms, title="A study", pending=0, superseded=0):
    return Results(folder, title, list(itertools.chain(*arms)), pending, superseded)


def store(study):
    """Write the results to their folder, as `flsuite run` would, but for the models."""
    for entry in study.entries:
        entry.record.save(run_folder(study.folder, entry.label.run))
    write_index(study.folder, Index(title=study.title, runs=[e.label for e in study.entries]))

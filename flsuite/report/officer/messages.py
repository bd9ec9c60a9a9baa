"""What left each site in a run."""

from collections.abc import Iterator
from operator import itemgetter

from flsuite.report.officer.case import Case
from flsuite.report.outputs.blocks import Columns, Table
from flsuite.report.statistics.estimates import measured
from flsuite.report.wording import formatting
from flsuite.store.records import ALL_CLIENTS, Asked, SiteData

_EXACT = "Exact: no noise, no mask"
_METERED = "Processor time, memory and network traffic; the cause of any error."
_METERS = ["Meters", _METERED, "With each reply", _EXACT]
_SCORING, _OF_ERRORS = "HeldOutCounts", "HeldOutErrors"
# A plug-in's steps and arrays go by their own names.
STEPS = {
    "RangeSurvey": "How large the values of each column are",
    "ColumnSurvey": "How large the values of each column are, and how many cells are empty",
    "Sizes": "Roughly how large and how spread out each column is, to compare the sites' units",
    "GapMeans": "The mean of each column, which fills its empty cells",
    "ClassCounts": "How many rows each class has",
    "ValidationCounts": "If a class is rare, counts of a fifth of the training rows by prediction",
    "WordFrequencies": "How common each word is",
    "WordsByClass": "How common each word is in each class",
    "Calibration": "How often the model is right at each level of confidence",
    _SCORING: "Counts of the held-out rows, by class and by the final model's prediction",
    _OF_ERRORS: "Sums of the final model's errors on the held-out rows, and of their outcomes",
    "ExactMean": "The sum of the outcome",
    "CountsMean": "The sum of the outcome, and how large its values are",
    "ExactSpread": "The sum of the outcome's squared distances from its mean",
    "BoundedMean": "The mean of the outcome, within its public range",
    "BoundedSpread": "How far the outcome lies from its mean",
    "ScaleCalibration": "How the outcome rises with the model's prediction",
    "RowCount": "How many rows there are",
    "StratumSizes": "For Table 1, how many persons each group has",
    "LevelCounts": "For Table 1, by group: counts of each level and of empty cells, and the sums "
    "of each number and of its square",
    "QuartileCounts": "For Table 1, how many values lie below points that the server names. The "
    "quartiles are found from these counts",
    "TermMoments": "For a regression, counts of rows, events and levels, and the sums of each term "
    "and of its square",
    "Derivatives": "For a regression, the likelihood's value, slope and curvature, summed over all "
    "rows and never by the time of an event",
    "OwnEstimates": "For a regression, the likelihood's first slope and curvature, with the site's "
    "own estimates if it allows that",
    "FollowUpLength": "For survival curves, counts of rows by rough length of follow-up",
    "GridCounts": "For survival curves, counts of events and of ends of follow-up on a grid of "
    "times, and any sums for a log-rank test. No patient's own time",
    "GroupSizes": "For Table 1, how many rows each group has, and how many of them have each value",
    "GroupSums": "For Table 1, by group: counts of each level, each number's sum and sum of "
    "squares, and counts by range of value. The quartiles are found from these counts",
    "Magnitudes": "How large the values of each column are",
    "Zoom": "Counts of each column's values by range",
    "Tails": "Counts of each column's values by their distance from the middle",
    "TermCounts": "For a regression, counts of rows by outcome and level",
    "RoughStep": "For a regression, the likelihood's slope and curvature, summed over all rows",
    "Reaches": "For a regression, counts of rows by how far out they lie",
    "LastStep": "For a regression, the last slope and curvature, and sums for the standard errors",
} | dict.fromkeys(("Moments", "ClippedMoments", "ColumnMoments"), "Each column's mean and spread")
_ARRAYS = {
    "bins": "counts of rows by size of value",
    "cells": "counts of rows by range of value",
    "change": "a change to the model's weights",
    "clipped": "whether that change was cut to size",
    "counts": "counts of rows",
    "digits": "a sum, digit by digit",
    "distances": "sums of distances",
    "ends": "the rows, shared between the two ends of the range",
    "errors": "a sum of errors",
    "frequencies": "sums by hashed word",
    "gradient": "the direction in which the model should change, summed over rows",
    "gram": "sums of products of features",
    "outcomes": "counts of outcomes",
    "peak of change": "the size of that change, which scales its rounding",
    "peak of gradient": "the size of that direction, which scales its rounding",
    "powers": "counts of rows by size of outcome",
    "rows": "a count of rows",
    "sizes": "marks on a scale of sizes",
    "squares": "sums of squared values",
    "sums": "sums of values",
    "zeros": "whether a column has 0 throughout, or never",
}


def sent(case: Case) -> Table:
    return Table(["Message", "What it held", "How often", "Protection"], list(_messages(case)))


def by_site(case: Case) -> Table:
    """Without the columns that no site has a figure for."""
    sites = case.record.data.sites if case.record.data and not case.record.analyses_only else []
    head = ["Site", "Training rows", "Held-out rows", "Rounds answered", "Scorings", "Sent in all"]
    rows = [(*_site(case, site), site.rows_train) for site in sites]
    columns: Columns = {name: itemgetter(k) for k, name in enumerate(head)}
    ranked = "training rows" if any(site.rows_train for site in sites) else "position"
    return Table.of_sites(rows, columns, itemgetter(-1), ranked)


def _messages(case: Case) -> Iterator[list[str]]:
    yield _greeting(case)
    if case.mode == "central":
        yield ["Training rows", "Every one, in full, to be pooled.", "Once", _EXACT]
    elif case.record.analyses_only:  # one that lacks rows stops, and asks for no more
        yield from (_answer(case, each) for each in case.given.questions if each.arrays)
        yield from [_METERS] * case.exact_figures
        return
    elif case.given.questions:
        asked = (each for each in case.given.questions if each.step not in (_SCORING, _OF_ERRORS))
        yield from (_answer(case, each) for each in asked)
    else:
        yield from _unlisted_answers(case)
    yield from _exact_scores(case) if case.exact_figures else [_noisy_scores(case)]


def _greeting(case: Case) -> list[str]:
    held = "The site's name, its version of the software and its kind of processor"
    if case.exact_figures:
        kinds = "used" if case.record.analyses_only else "training, held-out"
        held += (
            "; a hash (fingerprint) of its data; and, unless it withheld them, the data's size and "
            f"its counts of {kinds} and dropped rows."
        )
        return ["Greeting", held, "At first contact", _EXACT]
    if case.real and case.current:
        held += (
            "; its public key; whether it has approved the study; and whether its rows have "
            "changed since an earlier run."
        )
        return ["Greeting", held, "Before the run", "No noise: it tells nothing else of the rows"]
    return ["Greeting", f"{held}.", "At first contact", "Holds nothing of its rows"]


def _noisy_scores(case: Case) -> list[str]:
    if not case.current:
        return ["Scores", f"{STEPS[_SCORING]}.", "Once at most", "All of the noise, no mask"]
    step = _OF_ERRORS if case.record.data and not case.record.data.classes else _SCORING
    sizes = [n for own in case.given.questions if own.step == step for n in own.arrays.values()]
    held = STEPS[step] + "".join(f" ({_size(size)})" for size in sizes)
    return ["Scores", f"{held}.", _times(1, case, "At most"), _protection(case, survey=False)]


def _exact_scores(case: Case) -> Iterator[list[str]]:
    held = f"On the rows held out from training: {case.words.tally}."
    scorings = sum(entry.scores is not None for entry in case.record.rounds)
    yield ["Scores", held, _times(scorings, case, "At least"), _EXACT]
    if case.record.rounds and case.record.rounds[-1].tuned:
        held = "The same, for a model that the site tuned on its training rows with no noise."
        yield ["Scores after tuning", held, "Once", _EXACT]
    if case.record.settings.get("start_from"):
        held = "The same, for the model that this run went on from."
        yield ["Scores of the starting model", held, "Once", _EXACT]
    yield _METERS


def _answer(case: Case, asked: Asked) -> list[str]:
    title = "Survey before training" if asked.survey else "Training answer"
    arrays = "; ".join(
        f"{_ARRAYS.get(name, f'“{name}”')} ({_size(size)})" for name, size in asked.arrays.items()
    )
    if case.record.analyses_only:  # whose arrays have no names that a reader would know
        title = "Sums for the estimates"
        arrays = f"up to {_size(sum(filter(None, asked.arrays.values())))}"
    subject = f"{STEPS[asked.step]}: " if asked.step in STEPS else ""
    held = subject + (arrays or "sizes not recorded, as the run stopped before or resumed after it")
    protection = _protection(case, survey=asked.survey)
    if case.record_level and asked.exact:
        without = formatting.listed(_ARRAYS.get(name, f"“{name}”") for name in asked.exact)
        protection += f". Exact: {without}"
    return [
        title,
        f"{held[0].upper()}{held[1:]}.",
        _times(asked.times, case, "At most"),
        protection,
    ]


def _unlisted_answers(case: Case) -> Iterator[list[str]]:
    """For a record of release 0.1, or of a run that failed before its first question."""
    held = "Counts, sums or model values, computed from the training rows. This record lists none."
    times = _times(len(case.record.rounds), case, "At least")
    yield ["Training answer", held, times, _protection(case, survey=False)]
    held = "The range or the scale of each column."
    yield ["Survey before training", held, "If the model needs it", _protection(case, survey=True)]


def _protection(case: Case, *, survey: bool) -> str:
    masks = {"pairwise": "pairwise masks", "SecAgg+": "SecAgg+ masks", None: "no mask"}
    if case.unit == "client":
        return f"Cut to size, no noise, {masks[case.masks]}"
    if case.record_level:
        noise = "A share of the noise" if case.shared else "Noise"
    else:
        noise = "Exact: no noise" if survey else "The published method's noise; counts may be exact"
    if case.given.lack == "not private" and (case.record_level or not survey):
        noise += " (which the seed gives away)"
    return f"{noise}, {masks[case.masks]}"


def _size(values: int | None) -> str:
    return "as many numbers as it takes" if values is None else formatting.counted(values, "number")


def _times(number: int, case: Case, if_failed: str) -> str:
    said = "once" if number == 1 else f"{number:,} times"
    if case.record.status == "failed":
        return f"{if_failed} {said}" if number else "Not recorded"
    some = case.record.absences or case.record.settings.get("cohort") or case.record.analyses
    return (f"up to {said}" if some and number > 1 else said).capitalize()


def _site(case: Case, site: SiteData) -> list[str]:
    visits = [entry.sites[site.name] for entry in case.record.rounds if site.name in entry.sites]
    missed = {absence.round for absence in case.record.absences if absence.site == site.name}
    answers = site.trains and case.mode != "central"
    answered: int | None
    answered = sum(entry.round not in missed for entry in case.record.rounds) if answers else 0
    if case.record.settings.get("cohort"):
        timed = sum(visit.train_cpu_s is not None for visit in visits)
        answered = timed if case.exact_figures else None
    scorings = sum(visit.scores is not None for visit in visits)
    secret = case.unit == "client" and case.record.settings.get("cohort")
    traffic = [] if site.name == ALL_CLIENTS else measured(visit.bytes_sent for visit in visits)
    return [
        site.name if site.trains else f"{site.name} (did not train)",
        *(formatting.rows(n, withheld=site.withheld) for n in (site.rows_train, site.rows_test)),
        "secret" if secret else formatting.count(answered),
        formatting.count(scorings if case.exact_figures else scorings or None),
        formatting.size(sum(traffic) if traffic else None),
    ]

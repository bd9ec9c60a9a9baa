"""The words or columns that weighed most in the recommended model."""

from collections.abc import Iterator
from pathlib import Path

from flsuite.prediction.word_reasons import entries, style_for
from flsuite.report.outputs.blocks import Block, Heading, Table, Text
from flsuite.report.statistics.arms import Arm
from flsuite.report.wording import advice, excerpts
from flsuite.store import reasons
from flsuite.store.records import run_folder

_MOST_COLUMNS = 12
_SCALES = {"number": "the predicted number", "count": "the logarithm of the predicted count"}


def explained(arms: list[Arm]) -> Arm | None:
    """The arm that the advice is about, unless its coefficients are shown or it has no reasons."""
    arm = advice.favourite(arms) or arms[0]
    if arm.vertical or arm.runs[0].rounds[-1].coefficients:
        return None
    return arm if arm.data.columns or arm.reads_mail else None


def blocks(results: Path, arms: list[Arm]) -> Iterator[Block]:
    if not (arm := explained(arms)):
        return
    run = arm.runs[0]
    if found := reasons.load(run_folder(results, run.run)):
        scale = _SCALES.get(arm.kind, "the log-odds of the likeliest class")
        scale = "the probability of the likeliest class" if found.of_probability else scale
        rows = f"{found.rows:,} {arm.held_out} rows of seed {run.settings['seed']}"
        table = (_of_words if arm.reads_mail else _of_columns)(found, f"{scale}, on {rows}")
        yield from (Heading(arm.title, arm.colour), table) if table.rows else ()
    what = (
        "words that weigh most in each mail"
        if arm.reads_mail
        else "columns that weigh most in each row"
    )
    yield Text(f"`flsuite predict MODEL INPUT --explain` names the {what}.")


def _of_columns(found: reasons.Reasons, measure: str) -> Table:
    shown = found.columns[:_MOST_COLUMNS]
    note = f"The mean size of each column's contribution to {measure}. It shows no cause."
    if len(shown) < len(found.columns):
        note += (
            f" Of {len(found.columns):,} columns that count, the {len(shown)} largest are shown."
        )
    rows = [[name, format(size, style_for(shown[0][1]))] for name, size in shown]
    return Table(["Column", "Contribution"], rows, note=note)


def _of_words(found: reasons.Reasons, measure: str) -> Table:
    rows = [[f"“{label}”", entries(words)] for label, words in found.words.items() if words]
    note = (
        f"Each word's mean contribution to {measure}. Only plain words that many mails share "
        "are shown. At a single site, they can include the name of a mailbox's owner."
    )
    return Table(["Towards", "Words"], rows[: excerpts.MOST_CLASSES], note=note)

"""What the terminal, the page and a paper's captions all say of a run of analyses."""

from flsuite.outcomes.tables import Analysed, Curves, Fit, Summary
from flsuite.report.analyses import regression, survival, table_one
from flsuite.report.statistics.arms import grouped
from flsuite.report.wording.formatting import listed, printable
from flsuite.store.records import RunRecord


def headline(record: RunRecord) -> str | None:
    """Of the first analysis that compares anything."""
    if record.status == "failed":
        return "The run failed, so there are no estimates."
    for own in record.analyses:
        if isinstance(own.table, Fit) and (said := regression.finding(own.table)):
            return printable(f"{own.name}: {said}")
        if isinstance(own.table, Curves) and (said := survival.log_rank(own.table)):
            return printable(f"{own.name}, by {own.table.by}: {said}")
    return None


def basis(own: Analysed, record: RunRecord) -> str:
    """The rows that it rests on."""
    match own.table:
        case Fit():
            said = regression.basis(own.table)
        case Summary():
            said = "About " * bool(record.privacy) + table_one.basis(own.table)
        case Curves():
            said = survival.basis(own.table)
    return printable(said)


def of_the_analyses(record: RunRecord) -> list[str]:
    """Their warnings. Those that several have are said once."""
    said = [(own.name, line) for own in record.analyses for line in own.table.warnings]
    return [
        printable(f"{listed(dict(pairs))}: {line.rstrip('.')}.")
        for line, pairs in grouped(said, lambda pair: pair[1]).items()
    ]


def of_the_data(record: RunRecord) -> list[str]:
    return list(map(sentence, record.data.warnings if record.data else ()))


def of_the_run(record: RunRecord) -> list[str]:
    return [sentence(str(own)) for own in record.findings]


def sentence(text: str) -> str:
    return printable(f"{text[:1].upper()}{text[1:].rstrip('.')}.")

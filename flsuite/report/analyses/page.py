"""`report.html` of a study of analyses."""

from flsuite.outcomes.tables import Fit
from flsuite.report import rendering
from flsuite.report.analyses import regression
from flsuite.store.records import RunRecord
from flsuite.store.results import Results


def page_html(results: Results, record: RunRecord) -> str:
    sections = [
        (f"analysis-{number}", own.name, [regression.estimates(own.table)])
        for number, own in enumerate(record.analyses, 1)
        if isinstance(own.table, Fit)
    ]
    return rendering.template("report.html.j2").render(
        title=results.title,
        about=[record.started[:10]],
        advice=record.error,
        screen=None,
        sections=sections,
        opened=[name for name, *_ in sections],
    )

"""`report.html` of a study of analyses: an open section for each, and then the methods."""

from collections.abc import Iterator, Sequence

from flsuite.outcomes.tables import Analysed, Curves, Fit, Summary, Term
from flsuite.report import officer
from flsuite.report.analyses import findings, methods, plots, regression, survival, table_one
from flsuite.report.analyses.files import FOLDER
from flsuite.report.charts import canvas
from flsuite.report.outputs.blocks import Block, Cell, Folded, Heading, Links, Plots, Text
from flsuite.report.outputs.page import filled, rendered
from flsuite.report.palette import LINES
from flsuite.report.wording import formatting
from flsuite.report.wording.formatting import counted, listed, printable
from flsuite.store.records import RunRecord
from flsuite.store.results import Results

# A plot takes as long to draw as so many of its rows, and a page draws about so many rows by site.
_ROWS_PER_PLOT, _MOST_ROWS = 15, 800


def page_html(results: Results, record: RunRecord) -> str:
    with canvas.for_page():
        found = ((name, title, filled(own)) for name, title, own in _sections(results, record))
        sections = [section for section in found if section[-1]]
        return rendered(
            title=results.title,
            about=_about(results, record),
            advice=findings.headline(record),
            screen=None,
            sections=sections,
            opened=[name for name, *_ in sections if name != "about"],
        )


def _about(results: Results, record: RunRecord) -> list[str]:
    data, given = record.data, record.privacy
    parts = [formatting.shorten(data.name, 41), counted(len(data.sites), "site")] if data else []
    parts += [f"ε = {formatting.epsilon(given.epsilon)}"] if given and given.epsilon else []
    return [part for part in (*parts, record.started[:10]) if part != results.title]


def _sections(results: Results, record: RunRecord) -> Iterator[tuple[str, str, Iterator[Block]]]:
    """The id, the title and the blocks of each."""
    error = formatting.uncoloured(record.error or "")
    yield "failures", "The run failed", iter([Text(error, "log")])
    warnings = findings.of_the_data(record) + findings.of_the_run(record)
    yield "warnings", f"Warnings ({len(warnings)})", (Text(line, "warning") for line in warnings)
    for number, own in enumerate(record.analyses, 1):
        yield f"analysis-{number}", own.name, _analysis(own, record)
    yield "privacy", "Privacy", _privacy(record)
    paragraphs = methods.paragraphs(record) if record.analyses else []
    yield "methods", "Methods", (Text(text, "plain") for text in paragraphs)
    yield "about", "Data and files", _data_and_files(results, record)


def _analysis(own: Analysed, record: RunRecord) -> Iterator[Block]:
    yield Text(printable(own.formula), "log")
    yield Text(findings.basis(own, record), lead=f"{own.model}:")
    yield from (Text(findings.sentence(line), "warning") for line in own.table.warnings)
    match own.table:
        case Fit():
            yield from _fit(own.table)
            yield from _sites(own.name, own.table, record)
        case Summary():
            yield from table_one.by_group(own.table, noisy=bool(record.privacy))
            if (by_site := table_one.by_site(own.table))[2:]:
                yield Folded("By site", by_site)
            elif by_site:
                yield Heading("By site")
                yield from by_site
        case Curves():
            yield from _curves(own.table)
    yield from (Text(findings.sentence(line)) for line in own.table.notes)


def _fit(fit: Fit) -> Iterator[Block]:
    yield regression.estimates(fit).noted(*regression.footnotes(fit))
    if plot := plots.of_terms([(fit, LINES[0], "")]):
        yield Plots([(f"{regression.MEASURES[fit.model]}s", plot)])
    if fit.proportionality:
        yield Heading("Are the hazards proportional?")
        note = "A small p says that a term's hazard ratio changes with time."
        yield regression.proportionality(fit).noted(note)


def _sites(name: str, fit: Fit, record: RunRecord) -> Iterator[Block]:
    """Where plots of all terms would be slow, they are of the first and of those that differ."""
    if not (terms := [term for term in fit.terms if term.own]):
        return
    sites = [site.name for site in record.data.sites] if record.data else []
    fits = sum(isinstance(own.table, Fit) for own in record.analyses)
    rows = min(max(len(term.own) for term in terms), plots.MOST_SITES)
    room = _MOST_ROWS // fits // (_ROWS_PER_PLOT + rows)
    others = sorted(terms[1:], key=lambda term: -(term.i_squared or 0))[:room]
    yield Heading("Each site's own estimate")
    yield from _term(fit, terms[0], sites)
    for term in (term for term in terms if term in others):
        yield Folded(printable(term.name), filled(_term(fit, term, sites)))
    yield regression.heterogeneity(fit).noted(
        "“All sites” is the fit of all rows, and no mean of the sites' estimates.",
        f"The file {FOLDER}/sites/{name}.csv has each site's figures.",
        "`flsuite report --paper` draws every term." * (len(others) < len(terms) - 1),
    )


def _term(fit: Fit, term: Term, sites: Sequence[str]) -> Iterator[Block]:
    if plot := plots.of_sites(fit, term):
        yield Plots([(printable(f"{term.name}, by site"), plot)])
    said, told = [], {own.site for own in term.own}
    if q := term.heterogeneity:
        said.append(f"{regression.chi_square(q, 'Q')}; I² = {regression.i_squared(term)}.")
    if len(told) > plots.MOST_SITES:
        said.append(f"Of {len(told):,} sites, the lowest and the highest are drawn.")
    if silent := [printable(site) for site in sites if site not in told]:
        said.append(
            f"No estimate came from {listed(silent, plots.MOST_SITES)}: a site gives none if its "
            "own rows cannot tell one, or if it keeps its results to itself."
        )
    yield Text(" ".join(said))


def _curves(found: Curves) -> Iterator[Block]:
    yield Plots([("Survival curves", figure) for figure in plots.of_curves(found)])
    yield survival.medians(found)
    yield Text(survival.log_rank(found) or "", "plain")
    if (table := survival.over_time(found)).rows:
        yield Folded("Survival over time", [table])


def _privacy(record: RunRecord) -> Iterator[Block]:
    if not (given := record.privacy):
        return
    yield Text(methods.guarantee(record) or "", "plain")
    if given.epsilon is not None:
        yield Text(printable(f"{given.unit}."), lead="Protected:")
        yield Text(printable(f"{given.trusted}."), lead="Trusted:")
        yield Text(printable(f"{'; '.join(given.excludes)}."), lead="Not covered:")
    yield Links(
        Cell("For the data-protection officer"), [("what left each site", officer.link(record))]
    )


def _data_and_files(results: Results, record: RunRecord) -> Iterator[Block]:
    yield from (
        Text(findings.sentence(line)) for line in (record.data.notes if record.data else ())
    )
    yield Text(
        f"Beside this file, `{FOLDER}/NAME.csv` has each analysis in full precision, `summary.csv` "
        f"the run's cost, and `runs/{record.run}/run.json` every setting. `flsuite report --paper` "
        "writes LaTeX tables and PDF figures."
    )
    if results.superseded:
        older = counted(results.superseded, "stored run")
        yield Text(f"Left out: {older} of other settings, data or code (superseded).")
    yield Text("; ".join(map(" ".join, record.versions.items())), lead="Versions:")

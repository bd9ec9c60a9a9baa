"""`report.html`: one file that needs no network. One screen answers, and the details are folded."""

import itertools
from collections.abc import Callable, Container, Iterable, Iterator
from functools import partial

from markupsafe import Markup
from matplotlib.figure import Figure

from flsuite.report import rendering
from flsuite.report.charts import canvas
from flsuite.report.outputs import details, reasons, unseen
from flsuite.report.outputs.blocks import Block, Heading, Plots, Table, Text
from flsuite.report.outputs.first_screen import first_screen
from flsuite.report.statistics.arms import Arm, arms_of, by_data_set
from flsuite.report.statistics.unseen import Unseen, unseen_of
from flsuite.report.wording import advice, faults, findings, formatting
from flsuite.report.wording import unseen as unseen_text
from flsuite.report.wording.updates import outcomes
from flsuite.store.results import Results


def page_html(results: Results) -> str:
    arms = arms_of(results)
    with canvas.for_page():
        sentence = advice.headline(results, arms)
        left_out = unseen_of(results, arms)
        aside = unseen_text.sentence(unseen_text.chief(left_out, arms))
        screen = first_screen(arms, sentence, aside or "")
        drawn = {description for description, _ in screen.plot.figures}
        sections = [
            (name, title, shown)
            for name, title, blocks in _sections(results, arms, left_out)
            if (shown := filled(blocks, drawn))
        ]
        return rendered(
            title=results.title,
            about=_about(results, arms),
            advice=sentence,
            screen=screen,
            sections=sections,
        )


def rendered(**parts: object) -> str:
    numbers = itertools.count()

    def svg(figure: Figure) -> Markup:
        return Markup(canvas.svg(figure, salt=str(next(numbers))))

    return rendering.template("report.html.j2").render(svg=svg, **parts)


def _about(results: Results, arms: list[Arm]) -> list[str]:
    data_sets, parts = by_data_set(arms), []
    if len(data_sets) == 1:
        ((name, group),) = data_sets.items()
        parts = [formatting.shorten(name, 41), details.sites_counted(group[0])]
    started = max((entry.record.started for entry in results.entries), default="")
    return [part for part in (*parts, started[:10]) if part != results.title]


def _sections(
    results: Results, arms: list[Arm], left_out: list[Unseen]
) -> Iterator[tuple[str, str, Iterable[Block]]]:
    """The id, the title and the blocks of each."""
    warnings = findings.caveats(results, arms)
    warnings += faults.model_warnings([arm for arm in arms if arm.mode == "local"])
    yield "warnings", f"Warnings ({len(warnings)})", (Text(line, "warning") for line in warnings)
    failed = ((Heading(runs), Text(why, "log")) for runs, why in findings.failures(arms))
    yield "failures", "Failed runs", itertools.chain(*failed)
    yield "absences", "Absences", details.absent_sites(arms)
    of_the_study: dict[str, Iterable[Block]] = {
        "updates": [Text(line, "plain") for line in outcomes(results)],
        "privacy": details.officer_links(results, arms),
    }
    for name, (title, blocks_of) in details.SECTIONS.items():
        yield name, title, [*_each_data_set(arms, blocks_of), *of_the_study.get(name, ())]
        if name == "sites":
            yield "unseen", "A site that the model never saw", unseen.blocks(left_out)
        if name == "coefficients":
            weightiest = _each_data_set(arms, partial(reasons.blocks, results.folder))
            yield "reasons", "What weighed most", weightiest
    yield "methods", "Methods", _methods(results, arms)


def _each_data_set(
    arms: list[Arm], blocks_of: Callable[[list[Arm]], Iterable[Block]]
) -> Iterator[Block]:
    data_sets = by_data_set(arms)
    for name, group in data_sets.items():
        if (blocks := filled(blocks_of(group))) and len(data_sets) > 1:
            yield Heading(name, major=True)
        yield from blocks


def filled(blocks: Iterable[Block], drawn: Container[str] = ()) -> list[Block]:
    """Without what is empty, the plots that are `drawn` already, and a heading over nothing."""
    kept: list[Block] = []
    for block in blocks:
        match block:
            case Plots(figures):
                if new := [pair for pair in figures if pair[0] not in drawn]:
                    kept.append(Plots(new))
            case Text(text="") | Table(rows=[]):
                pass
            case _:
                kept.append(block)
    return kept[:-1] if kept and isinstance(kept[-1], Heading) else kept


def _methods(results: Results, arms: list[Arm]) -> Iterator[Block]:
    done = sum(len(arm.complete) for arm in arms)
    planned = formatting.counted(len(results.entries) + results.pending, "run")
    yield Text(
        f"{done:,} of {planned} are complete. Beside this file, `summary.csv` has a row for each, "
        "and `runs/RUN/run.json` every setting and figure, with how it was measured. The manual's "
        "page “Results” explains this report."
    )
    for section in ("hardware", "versions"):
        pairs = (f"{key} {' or '.join(own)}" for key, own in _facts(arms, section).items())
        yield Text("; ".join(pairs), lead=f"{section.capitalize()}:")
    for ways in _facts(arms, "methods").values():
        for way, titles in ways.items() if len(ways) > 1 else ():
            yield Text(way, lead=f"In {formatting.listed(dict.fromkeys(titles))}:")


def _facts(arms: list[Arm], section: str) -> dict[str, dict[str, list[str]]]:
    """A dict of the run records, such as `hardware`: by key and value, the arms that have it."""
    found: dict[str, dict[str, list[str]]] = {}
    for arm in arms:
        for key, value in (pair for run in arm.records for pair in getattr(run, section).items()):
            found.setdefault(key, {}).setdefault(str(value), []).append(arm.title)
    return found

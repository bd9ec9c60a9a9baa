"""What `flsuite report --paper` adds for an app: a LaTeX table, and the plots as PDF files."""

import io
import re

from flsuite.report.analyses.files import replace_files
from flsuite.report.apps import plots, tables
from flsuite.report.apps.study import Study
from flsuite.report.charts import canvas
from flsuite.report.outputs.latex import RULES, escaped, table_row
from flsuite.report.outputs.paper import FIGURES, TABLE

_MOST_METRICS = 3


def write_paper(study: Study, *, sd: bool = False) -> None:
    files: dict[str, bytes] = {}
    for description, figure in plots.figures(study):
        name = re.sub(r"[^a-z0-9]+", "-", description.lower()).strip("-")[-60:]
        number = f"-{len(files) + 1}" * (f"{name}.pdf" in files)
        canvas.save(figure, file := io.BytesIO(), "pdf")
        files[f"{name}{number}.pdf"] = file.getvalue()
    replace_files(study.results.folder / FIGURES, files)
    (study.results.folder / TABLE).write_text(_table_tex(study, sd), encoding="utf-8")


def _table_tex(study: Study, sd: bool) -> str:
    table = tables.scores(study, list(study.metrics)[:_MOST_METRICS], sd=sd)
    head, *rows = (table_row([*map(str, row)]) for row in (table.head, *table.rows))
    lines = [f"% {line}" for line in tables.warnings(study)]
    lines += [f"% {where}" for where, _ in tables.failures(study)]
    lines += [*RULES, r"\begin{table}", r"\centering\small"]
    lines += [rf"\caption{{The final metrics. {escaped(table.note)}}}"]
    lines += [rf"\begin{{tabular}}{{@{{}}l{'r' * len(table.head[1:])}@{{}}}}", r"\toprule", head]
    return "\n".join(
        [*lines, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""]
    )

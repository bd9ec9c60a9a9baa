"""The server's side of a study of analyses: one after another, each on all rows of every site."""

from flclassificationdata.errors import InputError, RunError
from flclassificationdata.prepared.dataset import Dataset, Description
from flclassificationdata.seeds import stream
from flsuite.analyses import analyses_of
from flsuite.analyses.sums import LEAST
from flsuite.classifier import SiteContext
from flsuite.data.summary import overview, withheld
from flsuite.outcomes.tables import Analysed
from flsuite.privacy.guarantee import guarantee
from flsuite.privacy.plan import Plan
from flsuite.server.asking import Sites
from flsuite.server.checkpoint import Checkpoint
from flsuite.server.clock import Clock
from flsuite.server.loop import Federation
from flsuite.server.questions import Questions
from flsuite.server.run import Job


def analyse(job: Job) -> None:
    """Each analysis is one round of the record, with the costs of all of its exchanges."""
    settings, data, record = job.settings, job.data, job.record
    check_rows(plan := Plan.of(settings, data), data)
    record.privacy, record.encrypted = guarantee(plan, data), bool(settings.secagg)
    record.data = overview(settings, data, job.meet())
    questions = Questions(plan, record.privacy) if record.privacy else None
    sites = Sites(plan, job.exchange, data.trainers, [], False, job.tell_waiting, questions)
    history, found = job.history(len(plan.analysing)), []
    shown = record.data.sites
    if any(site.rows_train < LEAST for site in shown):  # as in Table 1
        shown = [withheld(settings, data, site.name) for site in shown]
    federation = Federation(sites, history, Clock(plan.method, shown))
    in_process = settings.engine == "inprocess"
    # It is never restored: asked the same again, a site repeats the noisy answer in its ledger.
    with Checkpoint(job.folder, {}, durable=plan.binds_sites, in_process=in_process):
        for number, own in enumerate(analyses_of(settings), 1):
            try:
                state, exchanges = federation.analysed(own.name, {})
                table = plan.method.analyses[own.name].table(state)
            except RunError as error:
                raise type(error)(f"analysis {own.name!r}: {error}") from error
            found.append(Analysed(own.name, own.model, own.formula, exchanges, table))
            history.finish_round(number, None)
    history.stop()
    record.analyses, record.totals = found, history.totals(record.data, None, None)
    record.warning = "; ".join(record.other_warnings) or None
    record.data.sites = shown
    for site in record.data.sites if settings.privacy.noisy_scores else ():
        site.digest = None


def check_rows(plan: Plan, data: Description) -> None:
    """Where the rows are at hand. A real site finds the same in its review."""
    for site in data.trainers if isinstance(data, Dataset) else ():
        assert isinstance(data, Dataset)
        rows, context = data.train(site), SiteContext(site, stream(0, "unused"))
        for name, analysis in plan.method.analyses.items():
            for fault in analysis.faults(rows, context):
                where = f" at {site}" * (len(data.trainers) > 1)
                raise InputError(f"analysis {name!r}{where}: {fault}")

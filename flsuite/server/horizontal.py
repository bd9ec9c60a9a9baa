"""The server's side of a horizontal run: meet the sites, run the loop, store the model."""

from collections.abc import Iterator

from flclassificationdata.errors import RunError
from flclassificationdata.prepared.dataset import Dataset
from flsuite.classifier import State
from flsuite.data.loading import contributors
from flsuite.data.summary import count_held_out, estimated_training_rows, overview
from flsuite.learning.preliminaries import zero_notes
from flsuite.learning.threshold import Threshold, unsurveyed
from flsuite.learning.updates.quantised import GROWTH, outgrown_rounds
from flsuite.outcomes.classes import Classes
from flsuite.outcomes.tables import Fit
from flsuite.privacy.guarantee import guarantee
from flsuite.privacy.noisy_scores import NoisyScores
from flsuite.privacy.plan import Plan
from flsuite.server import clients, jackknife
from flsuite.server.asking import Sites
from flsuite.server.assessment import assess
from flsuite.server.backdoor import Backdoor
from flsuite.server.checkpoint import Checkpoint
from flsuite.server.clock import Clock
from flsuite.server.closing import Closing
from flsuite.server.history import History
from flsuite.server.loop import Federation
from flsuite.server.questions import Questions
from flsuite.server.run import Job
from flsuite.server.warm_start import Descent, first_state
from flsuite.settings import POOLED
from flsuite.store import coefficients, saved_model
from flsuite.store.findings import RunFinding
from flsuite.store.records import ALL_CLIENTS, Data, RunRecord


def train(job: Job) -> None:
    settings, data, record = job.settings, job.data, job.record
    plan = Plan.of(settings, data)
    first = first_state(plan.classifier, data, job.start)
    descent = Descent(plan.classifier, job.start, record)
    record.privacy = descent.guarantee(guarantee(plan, data))
    record.encrypted = bool(settings.secagg)
    trainers = [POOLED] if settings.mode == "central" else contributors(settings, data)
    record.data = overview(settings, data, job.meet(trainers))
    descent.check_rows()

    crowd = clients.is_crowd(settings, len(data.sites))
    history = job.history(0 if plan.classifier.converges else plan.classifier.rounds, crowd=crowd)
    sites = _sites(job, plan, record.data, trainers, nameless=history.nameless)
    backdoor = Backdoor.of(plan.classifier, data, sites.scorers)
    federation = Federation(sites, history, Clock(plan.method, record.data.sites), backdoor)
    closing = Closing(sites, history, record)
    earlier = job.start.earlier.model if job.start else {}
    with _checkpoint(job, plan, record.data, crowd=crowd) as saved:
        state = descent.weighed(federation.fit(saved, first))
        state = federation.validated(unsurveyed(plan.classifier, state, earlier))
        state = backdoor.concluded(state, record.rounds[-1]) if backdoor else state
        analysed = {name: federation.analysed(name, state.model)[0] for name in plan.analysing}
        closing.score(state.model, travelled=plan.classifier.rounds > 1 or bool(first.model))
        closing.hand_out(state.model, data.sites)
        before = closing.score_start(earlier)
        closing.tune(state.model, data.sites)

    lineage = descent.conclude(stable=data.stable_split).for_model_file().model_dump()
    _sum_up_sites(job, record.data, history, crowd=crowd)
    record.data.notes += zero_notes(data.schema, state.model)
    record.findings = [*_of_rounds(plan, record, state), *descent.findings()]
    _read_coefficients(job, plan, state, analysed)
    noisy = history.noisy.counts if history.noisy else None
    assess(record, history.tally, noisy, Threshold.of(state.model))
    path, carried = job.folder / saved_model.FILE_NAME, plan.classifier.carried(state)
    positive, tally = record.data.positive, history.tally
    record.cuts = saved_model.save(
        path, settings, data, state.model, positive, lineage, carried, tally=tally
    )
    descent.hand_down(path, data, before, tally)
    model_bytes = sum(array.nbytes for array in state.model.values())
    record.totals = history.totals(record.data, model_bytes, path.stat().st_size)
    if history.noisy:
        _note_noise(job, history.noisy)
    record.model_file = path.name
    if jackknife.is_due(settings) and isinstance(data, Dataset) and not crowd:
        scored = [site for site, own in record.rounds[-1].sites.items() if own.scores]
        record.jackknife = jackknife.of_run(plan.classifier, state.model, data, scored)
    if settings.audit and isinstance(data, Dataset):
        from flsuite.audit.attack import audit

        record.audit = audit(plan, state.model, data, contributors(settings, data))


def _sites(job: Job, plan: Plan, met: Data, trainers: list[str], *, nameless: bool) -> Sites:
    if not job.settings.cohort:  # the largest goes first, so sites on shared cores end together
        rows = {site.name: site.rows_train for site in met.sites}
        trainers = sorted(trainers, key=lambda site: -rows.get(site, 0))
    unsplit = {site.name for site in met.sites if not (site.rows_test or site.withheld)}
    if not (scorers := [site for site in job.data.sites if site not in unsplit]):
        raise RunError("every site is too small to hold rows out, so none could score the model")
    questions = Questions(plan, job.record.privacy) if job.record.privacy else None
    return Sites(plan, job.exchange, trainers, scorers, nameless, job.tell_waiting, questions)


def _checkpoint(job: Job, plan: Plan, met: Data, *, crowd: bool) -> Checkpoint:
    digests = {site.name: site.digest or job.data.digest for site in met.sites}
    if crowd and not job.settings.data.remote:
        digests = {ALL_CLIENTS: job.data.digest}
    durable = plan.binds_sites or plan.central is not None  # noise is drawn once for a round
    in_process = job.settings.engine == "inprocess"
    return Checkpoint(job.folder, digests, durable=durable, in_process=in_process)


def _sum_up_sites(job: Job, met: Data, history: History, *, crowd: bool) -> None:
    if job.settings.cohort and not any(site.withheld for site in met.sites):
        job.record.clients = clients.summary(met, history.hits)
    if crowd:
        met.sites = [clients.as_one_site(met.sites)]
    count_held_out(met, job.record.rounds)


def _read_coefficients(job: Job, plan: Plan, state: State, analysed: dict[str, State]) -> None:
    record, last = job.record, job.record.rounds[-1]
    if (weights := plan.classifier.coefficients(state.model)) is not None:
        last.coefficients = weights.tolist()
    for name, final in analysed.items():  # of the second class
        fit = plan.method.analyses[name].table(final)
        assert isinstance(fit, Fit)
        outcome = Classes(job.data.schema.classes, job.data.positive)
        is_first = last.scores and outcome.positive_in(last.scores) == 0
        record.fit = fit.of_the_other(outcome.names[0]) if is_first else fit
        coefficients.write(job.folder, record.fit)


def _of_rounds(plan: Plan, record: RunRecord, state: State) -> Iterator[RunFinding]:
    classifier = plan.classifier
    asked = record.rounds[-1].round if classifier.finished(state) else classifier.rounds
    if count := asked - len(record.rounds):
        yield RunFinding(kind="skipped", count=count, of=asked, spent=bool(plan.releases))
    if classifier.converges and not (classifier.finished(state) or plan.analysing):
        yield RunFinding(kind="unconverged", of=asked)
    if count := outgrown_rounds(state):
        yield RunFinding(kind="outgrown", count=count, of=GROWTH)


def _note_noise(job: Job, noisy: NoisyScores) -> None:
    record = job.record
    assert record.data
    assert record.totals
    record.intervals = noisy.intervals
    record.data.notes.append(noisy.note)
    record.totals.rows_train = estimated_training_rows(
        job.settings, record.data, record.totals.rows_test
    )
    for site in record.data.sites:  # the lineage keeps a real site's mark, to tell its rows again
        site.digest = None

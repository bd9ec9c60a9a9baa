"""The server's side of a horizontal run: meet the sites, run the loop, store the model."""

from flclassificationdata.errors import RunError
from flclassificationdata.prepared.dataset import Dataset
from flsuite.classifier import Question, State, Total, family
from flsuite.data.loading import contributors
from flsuite.data.summary import count_held_out, estimated_training_rows, overview
from flsuite.learning.preliminaries import of_gaps, zero_notes
from flsuite.learning.threshold import Threshold, unsurveyed
from flsuite.learning.updates.quantised import outgrown_warning
from flsuite.outcomes.noisy_counts import intervals, noise_note
from flsuite.privacy.guarantee import guarantee
from flsuite.privacy.plan import Plan
from flsuite.protocol.messages import Request
from flsuite.server import checkpoint, clients
from flsuite.server.assessment import assess
from flsuite.server.loop import Federation
from flsuite.server.questions import RecordingExchange
from flsuite.server.run import Job
from flsuite.server.tuning import have_tuned
from flsuite.server.warm_start import Descent, first_state
from flsuite.settings import POOLED
from flsuite.store import coefficients, saved_model
from flsuite.store.records import ALL_CLIENTS, Absence, RunRecord


def train(job: Job) -> None:
    settings, data, folder, record = job.settings, job.data, job.folder, job.record
    plan = Plan(family(settings.model.name).build(settings, data.schema, data.trainers))
    first = first_state(plan.classifier, data, job.start)
    if job.start and settings.data.remote:
        first = State(first.model | of_gaps(job.start.earlier.model), first.memory)
    descent = Descent(plan.classifier, job.start, record)
    record.privacy = descent.guarantee(guarantee(plan, data))
    record.encrypted = bool(settings.secagg)
    trainers = [POOLED] if settings.mode == "central" else contributors(settings, data)
    greetings = job.meet(trainers)
    record.data = overview(settings, data, greetings)
    descent.check_rows()
    digests = {site.name: site.digest or data.digest for site in record.data.sites}

    if (crowd := clients.is_crowd(settings, len(data.sites))) and not settings.data.remote:
        digests = {ALL_CLIENTS: data.digest}

    if not settings.cohort:  # the largest goes first, so that sites on shared cores end together
        rows = {site.name: site.rows_train for site in record.data.sites}
        trainers = sorted(trainers, key=lambda site: -rows.get(site, 0))
    unsplit = {site.name for site in record.data.sites if not (site.rows_test or site.withheld)}
    if not (scorers := [site for site in data.sites if site not in unsplit]):
        raise RunError("every site is too small to hold rows out, so none could score the model")
    history = job.history(plan.classifier.rounds, crowd=crowd)
    exchange = (
        RecordingExchange(job.exchange, plan, record.privacy) if record.privacy else job.exchange
    )
    durable = plan.binds_sites or plan.central is not None  # noise is drawn once for a round
    with checkpoint.Checkpoint(folder, digests, durable=durable) as saved:
        federation = Federation(plan, exchange, trainers, scorers, history, job.tell_waiting)
        start = job.start.earlier.model if job.start else {}
        state = federation.federate(
            saved, first, lambda state: unsurveyed(plan.classifier, descent.weighed(state), start)
        )
        if settings.data.remote and settings.mode == "federated":
            _hand_out(job, Question(plan.classifier.rounds + 1, state.model))
        descent.score_start(job.exchange, scorers)
        if settings.personalise:
            final = Question(plan.classifier.rounds + 2, state.model)
            have_tuned(job.exchange, final, data.sites, record)
            history.stop()

    lineage = descent.conclude(stable=data.stable_split).for_model_file().model_dump()
    if settings.cohort and not any(site.withheld for site in record.data.sites):
        record.clients = clients.summary(record.data, history.hits)
    if crowd:
        record.data.sites = [clients.as_one_site(record.data.sites)]
    count_held_out(record.data, record.rounds)
    record.data.notes += zero_notes(data.schema, state.model)
    found = [_skipped(plan, record, state), outgrown_warning(state), *descent.warnings()]
    record.warning = "; ".join(filter(None, found)) or None
    scores = record.rounds[-1].scores
    assert scores is not None
    record.fit = plan.classifier.fitted_terms(state, record.data.outcome.positive_in(scores))
    if record.fit:
        coefficients.write(folder, record.fit)
    noisy = history.noisy["counts"] if history.noisy else None
    assess(record, history.tally, noisy, Threshold.of(state.model))
    path = folder / saved_model.FILE_NAME
    carried = plan.classifier.carried(state)
    saved_model.save(
        path,
        settings,
        data,
        state.model,
        record.data.positive,
        lineage,
        carried,
        tally=history.tally,
    )
    descent.hand_down(path, data, history.tally)
    model_bytes = sum(array.nbytes for array in state.model.values())
    record.totals = history.totals(record.data, model_bytes, path.stat().st_size)
    if history.noisy:
        _note_noise(job, history.noisy)
    record.model_file = path.name
    if settings.audit and isinstance(data, Dataset):
        from flsuite.audit.attack import audit

        record.audit = audit(plan, state.model, data, contributors(settings, data))


def _hand_out(job: Job, final: Question) -> None:
    """Each real site keeps the model."""
    outcome = job.exchange.ask([Request(site, final, False, 0) for site in job.data.sites], {})
    known = {absence.site for absence in job.record.absences if absence.final}
    job.record.absences += [
        Absence(round=final.round, site=site, reason=f"has no copy of the model: {why}", final=True)
        for site, why in outcome.failures.items()
        if site not in known
    ]


def _skipped(plan: Plan, record: RunRecord, state: State) -> str | None:
    classifier = plan.classifier
    asked = record.rounds[-1].round if classifier.finished(state) else classifier.rounds
    if not (count := asked - len(record.rounds)):
        return None
    spent = ", and their privacy budget is spent" if plan.releases else ""
    return f"{count:,} of {asked:,} rounds were skipped since sites were missing{spent}"


def _note_noise(job: Job, total: Total) -> None:
    record, counts, noise = job.record, total["counts"], total.noise["counts"]
    assert record.data
    assert record.totals
    record.intervals = intervals(counts, noise)
    record.data.notes.append(noise_note(noise))
    record.totals.rows_train = estimated_training_rows(
        job.settings, record.data, record.totals.rows_test
    )
    for site in record.data.sites:  # the lineage keeps a real site's mark, to tell its rows again
        site.digest = None

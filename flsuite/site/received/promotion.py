"""A real site keeps the final model of each federated run, and decides whether it serves."""

import logging
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from flclassificationdata.errors import InputError, RunError
from flclassificationdata.names import header_key
from flclassificationdata.prepared.remote import held_out_as
from flsuite.learning.threshold import cut_of
from flsuite.outcomes.classes import Classes
from flsuite.outcomes.tally import Tally
from flsuite.protocol.messages import Request
from flsuite.resolve.code import named_code
from flsuite.settings import Settings
from flsuite.site.answering.node import Node
from flsuite.site.answering.scoring import predicted
from flsuite.site.approval.policy import Policy
from flsuite.site.ledger.budget import standing
from flsuite.site.ledger.logbook import Logbook
from flsuite.site.received.models import ReceivedModel, RunInputs, SiteRecord, entries, in_service
from flsuite.store import operating_points, saved_model
from flsuite.store.identity import run_name
from flsuite.store.records import Scores
from flsuite.store.saved_model import ModelFile
from flsuite.store.succession import good_mail, objection

_log = logging.getLogger("flwr")


def keep_if_final(node: Node, request: Request) -> None:
    """This raises nothing, so the reply tells no more than it did without it."""
    question = request.question
    is_final = question.round == node.classifier.rounds + 1 and question.arrays and not request.bins
    if request.train and not node.settings.privacy.noisy_scores:
        return  # a sum over validation rows, on which the final model still depends
    if not (is_final and node.clearance and node.settings.mode == "federated"):
        return
    try:
        _keep(node, request)
    except Exception as error:
        _log.error("this site could not keep the run's model: %s", error)


def _keep(node: Node, request: Request) -> None:
    assert node.clearance
    settings, dataset, policy, site = node.settings, node.dataset, node.policy, request.site
    now, run, model = datetime.now(UTC), node.account.run(request.edition), request.question.arrays
    if any(entry.name.endswith(run) for entry in entries(policy.state)):
        return  # a run has one final model
    record = SiteRecord(
        site=site,
        run=run,
        received=now.isoformat(timespec="seconds"),
        epsilon=None if settings.start_from else node.plan.epsilon,  # the server has its total
    )
    if site in node.classifier.sites_in(model):
        record.predict_flags += ["--site", site]
    if module := _module(settings, policy):
        record.predict_flags += ["--module", module]
    outcome, counts, own = _outcome(node), None, None
    if len(rows := dataset.test(site)):
        predictions = predicted(node.classifier, model, site, rows)
        own = outcome.scores(counts := outcome.tally(predictions, rows.y, cut=cut_of(model)))
    if own and not settings.final_fit:
        record.joined, record.warnings = own, list(map(str, outcome.faults(own)))
    entry, reading = (
        ReceivedModel(policy.state, f"{now:%Y%m%dT%H%M%S.%f}-{run}"),
        node.clearance.examined.reading,
    )
    saved_model.save(
        entry.model, settings, dataset, model, dataset.positive, tally=counts, reading=reading
    )
    record.twin = _twin_in_service(node, request.edition) if settings.final_fit else None
    if record.twin:
        operating_points.lend(policy.state / saved_model.FILE_NAME, entry.model)
    elif counts and settings.start_from and not settings.final_fit:
        _inherit_cuts(node, entry.model, counts)
    record.kept_aside = _against_service(node, record, ModelFile.read(entry.model))
    entry.publish(record, serve=not record.kept_aside)
    config = policy.model_dump(include={"site", "path", "vectors", "code"})
    entry.leave_job(
        RunInputs(
            settings=settings.model_dump(), policy=config, digest=dataset.digest, reading=reading
        )
    )
    _log.info("%s", record.place(policy.state))
    _log.info("%s", standing(policy))


def _twin_in_service(node: Node, edition: str) -> Scores | None:
    """A final fit has trained on the held-out rows, so the same run without that speaks for it."""
    twin = node.settings.model_copy(update={"final_fit": False})
    run = run_name(twin, node.account.shared_digest + edition, read_files=False)
    serving = in_service(node.policy.state)
    return serving.joined if serving and serving.run == run else None


def _against_service(node: Node, record: SiteRecord, new: ModelFile) -> str | None:
    """Why the new model must not take the place of the one in service, if there is a reason."""
    if not Logbook(node.policy.state).has_trained(record.run):
        return "this site took no part in its training"
    if not (path := node.policy.state / saved_model.FILE_NAME).exists():
        return None
    try:
        serving = ModelFile.read(path)
        if others := [key for key, value in _task(new).items() if _task(serving)[key] != value]:
            return f"it is for another task than the model in service, with other {others[0]}"
        if node.settings.final_fit:
            why = "it is the final fit of a model that is not in service, and no rows can score it"
            return None if record.twin else why
        if (own := record.joined) is None:
            return "this site holds no row out on which to compare it with the model in service"
        classes = node.dataset.schema.classes
        good = good_mail(node.settings.data.features, classes, _outcome(node).positive_in(own))
        old, is_update = _scores_in_service(node, serving), bool(node.settings.start_from)
        return objection(own, old, classes, good, is_update=is_update)
    except (InputError, RunError) as error:
        return f"it cannot be compared with the model in service ({error})"


def _outcome(node: Node) -> Classes:
    return Classes(node.dataset.schema.classes, node.dataset.positive)


def _task(file: ModelFile) -> dict[str, object]:
    """What a program that calls the model relies on."""
    header = file.header
    columns = [header_key(column["name"]) for column in header["encoder"].get("columns", [])]
    return {
        "labels": header_key(header.get("label") or ""),
        "classes": list(header["schema"]["classes"]),
        "columns": sorted(columns),
    }


def _scores_in_service(node: Node, serving: ModelFile) -> Scores:
    record = in_service(node.policy.state)
    return (record and record.twin) or _outcome(node).scores(_tally_of(node, serving))


def _inherit_cuts(node: Node, update: Path, counts: Tally) -> None:
    """As at the server, from this site's counts for the filter that it has in service."""
    with suppress(InputError, RunError):  # there is none, or `_against_service` names the fault
        serving = ModelFile.read(node.policy.state / saved_model.FILE_NAME)
        earlier, new = serving.header.get("cuts"), ModelFile.read(update)
        if earlier and (_task(serving), serving.settings.model) == (_task(new), new.settings.model):
            before, validation = _tally_of(node, serving), node.settings.data.validation
            if joined := operating_points.inherited(earlier, before, counts, validation=validation):
                operating_points.replace_in(update, joined)


def _tally_of(node: Node, serving: ModelFile) -> Tally:
    assert node.clearance
    settings, site, path = node.settings, str(node.policy.site), Path(str(node.policy.path))
    model = saved_model.load(serving.path, _module(serving.settings, node.policy))
    reading = node.clearance.examined.reading
    rows = held_out_as(
        model.encoder,
        settings.data,
        settings.seed,
        site,
        path,
        reading,
        private=settings.privacy.record_level,
    )
    predictions = predicted(model.classifier, model.parameters, site, rows)
    return _outcome(node).tally(predictions, rows.y, cut=cut_of(model.parameters))


def _module(settings: Settings, policy: Policy) -> str | None:
    """The site's own copy of the model's network, if it has one and the site lists it."""
    if settings.model.name != "torch":
        return None
    digest = named_code(settings)[0].digest
    return next((path for path, own in policy.code.items() if own.lower() == digest), None)

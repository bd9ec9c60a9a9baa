"""A real site keeps the final model of each federated run, and decides whether it serves."""

import logging
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from flclassificationdata.errors import InputError, RunError
from flclassificationdata.names import header_key
from flclassificationdata.prepared.remote import held_out_as
from flclassificationdata.rows import Arrays, Rows
from flsuite.classifier import Classifier
from flsuite.learning.threshold import cut_of
from flsuite.outcomes.kinds import outcome_of
from flsuite.outcomes.tally import Tally
from flsuite.protocol.messages import Request
from flsuite.resolve.code import named_code
from flsuite.settings import ModelSettings, Settings
from flsuite.site.answering.scoring import predicted
from flsuite.site.approval.clearance import Clearance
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


def keep(clearance: Clearance, request: Request) -> None:
    """This raises nothing, so the reply tells nothing of the site's rows."""
    try:
        _Arrival(clearance, request).keep()
    except Exception as error:
        _log.error("this site could not keep the run's model: %s", error)


class _Arrival:
    def __init__(self, clearance: Clearance, request: Request) -> None:
        assert clearance.examined.account
        self.account, self.reading = clearance.examined.account, clearance.examined.reading
        self.settings, self.dataset = self.account.settings, self.account.dataset
        self.policy, self.site, self.edition = clearance.policy, request.site, request.edition
        self.model, self.serving = (
            request.question.arrays,
            self.policy.state / saved_model.FILE_NAME,
        )
        schema = self.dataset.schema
        self.outcome = outcome_of(schema.outcome, schema.classes, self.dataset.positive)

    def keep(self) -> None:
        settings, dataset, policy = self.settings, self.dataset, self.policy
        now, run = datetime.now(UTC), self.account.run(self.edition)
        if any(entry.name.endswith(run) for entry in entries(policy.state)):
            return  # a run has one final model
        rows, classifier = dataset.test(self.site), self.account.plan.classifier
        counts = self._tally(classifier, self.model, rows) if len(rows) else None
        record = self._record(run, now, counts)
        entry = ReceivedModel(policy.state, f"{now:%Y%m%dT%H%M%S.%f}-{run}")
        path, reading = entry.model, self.reading
        record.cuts = saved_model.save(
            path, settings, dataset, self.model, dataset.positive, tally=counts, reading=reading
        )
        if record.twin:
            operating_points.lend(self.serving, path)
            record.cuts = serving.cuts if (serving := in_service(policy.state)) else None
        elif counts and settings.start_from and not settings.final_fit:
            self._inherit_cuts(path, counts, record)
        record.model_file_bytes = path.stat().st_size
        record.kept_aside = self._against_service(record, ModelFile.read(path))
        entry.publish(record, serve=not record.kept_aside)
        config = policy.model_dump(include={"site", "path", "vectors", "code"})
        entry.leave_job(
            RunInputs(
                settings=settings.model_dump(),
                policy=config,
                digest=dataset.digest,
                reading=reading,
            )
        )
        _log.info("%s", record.place(policy.state))
        _log.info("%s", standing(policy))

    def _record(self, run: str, now: datetime, counts: Tally | None) -> SiteRecord:
        settings, plan = self.settings, self.account.plan
        record = SiteRecord(
            site=self.site,
            run=run,
            received=now.isoformat(timespec="seconds"),
            epsilon=None if settings.start_from else plan.epsilon,  # the server has its total
        )
        if self.site in plan.classifier.sites_in(self.model):
            record.predict_flags += ["--site", self.site]
        if module := _module(settings, self.policy):
            record.predict_flags += ["--module", module]
        if settings.final_fit:
            record.twin = self._twin_in_service()
        elif counts and not settings.trains_on_all_rows:
            record.joined = self.outcome.scores(counts)
            record.warnings = list(map(str, self.outcome.faults(record.joined)))
        return record

    def _twin_in_service(self) -> Scores | None:
        """A final fit has trained on the held-out rows, so the run without that speaks for it."""
        twin = self.settings.model_copy(update={"final_fit": False})
        run = run_name(twin, self.account.shared_digest + self.edition, read_files=False)
        serving = in_service(self.policy.state)
        return serving.joined if serving and serving.run == run else None

    def _against_service(self, record: SiteRecord, new: ModelFile) -> str | None:
        """Why the new model must not take the place of the one in service, if there is a reason."""
        if not Logbook(self.policy.state).has_trained(record.run):
            return "this site took no part in its training"
        if not self.serving.exists():
            return None
        try:
            task = _task(ModelFile.read(self.serving))
            if others := [key for key, value in _task(new).items() if task[key] != value]:
                return f"it is for another task than the model in service, with other {others[0]}"
            if self.settings.final_fit:
                why = "it is the final fit of a model that is not in service"
                return None if record.twin else f"{why}, and no rows can score it"
            if (own := record.joined) is None:
                return "this site holds no row out on which to compare it with the model in service"
            classes, earlier = self.dataset.schema.classes, in_service(self.policy.state)
            good = good_mail(self.settings.data.features, classes, self.outcome.positive_in(own))
            old = (earlier and earlier.twin) or self.outcome.scores(self._tally_in_service)
            return objection(own, old, classes, good, is_update=bool(self.settings.start_from))
        except (InputError, RunError) as error:
            return f"it cannot be compared with the model in service ({error})"

    def _inherit_cuts(self, update: Path, counts: Tally, record: SiteRecord) -> None:
        """As at the server, from this site's counts for the filter that it has in service."""
        with suppress(InputError, RunError):  # there is none, or `_against_service` names the fault
            old, new = ModelFile.read(self.serving), ModelFile.read(update)
            alike = (_task(old), old.settings.model) == (_task(new), new.settings.model)
            if alike and (cuts := operating_points.exact_cuts(old.path, old.header)):
                before, validation = self._tally_in_service, self.settings.data.validation
                joined = operating_points.inherited(cuts, before, counts, validation=validation)
                if joined and not operating_points.replace_in(update, joined):
                    record.cuts = joined

    @cached_property
    def _tally_in_service(self) -> Tally:
        module = _module(ModelFile.read(self.serving).settings, self.policy)
        settings, model = self.settings, saved_model.load(self.serving, module)
        rows = held_out_as(
            model.encoder,
            settings.data,
            settings.seed,
            self.site,
            Path(str(self.policy.path)),
            self.reading,
            private=settings.privacy.record_level,
        )
        return self._tally(model.classifier, model.parameters, rows)

    def _tally(self, classifier: Classifier[ModelSettings], model: Arrays, rows: Rows) -> Tally:
        predictions = predicted(classifier, model, self.site, rows)
        return self.outcome.tally(predictions, rows.y, cut=cut_of(model))


def _task(file: ModelFile) -> dict[str, object]:
    """What a program that calls the model relies on."""
    header = file.header
    columns = [header_key(column["name"]) for column in header["encoder"].get("columns", [])]
    return {
        "labels": header_key(header.get("label") or ""),
        "outcomes": (header["schema"].get("outcome", "classes"), header.get("survival")),
        "classes": list(header["schema"]["classes"]),
        "columns": sorted(columns),
    }


def _module(settings: Settings, policy: Policy) -> str | None:
    """The site's own copy of the model's network, if it has one and the site lists it."""
    if settings.model.name != "torch":
        return None
    digest = named_code(settings)[0].digest
    return next((path for path, own in policy.code.items() if own.lower() == digest), None)

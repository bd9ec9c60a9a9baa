"""`personalise`: a site tunes the final model on its own rows, and keeps the result.

Without that key, this step only saves the model that a strategy gives each site for itself.
A tuned model has seen the rows with no noise, so no epsilon covers it or its scores.
"""

import logging
from dataclasses import replace
from typing import Any, cast

import numpy as np

from flclassificationdata.errors import RunError
from flclassificationdata.own.mends import Reading
from flclassificationdata.rows import Arrays
from flclassificationdata.seeds import stream
from flclassificationdata.storage.windows import file_stem
from flsuite.classifier import Classifier, SiteContext, State, family
from flsuite.learning.column_survey import filled
from flsuite.learning.gradient_settings import GradientSettings
from flsuite.learning.preliminaries import of_gaps
from flsuite.outcomes.tally import Tally
from flsuite.privacy.in_place import fit_in_place
from flsuite.privacy.plan import Planned
from flsuite.protocol.messages import Meters, Reply, Request, StepName
from flsuite.resolve.defaults import without_federated_keys
from flsuite.settings import PrivacySettings
from flsuite.site.answering.scoring import exact_tally
from flsuite.site.ledger.account import Account
from flsuite.store import saved_model
from flsuite.store.identity import run_name
from flsuite.store.records import TUNED, run_folder

_log = logging.getLogger("flwr")


class Tuner:
    def __init__(self, account: Account, reading: Reading | None) -> None:
        settings, dataset, policy = account.settings, account.dataset, account.policy
        self.settings, self.dataset, self.policy, self._reading = settings, dataset, policy, reading
        run = run_name(settings, dataset.digest, read_files=not policy.path)
        in_results = run_folder(account.results, run) / TUNED
        self.folder = policy.state / TUNED / run if policy.path else in_results
        alone = {
            "mode": "local",
            "strategy": "fedavg",
            "secagg": False,
            "privacy": PrivacySettings(),
            "rounds": cast(GradientSettings, settings.model).tuning_rounds,
        }
        own = without_federated_keys(settings).model_copy(update=alone)
        self.classifier: Classifier[Any] = family(own.model.name).build(own, dataset.schema)

    def serve(self, request: Request, bins: int) -> Reply:
        """A real site whose answers are protected lets nothing of the tuned model out."""
        protected = self.settings.privacy.mechanism or self.settings.secagg
        if not (protected and self.policy.path):
            return self._scored(request, bins)
        try:
            if tally := self._scored(request, bins).tally:
                _log.info("the tuned model %s held-out rows", self._said(tally))
        except Exception:
            _log.exception("the model could not be tuned")
        return Reply(None, None, Meters())

    def _said(self, tally: Tally) -> str:
        outcome = self.classifier.outcome
        right, rows = outcome.hits(tally)
        if self.dataset.schema.classes:
            return f"is right for {right} of {rows}"
        score = outcome.value(outcome.scores(tally), outcome.headline.key)
        return f"has {outcome.headline.amount(score or 0)} on {rows}"

    def _scored(self, request: Request, bins: int) -> Reply:
        site, meters = request.site, Meters()
        model = request.question.arrays
        if self.settings.personalise:
            model = self._tuned(model, site)
        # A rehearsal's sites lack the encoder, and cohorts have too many.
        if self.policy.path or not (self.settings.cohort or self.settings.deployed):
            self._save(model, site)
        if not (self.settings.personalise and len(rows := self.dataset.test(site))):
            return Reply(None, None, meters)
        return Reply(None, exact_tally(self.classifier, model, site, rows, bins, meters), meters)

    def _tuned(self, model: Arrays, site: str) -> Arrays:
        step, rows = self.classifier, self.dataset.train(site)
        rows = replace(rows, x=filled(step.schema, model, rows.x))
        numbers = range(1, step.rounds + 1) if len(rows) else ()
        state = fit_in_place(
            step,
            [Planned(StepName.TRAINING, number, step) for number in numbers],
            State(model),
            lambda n: [(rows, SiteContext(site, stream(self.settings.seed, "tuning", site, n)))],
        )
        if not all(np.isfinite(array).all() for array in state.model.values()):
            raise RunError("tuning gave a model that holds NaN or infinity")
        return state.model | of_gaps(model)

    def _save(self, model: Arrays, site: str) -> None:
        path = self.folder / f"{file_stem(site)}.npz"
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        settings = self.classifier.settings.model_copy(update={"site": site})
        saved_model.save(
            path, settings, self.dataset, model, settings.data.positive, reading=self._reading
        )
        if self.policy.path:
            _log.info("the tuned model is %s", path)

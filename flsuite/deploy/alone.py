"""A site trains alone, to learn what joining has gained it. This runs in no app and sends nothing.

As a program it takes the site's state folder, and its parent's process id.
"""

import logging
import os
import sys
from pathlib import Path

from filelock import FileLock
from threadpoolctl import threadpool_limits

from flclassificationdata.errors import InputError, RunError
from flclassificationdata.prepared.dataset import Dataset
from flclassificationdata.rows import Array, Arrays
from flclassificationdata.seeds import stream
from flsuite.classifier import Classifier, family
from flsuite.flower.config import study_keys, to_run_config
from flsuite.learning.threshold import cut_of
from flsuite.outcomes.kinds import outcome_of
from flsuite.outcomes.quality import too_few
from flsuite.privacy.in_place import fit_in_place
from flsuite.privacy.plan import Plan
from flsuite.resolve import flatten, parse, resolve, validated
from flsuite.settings import ModelSettings, Settings
from flsuite.site.answering.scoring import predicted
from flsuite.site.answering.training_rows import site_context
from flsuite.site.approval.listed_code import admit
from flsuite.site.approval.policy import Policy
from flsuite.site.own_data import own_rows
from flsuite.site.received import models
from flsuite.site.received.gain import gain_of
from flsuite.store.absent import stored_settings
from flsuite.store.records import Scores
from flsuite.store.saved_model import ModelFile
from flsuite.system.processes.children import end_with_parent

# The keys of a study that still count where one site trains, with no masks and no noise.
_KEPT = {"data", "model", "params", "seed", "strategy", "device", "engine", "superlink"}
_NICENESS = 10


def catch_up(state: Path) -> list[models.SiteRecord]:
    """Give each model that lacks one its verdict, the latest first."""
    done = []
    with FileLock(state / models.FOLDER / ".training"), threadpool_limits(1):
        while waiting := models.entries(state, ".job"):
            entry = waiting[-1]
            record = entry.read_record()
            try:
                _compare(entry, record)
            except (InputError, RunError) as error:
                record.failure = str(error)
            except Exception as error:  # the server chose the model, and later ones must not wait
                logging.getLogger("flwr").exception("this site could not train alone")
                record.failure = f"{type(error).__name__}: {error}"
            record.pending = False
            entry.publish(record)
            entry.job.unlink()
            done.append(record)
    return done


def _compare(entry: models.ReceivedModel, record: models.SiteRecord) -> None:
    job, site = entry.read_job(), record.site
    config = {
        key: job.policy[key] for key in job.policy.keys() & {"site", "path", "vectors", "code"}
    }
    policy: Policy = validated(Policy, config, f"{entry.job}: ")
    admit(keys := flatten(job.settings), policy.code)
    settings = stored_settings(keys)
    if settings.trains_on_all_rows:
        raise RunError("the model has trained on the held-out rows too")
    if not settings.data.hashed:
        raise RunError("the run held rows out by the stratified split, which sites no longer make")
    dataset, _ = own_rows(settings, policy, job.reading)
    if dataset.digest != job.digest:
        raise RunError("the site's data has changed since the run, so other rows are held out")
    if not len(rows := dataset.test(site)):
        raise RunError(models.too_few_for_a_verdict(None))

    def scored(classifier: Classifier[ModelSettings], model: Arrays) -> tuple[Array, Scores]:
        predictions = predicted(classifier, model, site, rows)
        return predictions, outcome.scores(outcome.tally(predictions, rows.y, cut=cut_of(model)))

    kind = family(settings.model.name)
    outcome = outcome_of(dataset.schema.outcome, dataset.schema.classes)
    joint = ModelFile.read(entry.model).section("model/")
    joined, record.joined = scored(kind.build(settings, dataset.schema, dataset.trainers), joint)
    record.warnings = list(map(str, outcome.faults(record.joined)))
    metric = settings.metric or outcome.headline.key
    if too_few([record.joined], metric):
        raise RunError(models.too_few_for_a_verdict(record.joined))
    own = kind.build(_without_others(settings, site), dataset.schema, dataset.trainers)
    alone, record.alone = scored(own, model := _trained(own, dataset, site))
    cuts = cut_of(joint), cut_of(model)
    record.comparison = gain_of(
        outcome, joined, alone, rows.y, dataset.test_persons(site), metric, cuts
    )


def _without_others(settings: Settings, site: str) -> Settings:
    """A site alone needs no noise, and has no reason to stop before the classifier would."""
    keys = study_keys(to_run_config(settings, Path()))
    keys = {key: value for key, value in keys.items() if key.partition(".")[0] in _KEPT}
    local = resolve(parse(keys | {"mode": "local", "site": site}))
    if settings.privacy.mechanism:
        return local
    return local.model_copy(update={"rounds": max(local.rounds or 1, settings.rounds or 1)})


def _trained(classifier: Classifier[ModelSettings], dataset: Dataset, site: str) -> Arrays:
    if not len(rows := dataset.train(site)):
        raise RunError("this site has no row to train on")
    settings, memory = classifier.settings, Arrays()
    return fit_in_place(
        classifier,
        Plan(classifier).fitting,
        classifier.start(stream(settings.seed, "start")),
        lambda number: [(rows, site_context(settings, site, number, memory))],
    ).model


if __name__ == "__main__":
    end_with_parent(int(sys.argv[2]))
    if os.name == "posix":
        os.nice(_NICENESS)
    for each in catch_up(Path(sys.argv[1])):
        print(each.text(), file=sys.stderr)

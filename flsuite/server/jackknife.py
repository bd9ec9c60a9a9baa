"""The final scores again, without one block of the held-out rows at a time.

Where every seed holds out the same rows, their spread says nothing of the luck of those rows, and
this does. It needs each row's prediction, so it runs on the experiment's copy of the rows.
"""

from collections.abc import Mapping

import numpy as np

from flclassificationdata.prepared.dataset import Dataset
from flclassificationdata.rows import Array, Arrays
from flclassificationdata.seeds import stream
from flsuite.classifier import Classifier
from flsuite.learning.threshold import cut_of
from flsuite.outcomes.metrics import HEADLINES
from flsuite.outcomes.outcome import Outcome
from flsuite.outcomes.tally import CURVE_BINS, added
from flsuite.settings import POOLED, ModelSettings, Settings
from flsuite.site.answering.scoring import predicted
from flsuite.store.records import Jackknife

BLOCKS = 30


def is_due(settings: Settings) -> bool:
    """On a user's own data, which no seed splits anew. The built-in sets follow their studies."""
    data = settings.data
    is_fixed = not data.validation and (data.test_since or not data.test_fraction)
    is_exact = not (settings.privacy.noisy_scores or settings.final_fit)
    return bool(data.path and is_exact and (is_fixed or settings.unseen_site))


def of_run(
    classifier: Classifier[ModelSettings], model: Arrays, dataset: Dataset, scored: list[str]
) -> Jackknife:
    """On the held-out rows of the sites that have `scored` the model."""
    if classifier.is_personal:  # the server does not have the models that they scored
        return {}
    sites = [site for site in dataset.sites if site in scored]  # in an order that no run changes
    predictions, ys = {}, []
    for site in sites:
        rows = dataset.test(site)
        predictions[site] = predicted(classifier, model, site, rows)
        ys.append(rows.y)
    y, persons = np.concatenate(ys), [dataset.test_persons(site) for site in sites]
    known = [own for own in persons if own is not None]
    units = np.concatenate(known) if known else np.arange(len(y))
    return of_rows(classifier.outcome, predictions, y, units, cut_of(model))


def of_rows(
    outcome: Outcome, by_site: Mapping[str, Array], y: Array, units: Array, cut: float = 0
) -> Jackknife:
    """From each site's predictions. Rows with one number in `units` are in one block.

    No seed has a say in the blocks, so any two runs on these rows can be paired.
    """
    distinct, places = np.unique(units, return_inverse=True)
    blocks = stream(0, "jackknife").permutation(len(distinct))[places] % BLOCKS
    sites, predictions = list(by_site), np.concatenate([*by_site.values()])
    homes = np.repeat(np.arange(len(sites)), list(map(len, by_site.values())))
    keys = [metric.key for metric in HEADLINES if metric.key in outcome.metrics]
    found: Jackknife = {site: {key: [None] * BLOCKS for key in keys} for site in (*sites, POOLED)}
    for block in np.unique(blocks) if len(distinct) > 1 else ():
        kept = blocks != block
        sizes = np.bincount(homes[kept], minlength=len(sites))
        rest = predictions[kept], y[kept], sizes[sizes > 0].tolist()
        tallies = outcome.tallies(*rest, CURVE_BINS, cut)
        left = dict(zip(np.flatnonzero(sizes).tolist(), tallies, strict=True))
        changed = {sites[k]: left[k] for k in np.unique(homes[~kept]) if k in left}
        changed[POOLED] = added(tallies)
        for site, scores in zip(changed, outcome.scores_of_each([*changed.values()]), strict=True):
            for key in keys:
                found[site][key][block] = outcome.value(scores, key)
    return found

"""The final scores again, without one block of the held-out rows at a time.

Where every seed holds out the same rows, their spread says nothing of the luck of those rows, and
this does. It needs each row's prediction, so it runs on the experiment's copy of the rows.
"""

import numpy as np

from flclassificationdata.prepared.dataset import Dataset
from flclassificationdata.rows import Array, Arrays
from flclassificationdata.seeds import stream
from flsuite.classifier import Classifier
from flsuite.learning.threshold import cut_of
from flsuite.outcomes.metrics import HEADLINES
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
    sites = [site for site in dataset.sites if site in scored]  # in an order that no run changes
    predictions, ys, persons = [], [], []
    for site in sites:
        rows = dataset.test(site)
        predictions.append(predicted(classifier, model, site, rows))
        ys.append(rows.y)
        persons.append(dataset.test_persons(site))
    homes = np.repeat(np.arange(len(sites)), list(map(len, ys)))
    known = [own for own in persons if own is not None]
    blocks = blocks_of(np.concatenate(known) if known else np.arange(len(homes)))
    everything, y, outcome = np.concatenate(predictions), np.concatenate(ys), classifier.outcome

    keys = [metric.key for metric in HEADLINES if metric.key in outcome.metrics]
    found: Jackknife = {site: {key: [None] * BLOCKS for key in keys} for site in (*sites, POOLED)}
    for block in np.unique(blocks) if np.ptp(blocks) else ():
        kept = blocks != block
        sizes = np.bincount(homes[kept], minlength=len(sites))
        rest = everything[kept], y[kept], sizes[sizes > 0].tolist()
        tallies = outcome.tallies(*rest, CURVE_BINS, cut_of(model))
        by_site = dict(zip(np.flatnonzero(sizes).tolist(), tallies, strict=True))
        changed = {sites[k]: by_site[k] for k in np.unique(homes[~kept]) if k in by_site}
        changed[POOLED] = added(tallies)
        for site, scores in zip(changed, outcome.scores_of_each([*changed.values()]), strict=True):
            for key in keys:
                found[site][key][block] = outcome.value(scores, key)
    return found


def blocks_of(units: Array) -> Array:
    """For each row, that of its person. No seed has a say, so any two runs can be paired."""
    distinct, places = np.unique(units, return_inverse=True)
    return np.asarray(stream(0, "jackknife").permutation(len(distinct))[places] % BLOCKS)

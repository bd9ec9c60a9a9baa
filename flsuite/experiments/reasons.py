"""Store what weighed most in the one model of each data set that the report is about.

A report is handed around. So nothing is worked out for real sites or under privacy, and a word is
stored only if many held-out mails from several sources hold it.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from types import ModuleType

import numpy as np
from scipy import sparse

from flclassificationdata.features.encoders import HashedWords
from flclassificationdata.features.tokens import Texts, is_plain_word, split_words
from flclassificationdata.prepared.mail_texts import mail_texts
from flclassificationdata.rows import Array, Features
from flclassificationdata.seeds import stream
from flsuite.classifier import module_of
from flsuite.data.loading import load_dataset
from flsuite.experiments.study import StudyRun
from flsuite.prediction.contributions import (
    Columns,
    Contrast,
    blocks,
    by_vector_word,
    exact_form,
    word_counts,
)
from flsuite.prediction.rule import spam_class
from flsuite.report.outputs.reasons import explained
from flsuite.report.statistics.arms import arms_of, by_data_set
from flsuite.settings import Settings
from flsuite.store import reasons, saved_model
from flsuite.store.reasons import Reasons
from flsuite.store.records import run_folder
from flsuite.store.results import Results
from flsuite.store.saved_model import Model

_MOST_ROWS = 2000
_MOST_WORDS = 10  # for each class
_LEAST_MAILS = 10  # that hold a word
_LEAST_SOURCES, _LEAST_AT_EACH = 3, 2  # that hold it, and their mails that do
_LEAST_RATIO = 0.1  # of a source's rate to the highest


def store_reasons(results: Results, runs: Mapping[Path, StudyRun]) -> None:
    """Only of a model with an exact form: a network would have to be loaded and asked again."""
    if any(run.app for run in runs.values()):
        return
    for arm in filter(None, map(explained, by_data_set(arms_of(results)).values())):
        folder = run_folder(results.folder, arm.runs[0].run)
        settings = runs[folder].settings
        if settings.data.remote or arm.privacy or (folder / reasons.FILE_NAME).exists():
            continue
        if module_of(settings.model.name, "reasons") and (found := of_run(settings, folder)):
            found.save(folder)


def of_run(settings: Settings, folder: Path) -> Reasons | None:
    model = saved_model.load(folder)
    is_mail, form = model.encoder.reads == "mail", exact_form(model)
    if not form or (is_mail and settings.start_from):  # an update reads mail by an earlier encoder
        return None
    data = load_dataset(settings)
    rows = np.setdiff1d(data.row_numbers(), data.row_numbers(data.sites))
    if not len(rows):
        return None
    rows = np.sort(stream(0, "reasons").permutation(rows)[:_MOST_ROWS])
    x, classes = data.every_row()[rows], data.schema.classes
    towards = model.classifier.predict(model.parameters, x).argmax(axis=1) if classes else None
    contrast = Contrast.of(model, x, towards)
    found = Reasons(rows=len(rows), of_probability=getattr(form, "OF_PROBABILITY", False))
    if not is_mail:
        found.columns = _columns(model, form, x, contrast)
        return found
    texts, labels, sites = mail_texts(settings.data, rows)
    parts = _by_word(model, form, texts, x, contrast)
    may_show = shared_words(texts, labels, sites, spam_class(classes))
    for k in np.unique(contrast.towards):
        means = parts[np.flatnonzero(contrast.towards == k)].mean(axis=0) * may_show
        found.words[classes[k]] = _ranked(texts.words, means)[:_MOST_WORDS]
    return found


def shared_words(texts: Texts, labels: Array, sites: Array, spam: int | None) -> Array:
    """(words,) bool: the plain words that many mails hold, and several sources at a like rate.

    The sources are the sites. A corpus keeps no sender, so at a single site they are the classes,
    and a word that is commonest in the spam, which strangers send, needs no second one. Copies of a
    mail count once.
    """
    holds, is_one_site = word_counts(texts).sign(), len(np.unique(sites)) == 1
    distinct = {holds.indices[a:b].tobytes(): k for k, (a, b) in enumerate(pairwise(holds.indptr))}
    holds, labels, sites = (own[[*distinct.values()]] for own in (holds, labels, sites))
    sources, source_of, sizes = np.unique(
        labels if is_one_site else sites, return_inverse=True, return_counts=True
    )
    is_shared = holds.sum(axis=0) >= _LEAST_MAILS
    members = sparse.csr_array((np.ones(len(sites)), (source_of, np.arange(len(sites)))))
    counts = (members @ holds[:, np.flatnonzero(is_shared)]).toarray()
    rates = counts * (counts >= _LEAST_AT_EACH) / sizes[:, None]
    alike = (rates > _LEAST_RATIO * rates.max(axis=0)).sum(axis=0)
    is_spam = is_one_site & (sources[rates.argmax(axis=0)] == spam)
    is_shared[is_shared] = is_spam | (alike >= np.clip(len(sources), 2, _LEAST_SOURCES))
    for place in np.flatnonzero(is_shared).tolist():
        word = texts.words[place]
        is_shared[place] = is_plain_word(word) and split_words(word) == [word]
    return np.asarray(is_shared)


def _columns(
    model: Model, form: ModuleType, x: Array, contrast: Contrast
) -> list[tuple[str, float]]:
    columns = Columns.of(model)
    sizes = np.zeros(len(columns.names))
    for own in blocks(*x.shape):
        parts = form.contributions(model, x[own], contrast.rows(own)).parts
        sizes += np.abs(columns.summed(parts)).sum(axis=0)
    return _ranked(columns.names, sizes / len(x))


def _by_word(
    model: Model, form: ModuleType, texts: Texts, x: Features, contrast: Contrast
) -> Features:
    """Sparse (mails, words). A hashed word has all that its bucket adds."""
    if not isinstance(model.encoder, HashedWords):
        return by_vector_word(model, form, texts, x, contrast).parts
    buckets = np.array([model.encoder.bucket(word) for word in texts.words], np.intp)
    return word_counts(texts).sign() * form.contributions(model, x, contrast).parts[:, buckets]


def _ranked(names: Sequence[str], values: Array) -> list[tuple[str, float]]:
    """Those above 0."""
    order = np.argsort(-values, kind="stable")[: np.sum(values > 0)]
    return [(names[k], float(values[k])) for k in order]

"""The words of an experiment's mail, which its `Dataset` holds only as features."""

from pathlib import Path

from flclassificationdata import own
from flclassificationdata.features.corpus import corpus_texts, marks_and_tokens
from flclassificationdata.features.tokens import Texts
from flclassificationdata.origins import source_of
from flclassificationdata.prepared.simulated import built_in
from flclassificationdata.resolve import data_digest
from flclassificationdata.rows import Array
from flclassificationdata.settings import DataSettings


def mail_texts(settings: DataSettings, rows: Array) -> tuple[Texts, Array, Array]:
    """Of these among `Dataset.every_row`: tokens, labels, and the sites as the files have them."""
    if settings.path:
        corpus = own.read(Path(settings.path), settings).arrays
    else:
        corpus = built_in(
            source_of(settings), settings, data_digest(settings), lambda _: None
        ).arrays
    if settings.features == "subwords":
        texts = marks_and_tokens(corpus)
    else:
        texts = corpus_texts(corpus, verbatim=settings.features == "tfidf")
    some = Texts.of(texts[row] for row in rows.tolist())
    return some, corpus["labels"][rows], corpus["sites"][rows]

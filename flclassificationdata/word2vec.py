"""Word vectors trained on mail."""

from typing import Any

import numpy as np
from gensim.models import Word2Vec
from gensim.models.word2vec import MAX_WORDS_IN_BATCH

from flclassificationdata.errors import InputError
from flclassificationdata.rows import Array
from flclassificationdata.seeds import stream
from flclassificationdata.text import Texts

# Ours: the mail study gives only the width.
WORD2VEC: dict[str, Any] = {"sg": 0, "window": 5, "negative": 5, "min_count": 5, "epochs": 5}


def _scaled(vectors: Array) -> Array:
    """Trained vectors as the models get them."""
    return vectors


def train_vectors(texts: Texts, rows: Array, dimensions: int, seed: int) -> tuple[list[str], Array]:
    """Word2Vec on the given rows alone: the words, and their (words, dimensions) float32 table."""
    random = stream(seed, "word2vec")
    # Shuffled, because the corpus is sorted by site and class. In pieces, because gensim ignores
    # the end of a longer text.
    pieces = [
        tokens[start : start + MAX_WORDS_IN_BATCH]
        for tokens in (texts[row] for row in random.permutation(rows))
        for start in range(0, len(tokens), MAX_WORDS_IN_BATCH)
    ]
    # One worker: several would race for the table, and no two runs would agree.
    model = Word2Vec(
        vector_size=dimensions, workers=1, seed=int(random.integers(2**31)), **WORD2VEC
    )
    model.build_vocab(pieces)
    if not len(model.wv):
        raise InputError(
            f"No word occurs {WORD2VEC['min_count']} times in the {len(rows)} training mails, so "
            'there are no word vectors. Raise data.fraction, or set data.features = "hashed".'
        )
    model.train(pieces, total_examples=len(pieces), epochs=model.epochs)
    return list(model.wv.index_to_key), _scaled(model.wv.vectors).astype(np.float32)

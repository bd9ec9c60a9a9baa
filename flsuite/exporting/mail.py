"""Mail as an exported model takes it. ONNX cannot parse a message or cut it into words."""

import sys
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.features.mail import MailEncoder
from flclassificationdata.readers.by_path import read_inputs
from flclassificationdata.rows import Array, Sequences
from flsuite.classifier import family
from flsuite.store.saved_model import ModelFile
from flsuite.system.files.npz import reading


def mail_input(model: str | PathLike[str], path: str | PathLike[str]) -> Array:
    """A row for each mail in a file or folder: its features, or for the LSTM its words' places.

    Those are among the model's vectors, and -1 follows the last.
    """
    file = ModelFile.read(model)
    with reading(file.path):
        load = family(file.settings.model.name).load_encoder
        encoder = None if file.vertical else load(file.header["encoder"], file.section("encoder/"))
    if not isinstance(encoder, MailEncoder):
        raise InputError(f"{file.path} is not a model of mail")
    blocks = read_inputs(Path(path), "mail", partial(print, file=sys.stderr))
    mails = [mail for block in blocks for mail in encoder.mails(block)]
    for mail in mails:
        if mail.fault:
            raise InputError(f"{mail.source} cannot be read: it has {mail.fault}")
    x = encoder.encode(mails)
    if not isinstance(x, Sequences):
        return np.asarray(x if isinstance(x, np.ndarray) else x.toarray(), np.float32)
    steps = np.arange(min(x.lengths.max(initial=1), file.header["model"]["tokens"]))
    words, present = np.full((len(mails), len(steps)), -1, np.int64), steps < x.lengths[:, None]
    words[present] = x.tokens[(x.offsets[:-1, None] + steps)[present]]
    return words

"""The LSTM as ONNX, with its word vectors inside, or as a state dict."""

from typing import cast

import numpy as np

from fl_lstm.model import Lstm
from flclassificationdata.features.encoders import VectorEncoder
from flclassificationdata.rows import Array, Arrays
from flsuite.exporting.graph import Value
from flsuite.exporting.networks import Weights
from flsuite.store.saved_model import Model


def graph(model: Model, words: Value) -> Value:
    """`words` is (mails, steps) places among the vectors, and -1 after a mail's end."""
    lstm = cast(Lstm, model.classifier)
    tensors = lstm.load(model.parameters).state_dict()
    arrays: Arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
    words = words.op("Slice", *np.array([[0], [lstm.options.tokens], [1]], np.int64))
    vectors = words.graph.constant(cast(VectorEncoder, model.encoder).vectors, np.float32)
    x = vectors[words.op("Transpose")]
    for layer in range(lstm.options.layers):
        names = (f"lstm.{n}_l{layer}" for n in ("weight_ih", "weight_hh", "bias_ih", "bias_hh"))
        inputs, recurrent, *biases = (_reordered(arrays[name]) for name in names)
        x = x.op("LSTM", inputs, recurrent, np.hstack(biases), hidden_size=lstm.options.hidden)
        x = x.op("Squeeze", np.array([1], np.int64))
    present = (words >= 0).astype(np.float32)
    shares = (present / present.sum().at_least(1)).reshape(-1, 1)
    mean = (x.op("Transpose", perm=[1, 0, 2]) * shares).sum(keepdims=False)
    return mean @ arrays["head.weight"].T + arrays["head.bias"]


def state(model: Model) -> Weights:
    lstm = cast(Lstm, model.classifier)
    options, schema = lstm.options, lstm.schema
    takes = (
        "`words`, the (steps, mails, width) vectors of each mail's words, and `shares`, (steps, "
        "mails), which is 1 / length within a mail and 0 after its end. The vectors are the array "
        "encoder/vectors of the model's file, at the places that `mail_input` of "
        "`flsuite.exporting.mail` gives"
    )
    sizes = schema.width, options.hidden, options.layers, len(schema.classes)
    return Weights(lstm.load(model.parameters), f"fl_lstm.model.Network{sizes}", takes, {})


def _reordered(gates: Array) -> Array:
    """ONNX puts the output gate second, and has an axis for the direction."""
    enter, forget, cell, output = np.split(gates, 4)
    return np.concatenate([enter, output, forget, cell])[None]

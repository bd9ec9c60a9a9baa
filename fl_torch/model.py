"""What the user's network is given, and how it is trained."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from functools import cached_property
from typing import cast

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from fl_torch import TorchSettings, row_gradients
from fl_torch.loss import check_loss
from fl_torch.module import Own, RowByRow, check, type_of_ids
from fl_torch.seeding import seeded
from flclassificationdata.errors import InputError
from flclassificationdata.features.images import black_and_white
from flclassificationdata.rows import Array, Arrays, Features, Rows, Schema
from flsuite.classifier import Question, SiteContext, Step
from flsuite.learning.networks import NetworkClassifier, flatten
from flsuite.learning.outcome_scale import outputs_of
from flsuite.learning.outcome_surveys import outcome_surveys
from flsuite.learning.private_steps import Adam
from flsuite.learning.standardise import scaling_surveys, standardised
from flsuite.learning.strategies.fedavg import Correction
from flsuite.learning.tfidf import WordFrequencies, weighted
from flsuite.resolve.code import code_in
from flsuite.settings import Settings
from flsuite.system.user_code import Code

_GRADIENT_VALUES = 2_000_000  # of single rows, held at once


class OwnNetwork(NetworkClassifier[TorchSettings]):
    _apart = False  # on a copy: whether it predicts each row by itself
    _last: tuple[list[bytes], Own] | None = None  # the model that was scored last
    _seeded: Own | None = None  # on a site's copy: the network that it trains

    def __init__(self, settings: Settings, schema: Schema) -> None:
        super().__init__(settings, schema)
        self.code = cast(Code, code_in(settings, "model.module"))
        self.own_loss = code_in(settings, "model.loss") if settings.rounds else None
        self.span = black_and_white(schema)
        self.shape = schema.shape or (schema.width,)
        self.outputs = outputs_of(schema)
        private = bool(settings.privacy.mechanism)
        check(self.code, self.shape, self.outputs, private)
        if self.own_loss:
            check_loss(self.own_loss, self.outputs, private)
        self.ids = type_of_ids(self.code, self.shape, self.outputs)
        is_numbers = schema.form == "dense" and set(schema.roles) <= {"number"}
        if self.ids and settings.rounds and not is_numbers:  # a saved model has no rounds
            raise InputError(
                f"{self.code.title} reads whole numbers, such as token ids, and these data become "
                "other features: give the ids as x in an .npz file, with the shape (rows, length)"
            )

    @property
    def surveys(self) -> Sequence[Step]:
        if self.settings.data.features == "tfidf":
            return [WordFrequencies(self.schema)]
        as_they_are = self.schema.shape or self.ids
        features = [] if as_they_are else scaling_surveys(self.settings, self.schema)
        return [*features, *outcome_surveys(self.settings, self.schema)]

    def network(self) -> Own:
        """Always from one seed, so that all that does not travel is the same everywhere."""
        network = Own(self.code, self.shape, self.outputs, 0, self.ids)
        network.own_loss = self.own_loss
        return network

    def layers(self, network: nn.Module) -> nn.Module:
        return cast(nn.Module, network.module)

    def initial_weights(self, rng: np.random.Generator) -> Array:
        seed = int(rng.integers(2**32))
        return flatten(Own(self.code, self.shape, self.outputs, seed, self.ids))

    def prepared(self, model: Arrays, rows: Rows) -> Rows:
        return Rows(self._scaled(model, rows.x), self.labels(model, rows.y))

    def predict(self, model: Arrays, x: Features) -> Array:
        return super().predict(model, self._scaled(model, x))

    def predict_apart(self, model: Arrays, x: Features) -> Array:
        own = copy(self)
        own._apart = True
        return own.predict(model, x)

    def restore(self, weights: Array) -> Own:
        """Dropout follows from the weights as they were given, since a layer may change its own."""
        network = cast(Own, super().restore(weights))
        network.rows_seed = zlib.crc32(flatten(network).data)
        return network

    def predictor(self, model: Arrays) -> nn.Module:
        """The noise on scores covers one row's count, and a user's layer may mix a batch's rows."""
        if self._apart:
            return row_gradients.apart(self._loaded(model), self.shape, self.device)
        if self.settings.privacy.noisy_scores:
            return RowByRow(self._loaded(model))
        # Sites in one process score the same model, and building it costs more than a small pass.
        key = [model[name].tobytes() for name in ("weights", "buffers") if name in model]
        if not (last := self._last) or last[0] != key:
            self._last = last = key, self._loaded(model)
        network = copy(last[1])
        network.rng = np.random.default_rng(0)
        return network

    def _loaded(self, model: Arrays) -> Own:
        return cast(Own, self.load(model).eval())

    def _scaled(self, model: Arrays, x: Features) -> Features:
        if sparse.issparse(x):
            return weighted(model, x)
        as_they_are = self.schema.shape or (self.ids and "centre" not in model)
        return x if as_they_are else standardised(model, x)

    def inputs(self, x: Features, index: Array) -> list[Array]:
        batch = np.asarray(x[index].toarray() if sparse.issparse(x) else x[index], np.float32)
        if self.span:
            batch = (batch - self.span[0]) / (self.span[1] - self.span[0])
        return [batch.reshape(len(index), *self.shape)]

    def optimiser(self, network: nn.Module, rate: float) -> torch.optim.Optimizer:
        options, weights = self.options, network.parameters()
        decay = options.weight_decay
        if options.optimiser == "sgd":
            return torch.optim.SGD(weights, rate, options.local_momentum, weight_decay=decay)
        kind = torch.optim.AdamW if options.optimiser == "adamw" else torch.optim.Adam
        return kind(weights, rate, weight_decay=decay, fused=True)

    def seed(self, network: nn.Module, rng: np.random.Generator) -> None:
        self._seeded = cast(Own, network)
        self._seeded.rng = rng

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return (self._seeded or self.network()).loss(outputs, labels)

    def loss_left_out(self, rows: Rows) -> float:
        return 0.0 if self.own_loss else super().loss_left_out(rows)

    @contextmanager
    def around_own_step(self, rng: np.random.Generator) -> Iterator[None]:
        with super().around_own_step(rng), seeded(int(rng.spawn(1)[0].integers(2**32))):
            yield

    def correction_at(self, question: Question, site: SiteContext) -> Correction | None:
        """DP-SGD has no optimiser to apply the weight decay."""
        other, decay = super().correction_at(question, site), self.options.weight_decay
        if decay and self.settings.privacy.record_level:
            return lambda weights: decay * weights + (other(weights) if other else 0)
        return other

    def private_rule(self) -> Adam:
        """A clip that every row reaches fits the median, which for many a count is 0."""
        return Adam(
            clip=5.0 if self.schema.outcome == "count" else 1.0, sampling_rate=0.1, rate=0.01
        )

    def rows_at_once(self, weights: int) -> int:
        return min(max(_GRADIENT_VALUES // weights, 1), 256)

    def row_gradients(self, network: nn.Module, inputs: list[Tensor], labels: Tensor) -> Tensor:
        own = cast(Own, network)
        method = row_gradients.at_once if self._goes_at_once else row_gradients.one_by_one
        return method(own, inputs[0], labels, own.rows_seed)

    @cached_property
    def _goes_at_once(self) -> bool:
        return row_gradients.goes_at_once(self.network(), self.shape, self.device)

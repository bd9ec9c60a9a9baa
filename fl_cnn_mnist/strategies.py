"""Which classifier the settings ask for. Only the whole network needs PyTorch."""

from typing import cast

from fl_cnn_mnist.exact import ExactHead, predict_exact
from fl_cnn_mnist.settings import CnnSettings
from flclassificationdata.rows import Array, Arrays, Features, Schema
from flsuite.classifier import Classifier
from flsuite.learning.linear import LinearClassifier
from flsuite.settings import Settings


class LinearHead(LinearClassifier[CnnSettings]):
    def predict(self, model: Arrays, x: Features) -> Array:
        """A saved model does not know its strategy, so its arrays tell which head it is."""
        return predict_exact(model, x) if "slopes" in model else super().predict(model, x)


def build(settings: Settings, schema: Schema) -> Classifier[CnnSettings]:
    if cast(CnnSettings, settings.model).frozen:
        return (LinearHead if settings.model.takes_gradient_steps(settings) else ExactHead)(
            settings, schema
        )
    from fl_cnn_mnist.whole import WholeNetwork

    return WholeNetwork(settings, schema)

"""ResNet-18 and MobileNetV3-Small for images: a head on a frozen backbone, or the whole network."""

from pathlib import Path
from typing import cast

from fl_cnn_mnist.encoder import load_encoder, refine
from fl_cnn_mnist.settings import DP_SGD, CnnSettings, MobileNetSettings, adjust, weights_file
from flsuite.classifier import Family
from flsuite.learning.gradient_settings import STRATEGIES
from flsuite.settings import Settings


def _files(settings: Settings) -> list[Path]:
    file = weights_file(cast(CnnSettings, settings.model))
    return [] if file is None else [file]


def _family(options: type[CnnSettings]) -> Family:
    return Family(
        options=options,
        classifier="fl_cnn_mnist.strategies:build",
        strategies=(*STRATEGIES, "exact"),
        rounds=50,
        reads=("image",),
        features=("pixels",),
        pytorch=True,
        mechanisms={
            "record": DP_SGD,
            "update": {"clip": 4.0, "sensitivity": 0.005},
        },
        adjust=adjust,
        refine=refine,
        load_encoder=load_encoder,
        files=_files,
    )


RESNET18 = _family(CnnSettings)
MOBILENET_V3_SMALL = _family(MobileNetSettings)

"""Which forest the settings ask for."""

from typing import cast

from fl_forest import ForestSettings
from fl_forest.histogram import HistogramForest
from fl_forest.private import PrivateForest
from fl_forest.shrinkage import ShrunkForest
from fl_forest.trees import Forest
from flclassificationdata.rows import Schema
from flsuite.settings import Settings


def build(settings: Settings, schema: Schema) -> Forest:
    if settings.privacy.record_level:
        return PrivateForest(settings, schema)
    if settings.strategy == "merge":
        from fl_forest.merge import MergedForest  # only it needs scikit-learn, slow to import

        return MergedForest(settings, schema)
    options = cast(ForestSettings, settings.model)
    if options.shrinkage or (options.shrinkage is None and options.bootstrap):
        return ShrunkForest(settings, schema)
    return HistogramForest(settings, schema)

"""Which forest the settings ask for."""

from fl_forest.histogram import HistogramForest
from fl_forest.private import PrivateForest
from fl_forest.trees import Forest
from flclassificationdata.rows import Schema
from flsuite.settings import Settings


def build(settings: Settings, schema: Schema) -> Forest:
    if settings.privacy.mechanism == "record":
        return PrivateForest(settings, schema)
    if settings.strategy == "merge":
        from fl_forest.merge import MergedForest  # only it needs scikit-learn, slow to import

        return MergedForest(settings, schema)
    return HistogramForest(settings, schema)

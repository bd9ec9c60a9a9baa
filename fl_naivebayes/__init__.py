"""Naive Bayes: Gaussian on tables and mean word vectors, multinomial on hashed words."""

from pydantic import Field

from flclassificationdata import catalog
from flclassificationdata.errors import InputError
from flsuite.classifier import Family
from flsuite.settings import ModelSettings, Settings


class BayesSettings(ModelSettings):
    alpha: float = Field(1.0, gt=0)  # multinomial: added to each word's total
    var_smoothing: float = Field(1e-9, gt=0)  # Gaussian: this share of the largest variance


def _adjust(settings: Settings) -> Settings:
    mechanism, data = settings.privacy.mechanism, settings.data
    if mechanism == "record" and settings.strategy == "fedbayes-average":
        raise InputError("mechanism 'record' needs strategy 'fedbayes': it adds noise to sums")
    if mechanism != "diffprivlib":
        return settings
    if settings.strategy == "fedbayes":
        raise InputError("mechanism 'diffprivlib' fits whole models: use 'fedbayes-average'")
    if data.features == "hashed":
        raise InputError("mechanism 'diffprivlib' is Gaussian: use data.features = 'word2vec'")
    if catalog.kind(data) == "mail":
        data = data.model_copy(update={"features": "word2vec"})
    strategy = settings.strategy or "fedbayes-average"
    return settings.model_copy(update={"strategy": strategy, "data": data})


FAMILY = Family(
    options=BayesSettings,
    classifier="fl_naivebayes.strategies:build",
    strategies=("fedbayes", "fedbayes-average"),
    rounds=1,
    reads=("mail", "table", "image"),
    features=("hashed", "word2vec"),
    mechanisms={"record": {}, "diffprivlib": {}},
    adjust=_adjust,
)

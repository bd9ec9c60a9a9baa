"""Naive Bayes: Gaussian on tables and mean word vectors, multinomial on hashed words."""

from pydantic import Field

from flsuite.classifier import Family
from flsuite.settings import ModelSettings


class BayesSettings(ModelSettings):
    alpha: float = Field(1.0, gt=0)  # multinomial: added to each word's total
    var_smoothing: float = Field(1e-9, gt=0)  # Gaussian: this share of the largest variance


FAMILY = Family(
    options=BayesSettings,
    classifier="fl_naivebayes.strategies:build",
    strategies=("fedbayes", "fedbayes-average"),
    rounds=1,
    reads=("mail", "table"),
    features=("hashed", "word2vec"),
)

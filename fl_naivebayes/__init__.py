"""Naive Bayes: Gaussian on tables and mean word vectors, multinomial on hashed words."""

from pydantic import Field

from flclassificationdata.resolve import data_kind
from flsuite.classifier import Family, reads_hashed_words
from flsuite.resolve.traits import mechanism, strategy
from flsuite.settings import CPU_ONLY, ModelSettings, Settings, Trait

_OWN_MAIL = {"alpha": 0.02, "fit_prior": False}


class BayesSettings(ModelSettings):
    rules = (
        mechanism("record").needs(strategy("fedbayes"), "it adds noise to sums"),
        mechanism("diffprivlib").needs(strategy("fedbayes-average"), "it fits whole models"),
        mechanism("diffprivlib").excludes(
            Trait("hashed words", lambda s: s.data.hashes_words),
            "its model is Gaussian",
            "Use data.features = 'word2vec'",
        ),
    )

    alpha: float = Field(1.0, gt=0)
    """What is added to each word's total. Default: 1; own mail 0.02."""
    fit_prior: bool = True
    """Whether the prior follows the classes' shares. Default: `true`; own mail `false`."""
    var_smoothing: float = Field(1e-9, gt=0)
    """The share of the largest variance that is added to all."""

    def cannot_go_on(self, settings: Settings) -> str | None:
        if settings.strategy != "fedbayes-average":
            return None
        return "strategy 'fedbayes-average' keeps no counts to add to"

    def adds_up(self, settings: Settings) -> bool:
        return True

    def unused_keys(self, settings: Settings) -> dict[str, str]:
        unused = CPU_ONLY | (
            {"model.var_smoothing": "Naive Bayes on hashed words is multinomial"}
            if settings.data.features == "hashed"
            else {"model.alpha": "Naive Bayes on these features is Gaussian"}
        )
        if settings.privacy.mechanism != "diffprivlib":
            unused["rounds"] = "Naive Bayes is fitted in one round"
        return unused


def _for_own_mail(settings: Settings) -> Settings:
    """A mail's hashed words have an L2 norm of 1, so all of them weigh as much as a few words do.

    An `alpha` of 1 then outweighs all that the rarer class has, and so does the prior.
    """
    if not (settings.tuned_for_own_data and reads_hashed_words(settings)):
        return settings
    return settings.changed(model=settings.model.with_defaults(**_OWN_MAIL))


def _adjust(settings: Settings) -> Settings:
    if settings.privacy.mechanism != "diffprivlib":
        return _for_own_mail(settings)
    if data_kind(settings.data) == "mail":
        settings = settings.changed("data", features=settings.data.features or "word2vec")
    return settings.changed(strategy=settings.strategy or "fedbayes-average")


FAMILY = Family(
    options=BayesSettings,
    classifier="fl_naivebayes.strategies:build",
    strategies=("fedbayes", "fedbayes-average"),
    rounds=1,
    reads=("mail", "table", "image"),
    features=("hashed", "word2vec", "subwords"),
    mechanisms={"record": {}, "diffprivlib": {}},
    adjust=_adjust,
)

"""What does not go together: one table, which the server and every site evaluate alike.

A classifier adds rows in `ModelSettings.rules`. docs/combinations.md is generated from them all.
"""

from collections.abc import Sequence
from pathlib import PureWindowsPath

from flsuite.classifier import family
from flsuite.resolve.traits import (
    AUDIT,
    CLIENT_LEVEL,
    COHORT,
    COMPRESSION,
    FINAL_FIT,
    LOCAL_STEPS,
    NO_GRADIENT_STEPS,
    NOISY_SCORES,
    ONE_TRAINER,
    OTHER_MECHANISM,
    PAIRWISE,
    PERSONALISE,
    POISON,
    PRIVACY,
    QUORUM,
    REAL_SITES,
    SECAGG,
    SHARED_NOISE,
    START_FROM,
    SUMMED_STEPS,
    VERTICAL,
    in_a_round,
    too_few_sites,
)
from flsuite.settings import MOST_STEPS, LinkSettings, ModelSettings, Rule, Settings, Trait
from flsuite.system.user_code import Code

_MECHANISMS_KEYS = ("updates", "clip", "sensitivity", "sampling_rate", "steps", "learning_rate")
_AVERAGING = ("fedavg", "fault-tolerant", "fedavgm", "fedprox", "fedadam", "fedyogi")
_OWN_NOISE = 'Set privacy.noise = "site"'


def check(settings: Settings, trainers: Sequence[str]) -> None:
    """Refuse resolved settings that break a rule. No data are opened for this."""
    data = settings.data.model_copy(update={"sites": list(trainers)})
    settings = settings.model_copy(update={"data": data})
    for rule in (*rules_of(type(settings.model)), *RULES):
        rule.check(settings)


def rules_of(options: type[ModelSettings]) -> list[Rule]:
    """A classifier's own rows, then those of the settings that it builds on."""
    return [rule for each in options.__mro__ for rule in vars(each).get("rules", ())]


def _idle_privacy_key(settings: Settings) -> str | None:
    privacy, model = settings.privacy, settings.model
    used = {*family(model.name).mechanisms.get(str(privacy.mechanism), ["clip"])}
    if privacy.record_level and model.takes_gradient_steps(settings):
        used.add("updates")
    idle = (key for key in _MECHANISMS_KEYS if key not in used and getattr(privacy, key))
    return next((f"privacy.{key}, for {model.name} with {privacy.mechanism!r}" for key in idle), "")


def _leaves_folder(name: str) -> bool:
    path = PureWindowsPath(name)  # which takes either slash
    return bool(path.anchor) or ".." in path.parts


_REAL_EPSILON = Trait(
    "an epsilon at real sites", lambda s: bool(s.data.remote) and s.privacy.record_level
)
_SUPERLINK = Trait("[superlink]", lambda s: s.superlink != LinkSettings())
_SITE = Trait("site", lambda s: s.site is not None)

GOES_ON = START_FROM.excludes(
    Trait("a model that cannot go on", lambda s: s.model.cannot_go_on(s)),
    "each of its fits stands alone",
    "Train it afresh on the old and the new rows together",
)

_WHERE = (
    REAL_SITES.excludes(
        Trait("central mode", lambda s: s.mode == "central"),
        "central mode pools the rows, and data.remote leaves them at the sites",
    ),
    REAL_SITES.needs(
        Trait("engine = 'deployment' and superlink.address", lambda s: bool(s.superlink.address)),
        "its sites are reached through a SuperLink",
    ),
    REAL_SITES.excludes(
        OTHER_MECHANISM, "its epsilon does not cover what a site sends", "Set privacy.epsilon alone"
    ),
    REAL_SITES.excludes(
        Trait('data.holdout = "stratified"', lambda s: s.data.holdout == "stratified"),
        "under it one row moves others across the split",
        "Remove that key",
    ),
    REAL_SITES.excludes(
        Trait(
            "data.files outside the folder", lambda s: any(map(_leaves_folder, s.data.files or ()))
        ),
        "a site reads only below its own path",
    ),
    REAL_SITES.excludes(POISON, "it would lift a site's answer out of the sum"),
    _REAL_EPSILON.needs(
        NOISY_SCORES, "the epsilon covers all that a site sends", "Remove privacy.scores"
    ),
    _REAL_EPSILON.excludes(
        Trait(
            'data.split = "grouped" beside data.person',
            lambda s: bool(s.data.person) and s.data.split == "grouped",
        ),
        "one person could move others across the split",
        "Remove data.split",
    ),
    _REAL_EPSILON.excludes(LOCAL_STEPS, "they use the exact row count"),
    _SUPERLINK.needs(
        Trait("superlink.address", lambda s: bool(s.superlink.address)),
        "that is where the run is sent",
    ),
    _SUPERLINK.needs(
        Trait(
            "either superlink.ca or superlink.insecure = true",
            lambda s: s.superlink.insecure == (s.superlink.ca is None),
        ),
        "the connection has TLS unless the study says otherwise",
    ),
    _SITE.needs(
        Trait("mode = 'local'", lambda s: s.mode == "local"), "it names the one site that trains"
    ),
    VERTICAL.excludes(
        Trait("a partner as site", lambda s: s.site not in (None, *(s.data.sites or ())[:1])),
        "only the label holder can train alone",
    ),
    VERTICAL.excludes(SECAGG, "the parties hold different columns, so their answers are no sum"),
    VERTICAL.excludes(QUORUM, "every party is needed in every round"),
    VERTICAL.excludes(
        Trait("faults.dropout", lambda s: bool(s.faults.dropout)),
        "every party is needed in every round",
    ),
)

_PRIVACY = (
    CLIENT_LEVEL.excludes(
        Trait("privacy.mechanism", lambda s: not s.privacy.client_level),
        "it has a mechanism of its own",
        "Remove privacy.mechanism",
    ),
    CLIENT_LEVEL.excludes(ONE_TRAINER, "there is no sum over clients"),
    CLIENT_LEVEL.excludes(NO_GRADIENT_STEPS, "its noise is made for clipped updates"),
    CLIENT_LEVEL.needs(
        Trait(f"one of the strategies {', '.join(_AVERAGING)}", lambda s: s.strategy in _AVERAGING),
        "the noise covers a plain sum of updates",
    ),
    CLIENT_LEVEL.excludes(
        COMPRESSION, "rounding can take an update past the clip that the noise is made for"
    ),
    Trait(
        "a cohort of clients with client-level privacy and no masks", lambda s: s.poisson_cohorts
    ).excludes(QUORUM, "every round counts, however few answer"),
    PRIVACY.excludes(
        Trait("a key of another mechanism", _idle_privacy_key), "it has no effect", "Remove it"
    ),
    PRIVACY.excludes(
        Trait(
            'data.features = "word2vec" on your own mail',
            lambda s: (
                s.data.features == "word2vec"
                and bool(s.data.path)
                and not (s.data.vectors or s.start_from)
            ),
        ),
        "it trains vectors on the mail, whose words a private model must not hold",
        "Choose 'subwords', or name public vectors in data.vectors",
    ),
    PRIVACY.excludes(
        Trait(
            "too many steps",
            lambda s: (n := (s.privacy.steps or 0) * (s.rounds or 0)) > MOST_STEPS and f"{n:,}",
        ),
        f"the limit on rounds times privacy.steps is {MOST_STEPS:,}",
    ),
    SUMMED_STEPS.excludes(
        Trait("privacy.steps above 1", lambda s: (s.privacy.steps or 1) > 1),
        "a site answers one gradient a round",
        "Raise rounds, not privacy.steps",
    ),
    NOISY_SCORES.excludes(OTHER_MECHANISM, "it sends the exact row count"),
    NOISY_SCORES.excludes(LOCAL_STEPS, "they use the exact row count"),
    SHARED_NOISE.excludes(OTHER_MECHANISM, "no other has noise whose shares add up"),
    SHARED_NOISE.excludes(
        LOCAL_STEPS,
        "a second step would run at weights that the noise does not cover",
        "Raise rounds, not privacy.steps",
    ),
    SHARED_NOISE.needs(
        PAIRWISE,
        "a share of the noise must never leave a site without a mask that no server can remove",
        "Remove secagg",
    ),
    SHARED_NOISE.excludes(
        too_few_sites(lambda s: s.privacy.colluders + 1),
        "more sites must train than privacy.colluders",
    ),
    SHARED_NOISE.excludes(
        POISON,
        "a poisoned site's rows would count ten times in the sum, beside too little noise",
        _OWN_NOISE,
    ),
    SHARED_NOISE.excludes(
        COMPRESSION,
        "epsilon holds for the exact sum of the shares, and not for shares rounded one by one",
        _OWN_NOISE,
    ),
    # A real site keeps its tuned model's scores to itself.
    Trait("personalise in an experiment", lambda s: s.personalise and not s.data.remote).excludes(
        NOISY_SCORES,
        "a tuned model's scores depend on the training rows, and their noise covers only the "
        "held-out rows",
    ),
    AUDIT.excludes(CLIENT_LEVEL, "its canaries are rows"),
    AUDIT.excludes(NOISY_SCORES, "its figures come from the rows"),
    AUDIT.excludes(VERTICAL, "no party holds a whole row"),
    AUDIT.excludes(
        Trait("an engine whose server holds no rows", lambda s: s.deployed and s.engine),
        "an audit reads the rows",
    ),
    AUDIT.excludes(START_FROM, "it knows none of the earlier rows"),
)

_ROUNDS = (
    QUORUM.excludes(too_few_sites(lambda s: s.quorum), "no round could reach it"),
    SECAGG.excludes(ONE_TRAINER, "it adds up several sites"),
    SECAGG.excludes(too_few_sites(lambda s: 2), "a sum of one hides nothing"),
    SECAGG.excludes(
        Trait(
            "a quorum of half of the sites or less",
            lambda s: bool(s.quorum and s.quorum <= in_a_round(s) // 2),
        ),
        "the masks hold only where more than half answer",
    ),
    COHORT.excludes(too_few_sites(lambda s: s.cohort), "its clients are drawn from the sites"),
    COHORT.excludes(NO_GRADIENT_STEPS, "such a model needs every site in every round"),
    COHORT.excludes(
        PAIRWISE,
        "pairwise masks and shared noise are for a few sites that all take part",
        "Set secagg = true",
    ),
    Trait("fault_tolerant", lambda s: s.fault_tolerant).excludes(
        NO_GRADIENT_STEPS, "it skips rounds, and such a model needs each one"
    ),
    Trait("a strategy in a file", lambda s: bool(Code.named(s.strategy))).excludes(
        NO_GRADIENT_STEPS, "there is no update to combine"
    ),
    COMPRESSION.excludes(NO_GRADIENT_STEPS, "there is no update to compress"),
    PERSONALISE.excludes(NO_GRADIENT_STEPS, "a site tunes the model by such steps"),
    POISON.excludes(NO_GRADIENT_STEPS, "there is no update to poison"),
    POISON.needs(
        Trait("a hostile site", lambda s: s.faults.poisoned_of(len(s.data.sites or ())) > 0),
        "its share rounds to none of the sites",
    ),
    GOES_ON,
    FINAL_FIT.excludes(
        PRIVACY,
        "the held-out rows have been scored, and a second fit would spend the budget again",
        "Lower data.test_fraction instead",
    ),
    FINAL_FIT.excludes(VERTICAL, "the parties train on their matched training rows alone"),
    FINAL_FIT.excludes(AUDIT, "an audit needs rows that the model has not seen"),
    FINAL_FIT.excludes(
        Trait(
            "data.validation or data.fraction", lambda s: s.data.validation or s.data.fraction < 1
        ),
        "they leave rows out",
    ),
)

RULES = (*_WHERE, *_PRIVACY, *_ROUNDS)

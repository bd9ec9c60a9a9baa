"""What does not go together: one table, which the server and every site evaluate alike.

A classifier adds rows in `ModelSettings.rules`. docs/reference/rules.md lists them all.
"""

from collections.abc import Callable, Sequence
from pathlib import PureWindowsPath

from flclassificationdata.features.columns import outcome_range
from flclassificationdata.outcomes import QUANTITIES
from flsuite.classifier import family
from flsuite.outcomes.kinds import outcome_of
from flsuite.resolve.code import of_flower
from flsuite.resolve.traits import (
    AUDIT,
    LOCAL_STEPS,
    NO_CLASSES,
    OTHER_MECHANISM,
    PRIVACY,
    REAL_SITES,
    SECAGG,
    SUMMED_STEPS,
    SURVIVAL,
    in_a_round,
    key,
    too_few_sites,
)
from flsuite.settings import (
    MOST_LEFT_OUT,
    MOST_STEPS,
    ClockSettings,
    LinkSettings,
    ModelSettings,
    Rule,
    Settings,
    Trait,
)
from flsuite.system.user_code import Code, shown

_MECHANISMS_KEYS = ("updates", "clip", "sensitivity", "sampling_rate", "steps", "learning_rate")
_AVERAGING = ("fedavg", "fault-tolerant", "fedavgm", "fedprox", "fedadam", "fedyogi")
_OWN_NOISE = 'Set privacy.noise = "site"'


def check(settings: Settings, trainers: Sequence[str]) -> None:
    """Refuse resolved settings that break a rule. No data are opened for this."""
    settings = settings.changed("data", sites=list(trainers))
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
    idle = (own for own in _MECHANISMS_KEYS if own not in used and getattr(privacy, own))
    return next((f"privacy.{own}, for {model.name} with {privacy.mechanism!r}" for own in idle), "")


def _takes_no_steps(settings: Settings) -> str | bool:
    model, name = settings.model, shown(settings.strategy)
    return not model.takes_gradient_steps(settings) and f"{model.name} with strategy {name!r}"


def _cannot_predict(settings: Settings) -> str | bool:
    name = settings.model.name
    return (settings.data.outcome or "classes") not in family(name).outcomes and name


def _lacks_range(settings: Settings) -> str | bool:
    data = settings.data
    lacks = data.outcome in QUANTITIES and not outcome_range(data)
    return lacks and f'data.ranges = ["{data.label or "LABEL"}=LOW..HIGH"]'


def _foreign_metric(settings: Settings) -> str | bool:
    metrics = outcome_of(settings.data.outcome, ()).metrics
    return bool(settings.metric) and settings.metric not in metrics and str(settings.metric)


def _pools_words(settings: Settings) -> bool:
    data = settings.data
    trains = data.features == "word2vec" and not (data.vectors or settings.start_from)
    return trains and bool(data.path)


def _too_many_steps(settings: Settings) -> str | bool:
    steps = (settings.privacy.steps or 0) * (settings.rounds or 0)
    return steps > MOST_STEPS and f"{steps:,}"


def _leaves_a_trainer(settings: Settings) -> bool:
    """Where a site is named, it is gone from the trainers already."""
    return len(settings.data.sites or ()) > (settings.leave_site_out is True)


def _some_site(name: str, share: Callable[[Settings], float]) -> Trait:
    return Trait(name, lambda s: bool(s.share_of(s.data.sites or (), share(s), name)))


def _lacks_trigger(settings: Settings) -> str | bool:
    if getattr(settings.model, "frozen", False):
        return "model.frozen"
    features = settings.data.features
    is_mean = features in ("word2vec", "subwords") and not family(settings.model.name).sequences
    return is_mean and f"the mean of the vectors of {features!r}"


def _leaves_folder(settings: Settings) -> bool:
    paths = map(PureWindowsPath, settings.data.files or ())  # which takes either slash
    return any(path.anchor or ".." in path.parts for path in paths)


_REAL_EPSILON = Trait(
    "an epsilon at real sites", lambda s: bool(s.data.remote) and s.privacy.record_level
)
_SUPERLINK = Trait("[superlink]", lambda s: s.superlink != LinkSettings())
_VERTICAL = Trait("a vertical model", lambda s: bool(s.data.id) and s.model.name)
_ONE_TRAINER = Trait("central or local mode", lambda s: s.mode != "federated")
_NO_STEPS = Trait("a model that takes no gradient steps", _takes_no_steps)
_CLIENT_LEVEL = key("privacy.unit", "client")
_SHARED_NOISE = Trait("shared noise", lambda s: s.privacy.shared)
_NOISY_SCORES = key("privacy.scores", "noisy")
_OWN_METRIC = key("own_metric")
_LEFT_OUT = key("leave_site_out")
_NO_ROWS = Trait("an engine whose server holds no rows", lambda s: s.deployed and s.engine)
_DEADLINE = key("clock.deadline")
_FEDBUFF = Trait("strategy 'fedbuff'", lambda s: s.buffered)
_REVERSAL = Trait(
    'faults.poison with faults.attack = "reverse"',
    lambda s: bool(s.faults.poison) and s.faults.attack == "reverse",
)
_LABEL_FLIP, _BACKDOOR = key("faults.attack", "label-flip"), key("faults.attack", "backdoor")

GOES_ON = key("start_from").excludes(
    Trait("a model that cannot go on", lambda s: s.model.cannot_go_on(s)),
    "each of its fits stands alone",
    "Train it afresh on the old and the new rows together",
)

RULES = (
    # What is predicted
    NO_CLASSES.excludes(
        Trait("a model that cannot predict it", _cannot_predict),
        "'linear' takes a number, a count or survival, and 'boosting' and 'torch' the first two",
        'Set model.name = "linear"',
    ),
    key("metric").excludes(
        Trait("an outcome that has no such score", _foreign_metric),
        "classes have auc, f1, f1_macro, accuracy and balanced_accuracy, a number or a count has "
        "rmse, mae and r2, and survival has c_index",
        "A function of your own goes in own_metric",
    ),
    _OWN_METRIC.excludes(_NOISY_SCORES, "nothing bounds what one row adds to it"),
    _OWN_METRIC.excludes(REAL_SITES, "its sum may be over a single person's row"),
    _OWN_METRIC.excludes(_VERTICAL, "its parties do not load your code"),
    _OWN_METRIC.excludes(
        Trait("an analysis", lambda s: s.analyses_only), "that scores no held-out rows"
    ),
    NO_CLASSES.excludes(AUDIT, "its attack and its canaries are made for classes"),
    NO_CLASSES.excludes(
        key("data.partition", "label-pairs"), "it deals out classes", 'Choose "iid" or "quantity"'
    ),
    Trait("a number or a count", lambda s: s.data.outcome in QUANTITIES).excludes(
        key("data.partition", "dirichlet"), "it skews classes", 'Choose "iid" or "quantity"'
    ),
    SURVIVAL.excludes(
        PRIVACY,
        "each patient is in the risk sets of others, so no clip bounds what one row does to Cox's "
        "likelihood",
        'Set secagg = "pairwise" to hide each site\'s sums',
    ),
    PRIVACY.excludes(
        Trait("a number or a count that lacks its public range", _lacks_range),
        "that range bounds what one row can do",
        "Add that line, for the column in data.label, with ends that are known without the rows",
    ),
    # Where a study runs
    REAL_SITES.excludes(key("mode", "central"), "it pools the rows, which stay at the sites"),
    REAL_SITES.needs(
        Trait("engine = 'deployment' and superlink.address", lambda s: bool(s.superlink.address)),
        "its sites are reached through a SuperLink",
    ),
    REAL_SITES.excludes(
        OTHER_MECHANISM, "its epsilon does not cover what a site sends", "Set privacy.epsilon alone"
    ),
    REAL_SITES.excludes(
        key("data.holdout", "stratified"),
        "under it one row moves others across the split",
        "Remove that key",
    ),
    REAL_SITES.excludes(
        Trait("data.files outside the folder", _leaves_folder), "a site reads only its own path"
    ),
    REAL_SITES.excludes(key("faults.poison"), "it would lift a site's answer out of the sum"),
    _REAL_EPSILON.needs(
        _NOISY_SCORES, "the epsilon covers all that a site sends", "Remove privacy.scores"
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
    _SUPERLINK.needs(key("superlink.address"), "that is where the run is sent"),
    _SUPERLINK.needs(
        Trait(
            "either superlink.ca or superlink.insecure = true",
            lambda s: s.superlink.insecure == (s.superlink.ca is None),
        ),
        "the connection has TLS unless the study says otherwise",
    ),
    key("site").needs(key("mode", "local"), "it names the one site that trains"),
    _VERTICAL.excludes(
        Trait("a partner as site", lambda s: s.site not in (None, *(s.data.sites or ())[:1])),
        "only the label holder can train alone",
    ),
    _VERTICAL.excludes(SECAGG, "the parties hold different columns, so their answers are no sum"),
    _VERTICAL.excludes(key("quorum"), "every party is needed in every round"),
    _VERTICAL.excludes(key("faults.dropout"), "every party is needed in every round"),
    # Privacy
    _CLIENT_LEVEL.excludes(
        Trait("privacy.mechanism", lambda s: not s.privacy.client_level),
        "it has a mechanism of its own",
        "Remove privacy.mechanism",
    ),
    _CLIENT_LEVEL.excludes(_ONE_TRAINER, "there is no sum over clients"),
    _CLIENT_LEVEL.excludes(_NO_STEPS, "its noise is made for clipped updates"),
    _CLIENT_LEVEL.needs(
        Trait(f"one of the strategies {', '.join(_AVERAGING)}", lambda s: s.strategy in _AVERAGING),
        "the noise covers a plain sum of updates",
    ),
    _CLIENT_LEVEL.excludes(
        key("compress.bits"), "rounding can take an update past the clip that the noise is made for"
    ),
    Trait(
        "a cohort of clients with client-level privacy and no masks", lambda s: s.poisson_cohorts
    ).excludes(key("quorum"), "every round counts, however few answer"),
    PRIVACY.excludes(
        Trait("a key of another mechanism", _idle_privacy_key), "it has no effect", "Remove it"
    ),
    PRIVACY.excludes(
        Trait('data.features = "word2vec" on your own mail', _pools_words),
        "it trains vectors on the mail, whose words a private model must not hold",
        "Choose 'subwords', or name public vectors in data.vectors",
    ),
    PRIVACY.excludes(
        Trait("too many steps", _too_many_steps),
        f"the limit on rounds times privacy.steps is {MOST_STEPS:,}",
    ),
    PRIVACY.excludes(
        Trait(
            "an analysis beside a model", lambda s: s.model.has_analysis(s) and not s.analyses_only
        ),
        "no noise covers its sums",
    ),
    SUMMED_STEPS.excludes(
        Trait("privacy.steps above 1", lambda s: (s.privacy.steps or 1) > 1),
        "a site answers one gradient a round",
        "Raise rounds, not privacy.steps",
    ),
    _NOISY_SCORES.excludes(OTHER_MECHANISM, "it sends the exact row count"),
    _NOISY_SCORES.excludes(LOCAL_STEPS, "they use the exact row count"),
    _SHARED_NOISE.excludes(OTHER_MECHANISM, "no other has noise whose shares add up"),
    _SHARED_NOISE.excludes(
        LOCAL_STEPS,
        "a second step would run at weights that the noise does not cover",
        "Raise rounds, not privacy.steps",
    ),
    _SHARED_NOISE.needs(
        key("secagg", "pairwise"),
        "a share of the noise must never leave a site without a mask that no server can remove",
        "Remove secagg",
    ),
    _SHARED_NOISE.excludes(
        too_few_sites(lambda s: s.privacy.colluders + 1),
        "more sites must train than privacy.colluders",
    ),
    _SHARED_NOISE.excludes(
        _REVERSAL,
        "a poisoned site's rows would count ten times in the sum, beside too little noise",
        _OWN_NOISE,
    ),
    _SHARED_NOISE.excludes(
        key("compress.bits"),
        "epsilon holds for the exact sum of the shares, and not for shares rounded one by one",
        _OWN_NOISE,
    ),
    # A real site keeps its tuned model's scores to itself.
    Trait("personalise in an experiment", lambda s: s.personalise and not s.data.remote).excludes(
        _NOISY_SCORES,
        "a tuned model's scores depend on the training rows, and their noise covers only the "
        "held-out rows",
    ),
    AUDIT.excludes(_CLIENT_LEVEL, "its canaries are rows"),
    AUDIT.excludes(_NOISY_SCORES, "its figures come from the rows"),
    AUDIT.excludes(_VERTICAL, "no party holds a whole row"),
    AUDIT.excludes(_NO_ROWS, "an audit reads the rows"),
    AUDIT.excludes(key("start_from"), "it knows none of the earlier rows"),
    # Rounds, and what acts on them
    key("quorum").excludes(too_few_sites(lambda s: s.quorum), "no round could reach it"),
    SECAGG.excludes(_ONE_TRAINER, "it adds up several sites"),
    SECAGG.excludes(too_few_sites(lambda s: 2), "a sum of one hides nothing"),
    SECAGG.excludes(
        Trait(
            "a quorum of half of the sites or less",
            lambda s: bool(s.quorum and s.quorum <= in_a_round(s) // 2),
        ),
        "the masks hold only where more than half answer",
    ),
    key("cohort").excludes(
        too_few_sites(lambda s: s.cohort), "its clients are drawn from the sites"
    ),
    key("cohort").excludes(_NO_STEPS, "such a model needs every site in every round"),
    key("cohort").excludes(
        key("secagg", "pairwise"),
        "pairwise masks and shared noise are for a few sites that all take part",
        "Set secagg = true",
    ),
    key("fault_tolerant").excludes(_NO_STEPS, "it skips rounds, and such a model needs each one"),
    Trait(
        "a strategy in a file, or one of Flower's",
        lambda s: bool(Code.named(s.strategy) or of_flower(s.strategy)),
    ).excludes(_NO_STEPS, "there is no update to combine"),
    key("compress.bits").excludes(_NO_STEPS, "there is no update to compress"),
    key("personalise").excludes(_NO_STEPS, "a site tunes the model by such steps"),
    GOES_ON,
    key("final_fit").excludes(
        PRIVACY,
        "the held-out rows have been scored, and a second fit would spend the budget again",
        "Lower data.test_fraction instead",
    ),
    key("final_fit").excludes(_VERTICAL, "the parties train on their matched training rows alone"),
    key("final_fit").excludes(AUDIT, "an audit needs rows that the model has not seen"),
    key("final_fit").excludes(key("data.validation"), "it leaves rows out"),
    key("final_fit").excludes(
        Trait("data.fraction", lambda s: s.data.fraction < 1), "it leaves rows out"
    ),
    # Attacks
    key("faults.poison").needs(
        _some_site("a hostile site", lambda s: s.faults.poison),
        "its share rounds to none of the sites",
    ),
    _REVERSAL.excludes(
        _NO_STEPS, "there is no update to reverse", 'For classes, set faults.attack = "label-flip"'
    ),
    _LABEL_FLIP.excludes(NO_CLASSES, "it gives each row the next class", "Use 'reverse'"),
    _LABEL_FLIP.excludes(_VERTICAL, "only one party holds labels"),
    _LABEL_FLIP.excludes(
        Trait("an analysis", lambda s: s.model.has_analysis(s)),
        "its table would be of the true labels",
    ),
    _BACKDOOR.excludes(NO_CLASSES, "its trigger calls up a class", "Use 'reverse'"),
    _BACKDOOR.excludes(_NO_STEPS, "it is trained into a model that has begun to learn"),
    _BACKDOOR.needs(
        Trait("two rounds or more", lambda s: (s.rounds or 0) > 1), "it begins after the first"
    ),
    _BACKDOOR.excludes(
        Trait("features of a whole picture or mail", _lacks_trigger),
        "they have no pixel or word to put the trigger in",
        "Train the whole network, or read hashed words",
    ),
    _BACKDOOR.excludes(_NO_ROWS, "its success is measured on the held-out rows"),
    _BACKDOOR.excludes(_NOISY_SCORES, "its success is an exact share of the held-out rows"),
    # The simulated clock
    REAL_SITES.excludes(
        Trait("[clock]", lambda s: s.clock != ClockSettings()),
        "they take their own time",
        "The key deadline is in real seconds",
    ),
    key("clock.slow").needs(
        _some_site("a slow site", lambda s: s.clock.slow), "its share rounds to none of the sites"
    ),
    _DEADLINE.excludes(_NO_STEPS, "such a model needs every site in every round"),
    _DEADLINE.excludes(
        PRIVACY, "a site's rows would decide whether it is in a sum, and no noise covers that"
    ),
    _DEADLINE.excludes(
        SECAGG, "a secure sum is set up among all sites of a round", "Try faults.dropout"
    ),
    _FEDBUFF.excludes(REAL_SITES, "its updates arrive by the simulated clock"),
    _FEDBUFF.excludes(
        PRIVACY, "a site's rows would decide when its update arrives, and no noise covers that"
    ),
    _FEDBUFF.excludes(_DEADLINE, "its rounds wait for no particular site", "Lower quorum instead"),
    # A site that the model never saw
    _LEFT_OUT.excludes(
        REAL_SITES,
        "a sum that lacks one site, taken from the sum over all, shows that site's own answer",
        "Run it in an experiment",
    ),
    _LEFT_OUT.excludes(_VERTICAL, "every party is needed for every row"),
    _LEFT_OUT.excludes(_NOISY_SCORES, "no site has a score of its own"),
    _LEFT_OUT.excludes(key("start_from"), "the starting model may have seen the site"),
    _LEFT_OUT.excludes(key("data.validation"), "it would score the test rows too"),
    _LEFT_OUT.excludes(
        Trait("data.fraction", lambda s: s.data.fraction < 1), "it uses all rows of every site"
    ),
    _LEFT_OUT.needs(
        Trait("another site that trains", _leaves_a_trainer), "nothing else is left to learn from"
    ),
    _LEFT_OUT.excludes(
        Trait(
            f"over {MOST_LEFT_OUT} sites",
            lambda s: s.leave_site_out is True and len(s.data.sites or ()) > MOST_LEFT_OUT,
        ),
        "each site takes a whole run",
        "Give the name of one site in its place",
    ),
)

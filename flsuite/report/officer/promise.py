"""What a run's epsilon promises, for a reader who has not met differential privacy."""

import math

from flsuite.report.officer.case import Case
from flsuite.report.wording import formatting

_MEANINGLESS = 10  # beyond this epsilon, odds may grow over 22,000 times


def protects(case: Case) -> bool:
    """Whether there is a bound, and one that is worth stating."""
    return case.given.epsilon is not None and case.given.epsilon <= _MEANINGLESS


def contradicted(case: Case) -> bool:
    audit, epsilon = case.record.audit, case.given.epsilon
    return audit is not None and epsilon is not None and audit.epsilon_lower > epsilon


def headline(case: Case) -> str:
    given = case.given
    if given.epsilon is None:
        if given.lack == "not private":
            return "This run is not private."
        return "This run added noise, but gives no privacy guarantee."
    level = f"ε = {formatting.epsilon(given.epsilon)}"
    if not protects(case):
        return f"This run's guarantee, {level}, is too weak to rely on."
    where = "the analyses" if case.record.analyses_only else "training"
    return f"This run limits what can be learnt about any one {case.unit} in {where}, at {level}."


def meaning(case: Case) -> str:
    """The definition of differential privacy, with the run's figures in it."""
    epsilon, delta = case.given.epsilon, case.given.delta
    if epsilon is None:
        return f"Treat all that left the sites, and {case.product}, as able to give rows away."
    times = "over 22,000" if epsilon > _MEANINGLESS else formatting.epsilon(math.exp(epsilon))
    bound = f"is at most {times} times" if protects(case) else f"may be {times} times"
    slack = f", give or take a chance of {_chance(delta)} (called δ)" if delta else ""
    whose = "one row" if case.unit == "row" else f"one {case.unit}'s rows"
    source = "the models" if case.unit == "client" else f"the noisy answers or {case.product}"
    return (
        f"ε (epsilon) measures how much {whose} can show through the noise: any conclusion "
        f"drawn from {source} {bound} as likely with that {case.unit} in "
        f"the {'training ' * (not case.record.analyses_only)}data as without{slack}."
    )


def example(case: Case) -> str | None:
    """Bayes' rule from even odds."""
    if case.given.epsilon is None or not protects(case):
        return None
    percent = math.ceil(100 / (1 + math.exp(-case.given.epsilon)))
    sure = "all but certain" if percent > 99 else f"up to about {percent}% sure"
    return (
        f"Someone who thinks it 50% likely that a certain {case.unit} was used can become {sure} "
        "from them. A smaller ε protects more, and 0 would reveal nothing."
    )


def method(case: Case) -> list[str]:
    """How the answers were protected."""
    if case.mode == "central":
        said = ["The rows were pooled as they are. Whoever pooled them added noise in training."]
    elif case.unit == "client":
        said = [
            "Each client cut its answers to a limited size, and sent them with no noise. "
            f"{case.given.sampling}. So ε protects against whoever sees the models, and not "
            "against the server."
        ]
    elif case.shared:
        said = [
            "Each site added only a share of the random noise to its answers. The shares make up "
            "the full noise in the sum over sites. One site's share is too little to protect it."
        ]
    elif case.record_level:
        who = "The site that trained" if case.mode == "local" else "Each site"
        said = [f"{who} added all of the random noise to its answers itself, before they left."]
    else:
        said = [
            f"The noise is that of a published method, “{case.given.mechanism}”, which is there "
            "for comparison only."
        ]
    if case.masks == "pairwise":
        said.append(
            "Answers left under pairwise masks: random numbers that each pair of sites agrees "
            "on, which hide a single answer and cancel in the sum."
        )
    elif case.masks:
        said.append(
            "Answers left under the masks of SecAgg+: random numbers that hide a single answer "
            "and are taken out of the sum."
        )
    elif case.mode == "federated":
        said.append("No masks were used, so the server saw each site's answers by themselves.")
    return said


def _chance(delta: float) -> str:
    return f"1 in {math.floor(1 / delta + 1e-6):,}" if delta <= 0.5 else f"{delta:.0%}"

"""How a model does at a site that it never saw, in plain words."""

from collections.abc import Iterator, Sequence

from flsuite.report.statistics.arms import Arm
from flsuite.report.statistics.unseen import Unseen
from flsuite.report.wording import advice, epsilon_text, formatting
from flsuite.store.results import Results

_MOST_NAMED = 4  # sites


def chief(found: Sequence[Unseen], arms: Sequence[Arm]) -> Unseen | None:
    """That of the arm which the advice is about, or else the first federated one."""
    favourite = advice.favourite(arms)
    return min(
        found, key=lambda own: (own.arm is not favourite, own.arm.mode != "federated"), default=None
    )


def sentence(unseen: Unseen | None) -> str | None:
    if unseen is None:
        return None
    arm, metric = unseen.arm, unseen.arm.metric
    called = f"“{formatting.shorten(arm.stem, 41)}”"
    called += f" at {epsilon_text.tag(arm)}" if arm.privacy else ""
    if not (means := sorted(score.mean for score in unseen.scored.values())):
        return f"No site that {called} never saw has enough rows to score it."
    least, most = metric.stated(means[0]), metric.stated(means[-1])
    span = metric.amount(means[0]) + f" to {most}" * (least != most)
    said = f"At a site that it never saw, {called} has {span}."
    useless = [
        formatting.shorten(own.site, 41)
        for own in unseen.sites
        if own.score and own.trivial is not None and metric.gain(own.score.mean, own.trivial) <= 0
    ]
    if useless:
        said += f" At {formatting.listed(useless, _MOST_NAMED)}, the trivial model is as good."
    return said


def notes(unseen: Unseen) -> Iterator[str]:
    arm = unseen.arm
    yield (
        "“Left out” is the score, on all rows of the site, of a model that was trained on all rows "
        "of the others. Its 95% interval covers the luck of the site's rows. “Taking part” is the "
        "arm's usual score there, on the rows that the site holds out."
    )
    if arm.settings.get("data.person"):
        yield "A person who is at the site too was left out at every site."
    if arm.settings.get("model.site_intercepts"):
        yield "A site that is left out has no intercept of its own, and gets the common one."
    if arm.made_up:
        yield "These sites are made up by partitioning the rows. A real one may fare otherwise."
    if arm.privacy:
        yield "Each of these runs spends an ε of its own, which its page for the officer adds up."


def failures(results: Results) -> Iterator[str]:
    for entry in (own for own in results.left_out if own.record.status == "failed"):
        site, why = entry.record.settings["leave_site_out"], entry.record.error
        yield formatting.printable(f"The run of “{entry.label.arm}” without {site} failed: {why}")

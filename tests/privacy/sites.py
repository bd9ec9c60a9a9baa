"""A real site with a small table, as a server meets it."""

import numpy as np
from runs import settings_of

from flsuite.classifier import Question
from flsuite.protocol.messages import Request, StepName
from flsuite.protocol.proposals import Proposal, edition_of
from flsuite.resolve import flatten
from flsuite.site.answering.identity_key import public_key
from flsuite.site.answering.node import Node
from flsuite.site.approval import records, review
from flsuite.site.approval.policy import Policy

AGREED = {"label": "sick", "classes": ["0", "1"], "columns": ["age"]}


def patients(count=60):
    """Rows of id, age, hiv and sick. Only a few have a cell under hiv."""
    ages = np.random.default_rng(0).integers(20, 90, count)
    return [f"p{n},{age},{'' if n % 9 else 1},{int(age > 55)}" for n, age in enumerate(ages)]


def write_table(folder, rows):
    folder.mkdir(exist_ok=True)
    (folder / "t.csv").write_text("\n".join(["id,age,hiv,sick", *rows]))
    return {"site": "a", "path": str(folder / "t.csv"), "ledger-dir": str(folder / "state")}


def study(data=None, **changes):
    keys = {"remote": "table", "sites": ["a"]} | AGREED | (data or {})
    base = {"data": keys, "model.name": "naive-bayes", "privacy.epsilon": 1.0}
    link = {"address": "127.0.0.1:8000", "insecure": True}
    return settings_of(base, engine="deployment", superlink=link, **changes)


def proposal_of(settings, keys):
    return Proposal(
        title="study", runs=[flatten(settings.model_dump(exclude_none=True))], keys=keys
    )


def reviewed(settings, policy, keys=None):
    """Without `keys`, the roster is a sound one of sites that never answer."""
    others = {name: public_key(policy.state / "others" / name) for name in settings.data.sites}
    proposal = proposal_of(settings, keys or others | {policy.site: public_key(policy.state)})
    return review.review(records.keep_waiting(policy.state, proposal, "the server"), policy)


def approve(settings, policy, keys=None, budget=None):
    found = reviewed(settings, policy, keys)
    assert not found.obstacles, found.obstacles
    return review.approve(found, policy, budget)


def site(folder, rows, config=None, data=None, **changes):
    """Its steward approves the study, unless an approval stands."""
    settings, policy = study(data, **changes), Policy.of(write_table(folder, rows) | (config or {}))
    if not records.approval_for(policy.state, settings):
        approve(settings, policy)
    return Node(settings, 0, 1, policy, folder)


def request(node, question=None, step=None, rider=None):
    """As a server asks a site by itself: by default for the run's first sum, or the question's."""
    name, mark = node.policy.site, node.account.mark
    question = question or Question(min(node.plan.steps), {})
    sums = {own.number: own.name for own in node.plan.sequence if own.step}
    step = step or sums.get(question.round, StepName.TRAINING)
    return Request(name, step, question, rider, mark, edition_of({name: mark}))

"""Writes docs/combinations.md from the table of rules: `python tests/combinations.py`."""

from pathlib import Path
from string import ascii_uppercase

from flclassificationdata.errors import InputError
from flsuite.classifier import family, registered
from flsuite.learning.gradient_settings import GradientSettings
from flsuite.resolve import parse, resolve
from flsuite.resolve.rules import RULES, rules_of
from flsuite.settings import RuleError

PAGE = Path(__file__).parents[1] / "docs" / "combinations.md"
BASE = {"model.name": "logistic", "data.name": "breast-cancer"}
PRIVATE = {"privacy.epsilon": 1.0}
REAL = {"engine": "deployment", "superlink.address": "server:8000", "superlink.ca": "ca.crt"}
REAL |= {"data.name": None, "data.remote": "table", "data.sites": list("abcde")}
REAL |= {"data.label": "ill", "data.classes": ["no", "yes"], "data.columns": ["age"]}
CHOICES = {
    "Real sites": REAL,
    "SecAgg+": {"secagg": True},
    "Pairwise masks": {"secagg": "pairwise"},
    "An epsilon": PRIVATE,
    "Shared noise": PRIVATE | {"privacy.noise": "shared"},
    "Noisy scores": PRIVATE | {"privacy.scores": "noisy"},
    "Local steps of DP-SGD": PRIVATE | {"privacy.updates": "local"},
    "Client-level privacy": PRIVATE | {"privacy.unit": "client"},
    "`cohort`": {"cohort": 3},
    "`audit`": {"audit": True},
    "`faults.poison`": {"faults.poison": 0.2},
    "`compress.bits`": {"compress.bits": 8},
    "`personalise`": {"personalise": True},
    "`start_from`": {"start_from": "model.npz"},
    "`final_fit`": {"final_fit": True},
    "`leave_site_out`": {"leave_site_out": True},
    "Strategy `median`": {"strategy": "median"},
    "Strategy `scaffold`": {"strategy": "scaffold"},
    "Strategy `newton`": {"strategy": "newton"},
    "Model `forest`": {"model.name": "forest"},
}
HEAD = """# What goes with what

A study that breaks a rule is refused before it runs. The server and every site evaluate the same
rules, on settings whose defaults are filled in. Central and local arms of an experiment first drop
the keys that only a federation uses. `python tests/combinations.py` generates this page.

## Pairs

Each pair is tried with logistic regression on a table at five sites. ✓ means that the two go
together, a number is the rule that refuses them, and – means that they are alternatives.
"""


def sections():
    found = {"Every study": RULES, "Models that take gradient steps": rules_of(GradientSettings)}
    by_rules = {}
    for name, point in sorted(registered().items()):
        own = [r for r in rules_of(family(name).options) if r not in rules_of(GradientSettings)]
        if own and point.dist.name == "flsuite":
            by_rules.setdefault(tuple(own), []).append(f"`{name}`")
    return found | {" and ".join(names): own for own, names in by_rules.items()}


def cell(one, other, numbers):
    if any(one[key] != other[key] for key in one.keys() & other.keys()):
        return "–"
    try:
        resolve(parse(BASE | one | other))
    except RuleError as error:
        return str(numbers[error.rule])
    except InputError:  # the model has no such strategy
        return "–"
    return "✓"


def page():
    numbers = {r: n for n, r in enumerate((r for own in sections().values() for r in own), 1)}
    choices, letters = list(CHOICES.values()), ascii_uppercase[: len(CHOICES)]
    lines = [HEAD, f"| | {' | '.join(letters[:-1])} |", "|---" * len(letters) + "|"]
    for row, (name, keys) in enumerate(CHOICES.items()):
        cells = [cell(keys, other, numbers) for other in choices[:row]]
        cells += [""] * (len(choices) - 1 - row)
        lines.append(f"| **{letters[row]}** {name} | {' | '.join(cells)} |")
    lines.append("\n## The rules")
    for title, rules in sections().items():
        lines += [f"\n### {title}\n", "| | This | | | Reason | Remedy |", "|---" * 6 + "|"]
        for rule in rules:
            claim = rule.subject.name, "needs" if rule.needed else "excludes", rule.other.name
            reason = rule.reason[0].upper() + rule.reason[1:]
            lines.append(f"| {numbers[rule]} | {' | '.join(claim)} | {reason} | {rule.remedy} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")

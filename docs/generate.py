"""Writes the pages of docs/reference/ that the code determines: `python docs/generate.py`."""

import argparse
import ast
import inspect
import json
import textwrap
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin

from pydantic import BaseModel

from flclassificationdata.settings import Day
from flsuite.analyses import AnalysisSettings
from flsuite.classifier import ANALYSES, family, registered
from flsuite.cli.parser import _parser
from flsuite.learning.gradient_settings import GradientSettings
from flsuite.resolve.app import AppSettings
from flsuite.resolve.rules import RULES, rules_of
from flsuite.settings import ModelSettings, Settings

FOLDER = Path(__file__).parent / "reference"
MODELS = {
    name: family(name).options
    for name, point in sorted(registered().items())
    if point.dist.name == "flsuite"
}
CHOSEN_MODELS = [name for name in MODELS if name != ANALYSES]  # the values of `model.name`


def table(head, rows):
    lines = (" ".join(["|", *(f"{cell} |".lstrip() for cell in row)]) for row in (head, *rows))
    return "\n".join([next(lines), "|---" * len(head) + "|", *lines])


def sentence(text):
    return f"{text[0].upper()}{text[1:]}."


def code(names):
    return ", ".join(f"`{name}`" for name in names)


# ---- commands.md

COMMANDS = """# Commands

`flsuite COMMAND --help` prints the same, and `flsuite --version` names the release. Defaults are in
parentheses. The exit status is 0 if all is complete, 1 if a run failed, 2 for bad input, and 3 if a
real site has yet to approve. [`filter`](../guides/mail-servers.md) has statuses of its own."""


def commands(parser, name="flsuite"):
    """Each command's name, job and arguments."""
    own = [action for action in parser._actions if action.dest != "help"]
    if groups := [action for action in own if isinstance(action, argparse._SubParsersAction)]:
        for word, below in groups[0].choices.items():
            yield from commands(below, f"{name} {word}")
    else:
        yield name, parser.description, own


def written(action):
    value = action.metavar or action.dest.upper()
    if action.option_strings:
        return action.option_strings[0] + ("" if action.nargs == 0 else f" {value}")
    return value + ("..." if action.nargs else "")


def commands_page():
    found, takers = list(commands(_parser())), defaultdict(list)
    for name, _, actions in found:
        for action in actions:
            takers[written(action), action.help].append(name)
    shared = {pair for pair, names in takers.items() if len(names) > 1 and pair[1]}
    parts = [COMMANDS, "## The commands"]
    for name, job, actions in found:
        usage = [written(a) for a in actions if a.required or not a.option_strings]
        common = [a for a in actions if (written(a), a.help) in shared]
        also = code(a.option_strings[0] for a in common if a.option_strings)
        parts += [f"### `{' '.join([name, *usage])}`"]
        parts += [sentence(job) + (also and f" It takes {also}.")]
        if own := [f"- `{written(a)}`: {a.help}" for a in actions if a.help and a not in common]:
            parts.append("\n".join(own))
    parts.append("## Arguments that several commands take")
    parts.append("\n".join(f"- `{one}`: {text}" for one, text in takers if (one, text) in shared))
    return "\n\n".join(parts)


# ---- keys.md

KEYS = """# Study keys

These are all the keys of [a study file](../guides/studies.md). Keys under `model` are listed by the
models that take them. [The rules](rules.md) say which keys do not go together."""

# These make runs of a study, and so no settings class has them.
OF_A_STUDY = {
    "seeds": ("numbers", "`[0]`", "A run is made for each `seed`"),
    "arms": ("tables", "", "Each `[[arms]]` table overrides any other keys"),
    "arms.name": ("text", "", "Names the arm"),
    "tune": ("list", "", "The swept keys whose values are chosen on validation rows"),
    "quick.KEY": ("any", "", "Sets `KEY` only under `--quick`"),
    "analyses": ("tables", "", "The `[[analyses]]`, in place of arms and a model"),
}
_WORDS = {bool: "boolean", int: "integer", float: "number", str: "text", Day: "date"}
_WORDS |= {list: "list", dict: "any"}
_ENDS = {"ge": "[{:g}", "gt": "({:g}", "le": "{:g}]", "lt": "{:g})"}


def descriptions(section):
    """The docstring of each field that the class itself declares."""
    body = ast.parse(textwrap.dedent(inspect.getsource(section))).body[0].body
    return {
        field.target.id: " ".join(after.value.value.split())
        for field, after in pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def values(kind, limits):
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return " or ".join(values(part, limits) for part in parts if part is not NoneType)
    if origin is Literal:
        return code(parts)
    ends = {name: getattr(own, name) for name in _ENDS for own in limits if hasattr(own, name)}
    if kind is int and "le" in ends:
        return f"{ends['ge']:,} to {ends['le']:,}"
    if kind is float and len(ends) == 2:
        return ", ".join(_ENDS[name].format(end) for name, end in ends.items())
    return _WORDS[origin if origin in (list, dict) else kind]


def default(field):
    if field.is_required() or field.default_factory or field.default is None:
        return ""
    if isinstance(field.default, str | bool):
        return code([json.dumps(field.default).strip('"')])
    return f"{field.default:,}".removesuffix(".0")


def is_table(field):
    return isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel)


def keys_of(section, prefix="", names=None):
    """Those that the class adds to its bases or describes anew, each with its row."""
    own, rows = descriptions(section), {}
    for name, field in section.model_fields.items():
        is_new = not any(name in base.model_fields for base in section.__bases__)
        if (name in names if names else is_new or name in own) and not is_table(field):
            meaning, _, usual = own.get(name, "").removesuffix(".").partition(". Default: ")
            key = prefix + name + (".KEY" if get_origin(field.annotation) is dict else "")
            rows[key] = values(field.annotation, field.metadata), usual or default(field), meaning
    return rows


def keys():
    """By the title of their section."""
    tables = {n: f.annotation for n, f in Settings.model_fields.items() if is_table(f)}
    top = OF_A_STUDY | keys_of(AppSettings, names=("app", "app_config")) | keys_of(Settings)
    _, *rest = keys_of(tables.pop("model"), "model.")["model.name"]
    found = {"The study": top | {"model.name": (code(CHOSEN_MODELS), *rest)}}
    found["Data"] = keys_of(tables.pop("data"), "data.")
    found["Analyses"] = keys_of(AnalysisSettings, "analyses.")
    found["Privacy"] = keys_of(tables.pop("privacy"), "privacy.")
    found["Faults, time and connections"] = {
        key: row for name, own in tables.items() for key, row in keys_of(own, f"{name}.").items()
    }
    users = defaultdict(list)
    for name in CHOSEN_MODELS:
        for section in reversed(MODELS[name].__mro__):
            if issubclass(section, ModelSettings) and section is not ModelSettings:
                users[section].append(name)
    for section in sorted(users, key=lambda own: own is not GradientSettings):
        if rows := keys_of(section, "model."):
            found[code(users[section])] = rows
    return found


def keys_page():
    parts = [KEYS]
    for title, rows in keys().items():
        cells = ((f"`{key}`", *row) for key, row in rows.items())
        parts += [f"## {title}", table(("Key", "Values", "Default", "Meaning"), cells)]
    return "\n\n".join(parts)


# ---- rules.md

RULES_HEAD = """# Rules

A study that breaks a rule is refused before it runs, and the message adds a remedy where there is
one. The server and every site evaluate the same rules, after the defaults are filled in. So shared
noise, which turns pairwise masks on, is bound by their rules too. Central and local arms first drop
the keys that only a federation uses."""


def rules():
    """By the title of their section."""
    common = rules_of(GradientSettings)
    takers = defaultdict(list)
    for name, options in MODELS.items():
        for rule in rules_of(options):
            if rule not in common:
                takers[rule].append(name)
    found = defaultdict(list, {"Every study": RULES, "Models that take gradient steps": common})
    for rule, names in takers.items():
        found[code(names)].append(rule)
    return found


def rules_page():
    parts = [RULES_HEAD]
    for title, own in rules().items():
        by_claim = defaultdict(lambda: defaultdict(list))
        for rule in own:
            claim = f"**{rule.subject.name}** {'needs' if rule.needed else 'excludes'}"
            by_claim[claim][rule.reason].append(rule.other.name)
        lines = []
        for claim, by_reason in by_claim.items():
            items = [f"{', '.join(names)}: *{reason}*" for reason, names in by_reason.items()]
            lines.append(f"- {claim}" + ("\n  - " if items[1:] else " ") + "\n  - ".join(items))
        parts += [f"## {title}", "\n".join(lines)]
    return "\n\n".join(parts)


def pages():
    note = "<!-- Written by docs/generate.py -->"
    made = {"commands": commands_page(), "keys": keys_page(), "rules": rules_page()}
    return {FOLDER / f"{name}.md": f"{text}\n\n{note}\n" for name, text in made.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
    print(len({key for rows in keys().values() for key in rows}), "study keys")

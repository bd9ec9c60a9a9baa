"""The templates of the pages."""

import re
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

# A command, a key or a file between backticks. Other backticks are part of a user's name.
_CODE = re.compile(r"`((?:flsuite|mode) [^`]*|[\w/.-]+\.(?:csv|json))`")


def template(name: str) -> Template:
    return _environment().get_template(name)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, "templates"),
        autoescape=True,
        auto_reload=False,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["split_code"] = _CODE.split
    return environment

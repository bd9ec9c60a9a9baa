"""What may stand between a formula's operators. It is parsed into data, and never run."""

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from flclassificationdata.errors import InputError
from flclassificationdata.names import listed
from flclassificationdata.rows import Array

TRANSFORMS: dict[str, Callable[..., Array]] = {
    **{"log": np.log, "log2": np.log2, "log10": np.log10, "log1p": np.log1p},
    **{"sqrt": np.sqrt, "exp": np.exp, "abs": np.abs, "I": np.positive},
}
OPERATORS: dict[str, Callable[..., Array]] = {
    **{"Add": np.add, "Sub": np.subtract, "Mult": np.multiply, "Div": np.divide},
    **{"Pow": np.power, "USub": np.negative, "And": np.logical_and, "Or": np.logical_or},
    **{"Eq": np.equal, "NotEq": np.not_equal, "Lt": np.less, "LtE": np.less_equal},
    **{"Gt": np.greater, "GtE": np.greater_equal},
}
_FACTORS = ("factor", "C", "relevel")
_ARGUMENTS = dict.fromkeys([*TRANSFORMS, "offset", "strata"], 1) | {"Surv": 2}
_FUNCTIONS = [*_ARGUMENTS, *_FACTORS]
_TOKEN = re.compile(
    r"""`(?P<quoted>[^`]+)`|"(?P<text>[^"]*)"|'(?P<word>[^']*)'"""
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?![\w.]))"
    r"|(?P<name>[\w.]+)(?P<use>\s*(?:\(|=(?!=)))?|(?P<other>[^-+*/:^()~,<>=!&|\s])"
)
_PLACE = re.compile(r"\bv(\d+)\b")


@dataclass(frozen=True)
class Expression:
    """A "column", a "number", a "text", a "factor" of a column, or a function or operator."""

    kind: str
    label: str  # as a table shows it
    parts: tuple["Expression", ...] = ()

    def walk(self) -> Iterator["Expression"]:
        yield self
        for part in self.parts:
            yield from part.walk()


class Names:
    """A formula's columns and texts get plain stand-ins, so that they may hold any character."""

    def __init__(self, formula: str) -> None:
        self._found: list[Expression] = []
        self.plain = " ".join(_TOKEN.sub(self._stand_in, formula).replace("^", "**").split())

    def _stand_in(self, token: re.Match[str]) -> str:
        name, use = token["name"], token["use"]
        if token["other"]:
            raise InputError(f"{token[0]!r} has no place in it. Put an odd name between backticks")
        if use and use.endswith("(") and name not in _FUNCTIONS:
            raise InputError(f"'{name}' is none of its functions: {listed(_FUNCTIONS)}")
        if use and use.endswith("=") and name != "ref":
            raise InputError(f"a comparison is written {name} == VALUE")
        if name == ".":
            raise InputError("name each column in place of the dot")
        if token["number"] or use:
            return token["number"] or name + use.strip()
        text = token["text"] if token["word"] is None else token["word"]
        text = name if name in ("TRUE", "FALSE") else text
        kind, label = ("column", token["quoted"] or name) if text is None else ("text", text)
        if (own := Expression(kind, label)) not in self._found:
            self._found.append(own)
        return f" v{self._found.index(own)} "

    def restored(self, plain: str) -> str:
        def written(place: re.Match[str]) -> str:
            own = self._found[int(place[1])]
            return f'"{own.label}"' if own.kind == "text" else own.label

        spelled = plain.replace(" ** ", "^").replace(" and ", " & ").replace(" or ", " | ")
        return _PLACE.sub(written, spelled)

    def expression(self, plain: str) -> Expression:
        """Python's grammar has R's arithmetic. Only its parser is used."""
        return self._of(ast.parse(as_python(plain), mode="eval").body)

    def _of(self, node: ast.expr) -> Expression:
        label = self.restored(ast.unparse(node))
        match node:
            case ast.Name(id=name) if place := _PLACE.fullmatch(name):
                return self._found[int(place[1])]
            case ast.Constant(value=int() | float()):
                return Expression("number", label)
            case ast.Call(func=ast.Name(id=name)):
                parts = [*node.args, *(keyword.value for keyword in node.keywords)]
                return _call(name, label, tuple(map(self._of, parts)))
            case ast.BinOp(op=op) | ast.Compare(ops=[op]) | ast.UnaryOp(op=op) | ast.BoolOp(op=op):
                if (kind := type(op).__name__) in OPERATORS:
                    parts = [own for own in ast.iter_child_nodes(node) if isinstance(own, ast.expr)]
                    return Expression(kind, label, tuple(map(self._of, parts)))
        raise InputError(f"'{label}' is no arithmetic of columns")


def as_python(plain: str) -> str:
    """In R, & and | bind less tightly than a comparison."""
    return plain.replace("&", " and ").replace("|", " or ").strip()


def _call(name: str, label: str, parts: tuple[Expression, ...]) -> Expression:
    if name not in _FACTORS:
        if len(parts) != _ARGUMENTS.get(name):
            count = "a time and an event" if name == "Surv" else "one argument"
            raise InputError(f"{name}() takes {count}, and '{label}' has {len(parts)}")
        return Expression(name, label, parts)
    kinds = [part.kind for part in parts]
    if kinds[:1] not in (["column"], ["factor"]) or kinds[1:] not in ([], ["text"], ["number"]):
        raise InputError(f"write '{label}' as factor(COLUMN) or relevel(COLUMN, ref = \"LEVEL\")")
    return as_factor(parts[0], *parts[1:])


def as_factor(own: Expression, *reference: Expression) -> Expression:
    """Its parts are the column and, if one is named, the reference level."""
    column, *earlier = own.parts if own.kind == "factor" else [own]
    return Expression("factor", column.label, (column, *(reference or earlier)))

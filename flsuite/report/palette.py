"""The colours of the report. An arm keeps its own in every table and plot of a study."""

import itertools
from collections.abc import Hashable, Iterable

INK, MUTED, GRID = "#1b2430", "#566170", "#e3e7ec"
# Okabe and Ito's and then Paul Tol's for lines, and Tol's for classes: all colour-blind safe.
LINES = ("#0072b2", "#009e73", "#aa4499", "#d55e00", "#56b4e9", "#882255", "#999933", "#332288")
CLASSES = (
    *("#332288", "#ddcc77", "#117733", "#88ccee", "#882255"),
    *("#44aa99", "#999933", "#aa4499", "#bbbbbb", "#cc6677"),
)
_BASELINES = {"central": INK, "local": "#e69f00"}
_PALEST = 0.6


def colours(arms: Iterable[tuple[str, Hashable, float]]) -> list[str]:
    """For arms given as their mode, their family and their epsilon.

    A family shares a hue, which is paler where epsilon is smaller. The first central and the
    first local one have the same hue in every study.
    """
    arms, spare, baselines = list(arms), itertools.cycle(LINES), dict(_BASELINES)
    hues: dict[Hashable, str] = {}
    found = []
    for mode, family, epsilon in arms:
        if family not in hues:
            hues[family] = baselines.pop(mode, "") or next(spare)
        others = [own for _, kin, own in arms if kin == family]
        larger = sum(own > epsilon for own in others)
        found.append(paler(hues[family], _PALEST * larger / len(others)))
    return found


def paler(colour: str, share: float) -> str:
    """That share of the way to white."""
    return f"#{bytes(round(c + share * (255 - c)) for c in bytes.fromhex(colour[1:])).hex()}"

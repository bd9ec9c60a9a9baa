"""What a run found of its own course, beside what is known of its data and its scores."""

import re
from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel

_WORDS = {
    "skipped": "{count:,} of {of:,} rounds were skipped since sites were missing",
    "unconverged": "the fit has not converged after round {of}: raise rounds",
    "outgrown": "compress.bits lost {count} of the rounds: their updates were over {of} times "
    "those of the round before, which a masked sum has no room for",
    "final fit": "the model is scored on rows that it has trained on, which flatters it",
    "counted twice": "any row that the starting model has counted now counts twice, and nothing "
    "here can tell whether there are such rows: if there are none, set disjoint = true",
    "plaintext": "PLAINTEXT: nothing was encrypted. Gradients, which reveal the labels, and "
    "unblinded hashes of all ids passed between the parties",
    "worded": "{text}",
}


class RunFinding(BaseModel):
    kind: Literal[
        "skipped", "unconverged", "outgrown", "final fit", "counted twice", "plaintext", "worded"
    ]
    count: int = 0
    of: int = 0
    spent: bool = False  # whether privacy budget went into what was lost
    text: str = ""  # of a record that an earlier release stored

    def __str__(self) -> str:
        spent = ", and their privacy budget is spent" if self.spent else ""
        return _WORDS[self.kind].format_map(vars(self)) + spent


def migrated(warning: str, known: Iterable[str]) -> list[RunFinding]:
    """Earlier releases stored only the `warning`. This keeps what no other field holds."""
    rest = f"; {warning}; "
    for said in known:
        rest = rest.replace(f"; {said.rstrip('.')}; ", "; ", 1)
    rest = re.sub(r"; [\d,]+ of [\d,]+ rounds were skipped[^;]*", "", rest).strip("; ")
    return [RunFinding(kind="worded", text=rest)] if rest else []

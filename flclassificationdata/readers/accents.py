"""Unicode normalisation in linear time."""

import unicodedata
from typing import Literal

import regex  # type: ignore[import-untyped]

# The two half-width kana marks count as letters, until NFKC makes combining marks of them.
_LONG_RUN = regex.compile(r"[\p{M}\uff9e\uff9f]{30}(?=[\p{M}\uff9e\uff9f])")
_JOINER = "\u034f"  # an invisible mark that no other is moved past


def normalised(form: Literal["NFC", "NFKC"], text: str) -> str:
    """Python sorts a run of combining marks in quadratic time.

    So a run is broken after every 30, as in Unicode's stream-safe format. No language needs more.
    """
    if text.isascii():
        return text
    return unicodedata.normalize(form, _LONG_RUN.sub(rf"\g<0>{_JOINER}", text))

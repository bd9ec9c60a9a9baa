"""A figure as SVG inside a page."""

import io
import re
import warnings

from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.figure import Figure

_REM_AN_INCH = 6.6  # so that figures shrink with the text in print


def inline_svg(figure: Figure, description: str, salt: str) -> Markup:
    """The same bytes for the same figure. `salt` keeps its ids apart from other figures'."""
    drawn = io.StringIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": salt}), warnings.catch_warnings():
        # Text stays text, so it is the browser's fonts that must know the alphabet.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(drawn, format="svg", transparent=True)
    source = drawn.getvalue()
    # Matplotlib escapes `<` in text, so these patterns meet only its own tags.
    body = re.sub(r'<g id="[^"]*"', "<g", source[source.index("<defs>") :])
    body = re.sub(r"\s*\n\s*", " ", body)
    width, height = figure.get_size_inches()
    head = Markup(
        '<svg role="img" aria-label="{}" viewBox="0 0 {:.1f} {:.1f}" style="width:{:.1f}rem">'
    )
    return head.format(description, 72 * width, 72 * height, _REM_AN_INCH * width) + Markup(body)

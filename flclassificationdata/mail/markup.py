"""The text that a reader sees in an HTML mail."""

import re
import warnings

_UNSEEN = frozenset({"script", "style", "template", "xml"})
_BLOCKS = frozenset(
    "address article aside blockquote body br button caption center dd details dir div dl dt "  # noqa: SIM905
    "fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 head header hr html iframe img "
    "input legend li main marquee menu nav ol option p pre section select summary table tbody td "
    "textarea tfoot th thead title tr ul".split()
)


def html_text(html: str) -> str:
    """Text with a line for each block. Other tags split no word: `fr<b>e</b>e` is one."""
    from bs4 import BeautifulSoup, Tag, UnusualUsageWarning
    from bs4.element import PageElement, PreformattedString

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UnusualUsageWarning)  # a mail may be a bare URL, or XML
        soup = BeautifulSoup(html, "lxml", multi_valued_attributes=None)

    # A stack instead of recursion: tags left open nest thousands deep. None ends a block.
    lines: list[list[str]] = [[]]
    pending: list[PageElement | None] = [soup]
    while pending:
        node = pending.pop()
        if node is None:
            lines.append([])
        elif isinstance(node, Tag):
            if node.name in _BLOCKS:
                lines.append([])
                pending.append(None)
            if node.name not in _UNSEEN:
                pending.extend(reversed(node.contents))
        elif not isinstance(node, PreformattedString):  # comments and declarations
            lines[-1].append(str(node))
    text = "\n".join(filter(None, (" ".join("".join(line).split()) for line in lines)))
    return text.replace("\xad", "")


def looks_like_html(text: str) -> bool:
    """For bodies that are HTML although no header says so."""
    return bool(re.match(r"\s*<(!doctype\s+html|html|head|body)[\s>]", text, re.IGNORECASE))

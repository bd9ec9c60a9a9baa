"""The text that a reader sees in an HTML mail."""

import re

_UNSEEN = ("script", "style", "template", "xml")
_BREAK = "\u2029"  # the paragraph separator
_BLOCK = (
    r"</?(?:address|article|aside|blockquote|body|br|button|caption|center|d[dlt]|details|div"
    r"|fieldset|figcaption|figure|footer|form|h[1-6r]|head|header|html|iframe|img|input|legend|li"
    r"|main|marquee|menu|nav|noembed|noframes|[ou]l|option|p|plaintext|pre|section|select|summary"
    r"|table|tbody|t[dhr]|textarea|tfoot|thead|title|xmp)(?=[\s/>])"
)
_BLOCK_TAG = re.compile(_BLOCK + r"""((?:[^<>"']++|"[^<>"]*+")*+(?<!-)>)?""", re.IGNORECASE)
_OPEN_QUOTE = re.compile(r'(="[^"<>]*+)>(?=[^"<]*+<)')
# A tag, declaration or marked section such as "<![if" that only a block tag's ">" would end.
_OPEN_TAG = re.compile(
    rf"""<(?:[a-z/?]|!(?!--))(?:[^<>"]++|"[^<>"]*+")*+(?={_BLOCK})""", re.IGNORECASE
)
_HIDING_START = re.compile(r"<(?:template|xml)(?:\s[^<>]*+)?(?<!/)>", re.IGNORECASE)
_HIDING_END = re.compile(r"</(?:template|xml)(?=[\s/>])", re.IGNORECASE)
_START_NAME = re.compile(r"<(?!(?i:script|style|hr|img)[\s/>])[A-Za-z][A-Za-z0-9:]*+")
_DOCUMENT = re.compile(r"\s*<(?:!doctype\s+html|html|head|body)[\s>]", re.IGNORECASE)
_CLOSING_TAG = re.compile(r"</(?:a|b|body|center|div|font|html|p|span|table|td)>", re.IGNORECASE)


def html_text(html: str) -> str:
    """Text with a line for each block. Other tags split no word: `fr<b>e</b>e` is one."""
    from lxml.etree import HTMLParser

    # Marking blocks beforehand also covers end tags that close nothing, which the parser ignores,
    # and a <title> left open, which would take all the markup after it for text.
    # Only tags with odd attributes are left for the parser, since each one costs it much time.
    html = _BLOCK_TAG.sub(lambda tag: _BREAK if tag[1] else _BREAK + "<br", _closed(html))
    parser = HTMLParser(target=_SeenText(), recover=True)
    parser.feed(_flat(html).removeprefix("\ufeff"))
    text: str = parser.close()
    lines = (" ".join(line.split()) for line in text.replace("\xad", "").split(_BREAK))
    return "\n".join(filter(None, lines))


def is_html_document(text: str) -> bool:
    return bool(_DOCUMENT.match(text))


def has_html_tags(text: str) -> bool:
    return bool(_CLOSING_TAG.search(text))


def _closed(html: str) -> str:
    """Close the comments, tags, styles, scripts and quotes that would hide the rest of the mail."""
    html = _OPEN_QUOTE.sub(r'\1">', html)
    done, end, rest = html.rpartition("-->")
    html = done + end + rest.replace("<!--", "")
    for name in _UNSEEN:
        closers = [tag.end() for tag in re.finditer(f"</{name}", html, re.IGNORECASE)]
        last = max(closers, default=0)
        unclosed = re.compile(
            rf"<{name}(?:\s[^<>]*+)?(?<!/)>(?:[^<]++|<(?![a-z/]))*+", re.IGNORECASE
        )
        html = html[:last] + unclosed.sub("", html[last:])
    return _OPEN_TAG.sub(r"\g<0>>", html)


def _flat(html: str) -> str:
    """With no element that holds another: for each end tag, the parser searches all open ones.

    Blocks are gone by now, so `<hr>` and `<img>` are free to mark the two ends of hidden text.
    """
    return _START_NAME.sub("<br ", _HIDING_END.sub("<img ", _HIDING_START.sub("<hr>", html)))


class _SeenText:
    """A target for lxml's parser, which then builds no tree."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.hidden = self.in_code = False

    def start(self, name: str, attributes: object) -> None:
        self.in_code = name in ("script", "style")
        if name in ("hr", "img"):
            self.hidden = name == "hr"

    def end(self, name: str) -> None:
        self.in_code = False

    def data(self, text: str) -> None:
        if not (self.hidden or self.in_code):
            self.pieces.append(text)

    def close(self) -> str:
        return "".join(self.pieces)

"""From the chunks of a text file to blocks of its lines."""

import codecs
import io
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise

from flclassificationdata.errors import InputError
from flclassificationdata.readers.decoding import Encoding, guess_encoding

ENCODING_KEY = "data.encoding (or --encoding)"
_MARKUP = re.compile(r"\s*<(\?xml|!doctype|html|table|meta)[ >]", re.IGNORECASE)  # often named .xls
_CHUNKS_SEEN = 8  # in guessing the encoding


def codec_of(chunks: Iterable[bytes], encoding: Encoding) -> str:
    """That which is given, or a guess from the first chunk and from those that are not ASCII."""
    if isinstance(encoding, str):
        return encoding
    pairs = pairwise(chain([b"\xff"], chunks))  # a letter may have begun in the chunk before
    telling = (own for before, own in pairs if not (own.isascii() and before[-1:].isascii()))
    return guess_encoding(b"".join(islice(telling, _CHUNKS_SEEN)), encoding)


def line_blocks(
    chunks: Iterable[bytes], source: str, codec: str, encoding: Encoding
) -> Iterator[tuple[list[str], bool]]:
    """The lines without their ends, and whether the block is the last.

    That one takes in the rest of the file, so that a table's end is seen with many rows above it.
    """
    blocks: deque[list[str]] = deque()
    begun: list[str] = []  # the pieces of a line whose end is yet to come
    for text in _texts(chunks, source, codec, encoding):
        *lines, rest = text.split("\n")
        if lines:
            lines[0], begun = "".join([*begun, lines[0]]), []
            blocks.append(lines)
        begun.append(rest)
        if len(blocks) > 2:
            yield blocks.popleft(), False
    lines = [*chain(*blocks), "".join(begun).removesuffix("\x1a")]
    del blocks
    while len(lines) > 1 and not lines[-1]:
        lines.pop()
    yield lines, True


def all_lines(blocks: Iterable[tuple[list[str], bool]]) -> list[str]:
    return [line for lines, _ in blocks for line in lines]


def _texts(chunks: Iterable[bytes], source: str, codec: str, encoding: Encoding) -> Iterator[str]:
    """Each chunk's text, with "\\n" for every kind of line end. `encoding` is what was asked."""
    is_given, chunks = isinstance(encoding, str), iter(chunks)
    start = next(chunks, b"")
    decoder = _decoder(codec, start, "strict" if encoding else "replace")
    done = length = nulls = 0
    for chunk in chain([start], filter(None, chunks), [b""]):
        try:
            text = decoder.decode(chunk, final=not chunk)
        except UnicodeDecodeError as error:
            read = error.object[: error.start].decode(error.encoding, "replace")
            line = done + read.count("\n") + 1
            remedy = "Correct or remove" if is_given else "Name its encoding in"
            raise InputError(
                f"{source}, line {line}: not {codec} text. {remedy} {ENCODING_KEY}."
            ) from error
        is_first, length = not length, length + len(text)
        if "\0" in text and (nulls := nulls + text.count("\0")) > 1 + length / 1000:
            remedy = f"Correct or remove {ENCODING_KEY}" if is_given else "Save it as CSV or xlsx"
            raise InputError(f"{source}: not a text file. {remedy}.")
        text = (text.lstrip("\ufeff") if is_first else text).replace("\0", "")
        if is_first and _MARKUP.match(text):
            raise InputError(
                f"{source}: a web page or XML, whatever its name says. Open it in a spreadsheet "
                "program, and save it as xlsx or CSV."
            )
        done += text.count("\n") if encoding else 0
        yield text


def _decoder(codec: str, start: bytes, errors: str) -> io.IncrementalNewlineDecoder:
    name = codecs.lookup(codec).name
    if name in ("utf-16", "utf-32") and not start.startswith((b"\xff\xfe", b"\xfe\xff", b"\0\0")):
        name += "-le"  # as `bytes.decode` takes it, where no mark gives the order of the bytes
    return io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(name)(errors), translate=True)

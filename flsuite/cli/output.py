"""Results go to standard output; progress and notes to standard error."""

import io
import os
import sys


def note(text: str) -> None:
    print(text, file=sys.stderr)


def leave_ascii_locale() -> None:
    """Start anew in Python's UTF-8 mode, which child processes inherit.

    In an ASCII locale, no argument, path or text file could otherwise hold a name such as Zürich.
    """
    if sys.getfilesystemencoding() == "ascii" and os.environ.get("PYTHONUTF8") != "1":
        os.environ["PYTHONUTF8"] = "1"
        os.execv(sys.executable, sys.orig_argv)


def print_any_text() -> None:
    """Files and pipes get UTF-8, where Windows would choose cp1252, and terminals their own."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def utf8_output() -> None:
    """For data, which are the same bytes on every system."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")

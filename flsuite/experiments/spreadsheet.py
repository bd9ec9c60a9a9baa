"""Users' text in CSV files."""


def as_text(value: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    formula = value.startswith(("\t", "\r")) or value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if formula and not _is_number(value) else value


def _is_number(value: str) -> bool:
    """A label such as -1 is harmless, and must come back as it was given."""
    return value[1:].replace(".", "", 1).isdecimal() and value[0] in "+-"

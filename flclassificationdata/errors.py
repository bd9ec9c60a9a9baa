"""The error that stands for a mistake in what the user supplied."""


class InputError(ValueError):
    """Bad input. The message is short, and names the file, key or row and the remedy."""

"""The errors that a user sees as one line, with no traceback."""


class InputError(ValueError):
    """Bad input. The message is short, and names the file, key or row and the remedy."""


class NumberLabelError(InputError):
    """A label that was to be read as classes is a number."""


class UnknownError(InputError):
    """A key, a choice or an app that this release does not have, and a later one may."""


class RunError(RuntimeError):
    """The run cannot go on, for a reason that the message states."""


class RefusalError(RunError):
    """A site will not answer. Unlike a drop-out this ends the run: asking again cannot help."""


class ApprovalError(RunError):
    """A real site has yet to approve the study. Nothing has been spent."""

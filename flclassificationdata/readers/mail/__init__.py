"""Mail as people keep it, read into subject and text."""

from flclassificationdata.readers.mail.archives import archive_members
from flclassificationdata.readers.mail.finding import Skipped, read_mail
from flclassificationdata.readers.mail.message import Mail, parse_mail, reading_notes

__all__ = ["Mail", "Skipped", "archive_members", "parse_mail", "read_mail", "reading_notes"]

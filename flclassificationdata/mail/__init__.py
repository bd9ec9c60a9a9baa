"""Mail as people keep it, read into subject and text."""

from flclassificationdata.mail.archives import archive_members
from flclassificationdata.mail.finding import Skipped, read_mail
from flclassificationdata.mail.message import Mail, parse_mail

__all__ = ["Mail", "Skipped", "archive_members", "parse_mail", "read_mail"]

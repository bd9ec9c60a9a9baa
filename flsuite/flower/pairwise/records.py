"""A roster beside a greeting or a request, as a record of a Flower message."""

import json

from flwr.app import ConfigRecord, RecordDict

from flsuite.protocol.roster import Member, Roster

NAME = "roster"


def pack(roster: Roster) -> RecordDict:
    return RecordDict({NAME: ConfigRecord({"json": text(roster)})})


def text(roster: Roster) -> str:
    return json.dumps(roster, separators=(",", ":"))


def unpack(content: RecordDict) -> Roster:
    listed = dict(json.loads(str(content[NAME]["json"])))
    return {site: Member(str(key), str(nonce)) for site, (key, nonce) in listed.items()}

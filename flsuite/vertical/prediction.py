"""A real party's side of a prediction: its part of a model, on the table that it names itself."""

import io
import logging
from pathlib import Path

from flclassificationdata.errors import RefusalError
from flclassificationdata.storage.files import write_file
from flsuite.protocol.messages import Greeting, Meters, Reply, Request
from flsuite.settings import Settings
from flsuite.site.approval.clearance import UnapprovedError
from flsuite.site.approval.policy import Policy
from flsuite.site.approval.records import approval_for
from flsuite.site.own_data import kept_at_site
from flsuite.store.records import PartyData
from flsuite.system.files.csv_output import write_predictions
from flsuite.vertical.model import open_part, verdicts
from flsuite.vertical.party import Task, Turn, bundle, unbundle
from flsuite.vertical.party_state import PART, folder_of

PREDICTIONS = "predictions.csv"  # in the label holder's state folder

_log = logging.getLogger("flwr")


class NewRowsNode:
    def __init__(self, settings: Settings, token: str, policy: Policy) -> None:
        if not (settings.data.remote and policy.site and policy.new_rows):
            raise RefusalError("this site names no `new-rows` to classify")
        if (approval := approval_for(policy.state, settings)) is None:
            raise UnapprovedError
        self.approval = approval
        self.settings, self.policy, self.names = settings, policy, settings.data.sites or []
        folder, table = folder_of(policy.state, token), Path(policy.new_rows)
        # No hash of the contents: the server could guess a table of a few rows from one.
        self._stamp = _stamp(table)
        mends = (approval.reading_for(settings) or policy.reading).model_copy(update={"form": None})
        part, encoding = folder / PART, settings.data.encoding_at()
        with kept_at_site():
            self.party = open_part(settings, self.names, part, table, folder, encoding, mends)
        if self.party.memory.header["parties"] != self.names:
            raise RefusalError("its part belongs to a model trained by other parties")
        if _stamp(table) != self._stamp:
            raise RefusalError("its `new-rows` changed while it read them")

    def greet(self) -> Greeting:
        name = str(self.policy.site)
        own = PartyData(name=name, rows=0, features=0, data_bytes=0, dropped={}, digest=self._stamp)
        return Greeting.of(self.settings.model.name, [name], parties=[own])

    def serve(self, request: Request) -> Reply:
        if request.digest != self._stamp:  # a node that was restarted has read other rows
            raise RefusalError("its `new-rows` have changed since the prediction began")
        arrays = request.question.arrays
        if self.policy.site != self.names[0]:
            return Reply(self.party.follow(Task.PREDICT, arrays), None, Meters())
        turn = self.party.lead(Task.PREDICT, unbundle(arrays))
        if not turn.outbox:
            self._keep(turn)
        return Reply(bundle(turn.outbox), None, Meters())

    def _keep(self, turn: Turn) -> None:
        """The result stays with the label holder."""
        text = io.StringIO()
        write_predictions([verdicts(self.party, turn, self.names, _log.warning)], text)
        write_file(path := self.policy.state / PREDICTIONS, text.getvalue().encode(), private=True)
        _log.info("the predictions are in %s", path)
        self.party.memory.clear()


def _stamp(table: Path) -> str:
    return str(table.exists() and table.stat().st_mtime_ns)

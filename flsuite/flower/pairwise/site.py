"""The messages that a site sends under pairwise masks."""

from flwr.app import Context, Message, RecordDict

from flclassificationdata.errors import RefusalError
from flsuite.flower import wire
from flsuite.flower.config import results_folder
from flsuite.flower.pairwise import records
from flsuite.site.answering.masking import MaskingSite
from flsuite.site.answering.node import Node


class PairwiseNode:
    """A node's training sites, each with its own key."""

    def __init__(self, node: Node, context: Context) -> None:
        results, trainers = results_folder(context.run_config), set(node.dataset.trainers)
        self._sites = {s: MaskingSite(node, s, results) for s in node.sites if s in trainers}

    def introduce(self) -> RecordDict:
        return records.pack({name: site.introduce() for name, site in self._sites.items()})

    def take_part(self, message: Message) -> RecordDict:
        request = wire.unpack_request(message.content)
        if request.site not in self._sites:
            raise RefusalError(f"this node does not train as {request.site}")
        roster = records.unpack(message.content)
        return wire.pack_reply(self._sites[request.site].serve(request, roster))

"""The components of the project."""

from flwr.app import Context, Message
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

from flsuite.flower.hosting.envelopes import Envelope
from flsuite.flower.hosting.guest import guest_of
from flsuite.flower.hosting.node import answer
from flsuite.flower.hosting.server import conduct

server = ServerApp()
client = ClientApp()


@server.main()
def main(grid: Grid, context: Context) -> None:
    conduct(grid, guest_of(context.run_config))


@client.query()
def query(message: Message, context: Context) -> Message:
    return Message(answer(Envelope.of(message.content), context).packed(), reply_to=message)

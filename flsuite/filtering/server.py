"""The connections of `serve`, on loopback: one request for each, and one deadline for all of it.

They share one event loop, so a client that is slow to send or to read costs a socket and no more.
"""

import asyncio
import socket
import sys
from collections.abc import Callable
from contextlib import closing, suppress

from flsuite.filtering.spamd import HEAD_BYTES, WITHOUT_MAIL, RefusedError, Request, parse
from flsuite.filtering.spool import CHUNK_BYTES, Spool
from flsuite.filtering.workers import Workers

HOST = "127.0.0.1"
DEADLINE_S = 30.0
STOPPING_S = 5.0  # what is left to the requests under way, once the server is to stop
MOST_CLIENTS = 2000  # a further one takes the place of the oldest
MOST_BYTES = 256 << 20  # of a mail that gets an answer; spamc sends no larger one
_OTHER_FILES = 64  # the workers' channels, and the process's own


class Server:
    def __init__(
        self, port: int, workers: Workers, note: Callable[[str], None], *, allow_tell: bool
    ) -> None:
        self._workers, self._note, self._allow_tell = workers, note, allow_tell
        self._deadlines: dict[asyncio.Task[None], asyncio.Timeout] = {}  # the oldest first
        self._listener = socket.create_server((HOST, port), backlog=socket.SOMAXCONN)
        self._listener.setblocking(False)
        self.port: int = self._listener.getsockname()[1]

    async def run(self) -> None:
        """Until it is cancelled, and then until the requests under way have ended."""
        loop, places = asyncio.get_running_loop(), _places()
        with closing(self._workers):
            with self._listener, suppress(asyncio.CancelledError):
                while True:
                    with suppress(ConnectionAbortedError):
                        self._admit((await loop.sock_accept(self._listener))[0])
                    if len(self._deadlines) > places:
                        await self._end_within(0, [next(iter(self._deadlines))])
            await self._end_within(STOPPING_S, list(self._deadlines))

    def _admit(self, client: socket.socket) -> None:
        deadline = asyncio.timeout(DEADLINE_S)
        task = asyncio.create_task(self._attend(client, deadline))
        self._deadlines[task] = deadline
        task.add_done_callback(self._deadlines.pop)

    async def _end_within(self, seconds: float, tasks: list[asyncio.Task[None]]) -> None:
        await asyncio.sleep(0)  # a deadline can be moved only once its task has begun
        end = asyncio.get_running_loop().time() + seconds
        for task in tasks:
            if not task.done() and not (deadline := self._deadlines[task]).expired():
                deadline.reschedule(min(end, deadline.when() or end))
        if tasks:
            await asyncio.wait(tasks)

    async def _attend(self, client: socket.socket, deadline: asyncio.Timeout) -> None:
        loop, answered = asyncio.get_running_loop(), False
        with client, closing(Spool()) as spool:
            try:
                async with deadline:
                    await self._prepare(client, spool)
                    await spool.send(client)
                    answered = True
                    spool.clear()
                    client.shutdown(socket.SHUT_WR)
                    # Closing on unread bytes would destroy the reply.
                    while await loop.sock_recv(client, CHUNK_BYTES):
                        await asyncio.sleep(0)
            except OSError as error:  # TimeoutError is one
                if not answered:
                    self._note(f"A client was dropped: {error.strerror or 'its time was up'}.")

    async def _prepare(self, client: socket.socket, spool: Spool) -> None:
        """Leaves the reply in `spool`."""
        try:
            if not (request := await self._receive(client, spool)):  # a monitor that only connects
                return
            if request.command in WITHOUT_MAIL:
                spool.add(WITHOUT_MAIL[request.command])
            else:
                await self._workers.answer(request, spool)
        except RefusedError as refusal:
            self._note(f"A request was refused: {refusal}")
            spool.clear()
            spool.add(refusal.reply)

    async def _receive(self, client: socket.socket, spool: Spool) -> Request | None:
        received = b""
        while not (parsed := parse(received, allow_tell=self._allow_tell)):
            if not (chunk := await asyncio.get_running_loop().sock_recv(client, HEAD_BYTES)):
                if received:
                    raise RefusedError("EX_PROTOCOL", "the request ends before its mail begins")
                return None
            received += chunk
        request, start = parsed
        if request.command in WITHOUT_MAIL:
            return request
        size = MOST_BYTES + 1 if request.length is None else request.length
        if request.length is None or size <= MOST_BYTES:
            spool.add(start[:size])
            await spool.receive(client, size)
        if max(spool.size, request.length or 0) > MOST_BYTES:
            raise RefusedError("EX_DATAERR", f"the mail is over {MOST_BYTES:,} bytes")
        if spool.size < (request.length or 0):
            raise RefusedError("EX_PROTOCOL", "the mail is shorter than its Content-length")
        return request


def _places() -> int:
    """A client needs a socket, and may need a file. Many systems allow 1,024 unless asked."""
    if sys.platform == "win32":
        return MOST_CLIENTS
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    files = 2 * MOST_CLIENTS + _OTHER_FILES
    if hard != resource.RLIM_INFINITY:
        files = min(files, hard)
    if soft != resource.RLIM_INFINITY and soft < files:
        resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
    return (files - _OTHER_FILES) // 2

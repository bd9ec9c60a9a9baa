"""The processes that read mail for `serve`, one mail at a time each.

In a thread, a slow mail would hold Python's lock against all others, and could not be stopped.
A fork takes milliseconds, and shares the model's memory.
"""

import asyncio
import gc
import math
import os
import pickle
import signal
import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn

from flclassificationdata.errors import InputError, RunError
from flsuite.filtering.spamd import Model, RefusedError, Reply, Request, answer
from flsuite.filtering.spool import Spool

# How many mails of up to each size are read at once. Time and memory grow with the size, so a
# small mail never waits for a large one.
LANES = {64 << 10: 8, 1 << 20: 8, math.inf: 4}
_RETIRING_BYTES = 1 << 20  # after a larger mail a worker ends, which gives its memory back
_LENGTH = struct.Struct("!I")

Note = Callable[[str], None]


@dataclass
class _Worker:
    pid: int
    channel: socket.socket
    generation: int

    def end(self) -> None:
        self.channel.close()
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)

    def has_died(self) -> bool:
        """For an idle one, whose channel has nothing else to say."""
        try:
            return not self.channel.recv(1)
        except BlockingIOError:
            return False


class Workers:
    def __init__(self, load: Callable[[Note], Model], limit: int, note: Note) -> None:
        """`load` gets the function to which the model says that its file has changed."""
        self._limit, self._note = limit, note
        self._lanes = {size: asyncio.Semaphore(places) for size, places in LANES.items()}
        self._idle: list[_Worker] = []
        self._generation, self._in_worker = 0, False
        self._model = load(self._on_change)

    def _on_change(self, text: str) -> None:
        self._generation += 1
        if not self._in_worker:  # or each of them would say it
            self._note(text)

    async def answer(self, request: Request, spool: Spool) -> None:
        """Replaces the mail in `spool` with the reply. If that is cancelled, so is the work."""
        lane = next(places for size, places in self._lanes.items() if spool.size <= size)
        async with lane:
            ask = self._ask_worker if hasattr(os, "fork") else self._ask_thread
            for text in await ask(request, spool):
                self._note(text)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().end()

    async def _ask_thread(self, request: Request, spool: Spool) -> list[str]:
        """Windows cannot fork."""
        reply, notes = await asyncio.to_thread(self._reply, request, spool.read())
        spool.clear()
        for part in reply:
            spool.add(part)
        return notes

    async def _ask_worker(self, request: Request, spool: Spool) -> list[str]:
        loop, worker, mail_size = asyncio.get_running_loop(), self._take(), spool.size
        try:
            await loop.sock_sendall(worker.channel, _framed(request, mail_size))
            await spool.send(worker.channel)
            spool.clear()
            (length,) = _LENGTH.unpack(await _exactly(worker.channel, _LENGTH.size))
            size, notes, generation = pickle.loads(await _exactly(worker.channel, length))
            await spool.receive(worker.channel, size)
            if spool.size < size:
                raise ConnectionResetError
        except BaseException as error:
            worker.end()
            if isinstance(error, OSError):
                raise RefusedError("EX_TEMPFAIL", "the process that read the mail died") from error
            raise
        changed = generation != worker.generation
        if changed or mail_size > _RETIRING_BYTES:
            worker.end()
        else:
            self._idle.append(worker)
        if changed:
            self._catch_up()
        return list(notes)

    def _catch_up(self) -> None:
        """The model here, which the next worker inherits, looks at its files for any mail."""
        with suppress(InputError):
            self._model(b"")

    def _take(self) -> _Worker:
        while self._idle:
            worker = self._idle.pop()  # the latest, whose caches are warm
            if worker.generation == self._generation and not worker.has_died():
                return worker
            worker.end()
        self._catch_up()
        ours, theirs = socket.socketpair()
        with theirs:
            if not (pid := os.fork()):
                self._work(theirs)
        ours.setblocking(False)
        return _Worker(pid, ours, self._generation)

    def _work(self, channel: socket.socket) -> NoReturn:
        """Ends with the channel, and so with the server, even after kill -9."""
        try:
            self._in_worker = True
            gc.freeze()  # no object of the server's is collected here, nor its page copied for that
            signal.set_wakeup_fd(-1)
            for each in (signal.SIGINT, signal.SIGTERM):  # sent to a group, they spare its mail
                signal.signal(each, signal.SIG_IGN)
            # A copy of a client's socket would keep its connection open.
            os.closerange(3, channel.fileno())
            os.closerange(channel.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
            stream = channel.makefile("rwb")
            while length := stream.read(_LENGTH.size):
                request, size = pickle.loads(stream.read(*_LENGTH.unpack(length)))
                if len(mail := stream.read(size)) < size:
                    break
                reply, notes = self._reply(request, mail)
                stream.writelines([_framed(sum(map(len, reply)), notes, self._generation), *reply])
                stream.flush()
        finally:
            os._exit(0)

    def _reply(self, request: Request, mail: bytes) -> tuple[Reply, list[str]]:
        notes: list[str] = []
        try:
            return answer(request, mail, self._model, self._limit, notes.append), notes
        except RefusedError as error:
            refusal = error
        except Exception as error:
            own = isinstance(error, InputError | RunError)
            refusal = RefusedError("EX_TEMPFAIL", str(error) if own else repr(error))
        return [refusal.reply], [f"A request was refused: {refusal}"]


def _framed(*values: Any) -> bytes:
    pickled = pickle.dumps(values)
    return _LENGTH.pack(len(pickled)) + pickled


async def _exactly(channel: socket.socket, size: int) -> bytes:
    received = b""
    while len(received) < size:
        chunk = await asyncio.get_running_loop().sock_recv(channel, size - len(received))
        if not chunk:
            raise ConnectionResetError
        received += chunk
    return received

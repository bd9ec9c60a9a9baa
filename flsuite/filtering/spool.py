"""Where a mail, and then its answer, waits: memory is too scarce to hold one for every client."""

import asyncio
import socket
import tempfile
from typing import ClassVar

from flsuite.filtering.spamd import RefusedError

CHUNK_BYTES = 32 << 10  # a spool of this size stays in memory
ALL_BYTES = 2 << 30  # in the files of all spools, whose folder may itself be in memory


class Spool:
    _in_all: ClassVar[int] = 0

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(CHUNK_BYTES)  # noqa: SIM115
        self.size = 0

    def add(self, chunk: bytes | memoryview) -> None:
        if self.size + len(chunk) > CHUNK_BYTES and Spool._in_all + len(chunk) > ALL_BYTES:
            raise RefusedError("EX_TEMPFAIL", f"{ALL_BYTES:,} bytes of mail are waiting already")
        try:
            self._file.write(chunk)
        except OSError as error:
            raise RefusedError("EX_TEMPFAIL", f"cannot write a temporary file: {error}") from error
        self.size += len(chunk)
        Spool._in_all += len(chunk)

    async def receive(self, sender: socket.socket, size: int) -> None:
        """Until it holds `size` bytes, or the sender has no more."""
        loop = asyncio.get_running_loop()
        while self.size < size:
            if self.size > CHUNK_BYTES:
                await asyncio.sleep(0)  # a socket that is always ready lets no other task run
            if not (chunk := await loop.sock_recv(sender, min(CHUNK_BYTES, size - self.size))):
                return
            self.add(chunk)

    async def send(self, receiver: socket.socket) -> None:
        self._file.seek(0)
        while chunk := self._file.read(CHUNK_BYTES):
            await asyncio.get_running_loop().sock_sendall(receiver, chunk)
            if len(chunk) == CHUNK_BYTES:
                await asyncio.sleep(0)

    def read(self) -> bytes:
        self._file.seek(0)
        return self._file.read()

    def clear(self) -> None:
        self._file.seek(0)
        self._file.truncate()
        Spool._in_all -= self.size
        self.size = 0

    def close(self) -> None:
        Spool._in_all -= self.size
        self._file.close()

"""`flsuite filter` and `flsuite serve`."""

import os
import signal
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

from flclassificationdata.errors import InputError, RunError
from flclassificationdata.readers.limits import MAIL_BYTES
from flsuite.cli.output import note
from flsuite.filtering.headers import stamped

TRY_AGAIN = 75  # EX_TEMPFAIL: a mail server keeps the mail, where another status would bounce it


def filter(model: Path, **options: Any) -> int:
    mail = sys.stdin.buffer.read()
    if "numpy" not in sys.modules:  # whose import starts a busy thread for each core
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        with redirect_stdout(sys.stderr):  # what a classifier prints is no part of the mail
            from flsuite.filtering.judge import Judge

            verdict = Judge(model, _warn, **options)(mail)
    except (Exception, SystemExit) as error:
        status = pass_on(mail)
        own = isinstance(error, InputError | RunError)
        note(f"flsuite: the mail has no label: {error if own else repr(error)}")
        return status
    status = _write(mail, verdict.fields)
    if verdict.fault:
        note(f"flsuite: unsure of {verdict.fault}")
    return status


def _warn(line: str) -> None:
    """A mail server would log a mere note for every mail."""
    if line.startswith("Warning:"):
        note(line)


def pass_on(mail: bytes) -> int:
    """After an error. A forged label still goes, or it would be the only one."""
    _write(mail, {})
    return TRY_AGAIN


def _write(mail: bytes, fields: dict[str, str]) -> int:
    try:
        sys.stdout.buffer.writelines(stamped(mail, fields))
        sys.stdout.buffer.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the exit fails anew
        note(f"flsuite: cannot write the mail: {error.strerror}")
        return TRY_AGAIN
    return 0


def serve(model: Path, port: int, max_size: int, allow_tell: bool, **options: Any) -> int:
    if not 0 <= port < 2**16:
        raise InputError(f"--port must be from 0 to 65535, not {port}")
    if not 0 < max_size <= MAIL_BYTES:
        raise InputError(f"--max-size must be from 1 to {MAIL_BYTES} bytes, not {max_size}")
    if "numpy" not in sys.modules:  # a fork would wait for ever for a library's threads
        os.environ.update({f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")})
    import asyncio

    from flsuite.filtering.current import CurrentModel
    from flsuite.filtering.server import HOST, Server
    from flsuite.filtering.workers import Workers

    workers = Workers(lambda say: CurrentModel(model, say, **options), max_size, note)
    try:
        server = Server(port, workers, note, allow_tell=allow_tell)
    except OSError as error:
        raise InputError(
            f"cannot listen on {HOST}:{port}: {os.strerror(error.errno or 0)}"
        ) from error

    async def until_signalled() -> None:
        loop, running = asyncio.get_running_loop(), asyncio.create_task(server.run())
        for each in (signal.SIGINT, signal.SIGTERM):
            signal.signal(each, lambda *_: loop.call_soon_threadsafe(running.cancel))
        note(f"Answering spamc on {HOST}:{server.port}, for mail of up to {max_size:,} bytes.")
        with suppress(asyncio.CancelledError):  # a second signal does not wait
            await running

    asyncio.run(until_signalled())
    return 0

"""Seeded damage to sound files, and a guard against hangs, for fuzzing the parsers."""

import random
import signal
from contextlib import contextmanager


class Hang(BaseException):
    """No Exception, so that a parser's own handlers do not take it for a damaged file."""


@contextmanager
def cpu_limit(seconds):
    """Raises Hang past this much CPU time. Windows has no such timer, and there it does nothing."""
    if not hasattr(signal, "SIGPROF"):
        yield
        return

    def stop(*_):
        raise Hang(f"more than {seconds} CPU seconds")

    before = signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)


def mutants(samples, tokens, count, *, seed=0, longest_run=50):
    """`count` files, each a sample with one to four changes. Samples and tokens are bytes.

    `tokens` are what means something to the parser. One kind of change repeats a token or a piece
    of the file up to `longest_run` times: a long run finds the steps that are worse than linear.
    """
    chance = random.Random(seed)
    for _ in range(count):
        data = chance.choice(samples)
        for _ in range(chance.randint(1, 4)):
            data = _changed(data, chance, samples, tokens, longest_run)
        yield data


def _changed(data, chance, samples, tokens, longest_run):
    start = chance.randint(0, len(data))
    end = min(start + chance.choice([0, 1, 1, 2, 5, 20]), len(data))
    times = chance.choice([2, 3, longest_run])
    match chance.randrange(9):
        case 0:
            new = b""
        case 1:
            new = chance.randbytes(end - start or 1)
        case 2 | 3:
            new = chance.choice(tokens)
        case 4:
            new = b"".join(chance.choices(tokens, k=chance.randint(1, 2))) * times
        case 5:
            new = data[start:end] * times
        case 6:
            other = chance.choice(samples)
            new = other[(first := chance.randint(0, len(other))) : first + chance.randint(1, 200)]
        case 7:
            lines = data.splitlines(keepends=True) or [b""]
            line = lines.pop(chance.randrange(len(lines)))
            copies = chance.choice([0, 1, times if len(line) < 200 else 2])
            lines.insert(chance.randint(0, len(lines)), line * copies)
            return b"".join(lines)
        case _:
            return data[:start] if chance.random() < 0.7 else data[start:]
    return data[:start] + new + data[end:]

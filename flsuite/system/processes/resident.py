"""Keep a forked process's resident memory comparable with that of a fresh one. Linux only.

A fork inherits its parent's heap, but the pages of libraries only as it comes to use them. Its
peak would so leave out tens of MB that the same imports cost a process of its own.
"""

import ctypes
import mmap
import re
import sys
from pathlib import Path

PAGEMAP = Path("/proc/self/pagemap")  # 8 bytes for each page; the top bit says that it is resident

_READ_ONLY_FILE = re.compile(rb"^(\w+)-(\w+) r-\S+ \S+ \S+ [1-9]\d* +/(?!dev/)", re.MULTILINE)
_RESIDENT = re.compile(rb"[\x80-\xff]+")


def file_pages() -> list[tuple[int, int]]:
    """The address and the bytes of each stretch of a mapped file that this process holds."""
    stretches = []
    top_bytes = slice(7 if sys.byteorder == "little" else 0, None, 8)
    with PAGEMAP.open("rb", buffering=0) as pagemap:
        for ends in _READ_ONLY_FILE.findall(Path("/proc/self/maps").read_bytes()):
            first, last = (int(address, 16) // mmap.PAGESIZE for address in ends)
            pagemap.seek(8 * first)
            for found in _RESIDENT.finditer(pagemap.read(8 * (last - first))[top_bytes]):
                address = (first + found.start()) * mmap.PAGESIZE
                stretches.append((address, len(found[0]) * mmap.PAGESIZE))
    return stretches


def touch(stretches: list[tuple[int, int]]) -> None:
    """Read a byte of each page, so that it counts as resident here too."""
    for address, size in stretches:
        (ctypes.c_char * size).from_address(address)[:: mmap.PAGESIZE]

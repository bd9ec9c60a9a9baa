"""What a node takes of its machine: memory, and in a container the network."""

import math
import os
import time

import psutil

from flsuite.protocol.messages import Meters
from flsuite.site.approval.policy import Policy
from flsuite.system.processes.metering import peak_rss_mb
from flsuite.system.processes.workers import workers_peak_mb

_FRESH_S = 0.01  # reading the peak takes longer than a small site's whole round


class Footprint:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._bytes = _network_bytes() if policy.own_network else None
        self._peak, self._read = 0.0, -math.inf

    def fill(self, meters: Meters) -> None:
        if (now := time.monotonic()) > self._read + _FRESH_S:
            self._peak, self._read = peak_rss_mb() + workers_peak_mb(), now
        meters.process, meters.process_peak_mb = str(os.getpid()), self._peak
        if self._policy.site:  # its parent is its SuperNode, or that one's executor
            meters.process = self._policy.site
            meters.process_peak_mb += psutil.Process(os.getppid()).memory_info().rss / 1e6
            meters.site_peak_mb = meters.process_peak_mb
        if self._bytes is not None:
            (sent, received), self._bytes = self._bytes, _network_bytes()
            meters.network = self._bytes[0] - sent, self._bytes[1] - received


def _network_bytes() -> tuple[int, int]:
    """Sent and received on all interfaces but loopback, as the kernel counts them."""
    cards = [card for name, card in psutil.net_io_counters(pernic=True).items() if name != "lo"]
    return sum(card.bytes_sent for card in cards), sum(card.bytes_recv for card in cards)

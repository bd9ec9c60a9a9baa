"""What a node takes of its machine: memory, and in a container the network."""

import os

import psutil

from flsuite.cores import workers_peak_mb
from flsuite.metering import peak_rss_mb
from flsuite.privacy.policy import Policy
from flsuite.protocol import Meters


class Footprint:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._bytes = _network_bytes() if policy.own_network else None

    def fill(self, meters: Meters) -> None:
        meters.process, meters.process_peak_mb = str(os.getpid()), peak_rss_mb() + workers_peak_mb()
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

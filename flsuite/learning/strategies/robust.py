"""What the rules that withstand hostile sites have in common."""

import math

from flsuite.learning.strategies.fedavg import FedAvg


class Robust(FedAvg):
    """Each site has one vote, since a hostile one could claim any number of rows."""

    separate = True

    def hostile(self, sites: int) -> int:
        """How many of so many sites the rule allows for: a minority, and at least its share."""
        return min(math.ceil(round(self.options.byzantine * sites, 9)), (sites - 1) // 2)

"""FedDyn (Acar et al., 2021): a penalty that moves each site's optimum to the joint one."""

from dataclasses import dataclass

from flsuite.plugins import FedAvg


@dataclass
class FedDyn(FedAvg):
    alpha: float = 0.01

    remembers = True
    separate = True  # each site counts once, whatever its rows

    def train(self, question, site, local):
        start, gradient = question.arrays["weights"], site.memory.get("gradient", 0)
        trained = local.fit(start, lambda now: self.alpha * (now - start) - gradient)
        site.memory["gradient"] = gradient - self.alpha * (trained - start)
        return trained

    def aggregate(self, question, total, memory):
        h = memory.get("h", 0) - self.alpha * total["change"].sum(axis=0) / self.sites
        return total["change"].mean(axis=0) - h / self.alpha, {"h": h}

"""Ditto (Li et al., 2021): each site has a model of its own, which is drawn to the joint one."""

from dataclasses import dataclass

from flsuite.plugins import FedAvg


@dataclass
class Ditto(FedAvg):
    pull: float = 0.1  # the paper's lambda

    remembers = True

    def train(self, question, site, local):
        joint = question.arrays["weights"]
        own = self.personal(joint, site)
        site.memory["own"] = local.fit(own, lambda now: self.pull * (now - joint))
        return local.fit(joint)

    def personal(self, weights, site):
        return site.memory.get("own", weights)

"""FedBN (Li et al., 2021): each site keeps its own BatchNorm layers."""

from torch import nn

from flsuite.plugins import FedAvg


class FedBN(FedAvg):
    def stays(self, name, layer):
        return isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d)

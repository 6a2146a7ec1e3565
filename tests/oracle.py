"""A slow, literal WiSARD on Python sets, written from the paper. The kernels must agree with it."""

import math
from collections import Counter
from itertools import pairwise


class LiteralWiSARD:
    """Takes its ranges and wiring from a fitted model, and nothing else."""

    def __init__(self, model):
        design = model._state.plan
        scale, (starts, channels, cuts, _) = design.encoder.thermometer, design.wiring
        self.low, self.span, self.gamma = scale.low.tolist(), scale.span.tolist(), scale.resolution
        wires = list(zip(channels.tolist(), cuts.tolist(), strict=True))
        self.mapping = [wires[start:stop] for start, stop in pairwise(starts)]
        self.nodes = {}

    def addressing(self, row):
        """Eq. 3 and the mapping m. In range, a cell is Eq. 3b's bit less one."""
        scaled = zip(row, self.low, self.span, strict=True)
        levels = [math.floor((float(x) - low) * (self.gamma / span) + 0.5) for x, low, span in scaled]
        return [tuple((levels[i] - t) // self.gamma for i, t in wires) for wires in self.mapping]

    def fit(self, X, y):
        """Algorithm 1."""
        self.nodes = {label: [Counter() for _ in self.mapping] for label in sorted(set(y))}
        for row, label in zip(X, y, strict=True):
            for node, address in zip(self.nodes[label], self.addressing(row), strict=True):
                node[address] += 1
        return self

    def matching(self, row, bleach=0):
        """Eq. 2a, for each class in order."""
        addresses = self.addressing(row)
        return [
            sum(node[address] > bleach for node, address in zip(nodes, addresses, strict=True)) / len(nodes)
            for nodes in self.nodes.values()
        ]

    def predict_with_bleaching(self, row):
        scores, bleach = self.matching(row), 0
        while scores.count(max(scores)) > 1 and any(higher := self.matching(row, bleach + 1)):
            scores, bleach = higher, bleach + 1
        return list(self.nodes)[scores.index(max(scores))]

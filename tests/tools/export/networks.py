"""Models for the tests to export by name."""

import torch
from torch import nn


def small():
    return nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Flatten(), nn.Linear(8, 3))


class Pair(nn.Module):
    """Two inputs, one of them whole numbers and passed by keyword, and a dict of outputs."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(5, 4)

    def forward(self, x, tokens):
        joined = x + self.table(tokens).sum(1)
        return {"scores": joined, "total": joined.sum(1)}


class Branching(nn.Module):
    def forward(self, x):
        return x * 2 if x.min() < 0 else x + 1


class Random(nn.Module):
    def forward(self, x):
        return x + torch.rand_like(x)


def not_a_model():
    return [1, 2]

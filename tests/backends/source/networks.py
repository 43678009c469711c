"""Small image classifiers, for the tests to name as networks.py:name."""

import os
import time

import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        with torch.random.fork_rng():
            torch.manual_seed(0)
            self.conv, self.norm, self.relu = nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(True)
            self.drop, self.hidden, self.act = nn.Dropout(), nn.Linear(144, 16), nn.Tanh()
            self.night, self.head = nn.Linear(16, 16), nn.Linear(16, 3)
        self.head.weight.data *= 20

    def features(self, x):
        return self.act(self.hidden(self.drop(self.relu(self.norm(self.conv(x))).flatten(1))))

    def forward(self, x):
        return self.head(self.features(x))


class Branching(Net):
    """Random inputs, on which it is traced, are never dark."""

    def forward(self, x):
        features = self.features(x)
        return self.head(self.night(features) if x.abs().mean() < 0.15 else features)


class Failing(Net):
    """After so many calls, its process dies or hangs."""

    calls = 0

    def forward(self, x):
        Failing.calls += 1
        if Failing.calls > int(os.environ.get("CALLS_LEFT", 10**9)):
            print("last words", flush=True)
            time.sleep(float(os.environ.get("HANG", 0)))
            os._exit(7)
        return super().forward(x)

"""The DeepXplore paper's three Android malware classifiers, on Drebin-215's features."""

from torch import nn

FEATURES = 215


def _mlp(first: int, second: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(FEATURES, first),
        nn.ReLU(),
        nn.Linear(first, second),
        nn.ReLU(),
        nn.Linear(second, 2),
    )


def mlp_200_200() -> nn.Module:
    return _mlp(200, 200)


def mlp_50_50() -> nn.Module:
    return _mlp(50, 50)


def mlp_200_10() -> nn.Module:
    return _mlp(200, 10)

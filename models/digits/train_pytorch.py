"""A digit classifier by PyTorch's conventions: NCHW, standardised pixels, a final log-softmax.

python train_pytorch.py MNIST_5K_CSV WEIGHTS.pt
"""

import sys

import digit_data
import numpy as np
import torch
from torch import nn

RATE = 4e-3


def network() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 12, 5, stride=2),
        nn.BatchNorm2d(12),
        nn.ReLU(),
        nn.Conv2d(12, 24, 3, stride=2),
        nn.BatchNorm2d(24),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(24 * 5 * 5, 48),
        nn.ReLU(),
        nn.Linear(48, 10),
        nn.LogSoftmax(dim=1),
    )


def preprocess(images: np.ndarray) -> torch.Tensor:
    return (torch.from_numpy(images)[:, None] / 255 - 0.1307) / 0.3081


def main(csv_file: str, out: str) -> None:
    torch.manual_seed(2)
    training, held_out = digit_data.load(csv_file)
    model = network()
    optimizer = torch.optim.Adam(model.parameters())
    for share, batch in digit_data.batches(training, epochs=15, seed=2):
        optimizer.param_groups[0]["lr"] = RATE * share
        optimizer.zero_grad()
        scores = model(preprocess(batch.images))
        nn.functional.nll_loss(scores, torch.from_numpy(batch.labels)).backward()
        optimizer.step()
    model.eval()
    digit_data.report("PyTorch", model(preprocess(held_out.images)).detach().numpy(), held_out)
    torch.save(model.state_dict(), out)


if __name__ == "__main__":
    main(*sys.argv[1:])

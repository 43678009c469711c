"""A digit classifier by Gluon's conventions: NCHW, pixels in 0..1, logits.

python train_mxnet.py MNIST_5K_CSV PREFIX    writes PREFIX-symbol.json and PREFIX-0000.params
"""

import sys

import digit_data
import mxnet as mx
import numpy as np
from mxnet import gluon
from mxnet.gluon import nn

RATE = 5e-3


def preprocess(images: np.ndarray) -> mx.nd.NDArray:
    return mx.nd.array(images[:, None].astype(np.float32) / 255)


def main(csv_file: str, prefix: str) -> None:
    mx.random.seed(3)
    training, held_out = digit_data.load(csv_file)
    model = nn.HybridSequential()
    model.add(
        nn.Conv2D(6, 5, activation="tanh"),
        nn.AvgPool2D(),
        nn.Conv2D(16, 5, activation="relu"),
        nn.MaxPool2D(),
        nn.Flatten(),
        nn.Dense(64, activation="tanh"),
        nn.Dense(10),
    )
    model.initialize(mx.init.Xavier())
    model.hybridize()
    trainer = gluon.Trainer(model.collect_params(), "adam")
    cross_entropy = gluon.loss.SoftmaxCrossEntropyLoss()
    for share, batch in digit_data.batches(training, epochs=15, seed=3):
        trainer.set_learning_rate(RATE * share)
        with mx.autograd.record():
            loss = cross_entropy(model(preprocess(batch.images)), mx.nd.array(batch.labels))
        loss.backward()
        trainer.step(len(batch.labels))
    digit_data.report("MXNet", model(preprocess(held_out.images)).asnumpy(), held_out)
    model.export(prefix)


if __name__ == "__main__":
    main(*sys.argv[1:])

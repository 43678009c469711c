"""Run beside MXNet: writes models, and what they compute, to the current folder."""

import mxnet as mx
import numpy as np
from mxnet.gluon import nn

mx.random.seed(0)
image = mx.nd.random.uniform(shape=(5, 1, 8, 8))


def expect(name, output):
    np.savez(f"{name}-inputs.npz", image.asnumpy())
    np.savez(f"{name}-outputs.npz", output.asnumpy())


model = nn.HybridSequential()
model.add(nn.Conv2D(3, 3), nn.BatchNorm(), nn.Activation("relu"), nn.Dropout(0.5), nn.Dense(4))
model.initialize(mx.init.Xavier())
model.hybridize()
with mx.autograd.record():  # moves the batch statistics off their defaults
    loss = model(image)
loss.backward()
expect("gluon", model(image))
model.export("gluon")

symbol = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=4)
module = mx.mod.Module(mx.sym.SoftmaxOutput(symbol, name="softmax"))
module.bind([("data", image.shape)], [("softmax_label", (5,))], for_training=False)
module.init_params(mx.init.Xavier())
module.forward(mx.io.DataBatch([image]))
expect("module", module.get_outputs()[0])
module.save_checkpoint("module", 7)

# `gluon`, with the branch that a trace on bright inputs would not see.
data = mx.sym.var("data")
scores = model(data)
is_dark = mx.sym.mean(data, axis=(1, 2, 3)) < 0.15
mx.sym.where(is_dark, -scores, scores).save("branching-symbol.json")
mx.nd.save("branching-0000.params", mx.nd.load("gluon-0000.params"))

"""What the fork server imports once, so that no worker has to."""

import gc
from importlib import import_module

gc.disable()
for name in (
    "torch._dynamo",
    "onnxscript.function_libs.torch_lib.ops",
    "onnxscript.optimizer",
    "torch.onnx._internal.exporter._compat",
    "torch._export.serde.serialize",
):
    import_module(name)

gc.freeze()  # or each worker would look for garbage among all of that
gc.enable()

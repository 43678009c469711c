"""What we use of onnx2torch, imported without torchvision.

onnx2torch imports torchvision for two detection operators, which doubles the time to start. It
gets a stand-in that imports the real package if one of the two is ever run. The stand-in is in
`sys.modules` only while onnx2torch is imported.
"""

import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

__all__ = [
    "OnnxGraph",
    "OnnxMapping",
    "OnnxNode",
    "OperationConverterResult",
    "add_converter",
    "build_module",
]


class _Deferred(ModuleType):
    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("__"):
            raise AttributeError(name)

        def call(*args: Any, **kwargs: Any) -> Any:
            return getattr(importlib.import_module(self.__name__), name)(*args, **kwargs)

        return call


@contextmanager
def _torchvision_deferred() -> Iterator[None]:
    if "torchvision" in sys.modules:
        yield
        return
    package, ops = _Deferred("torchvision"), _Deferred("torchvision.ops")
    vars(package)["ops"] = ops
    sys.modules.update({"torchvision": package, "torchvision.ops": ops})
    try:
        yield
    finally:
        del sys.modules["torchvision"], sys.modules["torchvision.ops"]


with _torchvision_deferred():
    from onnx2torch import convert as build_module
    from onnx2torch.node_converters.registry import add_converter
    from onnx2torch.onnx_graph import OnnxGraph
    from onnx2torch.onnx_node import OnnxNode
    from onnx2torch.utils.common import OnnxMapping, OperationConverterResult

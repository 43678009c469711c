"""What we use of onnx2torch, imported without torchvision.

onnx2torch imports torchvision for two detection operators, which doubles the time to start. It
gets a stand-in that imports the real package if one of the two is ever run. The stand-in is in
`sys.modules` only while onnx2torch is imported.
"""

from dxonnx.backends.deferred import deferred

__all__ = [
    "OnnxGraph",
    "OnnxMapping",
    "OnnxNode",
    "OperationConverterResult",
    "add_converter",
    "build_module",
]

with deferred({"torchvision": [], "torchvision.ops": ["roi_align"]}):
    from onnx2torch import convert as build_module
    from onnx2torch.node_converters.registry import add_converter
    from onnx2torch.onnx_graph import OnnxGraph
    from onnx2torch.onnx_node import OnnxNode
    from onnx2torch.utils.common import OnnxMapping, OperationConverterResult

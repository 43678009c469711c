"""Turn a PyTorch, TensorFlow or MXNet model into ONNX, with that framework's own exporter."""

from dxonnx.tools.export.pipeline import Exported, export_model

__all__ = ["Exported", "export_model"]

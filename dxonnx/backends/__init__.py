"""The libraries that run a graph: onnxruntime here, and torch in `torch_view`."""

from dxonnx.backends.device import DeviceChoice, resolve_device
from dxonnx.backends.environment import environment
from dxonnx.backends.session import Session
from dxonnx.backends.threads import limit_threads

__all__ = ["DeviceChoice", "Session", "environment", "limit_threads", "resolve_device"]

"""Run graphs in onnxruntime."""

from dxonnx.runtime.device import DeviceChoice, resolve_device
from dxonnx.runtime.environment import environment
from dxonnx.runtime.session import Session
from dxonnx.runtime.threads import limit_threads

__all__ = ["DeviceChoice", "Session", "environment", "limit_threads", "resolve_device"]

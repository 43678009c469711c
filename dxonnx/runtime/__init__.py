"""Run a model in onnxruntime: single inputs, checked batches and the values of its layers."""

from dxonnx.runtime.device import DeviceChoice, resolve_device
from dxonnx.runtime.environment import environment
from dxonnx.runtime.session import Session
from dxonnx.runtime.threads import limit_threads

__all__ = ["DeviceChoice", "Session", "environment", "limit_threads", "resolve_device"]

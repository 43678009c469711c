"""Run a model in onnxruntime: single inputs, checked batches and the values of its layers."""

from dxonnx.backends.onnx.runtime.device import DeviceChoice, resolve_device
from dxonnx.backends.onnx.runtime.environment import environment
from dxonnx.backends.onnx.runtime.session import Session
from dxonnx.backends.onnx.runtime.threads import limit_threads

__all__ = ["DeviceChoice", "Session", "environment", "limit_threads", "resolve_device"]

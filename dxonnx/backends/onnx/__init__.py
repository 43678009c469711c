"""ONNX files in onnxruntime."""

from dxonnx.backends.deferred import deferred

# onnx_ir imports sympy, which takes a fifth of a short command's time, for arithmetic on named
# sizes. It puts these functions in a table at once.
with deferred({"sympy": ["Max", "Min", "Mod", "floor", "sqrt"]}):
    import onnx_ir  # noqa: F401

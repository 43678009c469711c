"""The inputs of a streaming model that take what an output gave in the call before."""

from dxonnx.portable.states import find_states

__all__ = ["find_states"]

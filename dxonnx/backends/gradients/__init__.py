"""Gradients through a view of a model in torch, checked against its own runtime.

Importing this imports torch.
"""

from dxonnx.backends.gradients.importing import without_garbage_collection

with without_garbage_collection():
    import torch  # noqa: F401

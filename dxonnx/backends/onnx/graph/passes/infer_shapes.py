"""Fill in the types and shapes that ONNX can work out."""

import logging

import onnx_ir as ir
from onnx_ir.passes import common


def infer_shapes(model: ir.Model) -> None:
    """Infer what can be inferred. A graph that defeats inference may still convert."""
    logger = logging.getLogger(common.ShapeInferencePass.__module__)
    disabled, logger.disabled = logger.disabled, True  # it logs a traceback when it gives up
    try:
        common.ShapeInferencePass(check_type=False, strict_mode=False, data_prop=True)(model)
    except ir.serde.SerdeError:
        pass  # onnx-ir cannot read back a map, which only operators without a gradient make
    finally:
        logger.disabled = disabled

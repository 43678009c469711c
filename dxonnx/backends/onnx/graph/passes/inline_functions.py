"""Replace calls to the model's own functions with their bodies."""

import onnx_ir as ir


def inline_functions(model: ir.Model) -> None:
    if "ai.onnx" in model.opset_imports:  # the default domain's other name
        model.opset_imports[""] = model.opset_imports.pop("ai.onnx")
    for function in model.functions.values():
        # onnxruntime runs a function at the model's opsets, where onnx-ir refuses any difference.
        for domain in function.opset_imports.keys() & model.opset_imports.keys():
            function.opset_imports[domain] = model.opset_imports[domain]
    if model.functions:
        from onnx_ir.passes.common import InlinePass  # few files have functions

        InlinePass()(model)

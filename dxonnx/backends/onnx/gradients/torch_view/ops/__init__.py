"""The converters, a file per family. Importing a file registers its operators.

A converter reads a node's attributes, and returns a function of the node's inputs:

    @operator("Trilu", static={1: "k"})
    def trilu(node: Node) -> Kernel:
        function = torch.triu if node.attr("upper", 1) else torch.tril
        return lambda x, k: function(x, k or 0)

Inputs under `static` arrive as Python values, or as None if they are left out. Raise
NotImplementedError for a form that is not handled. Add a graph to
tests/backends/onnx/conversion/cases.py, and rewrite the manual's table with
`python -m tests.backends.onnx.conversion.test_manual`.
"""

import importlib
import pkgutil

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")

"""The import linter checks the folders. This checks the modules, across all folders."""

from graphlib import TopologicalSorter

import grimp


def test_no_module_imports_itself_through_others():
    graph = grimp.build_graph("dxonnx", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "dxonnx.backends.base" in TopologicalSorter(imports).static_order()

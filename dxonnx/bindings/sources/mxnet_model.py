"""An MXNet symbol with its parameters."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import mxnet as mx

from ...portable.guards import step
from .base import About, Loaded, by_keyword, named_outputs

_EXECUTORS = 4  # are kept, one for each shape of input: single seeds, and a few sizes of batch


class MxnetModel(Loaded):
    def __init__(self, file: str, weights: str) -> None:
        with step("MXNet cannot read it"):
            self.symbol = mx.sym.load_json(Path(file).read_text(encoding="utf-8"))
        with step("MXNet cannot read it", weights):
            # An absolute path, which MXNet cannot mistake for a URL.
            stored = mx.nd.load(str(Path(weights).absolute()))
            params = {name.split(":", 1)[-1]: array for name, array in stored.items()}
        nodes = json.loads(self.symbol.tojson())["nodes"]
        # A Module's loss layer also takes the true labels, which inference does not read.
        losses = [node for node in nodes if node["op"].endswith("Output")]
        labels = {nodes[each[0]]["name"] for node in losses for each in node["inputs"][1:]}
        needed = [name for name in self.symbol.list_inputs() if name not in labels]
        self.params = {name: array for name, array in params.items() if name in needed}
        names = [name for name in needed if name not in params]
        self.about = About("mxnet", mx.__version__, keywords=names)
        self._executor = functools.lru_cache(_EXECUTORS)(self._bind)

    def run(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        feeds = by_keyword(feeds, self.about.keywords)
        executor = self._executor(*((n, a.shape, a.dtype) for n, a in feeds.items()))
        outputs = [each.asnumpy() for each in executor.forward(is_train=False, **feeds)]
        return named_outputs(outputs, lambda each: each is not outputs)

    def _bind(self, *inputs: tuple[str, Any, Any]) -> Any:
        executor = self.symbol.simple_bind(
            mx.cpu(),
            grad_req="null",
            type_dict={name: dtype for name, _, dtype in inputs},
            **{name: shape for name, shape, _ in inputs},
        )
        for name, array in self.params.items():
            (executor.aux_dict if name in executor.aux_dict else executor.arg_dict)[name][:] = array
        return executor

"""Find the inputs of a streaming model that take what an output gave in the call before."""

import math
import re
from collections.abc import Sequence

from dxonnx.portable.specs import InputSpec, is_mask

# What exporters call a recurrent state. Robust Video Matting has r1i, which r1o feeds.
_STATE = re.compile(r"(^| )(states?|hidden|cell|caches?|mem|memory|carry|[hc]x?|r \d+)( |$)")
# These come from another graph, or grow with each call, as a generator's cache does.
_GIVEN = re.compile(r"encoder|past|hidden states|(^| )(ids?|position|branch)( |$)")
# The words by which the two ends of one state are told apart.
_END = re.compile(
    r"(^| )(i|o|n|in|out|input|output|old|new|prev|next|init|initial|final|updated)\b"
)


def find_states(inputs: Sequence[InputSpec], outputs: Sequence[InputSpec]) -> dict[str, str]:
    """The output that feeds each such input. It has the state's form, and its name or its place."""
    wanted = [spec for spec in inputs if _is_named_as_state(spec)]
    found: dict[str, str] = {}
    for stem in (_stem, lambda name: _stem(name).removesuffix(" 0").removesuffix(" 1")):
        for spec in wanted:
            left = [out for out in outputs if out.name not in found.values() and _fits(spec, out)]
            named = [out for out in left if stem(out.name) == stem(spec.name)]
            if named and spec.name not in found:
                found[spec.name] = named[0].name
    # Outputs may be merely numbered. The first is then the answer, and states follow in order.
    rest = [spec for spec in wanted if spec.name not in found]
    left = [out for out in outputs[1:] if out.shape and out.name not in found.values()]
    for spec in rest:
        alike = [each.name for each in rest if each.shape == spec.shape]
        fitting = [out.name for out in left if _fits(spec, out)]
        if len(alike) == len(fitting):
            found[spec.name] = fitting[alike.index(spec.name)]
    return found


def _words(name: str) -> str:
    spaced = re.sub(r"([a-z])([A-Z])", r"\1 \2", str(name)).lower()
    return " ".join(re.findall(r"[a-z]+|\d+", re.sub(r"\b([hc])n\b", r"\1 n", spaced)))


def _stem(name: str) -> str:
    return _END.sub("", _words(name)).strip()


def _is_named_as_state(spec: InputSpec) -> bool:
    """One number may as well be a column of a table."""
    words, is_one = _words(spec.name), math.prod(side or 2 for side in spec.shape[1:]) == 1
    is_plain = spec.dtype.kind == "f" and not (is_one or is_mask(words) or _GIVEN.search(words))
    return is_plain and _STATE.search(words) is not None


def _fits(state: InputSpec, output: InputSpec) -> bool:
    if state.dtype != output.dtype or len(output.shape) not in (0, len(state.shape)):
        return False
    return all(a == b or None in (a, b) for a, b in zip(state.shape, output.shape, strict=False))

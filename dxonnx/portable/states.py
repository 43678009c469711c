"""Find the inputs of a streaming model that take what an output gave in the call before."""

import math
import re
from collections.abc import Sequence

from dxonnx.portable.specs import Port, is_mask

# What exporters call a recurrent state. Robust Video Matting has r1i, which r1o feeds.
_STATE = re.compile(r"(^| )(states?|hidden|cell|caches?|mem|memory|carry|[hc]x?|r \d+)( |$)")
# These come from another graph, or grow with each call, as a generator's cache does.
_GIVEN = re.compile(r"encoder|past|hidden states|(^| )(ids?|position|branch)( |$)")
# The words by which the two ends of one state are told apart.
_END = re.compile(
    r"(^| )(i|o|n|in|out|input|output|old|new|prev|next|init|initial|final|updated)\b"
)


def find_states(inputs: Sequence[Port], outputs: Sequence[Port]) -> dict[str, str]:
    """The output that feeds each such input. It has the state's form, and its name or its place."""
    wanted = [port for port in inputs if _is_named_as_state(port)]
    found: dict[str, str] = {}
    for stem in (_stem, lambda name: _stem(name).removesuffix(" 0").removesuffix(" 1")):
        for port in wanted:
            left = [out for out in outputs if out.name not in found.values() and _fits(port, out)]
            named = [out for out in left if stem(out.name) == stem(port.name)]
            if named and port.name not in found:
                found[port.name] = named[0].name
    # Outputs may be merely numbered. The first is then the answer, and states follow in order.
    rest = [port for port in wanted if port.name not in found]
    left = [out for out in outputs[1:] if out.sides and out.name not in found.values()]
    for port in rest:
        alike = [each.name for each in rest if each.sides == port.sides]
        fitting = [out.name for out in left if _fits(port, out)]
        if len(alike) == len(fitting):
            found[port.name] = fitting[alike.index(port.name)]
    return found


def _words(name: str) -> str:
    spaced = re.sub(r"([a-z])([A-Z])", r"\1 \2", str(name)).lower()
    return " ".join(re.findall(r"[a-z]+|\d+", re.sub(r"\b([hc])n\b", r"\1 n", spaced)))


def _stem(name: str) -> str:
    return _END.sub("", _words(name)).strip()


def _is_named_as_state(port: Port) -> bool:
    """One number may as well be a column of a table."""
    words, is_one = _words(port.name), math.prod(side or 2 for side in port.sides[1:]) == 1
    is_float = port.dtype is not None and port.dtype.kind == "f"
    is_plain = is_float and not (is_one or is_mask(words) or _GIVEN.search(words))
    return is_plain and _STATE.search(words) is not None


def _fits(state: Port, output: Port) -> bool:
    if str(state.dtype) != str(output.dtype) or len(output.sides) not in (0, len(state.sides)):
        return False
    return all(a == b or None in (a, b) for a, b in zip(state.sides, output.sides, strict=False))

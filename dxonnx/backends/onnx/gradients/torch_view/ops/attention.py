"""Attention.

Written as plain products, because torch's fused CPU kernel loops over the batch under vmap.
"""

import onnx_ir as ir
import torch
from torch import Tensor

from dxonnx.backends.onnx.gradients.torch_view.registry import Kernel, Node, operator


def _heads(x: Tensor, count: int) -> Tensor:
    """(batch, steps, features) as (batch, heads, steps, features per head)."""
    return x if x.ndim == 4 else x.unflatten(-1, (count, -1)).transpose(1, 2)


def _merged(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)


def _scores(q: Tensor, k: Tensor, scale: float | None) -> Tensor:
    return (q * (scale or q.shape[-1] ** -0.5)) @ k.mT


def _is_plain(node: ir.Node) -> bool:
    """Whether each query attends to every key, with no mask, cache or cap."""
    attributes = node.attributes
    return (
        (len(node.inputs), len(node.outputs)) == (3, 1)
        and not attributes.get_int("is_causal")
        and not attributes.get_float("softcap")
        and all(attributes.get_int(f"{side}_window_size", -1) == -1 for side in ("left", "right"))
    )


@operator("Attention", accepts=_is_plain, note="masks and caches through ONNX's definition")
def attention(node: Node) -> Kernel:
    query_heads, key_heads = node.attr("q_num_heads"), node.attr("kv_num_heads")
    scale = node.attr("scale")

    def run(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        q, k, v = _heads(query, query_heads), _heads(key, key_heads), _heads(value, key_heads)
        if (sharing := q.shape[1] // k.shape[1]) > 1:
            k, v = k.repeat_interleave(sharing, 1), v.repeat_interleave(sharing, 1)
        y = _scores(q, k, scale).softmax(-1) @ v
        return y if query.ndim == 4 else _merged(y)

    return run


def _masked_attention(node: Node, cache: int) -> Kernel:
    """The core of onnxruntime's two fused operators, whose input number `cache` is past keys."""
    if node.has_input(cache) or node.outputs > 1 or node.attr("do_rotary"):
        raise NotImplementedError("a cache or a rotary embedding")
    heads, scale = node.attr("num_heads"), node.attr("scale")
    penalty, causal = node.attr("mask_filter_value", -10000.0), node.attr("unidirectional")

    def run(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, bias: Tensor | None) -> Tensor:
        scores = _scores(_heads(q, heads), _heads(k, heads), scale)
        keys = torch.arange(scores.shape[-1], device=q.device)
        if mask is not None:
            if mask.ndim == 1:  # the length of each sequence
                mask = keys < mask[:, None]
            scores = scores + penalty * (mask.reshape(len(mask), 1, -1, len(keys)) == 0)
        if causal:
            scores = scores.masked_fill(keys > keys[: scores.shape[-2], None], -torch.inf)
        return _merged((scores if bias is None else scores + bias).softmax(-1) @ _heads(v, heads))

    return run


@operator("com.microsoft.Attention", note="without a cache")
def projected_attention(node: Node) -> Kernel:
    attend, sizes = _masked_attention(node, cache=4), node.attr("qkv_hidden_sizes")

    def run(
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        mask: Tensor | None = None,
        past: None = None,
        score_bias: Tensor | None = None,
    ) -> Tensor:
        projected = torch.nn.functional.linear(x, weight.T, bias)
        return attend(*projected.split(sizes or weight.shape[1] // 3, -1), mask, score_bias)

    return run


@operator("com.microsoft.MultiHeadAttention", note="without a cache or packed inputs")
def multi_head_attention(node: Node) -> Kernel:
    if not node.has_input(2):
        raise NotImplementedError("packed inputs")
    attend = _masked_attention(node, cache=6)

    def run(
        q: Tensor,
        k: Tensor,
        v: Tensor,
        bias: Tensor | None = None,
        mask: Tensor | None = None,
        score_bias: Tensor | None = None,
    ) -> Tensor:
        if bias is not None:
            width = q.shape[-1]
            q = q + bias[:width]
            if k.ndim == 3:  # keys that come split into heads have their bias already
                k, v = k + bias[width : 2 * width], v + bias[2 * width :]
        return attend(q, k, v, mask, score_bias)

    return run


def _rotate(x: Tensor, cos: Tensor, sin: Tensor, heads: int, interleaved: bool) -> Tensor:
    """`cos` and `sin` are (batch, steps, pairs). Features beyond those pairs are left alone."""
    split, pairs = _heads(x, heads), cos.shape[-1]
    turned, rest = split[..., : 2 * pairs], split[..., 2 * pairs :]
    axis = -1 if interleaved else -2
    a, b = turned.unflatten(-1, (pairs, 2) if interleaved else (2, pairs)).unbind(axis)
    cos, sin = cos[:, None], sin[:, None]
    turned = torch.stack([a * cos - b * sin, a * sin + b * cos], axis).flatten(-2)
    y = torch.cat([turned, rest], -1)
    return y if x.ndim == 4 else _merged(y)


@operator("RotaryEmbedding")
def rotary_embedding(node: Node) -> Kernel:
    heads, interleaved = node.attr("num_heads"), bool(node.attr("interleaved"))
    pairs = node.attr("rotary_embedding_dim", 0) // 2 or None

    def run(x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor | None = None) -> Tensor:
        if positions is not None:
            cos, sin = cos[positions], sin[positions]
        return _rotate(x, cos[..., :pairs], sin[..., :pairs], heads, interleaved)

    return run


@operator("com.microsoft.RotaryEmbedding")
def contrib_rotary_embedding(node: Node) -> Kernel:
    heads, interleaved = node.attr("num_heads"), bool(node.attr("interleaved"))
    pairs = node.attr("rotary_embedding_dim", 0) // 2 or None

    def run(x: Tensor, positions: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        if positions.ndim < 2:  # only the first position is given
            positions = positions + torch.arange(x.shape[-2], device=x.device)[None]
        count = heads or x.shape[-1] // (2 * cos.shape[-1])
        return _rotate(x, cos[positions, :pairs], sin[positions, :pairs], count, interleaved)

    return run

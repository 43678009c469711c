"""Recurrent layers.

They are loops over plain operators. torch's fused layers do not run under vmap, give no gradient
in eval mode on CUDA, and lack peepholes, clipping and other activations.
"""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from dxonnx.backends.onnx.gradients.torch_view.ops.activations import named_activation
from dxonnx.backends.onnx.gradients.torch_view.ops.indexing import reverse_steps
from dxonnx.backends.onnx.gradients.torch_view.registry import Kernel, Node, operator

State = tuple[Tensor, ...]
Step = Callable[[Tensor, State], State]  # from the projected input and the state to the next state
# From one direction's activations, recurrent weights, recurrent bias and peepholes: the part of
# that bias which can be added to the projected input, and the step.
Cell = Callable[[Sequence[Kernel], Tensor, Tensor, Tensor | None], tuple[Tensor, Step]]


@operator("RNN")
def rnn(node: Node) -> Kernel:
    def cell(
        activations: Sequence[Kernel], r: Tensor, bias: Tensor, peepholes: Tensor | None
    ) -> tuple[Tensor, Step]:
        return bias, lambda x, state: (activations[0](torch.addmm(x, state[0], r)),)

    return _layer(node, cell, ["Tanh"])


@operator("GRU")
def gru(node: Node) -> Kernel:
    resets_last = node.attr("linear_before_reset")

    def cell(
        activations: Sequence[Kernel], r: Tensor, bias: Tensor, peepholes: Tensor | None
    ) -> tuple[Tensor, Step]:
        f, g = activations
        sizes = [2 * len(r), len(r)]
        (r_gates, r_new), (gate_bias, new_bias) = r.split(sizes, 1), bias.split(sizes)

        def step(x: Tensor, state: State) -> State:
            (h,), (x_gates, x_new) = state, x.split(sizes, 1)
            update, reset = f(torch.addmm(x_gates, h, r_gates)).chunk(2, 1)
            if resets_last:
                new = torch.addcmul(x_new, reset, torch.addmm(new_bias, h, r_new))
            else:
                new = torch.addmm(x_new, reset * h, r_new)
            return (torch.lerp(g(new), h, update),)

        return F.pad(gate_bias, (0, len(r))) if resets_last else bias, step

    return _layer(node, cell, ["Sigmoid", "Tanh"])


@operator("LSTM")
def lstm(node: Node) -> Kernel:
    coupled = node.attr("input_forget")

    def cell(
        activations: Sequence[Kernel], r: Tensor, bias: Tensor, peepholes: Tensor | None
    ) -> tuple[Tensor, Step]:
        f, g, squash = activations
        peeps = None if peepholes is None else peepholes.chunk(3)

        def step(x: Tensor, state: State) -> State:
            h, c = state
            gates = torch.addmm(x, h, r)
            if peeps is None:
                # Vector units handle a whole tensor far better than three strided parts of one.
                admit, emit, keep, _ = f(gates).chunk(4, 1)
                new = gates[:, -len(r) :].contiguous()
            else:
                admit, emit, keep, new = gates.chunk(4, 1)
                admit, keep = f(admit + peeps[0] * c), f(keep + peeps[2] * c)
            c = torch.addcmul((1 - admit if coupled else keep) * c, admit, g(new))
            return (emit if peeps is None else f(emit + peeps[1] * c)) * squash(c), c

        return bias, step

    return _layer(node, cell, ["Sigmoid", "Tanh", "Tanh"])


def _activations(node: Node, defaults: list[str], directions: int) -> list[list[Kernel]]:
    alphas, betas = iter(node.attr("activation_alpha", ())), iter(node.attr("activation_beta", ()))
    names, limit = node.attr("activations") or defaults * directions, node.attr("clip")
    functions = [named_activation(name, alphas, betas) for name in names]
    groups = [functions[i * len(defaults) : (i + 1) * len(defaults)] for i in range(directions)]
    if limit is not None:
        for group in groups:  # onnxruntime clips the gates, but not an LSTM's cell
            group[:2] = [partial(_clipped, function, limit) for function in group[:2]]
    return groups


def _clipped(function: Kernel, limit: float, x: Tensor) -> Tensor:
    return function(x.clamp(-limit, limit))


def _layer(node: Node, cell: Cell, defaults: list[str]) -> Kernel:
    directions = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
    backwards = directions[node.attr("direction", "forward")]
    activations = _activations(node, defaults, len(backwards))
    batch_first, states = node.attr("layout"), 2 if node.op_type.endswith("LSTM") else 1

    def run(
        x: Tensor,
        w: Tensor,
        r: Tensor,
        bias: Tensor | None = None,
        lengths: Tensor | None = None,
        h: Tensor | None = None,
        c: Tensor | None = None,
        peepholes: Tensor | None = None,
    ) -> tuple[Tensor, ...]:
        if batch_first:
            x = x.transpose(0, 1)
            h, c = (None if given is None else given.transpose(0, 1) for given in (h, c))
        if bias is None:
            bias = w.new_zeros(len(w), 2 * w.shape[1])
        blank = r.new_zeros(1, r.shape[2])
        results = []
        for i, backward in enumerate(backwards):
            input_bias, own_bias = bias[i].chunk(2)
            peeps = None if peepholes is None else peepholes[i]
            shared_bias, step = cell(activations[i], r[i].T, own_bias, peeps)
            inputs = _reversed(x, lengths) if backward else x
            # A state exported for one input serves a whole batch.
            first = [(blank if s is None else s[i]).expand(x.shape[1], -1) for s in (h, c)[:states]]
            projected = F.linear(inputs.contiguous(), w[i], input_bias + shared_bias)
            y, state = _scan(step, projected, tuple(first), lengths)
            results.append((_reversed(y, lengths) if backward else y, *state))
        outputs, *last = zip(*results, strict=True)
        y = outputs[0][:, None] if len(outputs) == 1 else torch.stack(outputs, 1)
        if batch_first:
            return y.permute(2, 0, 1, 3), *(torch.stack(state, 1) for state in last)
        return y, *(torch.stack(state) for state in last)

    return run


def _reversed(x: Tensor, lengths: Tensor | None) -> Tensor:
    return x.flip(0) if lengths is None else reverse_steps(x, lengths)


def _scan(step: Step, inputs: Tensor, state: State, lengths: Tensor | None) -> tuple[Tensor, State]:
    outputs = []
    for time, x in enumerate(inputs.unbind()):
        new = step(x, state)
        if lengths is None:
            state = new
            outputs.append(new[0])
        else:
            running = (lengths > time)[:, None]
            state = tuple(torch.where(running, *pair) for pair in zip(new, state, strict=True))
            outputs.append(new[0] * running)
    return torch.stack(outputs), state

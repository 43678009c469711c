"""The range of every neuron of a circuit over a box, which its ReLU's two lines are drawn from."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from dxonnx.tools.prove.bounds import Adam, ByLayer, Net, Pass, Ranges
from dxonnx.tools.prove.circuit import Matrix, NotCovered
from dxonnx.tools.prove.clock import Deadline

_AT_ONCE = 2**22  # coefficients in one pass, which keeps it to some tens of megabytes
_SLOPE_RATE, _DECAY = 0.3, 0.85  # of Adam, for the slopes behind a neuron's bounds
_LOCAL_AT_ONCE = 2**24  # the same for neurons that read few values, most of which are zero


def ranges_of(net: Net, low: Tensor, high: Tensor, deadline: Deadline, steps: int = 0) -> Ranges:
    """For boxes of (count, size). Intervals come first, and linear bounds where they leave a ReLU
    unstable, with `steps` of tuning. Past the deadline the intervals have to do."""
    ranges = Ranges({0: low[:, None]}, {0: high[:, None]}, {})
    middles, radii = dict[int, Tensor](), dict[int, Tensor]()
    for at, layer in enumerate(net.layers):
        if at:
            middle = net.affine(at, middles)
            radius = torch.zeros_like(middle)
            slack = radius + torch.from_numpy(layer.noise)
            for (source, _), (sizes, errors) in zip(net.weights[at], net.spreads[at], strict=True):
                radius += sizes(radii[source])
                slack += errors(middles[source].abs() + radii[source])
            ranges.slack[at] = slack
            ranges.low[at], ranges.high[at] = middle - radius - slack, middle + radius + slack
            is_deep = any(source for source, _ in net.weights[at])
            if is_deep and (layer.is_relu or _overflows(ranges, at, layer.ceiling)):
                _tighten(net, ranges, at, deadline, steps)
            if _overflows(ranges, at, layer.ceiling):
                raise NotCovered("the bounds cannot rule out that a value overflows")
        least, most = ranges.low[at], ranges.high[at]
        if layer.is_relu:
            least, most = least.clamp(min=0), most.clamp(min=0)
        middles[at], radii[at] = (least + most) / 2, (most - least) / 2
    return ranges


def outputs_at(net: Net, inputs: Tensor, deadline: Deadline) -> tuple[Tensor, Tensor]:
    """The least and the most that rounding can make of the outputs on single inputs."""
    ranges = ranges_of(net, inputs, inputs, Deadline(0))  # on a point, intervals are near enough
    _tighten(net, ranges, net.last, deadline, 0)
    return ranges.low[net.last][:, 0], ranges.high[net.last][:, 0]


def _overflows(ranges: Ranges, at: int, ceiling: float) -> bool:
    return not bool((torch.maximum(-ranges.low[at], ranges.high[at]) < ceiling).all())


def _tighten(net: Net, ranges: Ranges, at: int, deadline: Deadline, steps: int) -> None:
    """Only what plain bounds leave unstable is tuned, and only in dense layers."""
    low, high = ranges.low[at], ranges.high[at]
    is_local = len(low) == 1 and net.is_local(at)
    room = _LOCAL_AT_ONCE if is_local else _AT_ONCE
    for tuning in [0] if is_local else sorted({0, steps}):
        is_open = ((low < 0) & (high > 0)) | (not net.layers[at].is_relu)
        neurons = is_open.any(0)[0].nonzero()[:, 0]
        for part in neurons.split(max(1, room // (2 * len(low) * net.size))):
            if deadline.has_passed or not len(part):
                return
            if is_local:
                bounds = _local_bounds(net, ranges, at, part)
            else:
                picks = torch.nn.functional.one_hot(part, low.shape[-1]).to(low.dtype)
                signed = torch.cat([picks, -picks]).expand(len(low), -1, -1)
                slopes = _tuned_slopes(net, ranges, at, signed, tuning) if tuning else {}
                bounds = Pass(net, ranges, at, signed, slopes).bound
            least, most = bounds[:, None].chunk(2, -1)
            low[..., part] = torch.maximum(low[..., part], least)
            high[..., part] = torch.minimum(high[..., part], -most)


def _tuned_slopes(net: Net, ranges: Ranges, top: int, rows: Tensor, steps: int) -> ByLayer:
    rough, rows = ranges.changed(Tensor.float), rows.float()
    tuners: dict[int, Adam] = {}
    for step in range(steps):
        bound = Pass(net.rough, rough, top, rows, {at: own.values for at, own in tuners.items()})
        values = bound.values()
        for at, own in bound.on_relus.items():
            if at not in tuners:
                tuners[at] = Adam(rough.usual_slopes(at).expand_as(own).clone())
            tuners[at].step(own.clamp(min=0) * values[at], _SLOPE_RATE * _DECAY**step).clamp_(0, 1)
    return {at: own.values.double().nan_to_num() for at, own in tuners.items()}


def _local_bounds(net: Net, ranges: Ranges, top: int, neurons: Tensor) -> Tensor:
    """What `Pass` gives with the usual slopes for some neurons and their negatives, in one box.
    Each neuron of a convolution reads a small part of the image, so the rows are kept sparse."""
    picks = sparse.eye_array(len(net.biases[top]), format="csr")[neurons.numpy()]
    pending: dict[int, Matrix] = {top: sparse.vstack([picks, -picks], format="csr")}
    total = np.zeros(2 * len(neurons))

    def weighed(own: Matrix, values: object) -> Matrix:
        return sparse.csr_array((values, own.indices, own.indptr), own.shape)

    for at in range(top, 0, -1):
        if (own := pending.pop(at, None)) is None:
            continue
        layer = net.layers[at]
        if layer.is_relu and at < top:
            above, intercept, unstable = (each[0, 0].numpy() for each in ranges.lines(at))
            below = np.where(unstable, ranges.usual_slopes(at)[0, 0].numpy(), above)
            total += weighed(own, own.data.clip(max=0)) @ intercept
            own.data *= np.where(own.data < 0, above[own.indices], below[own.indices])
            own.eliminate_zeros()
        total += own @ layer.bias - weighed(own, np.abs(own.data)) @ ranges.slack[at][0, 0].numpy()
        for source, weights, _ in layer.sources:
            pending[source] = (
                pending[source] + own @ weights if source in pending else own @ weights
            )
    if (own := pending.get(0)) is not None:
        low, high = (each[0][0, 0].numpy()[own.indices] for each in (ranges.low, ranges.high))
        total += weighed(own, np.minimum(own.data * low, own.data * high)).sum(axis=1)
    return torch.from_numpy(total)[None]

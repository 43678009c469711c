"""The semidefinite bound must never rule out what exhaustive search reaches, and come near it."""

from itertools import product

import numpy as np
import pytest
import torch
from scipy import sparse

from dxonnx.tools.prove import semidefinite
from dxonnx.tools.prove.bounds import Net, Pass
from dxonnx.tools.prove.circuit import Circuit
from dxonnx.tools.prove.clock import Deadline
from dxonnx.tools.prove.ranges import ranges_of
from dxonnx.tools.prove.semidefinite import Relaxation

LEVELS = [[0.5], [-1, 0, 1], [0, 1, 2], [-0.5, 0, 0.5]]  # of each input


def dense(random, form, width, noise):
    weights = sparse.csr_array(random.normal(size=(width, form.size)) / form.size**0.5)
    form = form.mapped(weights, (width,)).plus(random.normal(size=width) / 3)
    return form.rounded(0, noise=noise)


def every_output(net):
    """On a grid of inputs, with every neuron rounded as far as it may be, in each direction."""
    after = {0: torch.tensor(list(product(*LEVELS)), dtype=torch.float64)}
    for at, layer in enumerate(net.layers[1:], 1):
        errors = torch.tensor(
            np.array(list(product([-1, 1], repeat=len(layer.bias)))) * layer.noise
        )
        z = (net.affine(at, after)[:, None] + errors).flatten(0, 1)
        after = {source: each.repeat_interleave(len(errors), 0) for source, each in after.items()}
        after[at] = z.clamp(min=0) if layer.is_relu else z
    return after[net.last]


@pytest.mark.parametrize("number", range(8))
def test_what_is_reached_is_never_ruled_out(monkeypatch, number):
    random, circuit = np.random.default_rng(number), Circuit((len(LEVELS),))
    noise, count = (0, 0.2)[number % 2], 1 + number // 6
    first = circuit.relu(dense(random, circuit.seed, 4, noise))
    second = circuit.relu(dense(random, first, 3, noise).plus(dense(random, circuit.seed, 3, 0)))
    circuit.layer(dense(random, second, count, noise).plus(dense(random, first, count, 0)))
    net = Net(circuit)
    low, high = (torch.tensor([[each[at] for each in LEVELS]]).double() for at in (0, -1))
    ranges, outputs = ranges_of(net, low, high, Deadline(60)), every_output(net)
    assert Relaxation.fits(net, ranges)

    def checked(terms, roots):
        """Also at the multipliers on the way, which `nearest` computes only in float32."""
        found = peak(terms, roots)
        assert found is None or found.bound > -1e-4
        return found

    peak, relaxation = semidefinite._peak, Relaxation(net, ranges)
    query = torch.eye(count).double(), outputs[outputs.sum(1).argmax()], torch.ones(count) / count
    with monkeypatch.context() as patch:
        patch.setattr(semidefinite, "_peak", checked)
        point = relaxation.nearest(*query, Deadline(60))
    assert ((low <= point) & (point <= high)).all()
    assert relaxation.nearest(query[0], query[1] + 1, query[2], Deadline(60)) is None


def test_it_closes_most_of_the_gap_of_linear_bounds():
    random, circuit = np.random.default_rng(0), Circuit((60,))
    hidden = circuit.relu(dense(random, circuit.relu(dense(random, circuit.seed, 16, 0)), 12, 0))
    circuit.layer(dense(random, hidden, 1, 0))
    net, high, one = Net(circuit), torch.full((1, 60), 0.1).double(), torch.ones(1, 1).double()
    ranges = ranges_of(net, -high, high, Deadline(60))
    linear, relaxation = (
        -Pass(net, ranges, net.last, -one[None], {}).bound[0],
        Relaxation(net, ranges),
    )

    def nearest(level):
        return relaxation.nearest(one, level, torch.ones(1), Deadline(60))

    reached = net.values(0 * high[0])[net.last]
    for _ in range(2):
        reached = net.values(nearest(reached))[net.last]
    assert nearest(reached) is not None
    assert nearest(reached + (linear - reached) / 5) is None

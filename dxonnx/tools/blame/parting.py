"""Where a model has no ONNX graph: the first module or layer at which the other parts from it."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dxonnx.audit.compare.raw.plan import plan_outputs
from dxonnx.backends.activations import first_copy
from dxonnx.backends.network import GraphBackend
from dxonnx.backends.source.backend import SourceBackend
from dxonnx.core.errors import ModelError
from dxonnx.core.likeness import powers, sketch
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Array
from dxonnx.tools.blame.result import Blame, Parting, Verdict

# By precision, the relative error in a tensor that rounding explains: 80, 40 and 14 dB.
_ROUNDING = {"float32": 1e-4, "float16": 1e-2, "quantised": 0.2}
_RELATED = 0.7  # a larger error shows no counterpart; unrelated tensors have about 1.4
_CLOSEST = 3  # counterparts, by a sample of their values, that are then compared in whole


@dataclass(frozen=True)
class _Step:
    name: str
    is_fused: bool  # an exporter may merge it with the next, so that it has no counterpart
    counterpart: str | None
    error: float


def has_graphs(models: Sequence[Model]) -> bool:
    return all(isinstance(model.file, GraphBackend) for model in models)


def find_parting(models: Sequence[Model], seeds: Array) -> Blame:
    """It follows the seed on which the outputs differ most, since a lost branch shows on few."""
    errors = _output_errors(models, seeds)
    worst = int(np.argmax(errors))

    def result(verdict: Verdict, parting: Parting | None = None) -> Blame:
        return Blame(models[0].name, models[1].name, verdict, len(seeds), [], [], parting=parting)

    if errors[worst] <= _ROUNDING["float32"]:
        return result("same")
    # The names that the user knows best are the source's.
    own, other = sorted(models, key=_preference)
    tolerance = max(_ROUNDING[model.file.precision] for model in models)
    steps = _steps(own, other, seeds[worst : worst + 1])
    if all(step.error > _RELATED for step in steps) and errors.min() > tolerance:
        return result("unrelated")
    parted, last = _first_apart(steps, tolerance)
    closest = min(parted, key=lambda step: step.error, default=None)
    is_related = closest is not None and closest.error <= _RELATED
    parting = Parting(
        model=own.name,
        layer=parted[0].name if parted else None,
        fused_with=[step.name for step in parted[1:]],
        last_agreeing=last,
        counterpart=closest.counterpart if closest and is_related else None,
        error=round(closest.error, 6) if closest and is_related else None,
        differing_seeds=int((errors > max(tolerance, errors[worst] / 10)).sum()),
    )
    return result("located" if parted or errors[worst] > tolerance else "spread", parting)


def _preference(model: Model) -> tuple[bool, bool]:
    return not isinstance(model.file, SourceBackend), isinstance(model.file, GraphBackend)


def _first_apart(steps: Sequence[_Step], tolerance: float) -> tuple[list[_Step], str | None]:
    """The first step that differs, with any that are fused to it, and the last before that agrees.
    One with no counterpart does not count while a later one agrees: the exporter did without it."""
    pending: list[_Step] = []
    last = None
    for at, step in enumerate(steps):
        if step.error <= tolerance:
            pending, last = [], step.name
            continue
        pending.append(step)
        if step.is_fused:
            continue
        if step.error <= _RELATED or all(each.error > tolerance for each in steps[at:]):
            return pending, last
        pending = []
    return [], last


def _output_errors(models: Sequence[Model], seeds: Array) -> Array:
    """For each seed, the largest relative error in any output."""
    outputs = [(o.reference, o.candidate) for o in plan_outputs(models, (0, 1), [], True)]
    errors = np.zeros(len(seeds))
    for at in range(len(seeds)):
        ours, theirs = (model.run(seeds[at : at + 1])[0] for model in models)
        for own, other in outputs:
            if other is None:
                raise ModelError(f"{models[1].file.path}: has no output like {own.output!r}.")
            error = _error(own.read(ours[own.output]), other.read(theirs[other.output]))
            errors[at] = max(errors[at], error)
    return errors


def _error(ours: Array, theirs: Array) -> float:
    if ours.size != theirs.size:
        return math.inf
    if ours.dtype.kind not in "fiub" or theirs.dtype.kind not in "fiub":
        return 0.0 if np.array_equal(ours.ravel(), theirs.ravel()) else math.inf
    ours, theirs = ours.ravel(), theirs.ravel()
    if (np.isfinite(ours) != np.isfinite(theirs)).any():
        return math.inf
    signal, noise = powers(ours, theirs)
    return math.sqrt(noise / signal) if noise else 0.0


def _steps(own: Model, other: Model, seed: Array) -> list[_Step]:
    (ours, fused), (theirs, _) = _tensors(own, seed), _tensors(other, seed)
    by_size: dict[int, list[tuple[str, Array, Array]]] = defaultdict(list)
    sizes = {tensor.size for tensor in ours.values()}
    for name, tensor in theirs.items():
        if tensor.size in sizes:
            by_size[tensor.size] += [(name, view, sketch(view)) for view in _layouts(tensor)]
    steps = []
    for name, tensor in ours.items():
        sample = sketch(tensor)
        closest = sorted(by_size[tensor.size], key=lambda each: _error(sample, each[2]))[:_CLOSEST]
        errors = [(_error(tensor, view), counterpart) for counterpart, view, _ in closest]
        error, found = min(errors, default=(math.inf, None))
        steps.append(_Step(name, name in fused, found, error))
    return steps


def _layouts(tensor: Array) -> Iterator[Array]:
    yield tensor
    if tensor.ndim > 2:
        yield np.moveaxis(tensor, 1, -1)
        yield np.moveaxis(tensor, -1, 1)


def _tensors(model: Model, seed: Array) -> tuple[Mapping[str, Array], set[str]]:
    """All that it shows for one input, and the names of those that may be fused with the next."""
    network, backend = model.network, model.network.backend
    single, fused = next(model.encoder.singly(seed)), set[str]()
    if isinstance(backend, SourceBackend):
        found, fused = backend.steps(network.feed(single))
    elif names := list(network.shapes):
        results = network.reader(names, exact=True)(network.one_run(single))
        found = dict(zip(names, results, strict=True))
    else:
        found = backend.layers(network.feed(single))
    floats = {n: t for n, t in found.items() if isinstance(t, np.ndarray) and t.dtype.kind == "f"}
    if not floats:
        raise ModelError(
            f"{model.file.path}: blame needs an ONNX graph or layers, and this model shows no "
            "layers. A PyTorch module shows them as file.py:name or .pt2, but not as TorchScript."
        )
    copies = network.inputs_per_run
    return {n: first_copy(t, copies)[None] if copies > 1 else t for n, t in floats.items()}, fused

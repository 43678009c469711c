"""Which of a model's inputs take the seeds, and what the others are held at."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from dxonnx.backends.base import Backend, Port
from dxonnx.core.config import ModelConfig, did_you_mean
from dxonnx.core.errors import ConfigError, ModelError
from dxonnx.core.layout import InputSpec, is_mask, listing
from dxonnx.portable.arrays import Array, Tensors
from dxonnx.portable.specs import axis_sizes
from dxonnx.portable.states import find_states


@dataclass(frozen=True)
class Interface:
    """What a model is fed."""

    inputs: tuple[InputSpec, ...]  # those that the seeds feed, the main one first
    fixed: dict[str, Array]
    # The names of the axes of the seeds' inputs, and of each input that one number fills.
    axis_names: dict[str, tuple[str, ...]] = field(default_factory=dict)
    held: tuple[InputSpec, ...] = ()  # those in `fixed`
    states: dict[str, str] = field(default_factory=dict)  # the output that each one takes back

    @property
    def names(self) -> list[str]:
        return [spec.name for spec in self.inputs]

    def fitted(self, feeds: Tensors) -> Self:
        """For seeds fed like this: one number fills the axes that it shares with them, and a
        state that they do not give is zero."""
        sizes = axis_sizes(
            pair
            for name, tensor in feeds.items()
            for pair in zip(self.axis_names.get(name, ()), tensor.shape, strict=False)
        )
        unfed = tuple(spec for spec in self.inputs if spec.is_state and spec.name not in feeds)
        fixed = self.fixed | {s.name: np.zeros([n or 1 for n in s.shape], s.dtype) for s in unfed}
        for name in fixed.keys() & self.axis_names.keys():
            axes = zip(self.axis_names[name], fixed[name].shape, strict=True)
            sides = [sizes.get(axis, side) for axis, side in axes]
            fixed[name] = np.full(sides, fixed[name].flat[0], fixed[name].dtype)
        inputs = tuple(spec for spec in self.inputs if spec not in unfed)
        return replace(self, inputs=inputs, fixed=fixed, held=self.held + unfed)


def read_interface(file: Backend, config: ModelConfig) -> Interface:
    inputs = {port.name: port for port in file.inputs}
    if not inputs:
        raise ModelError(f"{file.path}: the model has no input.")
    for name in [*config.fixed_inputs, *filter(None, [config.input])]:
        if name not in inputs:
            raise ConfigError(
                f"{file.path}: has no input {name!r}; its inputs are {listing(list(inputs))}."
                + did_you_mean(name, inputs)
            )
    free = [name for name in inputs if name not in config.fixed_inputs]
    if not free or config.input in config.fixed_inputs:
        raise ConfigError(f"{file.path}: the input for the seeds cannot be under fixed_inputs.")
    for port in (each for each in file.inputs if each.dtype is None):
        raise ModelError(f"{file.path}: input {port.name!r} is not a tensor.")
    states = states_of(file, config.input)
    free.sort(key=lambda name: (name != config.input, is_mask(name), name in states))
    states.pop(free[0], None)
    fixed = {name: _fixed(v, inputs[name], file.path) for name, v in config.fixed_inputs.items()}
    filled = [name for name, given in config.fixed_inputs.items() if np.ndim(given) == 0]
    axis_names = {
        name: inputs[name].axis_names or ("",) * len(inputs[name].sides)
        for name in [*free, *filled]
    }
    specs = {name: _spec(port, name in states) for name, port in inputs.items()}
    held = tuple(specs[name] for name in fixed)
    return Interface(tuple(specs[name] for name in free), fixed, axis_names, held, states)


def states_of(file: Backend, main: str | None) -> dict[str, str]:
    """The output that feeds each input that is a state."""
    return find_states([port for port in file.inputs if port.name != main], file.outputs)


def _spec(port: Port, is_state: bool = False) -> InputSpec:
    dtype = np.dtype(object) if port.dtype is None else port.dtype
    return InputSpec(
        port.name,
        port.sides,
        dtype,
        port.categories,
        port.refuses_others,
        is_state,
        port.takes_sentences,
    )


def _fixed(given: Any, port: Port, path: Path) -> Array:
    """One number fills the input; a list is taken as it is, with or without the batch axis."""
    dtype, declared = _spec(port).dtype, port.sides
    try:
        contents = np.array(given, dtype)
        if dtype.kind in "iub" and not np.array_equal(contents, given):
            raise ValueError("not whole")
        if port.shape is None:
            return contents
        sides = (1,) * (len(declared) - contents.ndim) + contents.shape
        shape = [dim or side for dim, side in zip(declared, sides, strict=True)]
        return np.broadcast_to(contents, shape).copy()
    except (ValueError, TypeError, OverflowError):
        wanted = ", ".join(str(dim or "?") for dim in declared)
        raise ConfigError(
            f"{path}: the value of {port.name!r} under fixed_inputs does not fit that "
            f"input, which takes {dtype.name} of shape [{wanted}]."
        ) from None

"""Work out the steps of the columns encoder from a model's entry, its inputs and the seeds."""

import math
from collections.abc import Sequence

from dxonnx.core.config import ModelConfig
from dxonnx.core.errors import ConfigError, ModelError, SeedError
from dxonnx.core.layout import InputSpec, fit_shape, show_shape
from dxonnx.core.space import NumericSpace
from dxonnx.inputs.base import affine_steps
from dxonnx.inputs.table.column_blocks import flat_blocks, named_block
from dxonnx.inputs.table.column_names import Header, names_by_input, takes_text
from dxonnx.inputs.table.space import TableSpace
from dxonnx.portable.arrays import Json, Shape
from dxonnx.portable.encoders.base import Encoder
from dxonnx.portable.encoders.columns import Columns, block_width


def for_tables(config: ModelConfig, inputs: Sequence[InputSpec], space: TableSpace) -> Encoder:
    """By name where the model has several inputs or its entry lists columns, else as a flat row."""
    names = names_by_input(config, inputs)
    if not names and not space.categories:
        encoder = affine_steps.for_tables(config, inputs, space)
        _check_gaps(config, inputs[0], [{"start": 0, "stop": space.size}], space)
        return encoder
    if names:
        header = Header([space.column_name(at) for at in range(space.size)])
        if config.columns is None and not any(header.sources(s.name, s, False) for s in inputs):
            try:
                affine_steps.only_input(config, inputs)
            except ConfigError as error:
                raise ConfigError(f"{error} Or name the table's columns after them.") from None
        fed = [[named_block(config, s, n, header, space) for n in names[s.name]] for s in inputs]
    else:
        fed = [flat_blocks(config, inputs[0], space)]
    for spec, blocks in zip(inputs, fed, strict=True):
        _check_gaps(config, spec, blocks, space)
    shapes = [(sum(map(block_width, blocks)),) for blocks in fed]
    return columns_encoder(config, inputs, fed, shapes, space)


def columns_encoder(
    config: ModelConfig,
    inputs: Sequence[InputSpec],
    fed: Sequence[list[Json]],
    shapes: Sequence[Shape],
    space: NumericSpace,
) -> Columns:
    affine_steps.refuse_image_keys(config, space)
    entries, batched = [], {}
    for spec, blocks, shape in zip(inputs, map(_joined, fed), shapes, strict=True):
        if spec.dtype.kind not in "fiubO":
            raise ModelError(f"{config.path}: seeds cannot be turned into {spec.dtype.name}.")
        for block in (each for each in blocks if "start" in each):
            affine_steps.refuse_rounded(config, spec, space, slice(block["start"], block["stop"]))
        if (fit := fit_shape(spec.shape, shape)) is None:
            raise SeedError(
                f"{config.path}: input {spec.name!r} has the shape {show_shape(spec.shape)}, "
                f"which the seeds' values of shape {show_shape(shape)} for it do not fit"
            )
        batched[fit[0]] = spec.name
        entry = {"name": spec.name, "dtype": spec.dtype.name, "shape": list(fit[1])}
        scaling = _scaling(config, math.prod(shape), len(inputs) == 1 and not takes_text(spec))
        entries.append(entry | {"blocks": blocks} | scaling)
    if len(batched) > 1:
        raise ModelError(
            f"{config.path}: input {batched[True]!r} has a batch axis, but {batched[False]!r} has "
            "none. Hold one of them with fixed_inputs."
        )
    steps = {"layout": "columns", "size": space.size, "arithmetic": space.real.name}
    return Columns(steps | {"batched": True in batched, "inputs": entries})


def _scaling(config: ModelConfig, width: int, is_allowed: bool) -> Json:
    divide, mean, std = config.divide or 1.0, list(config.mean or [0.0]), list(config.std or [1.0])
    if divide == 1 and not any(mean) and set(std) == {1}:
        return {}
    if not is_allowed:
        raise ConfigError(f"{config.path}: divide, mean and std need one input that takes numbers")
    for key, values in (("mean", mean), ("std", std)):
        if len(values) not in (1, width):
            raise ConfigError(
                f"{config.path}: `{key}` has {len(values)} values, but the model's input has "
                f"{width}; give one value, or one for each"
            )
    return {"divide": divide, "mean": mean, "std": std}


def _joined(blocks: Sequence[Json]) -> list[Json]:
    """Neighbouring columns that are fed as they are make one block."""
    joined: list[Json] = []
    for block in blocks:
        if joined and "start" in block and joined[-1].get("stop") == block["start"]:
            joined[-1] = joined[-1] | {"stop": block["stop"]}
        else:
            joined.append(block)
    return joined


def _check_gaps(
    config: ModelConfig, spec: InputSpec, blocks: Sequence[Json], space: TableSpace
) -> None:
    """Only floats have a value for an empty cell."""
    for block in blocks if spec.dtype.kind in "iub" else ():
        fed = range(block["start"], block["stop"]) if "start" in block else [block["column"]]
        for at in (at for at in space.gaps if at in fed and "places" not in block):
            raise SeedError(
                f"{config.path}: cannot take an empty cell, because its input {spec.name!r} takes "
                f"{spec.dtype.name}, and the column {space.column_name(at)!r} has some. Fill the "
                "missing values as in training, or leave those rows out"
            )

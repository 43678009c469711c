"""Noise in the seeds' units, and the inputs that can take it."""

import math
from numbers import Real

import numpy as np

from dxonnx.audit.certificates.radii import laplace_scale
from dxonnx.core.errors import ConfigError, ModelError
from dxonnx.core.space import NumericSpace
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Array


def checked_deviation(sigma: object, flag: str) -> float:
    if isinstance(sigma, bool) or not isinstance(sigma, Real) or not 0 < float(sigma) < math.inf:
        raise ConfigError(f"{flag} must be a number above 0, not {sigma!r:.60}")
    return float(sigma)


def with_gaussian(batch: Array, sigma: float, rng: np.random.Generator) -> Array:
    """As floats, neither rounded nor clipped."""
    noise = rng.standard_normal(batch.shape, np.promote_types(batch.dtype, np.float32))
    with np.errstate(over="ignore", invalid="ignore"):
        noise *= sigma
        noise += batch
    return noise


def with_laplace(batch: Array, sigma: float, rng: np.random.Generator) -> Array:
    noisy = batch + rng.laplace(0, laplace_scale(sigma), batch.shape)
    with np.errstate(over="ignore"):
        return noisy.astype(np.promote_types(batch.dtype, np.float32))


def check_takes_noise(model: Model) -> None:
    if obstacle := _obstacle(model):
        raise ModelError(f"{model.file.path}: noise needs inputs that are quantities; {obstacle}")


def _obstacle(model: Model) -> str | None:
    space = model.space
    if not isinstance(space, NumericSpace):
        return f"these seeds are {space.kind}"
    inputs = model.encoder.steps.get("inputs", ())
    if not space.is_plain or any("start" not in b for each in inputs for b in each["blocks"]):
        return "these seeds have categories or empty cells"
    for name, tensor in model.network.probes[0].items():
        if tensor.dtype.kind not in "fiu":
            return f"its input {name!r} takes {tensor.dtype.name}"
        if tensor.dtype.kind != "f" and model.network.looks_up(name):
            return f"its input {name!r} takes ids"
    return None


def integer_input(model: Model) -> str | None:
    """The type to which noisy values must be rounded on their way in, if any.

    That comes after the noise and is the same for every input, so it is a step of the model like
    any within its graph, and the bounds hold for the two together.
    """
    sizes = model.encoder.steps.get("sizes", ())
    types = (each.dtype for name, each in model.network.probes[0].items() if name not in sizes)
    return next((each.name for each in types if each.kind in "iu"), None)

"""Rough gradients in bfloat16 or TF32, where the hardware has it and the direction survives."""

import numpy as np
import torch

from dxonnx.backends.gradients.parity import Reference, Trial
from dxonnx.backends.onnx.gradients.view import GraphGradient

_PROBES = 2
# With the float32 gradient. ResNet-18 is at about 0.9 and ResNet-50 at 0.8, since ReLUs flip.
# Rounding flips more of them, so an int8 ResNet-18 is at 0.6 to 0.8, and guides no worse for that.
_LEAST_COSINE, _LEAST_QUANTISED_COSINE = 0.7, 0.5
_LARGEST_ERROR = 0.15  # of the answers, as a share of their spread; ResNet-18 is at about 0.05


def has_bfloat16(device: str) -> bool:
    """Without instructions of its own, torch emulates it more slowly than float32 runs."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    native = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    return torch.backends.mkldnn.is_available() and bool(native())


def offer_rough(gradient: GraphGradient, reference: Reference, exact: Trial) -> None:
    """Give a view that has passed the parity check a `rough` one, if that gains and is good."""
    network = reference.network
    # A small model's time goes to calls, and this adds some. A GPU has both types or neither.
    if not network.is_large or not has_bfloat16(gradient.device):
        return

    def is_good(rough: GraphGradient) -> bool:
        try:
            found = reference.trial(rough, _PROBES)
        except Exception:  # an operator may refuse the type in any way, and float32 still works
            return False
        is_quantised = network.precision == "quantised"
        return _is_close(found, exact, _LEAST_QUANTISED_COSINE if is_quantised else _LEAST_COSINE)

    gradient.try_bfloat16(is_good)
    if gradient.device == "cuda" and gradient.rough is gradient:
        gradient.try_tf32(is_good)


def _is_close(rough: Trial, exact: Trial, least_cosine: float) -> bool:
    """Whether the answers are near the exact ones, and the gradients point the same way."""
    answers = exact.answers[:_PROBES].astype(np.float64)
    error = np.linalg.norm(rough.answers - answers)
    spread = np.linalg.norm(answers - answers.mean())
    slopes, directions = (
        np.nan_to_num(each.slopes[:_PROBES].astype(np.float64), posinf=0, neginf=0)
        for each in (rough, exact)
    )
    lengths = np.linalg.norm(slopes, axis=1) * np.linalg.norm(directions, axis=1)
    aligned = (slopes * directions).sum(axis=1) >= least_cosine * lengths
    return bool(error <= _LARGEST_ERROR * spread and aligned.all() and lengths.any())

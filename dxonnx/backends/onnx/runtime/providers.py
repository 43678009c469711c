"""Any provider of the installed onnxruntime, which must then really run the model."""

from pathlib import Path
from typing import Any, NamedTuple

import onnxruntime as ort

from dxonnx.bindings.runners.onnxruntime import provider_named, short_name
from dxonnx.core.config import ModelConfig
from dxonnx.core.errors import DeviceError

RECORD_ASSIGNMENT = "session.record_ep_graph_assignment_info"


class Chosen(NamedTuple):
    name: str  # as onnxruntime spells it
    options: dict[str, str]


def chosen_provider(config: ModelConfig) -> Chosen | None:
    """None where the entry asks for no more than the CPU or CUDA as dxonnx sets them up."""
    if config.provider is None or (config.device and not config.provider_options):
        return None
    if name := provider_named(config.provider):
        return Chosen(name, config.provider_options)
    present = ", ".join(f'"{short_name(each)}"' for each in ort.get_available_providers())
    raise DeviceError(
        f'{config.path}: this onnxruntime has no provider "{config.provider}". It has {present}; '
        "others come with other builds of it."
    )


def check_ran(session: Any, chosen: Chosen, path: Path) -> None:
    """onnxruntime hands to the CPU, without a word, whatever a provider cannot start or run."""
    if chosen.name not in session.get_providers():
        raise DeviceError(
            f"{path}: onnxruntime could not start {chosen.name}, and would run it on the CPU. "
            "Check that provider's libraries and its provider_options."
        )
    if all(part.ep_name != chosen.name for part in session.get_provider_graph_assignment_info()):
        raise DeviceError(
            f"{path}: {chosen.name} takes none of its operators, so it would not run."
        )

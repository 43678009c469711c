"""Load each model, with the encoder that feeds it the seeds."""

from collections.abc import Sequence
from functools import partial

from dxonnx.backends.base import Backend
from dxonnx.backends.interface import read_interface
from dxonnx.backends.streamed import Streamed
from dxonnx.core.config import Config, Device, ModelConfig
from dxonnx.core.layout import InputSpec
from dxonnx.core.space import Space
from dxonnx.inputs.registry import input_setup, make_encoder
from dxonnx.kinds.registry import recognisers
from dxonnx.model.model import Model
from dxonnx.model.names import model_names
from dxonnx.portable.arrays import Array
from dxonnx.portable.encoders.base import Encoder
from dxonnx.setup.feeding import late_keys, lead_at


def load_model(
    file: Backend,
    config: ModelConfig,
    name: str,
    space: Space,
    samples: Array,
    *,
    device: Device,
    encoder: Encoder | None = None,
    started: Backend | None = None,
) -> Model:
    """`started` is the file in a session that is open already."""
    if encoder:
        started = started or file.started(config, config.device or device)
        if encoder.stream is not None:
            started = Streamed(started, encoder.stream, read_interface(file, config).states)
        return Model(file, config, name, space, samples, encoder, device, started)
    inputs = read_interface(file, config).inputs
    if resized := input_setup(space).stated_size(file, config, inputs[0]):
        config = config.model_copy(update={"resize": resized})
    first = make_encoder(config, inputs, space)
    model = load_model(
        file, config, name, space, samples, device=device, encoder=first, started=started
    )
    model = _fed_as_usual(model, inputs, samples)
    if resized:
        model.warn(
            f"Its metadata asks for {resized[0]}x{resized[1]} images, so the seeds are resized "
            "for it. `resize` in its [[models]] entry gives another size."
        )
    return model


def _fed_as_usual(model: Model, inputs: Sequence[InputSpec], samples: Array) -> Model:
    """Only its outputs show a model's family, and with it how the model should be fed."""
    for recogniser in recognisers().values():
        keys, note = recogniser.usual_feeding(model)
        if keys:
            config = model.config.model_copy(update=keys)
            encoder = make_encoder(config, inputs, model.space)
            if encoder.steps != model.encoder.steps:
                model = Model(
                    model.file,
                    config,
                    model.name,
                    model.space,
                    samples,
                    encoder,
                    model.device,
                    model.network.backend,
                )
            model.config, model.feeding_note = config, note
            model.warn(note)
    return model


def load_models(
    config: Config,
    files: Sequence[Backend],
    space: Space,
    samples: Array,
    encoders: Sequence[Encoder | None] = (),
) -> list[Model]:
    """`encoders` are those that are at hand already. The others are worked out."""
    load = partial(load_model, device=config.search.device)
    names, given = model_names(config.models), encoders or [None] * len(files)
    at = lead_at(config)
    reference = load(files[at], config.models[at], names[at], space, samples, encoder=given[at])
    entries = [
        entry.model_copy(update=late_keys(entry, reference.config)) for entry in config.models
    ]
    return [
        reference if place == at else load(file, entry, name, space, samples, encoder=encoder)
        for place, (file, entry, name, encoder) in enumerate(
            zip(files, entries, names, given, strict=True)
        )
    ]

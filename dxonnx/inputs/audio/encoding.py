"""Work out the encoder that feeds clips to a model."""

import re
from collections.abc import Sequence

import numpy as np

from dxonnx.bindings.encoders.sound import Sound
from dxonnx.core.config import ModelConfig
from dxonnx.core.errors import ConfigError
from dxonnx.core.layout import InputSpec, is_mask
from dxonnx.inputs.audio.features import feature_steps
from dxonnx.inputs.audio.space import AudioSpace
from dxonnx.portable.arrays import Json
from dxonnx.portable.spectra import Spectra

_LENGTH = re.compile(r"length|(^|_)lens?$", re.IGNORECASE)


def for_sound(config: ModelConfig, inputs: Sequence[InputSpec], space: AudioSpace) -> Sound:
    main, *others = sorted(inputs, key=lambda spec: _role(spec) is not None)
    rate = config.sample_rate or space.source_rate or space.rate
    shape = main.shape or (None,) * (3 if config.features else 2)
    batched = len(shape) > (2 if config.features else 1)
    shape = shape if batched else (None, *shape)
    axes = [at for at in range(1, len(shape)) if shape[at] != 1]
    steps: Json = {
        "input": main.name,
        "dtype": main.dtype.name,
        "batched": batched,
        "unit_axes": [at for at in range(1, len(shape)) if shape[at] == 1],
        "clip_rate": space.rate,
        "sample_rate": rate,
        "normalize": config.normalize,
        "others": {spec.name: _other(spec, config) for spec in others},
        **dict.fromkeys(("length", "frames", "features", "stream")),
        "bands_first": False,
    }
    sides = [shape[at] for at in axes]
    if main.dtype.kind not in "fiu" or len(sides) != (2 if config.features else 1):
        raise _misfit(config, main)
    if config.features:
        steps |= _of_features(config, main, sides, rate)
    elif config.chunk:
        if others or sides[0] not in (None, config.chunk + (config.context or 0)):
            raise ConfigError(
                f"{config.path}: `chunk` and `context` must add up to the length of its one input "
                f"for sound, but it takes {', '.join(f'{s.name} {list(s.shape)}' for s in inputs)}"
            )
        stream = {"input": main.name, "axis": axes[0] - (not batched), "chunk": config.chunk}
        steps["stream"] = stream | {"context": config.context or 0}
    else:
        steps["length"] = sides[0]
    return Sound(steps | _scaling(config, main, steps["features"]))


def _of_features(config: ModelConfig, main: InputSpec, sides: list[int | None], rate: int) -> Json:
    assert config.features is not None
    try:
        features = feature_steps(config.features, rate)
    except ValueError as cause:
        raise ConfigError(f"{config.path}: in its `features`, {cause}") from None
    bands, library = features["n_mfcc"] or features["n_mels"], config.features.library
    bands_first = library in ("librosa", "torchaudio", "whisper")  # where the shape leaves it open
    if sides.count(bands) == 1:
        bands_first = sides[0] == bands
    if sides[not bands_first] not in (None, bands):
        raise ConfigError(
            f"{config.path}: its `features` have {bands} values per frame, but {main.name!r} has "
            f"the shape {list(main.shape)}. Set n_mels, or n_mfcc"
        )
    frames = sides[bands_first] or {"whisper": 3000, "ast": 1024}.get(library)
    # These two pad the features, and the others the waveform.
    pads_waveform = frames and library not in ("ast", "kaldi")
    length = Spectra(features, rate).samples_for(frames) if frames and pads_waveform else None
    if length and features["center"] and not features["drops_last"]:
        # Any length within one more hop gives these frames, and a round one is the likeliest.
        rounded = -(-length // (step := max(rate // 10, 1))) * step
        length = rounded if rounded < length + features["hop_length"] else length
    return {"features": features, "bands_first": bands_first, "frames": frames, "length": length}


def _scaling(config: ModelConfig, main: InputSpec, features: Json | None) -> Json:
    """`(x / divide - mean) / std`, and then any quantisation, as one factor and one term."""
    is_pcm = main.dtype == np.int16 and not (features or config.input_quantisation)
    if main.dtype.kind != "f" and not (is_pcm or config.input_quantisation or config.divide):
        raise _misfit(config, main)
    mean, std = np.array(config.mean or (0.0,)), np.array(config.std or (1.0,))
    bands = (features["n_mfcc"] or features["n_mels"]) if features else 1
    if {len(mean), len(std)} - {1, bands}:
        raise ConfigError(f"{config.path}: `mean` and `std` take one value, or one for each band")
    step, zero_point = config.input_quantisation or (1, 0)
    scale = 1 / (config.divide or (2.0**-15 if is_pcm else 1)) / std / step
    return {"scale": scale.tolist(), "offset": (zero_point - mean / std / step).tolist()}


def _role(spec: InputSpec) -> str | None:
    if is_mask(spec.name) and len(spec.shape) == 2:
        return "padding" if "pad" in spec.name.lower() else "mask"
    if _LENGTH.search(str(spec.name)) and len(spec.shape) == 1:
        return "share" if spec.dtype.kind == "f" else "length"
    return None


def _other(spec: InputSpec, config: ModelConfig) -> Json:
    if (role := _role(spec)) is None:
        raise ConfigError(
            f"{config.path}: clips do not feed its input {spec.name!r}. Give that a value under "
            "`fixed_inputs` in its [[models]] entry, or name it as the `input` for the clips"
        )
    return {"role": role, "dtype": spec.dtype.name}


def _misfit(config: ModelConfig, main: InputSpec) -> ConfigError:
    shape = ", ".join(str(side or "?") for side in main.shape)
    takes = f"{config.path}: its input {main.name!r} takes {main.dtype.name} of shape [{shape}]"
    if config.features:
        return ConfigError(f"{takes}, which its `features` do not fit")
    return ConfigError(
        f"{takes}, which is no waveform of one channel. If it takes a log-mel spectrogram or "
        'MFCCs, describe them in its [[models]] entry, as in features = { library = "librosa", '
        "n_mels = 40 }"
    )

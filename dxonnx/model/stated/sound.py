"""What a model's files and inputs state about the sound that it takes."""

from collections.abc import Mapping, Sequence

from dxonnx.core.config import ModelConfig
from dxonnx.core.layout import InputSpec
from dxonnx.model.stated_files import SideFile
from dxonnx.portable.arrays import Json

RATE_NAMES = ("sample_rate", "sampling_rate", "samplerate", "sr")  # of an input, or in metadata
_RATES = range(1000, 384_001)
# Silero's voice detector leaves its length open, but works only on chunks of 32 ms. Since its
# fifth release, each comes after the last 4 ms of the one before.
_SILERO = {frozenset({"input", "state", "sr"}): 0.004, frozenset({"input", "h", "c", "sr"}): 0}
_SILERO_SECONDS = 0.032


def stated_rate(entry: ModelConfig, metadata: Mapping[str, str]) -> tuple[int, str] | None:
    """With its source: the value at which an input for the rate is held, or the metadata."""
    for source, values in (("fixed_inputs", entry.fixed_inputs), ("its metadata", metadata)):
        for text in (str(values.get(name)).removesuffix(".0") for name in RATE_NAMES):
            if text.isascii() and text.isdigit() and len(text) < 7 and int(text) in _RATES:
                return int(text), source
    return None


def extractor_keys(file: SideFile) -> Json:
    """As transformers' feature extractor of this preprocessor_config.json feeds a model."""
    kind = str(file.get("feature_extractor_type", "")).removesuffix("FeatureExtractor")
    if kind == "Whisper":
        sizes = {"n_mels": file.get("feature_size"), "n_fft": file.get("n_fft")}
        return {"features": {"library": "whisper", "hop_length": file.get("hop_length"), **sizes}}
    if kind == "AST":
        keys: Json = {"features": {"library": "ast", "n_mels": file.get("num_mel_bins")}}
        if file.get("do_normalize", True):
            keys |= {"mean": file.get("mean", -4.2677393), "std": 2 * file.get("std", 4.5689974)}
        return keys
    normalises = [file.get(key, True) for key in ("normalize_means", "normalize_vars")]
    if kind == "Speech2Text" and normalises[0] == normalises[1]:
        is_on = file.get("do_ceptral_normalize", True) and normalises[0]
        features = {"library": "kaldi", "n_mels": file.get("num_mel_bins", 80)}
        return {"features": features, "normalize": "bands" if is_on else "none"}
    if file.get("feature_size", 1) == 1:
        is_on = file.get("do_normalize", kind == "Wav2Vec2")
        return {"normalize": "clip" if is_on else "none"}
    return {}  # the model's input then fits no waveform, and its entry is asked for `features`


def stream_keys(entry: ModelConfig, inputs: Sequence[InputSpec], rate: int) -> Json:
    """The chunk of a model that has a state, where its inputs show it."""
    names = frozenset(spec.name for spec in inputs) | entry.fixed_inputs.keys()
    if (context := _SILERO.get(frozenset(names))) is not None:
        return {"chunk": round(_SILERO_SECONDS * rate), "context": round(context * rate)}
    sides = [side for side in inputs[0].shape[1:] or inputs[0].shape if side != 1]
    if any(spec.is_state for spec in inputs) and len(sides) == 1 and sides[0]:
        return {"chunk": sides[0] - (entry.context or 0)}
    return {}

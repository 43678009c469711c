"""What a model's files and inputs state about the sound that it takes."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from dxonnx.core.config import ModelConfig
from dxonnx.core.layout import InputSpec
from dxonnx.io.text import read_lines
from dxonnx.model.stated_files import SideFile, beside, side_file
from dxonnx.portable.arrays import Json

RATE_NAMES = ("sample_rate", "sampling_rate", "samplerate", "sr")  # of an input, or in metadata
_MOST_ADDED = 4  # such as <s> and </s>
_RATES = range(1000, 384_001)
# Silero's voice detector leaves its length open, but works only on chunks of 32 ms. Since its
# fifth release, each comes after the last 4 ms of the one before.
_SILERO = {frozenset({"input", "state", "sr"}): 0.004, frozenset({"input", "h", "c", "sr"}): 0}
_SILERO_SECONDS, _SILERO_RATES = 0.032, (8000, 16_000)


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
        keys: Json = {}
        if entry.sample_rate is None and rate not in _SILERO_RATES:
            keys["sample_rate"] = rate = _SILERO_RATES[-1]
        return keys | {"chunk": round(_SILERO_SECONDS * rate), "context": round(context * rate)}
    sides = [side for side in inputs[0].shape[1:] or inputs[0].shape if side != 1]
    if any(spec.is_state for spec in inputs) and len(sides) == 1 and sides[0]:
        return {"chunk": sides[0] - (entry.context or 0)}
    return {}


def vocabulary(model: Path) -> SideFile:
    """A CTC model's tokens by their numbers, as transformers or sherpa-onnx saves them."""
    if file := side_file(model, "vocab.json"):
        added = side_file(model, "added_tokens.json").data
        is_plain = isinstance(file.data, dict) and isinstance(added or {}, dict)
        return SideFile(file.path, file.data | (added or {}) if is_plain else None)
    if path := beside(model, "tokens.txt"):
        pairs = (line.rpartition(" ") for line in read_lines(path, None))
        return SideFile(path, {token or " ": int(n) for token, _, n in pairs if n.isdecimal()})
    return file


def token_keys(file: SideFile, widths: set[int | None]) -> Json:
    """Tokens that were added after the model was made lie past the end of its output."""
    tokens = {number: token for token, number in file.data.items() if type(number) is int}
    for count in range(len(tokens), max(len(tokens) - _MOST_ADDED, 1), -1):
        if widths & {count, count + 1, None} and all(at in tokens for at in range(count)):
            return {"class_names": [tokens[at] for at in range(count)]}
    return {}

"""Small clips, and small models that listen to them."""

import json

import numpy as np
import soundfile

from tests.builders import proto, save

RATE = 8000
PITCHES = (500, 1000, 1500, 2500)


def tone(pitch, seconds=0.2, rate=RATE, seed=0):
    time = np.arange(int(seconds * rate)) / rate
    noise = 0.02 * np.random.default_rng(seed).standard_normal(len(time))
    return (0.3 * np.sin(2 * np.pi * pitch * time) + noise).astype(np.float32)


def write(path, clip, rate=RATE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, clip, rate, **options)
    return path


def clips(folder, count=4, rate=RATE):
    """In class folders, each of another length."""
    for at in range(count):
        clip = tone(PITCHES[at % 4], 0.15 + 0.004 * at, rate, at)
        write(folder / str(at % 4) / f"{at}.wav", clip, rate)
    return folder


def _bands(bias):
    """The level of each of the pitches, in frames of 64 samples."""
    phases = 2 * np.pi * np.outer(PITCHES, np.arange(64)) / RATE
    waves = np.concatenate([np.cos(phases), np.sin(phases)])[:, None] / 32
    sums = np.hstack([np.eye(4), np.eye(4)])[..., None]
    text = """
        x = Unsqueeze(waveform, one) y = Conv <strides = [64]> (x, waves) squares = Mul(y, y)
        energy = Conv(squares, sums, floor) levels = Log(energy) biased = Add(levels, bias)"""
    weights = {"waves": np.float32(waves), "sums": np.float32(sums), "one": [1]}
    return text, weights | {"floor": np.full(4, 1e-4, "f4"), "bias": np.float32(bias)[:, None]}


def classifier(folder, name, bias=(0, 0, 0, 0), length="T"):
    body, weights = _bands(bias)
    text = f"""g (float[N, {length}] waveform) => (float[N, 4] logits) {{ {body}
        logits = ReduceMean <axes = [2], keepdims = 0> (biased) }}"""
    return save(proto(text, **weights), folder, name)


def recogniser(folder, bias=(0, 0, 0, 0)):
    """A CTC model in transformers' layout, for which each pitch is a token."""
    body, weights = _bands(bias)
    text = f"""g (float[N, T] waveform) => (float[N, F, 4] logits) {{ {body}
        logits = Transpose <perm = [0, 2, 1]> (biased) }}"""
    save(proto(text, **weights), folder)
    (folder / "vocab.json").write_text(json.dumps({"<pad>": 0, "|": 1, "A": 2, "B": 3}))
    (folder / "preprocessor_config.json").write_text(json.dumps({"sampling_rate": RATE}))
    return folder


def spoken(text, seed=0):
    """What that model writes as `text`, where _ is a blank."""
    parts = [tone(PITCHES["_ AB".index(c)], 0.016, seed=seed + at) for at, c in enumerate(text)]
    return np.concatenate(parts)


def detector(folder, name, memory=0.5):
    """It takes 80 samples a call, and its state is a running mean of their energy."""
    text = """g (float[N, 80] audio, float[N, 2] state)
        => (float[N, 1] speech, float[N, 2] state_out) {
        squares = Mul(audio, audio) energy = ReduceMean <axes = [1]> (squares)
        kept = Mul(state, memory) state_out = Add(kept, energy)
        mean = ReduceMean <axes = [1]> (state_out) less = Sub(mean, level)
        logit = Mul(less, gain) speech = Sigmoid(logit) }"""
    return save(proto(text, memory=memory, level=0.06, gain=100.0), folder, name)

import json

import numpy as np
import pytest

import dxonnx
from dxonnx.core.config import ModelConfig
from dxonnx.core.errors import ConfigError
from dxonnx.core.layout import InputSpec
from dxonnx.inputs.audio.encoding import for_sound
from dxonnx.inputs.audio.space import AudioSpace
from dxonnx.model.stated.entry import Ports, with_stated
from dxonnx.model.stated.sound import stream_keys
from tests.builders import lines, proto, save
from tests.inputs.audio.sounds import clips, tone

RATE = 16_000
SPACE = AudioSpace.of(8000, RATE, RATE)
CLIP = tone(700, 0.4, RATE) * np.linspace(0.01, 1, 6400, dtype=np.float32)
ROWS = SPACE.row(CLIP)[None]
FLOAT = np.dtype(np.float32)


def encoder(shape=(None, None, None), **keys):
    return for_sound(ModelConfig(path="a.onnx", **keys), [InputSpec("x", shape, FLOAT)], SPACE)


@pytest.mark.parametrize(
    "keys",
    [
        {"shape": (None, None), "normalize": "clip"},
        {"shape": (1, 1, 3000), "sample_rate": 8000},
        {"features": {"library": "librosa", "n_fft": 255, "n_mels": 20, "n_mfcc": 13}},
        {"features": {"library": "torchaudio", "n_mels": 20, "win_length": 300, "top_db": 30}},
        {"features": {"library": "kaldi"}, "normalize": "bands"},
        {"features": {"library": "tensorflow", "n_mfcc": 10}, "shape": (None, 49, 10, 1)},
        {"features": {"library": "whisper"}, "shape": (None, 80, 100)},
        {"features": {"library": "ast"}, "shape": (None, 60, 128), "std": 9},
    ],
)
def test_the_gradient_is_the_slope(keys):
    sound, rng = encoder(**keys), np.random.default_rng(0)
    weights = rng.normal(size=sound(ROWS)["x"].shape)
    gradient = sound.pullback_at(ROWS, {"x": weights.astype(np.float32)})
    step = 1e-4 * gradient / np.linalg.norm(gradient)
    rise = np.sum((sound(ROWS + step)["x"] - sound(ROWS - step)["x"]) * weights) / 2
    assert rise == pytest.approx(np.sum(gradient * step), rel=0.02)


@pytest.mark.large
@pytest.mark.parametrize(
    ("name", "key", "shape"),
    [
        ("Wav2Vec2", "input_values", (None, None)),
        ("Whisper", "input_features", (None, 80, 3000)),
        ("AST", "input_values", (None, 1024, 128)),
        ("Speech2Text", "input_features", (None, None, 80)),
    ],
)
def test_a_preprocessor_config_gives_what_transformers_does(tmp_path, name, key, shape):
    extractor = getattr(pytest.importorskip("transformers"), f"{name}FeatureExtractor")()
    extractor.save_pretrained(tmp_path)
    spec = InputSpec("x", shape, FLOAT)
    entry = with_stated(ModelConfig(path=tmp_path / "model.onnx"), Ports((spec,), {}))
    expected = extractor(CLIP, sampling_rate=RATE, return_tensors="np")[key]
    np.testing.assert_allclose(for_sound(entry, [spec], SPACE)(ROWS)["x"], expected, atol=2e-3)


@pytest.mark.large
def test_librosa_s_features():
    librosa = pytest.importorskip("librosa")
    keys = {"n_fft": 512, "win_length": 400, "hop_length": 160, "n_mels": 40}
    for given, expected in [
        ({}, librosa.power_to_db(librosa.feature.melspectrogram(y=CLIP, sr=RATE))),
        (keys | {"n_mfcc": 13}, librosa.feature.mfcc(y=CLIP, sr=RATE, n_mfcc=13, **keys)),
    ]:
        found = encoder(features={"library": "librosa", **given})(ROWS)["x"][0]
        np.testing.assert_allclose(found, expected, atol=2e-3)


@pytest.mark.large
def test_torchaudio_s_and_kaldi_s_features():
    transforms = pytest.importorskip("torchaudio.transforms")
    kaldi = pytest.importorskip("torchaudio.compliance.kaldi")
    clip = pytest.importorskip("torch").from_numpy(CLIP)
    mel = transforms.MelSpectrogram(RATE, n_mels=40)(clip)
    for given, expected in [
        ({"library": "torchaudio"}, transforms.AmplitudeToDB()(mel)),
        ({"library": "torchaudio", "log_offset": 1e-6}, (mel + 1e-6).log()),
        (
            {"library": "torchaudio", "n_mfcc": 13},
            transforms.MFCC(RATE, 13, melkwargs={"n_mels": 40})(clip),
        ),
        ({"library": "kaldi"}, kaldi.fbank(clip[None] * 2**15, num_mel_bins=40)),
    ]:
        found = encoder(features={"n_mels": 40, **given})(ROWS)["x"][0]
        np.testing.assert_allclose(found, expected, atol=2e-3)


@pytest.mark.frameworks
def test_tensorflow_s_features():
    signal = pytest.importorskip("tensorflow").signal
    bank = signal.linear_to_mel_weight_matrix(40, 257, RATE, 20, 4000).numpy()
    logs = np.log(np.abs(signal.stft(CLIP, 480, 320).numpy()) @ bank + 1e-6)
    keys = {"win_length": 480, "hop_length": 320, "n_mels": 40, "f_min": 20, "f_max": 4000}
    found = encoder(features={"library": "tensorflow", "n_mfcc": 10, **keys})(ROWS)["x"][0]
    np.testing.assert_allclose(
        found, signal.mfccs_from_log_mel_spectrograms(logs)[:, :10], atol=2e-3
    )


def test_a_model_of_features_is_asked_which():
    with pytest.raises(ConfigError, match=r"\[\?, 40, 98\], which is no waveform.*features ="):
        encoder((None, 40, 98))
    with pytest.raises(ConfigError, match="have 128 values per frame"):
        encoder((None, 40, 98), features={"library": "librosa"})


def test_a_search_goes_through_the_features_that_a_file_states(tmp_path):
    text = """g (float[N, 8, 20] input_features) => (float[N, 4] logits) {
        means = ReduceMean <axes = [2], keepdims = 0> (input_features)
        logits = Gemm(means, w, b) }"""
    weights = np.eye(8, 4, dtype=np.float32) * 8
    models = [
        save(proto(text, w=weights, b=np.float32(bias)), tmp_path, f"{at}.onnx")
        for at, bias in enumerate([(0, 0, 0, 0), (0, 0.3, -0.3, 0.2)])
    ]
    stated = {"feature_extractor_type": "WhisperFeatureExtractor", "feature_size": 8}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(stated | {"sampling_rate": RATE}))
    seeds = clips(tmp_path / "clips", 2)
    dxonnx.run(models, seeds=seeds, constraints=["snr:min=5"], out=tmp_path / "run")
    assert lines(tmp_path / "run" / "findings.jsonl")
    assert dxonnx.verify(tmp_path / "run")["ok"]


@pytest.mark.parametrize(
    ("rate", "keys"),
    [
        (8000, {"chunk": 256, "context": 32}),
        (48_000, {"sample_rate": 16_000, "chunk": 512, "context": 64}),
    ],
)
def test_silero_gets_a_rate_and_a_chunk_that_it_knows(rate, keys):
    inputs = [InputSpec(name, (None, None), FLOAT) for name in ("input", "state", "sr")]
    assert stream_keys(ModelConfig(path="vad.onnx"), inputs, rate) == keys

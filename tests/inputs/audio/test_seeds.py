import shutil

import numpy as np
import pytest
import soundfile
import soxr

import dxonnx
from dxonnx.core.config import SeedsConfig
from dxonnx.core.errors import SeedError
from dxonnx.inputs.base.hint import SeedHint
from dxonnx.inputs.sources import open_seeds
from dxonnx.portable.wav_format import clip_of
from tests.builders import cli
from tests.inputs.audio.sounds import RATE, classifier, clips, tone, write


def opened(path, **keys):
    return open_seeds(SeedsConfig(path=path, **keys), SeedHint())


@pytest.mark.parametrize(
    ("name", "rate", "options", "error"),
    [
        ("a.wav", RATE, {"subtype": "PCM_U8"}, 0.01),
        ("a.WAV", 48_000, {"subtype": "PCM_24"}, 1e-3),
        ("a.flac", 44_100, {}, 1e-3),
        ("a.ogg", 16_000, {}, 0.05),
        ("a.mp3", 22_050, {}, 0.05),
    ],
)
def test_any_format_gives_the_same_clip(tmp_path, name, rate, options, error):
    clean = 0.3 * np.sin(2 * np.pi * 500 * np.arange(rate // 2) / rate)
    write(tmp_path / name, np.stack([1.5 * clean, 0.5 * clean], 1), rate, **options)
    (row,) = opened(tmp_path, sample_rate=RATE).read(0, 1).values
    expected = 0.3 * np.sin(2 * np.pi * 500 * np.arange(RATE // 2) / RATE)
    assert len(clip_of(row)) == len(expected)
    assert np.abs(clip_of(row) - expected)[400:-400].max() < error


def test_a_zip_of_class_folders_is_as_the_folder(tmp_path):
    folder = clips(tmp_path / "clips")
    shutil.make_archive(tmp_path / "all", "zip", folder)
    plain, zipped = opened(folder), opened(tmp_path / "all.zip")
    assert zipped.labels.tolist() == ["0", "1", "2", "3"]
    assert zipped.fingerprint() == plain.fingerprint()
    assert [len(clip_of(row)) for row in zipped.read(0, 4).values] == [1200, 1232, 1264, 1296]


def test_a_list_of_labels_names_clips_with_or_without_a_suffix(tmp_path):
    for name in ("up one.wav", "down.flac"):
        write(tmp_path / "clips" / name, tone(500))
    (tmp_path / "labels.csv").write_text("file,label\nup one,1\ndown.flac,0\n")
    assert opened(tmp_path / "clips", labels=tmp_path / "labels.csv").labels.tolist() == ["0", "1"]


def test_unusable_files_are_named_and_skipped(tmp_path):
    write(tmp_path / "good.wav", tone(500))
    write(tmp_path / "silent.wav", np.zeros(0))
    write(tmp_path / "nan.wav", np.full(800, np.nan), subtype="FLOAT")
    (tmp_path / "empty.wav").touch()
    (tmp_path / "junk.flac").write_text("no sound here")
    (tmp_path / "my memo.m4a").write_bytes(b"\0\0\0\x20ftypM4A " + bytes(40))
    batch = opened(tmp_path).read(0, 9)
    assert len(batch.values) == 1
    empty, junk, memo, nan, silent = (cause for _, cause in batch.skipped)
    assert empty == "empty.wav: the file is empty"
    assert junk.startswith("junk.flac: not a sound file")
    assert memo.endswith("ffmpeg -i './my memo.m4a' './my memo.flac'")
    assert (nan, silent) == ("nan.wav: holds NaN or infinity", "silent.wav: holds no samples")


def test_a_long_clip_is_refused_from_its_header(tmp_path):
    write(tmp_path / "talk.flac", np.zeros(61 * RATE))
    with pytest.raises(SeedError, match=r"talk.flac lasts 61.0 s, and the limit for a clip is 60"):
        opened(tmp_path)


def test_mixed_rates_are_asked_about_and_init_finds_the_right_one(tmp_path):
    model, folder = classifier(tmp_path, "a.onnx"), clips(tmp_path / "clips", 8, 16_000)
    write(folder / "0" / "other.wav", tone(500, rate=22_050), 22_050)
    with pytest.raises(SeedError, match=r"16,000 and 22,050 Hz, and nothing states .*a.onnx"):
        dxonnx.compare(model, model, seeds=folder, out=tmp_path / "out")
    assert cli("init", model, "--seeds", folder, "--out", tmp_path / "a.toml").exit_code == 0
    assert "\nsample_rate = 8000\n" in (tmp_path / "a.toml").read_text()


def test_an_array_of_waveforms_is_sound(tmp_path):
    first = classifier(tmp_path, "a.onnx", length=1600)
    np.save(tmp_path / "clips.npy", [tone(500, seed=at) for at in range(3)])
    result = dxonnx.compare(first, first, seeds=tmp_path / "clips.npy", out=tmp_path / "out")
    names = {each["name"] for each in result["candidates"][0]["conditions"]}
    assert names >= {"gain", "noise", "telephone", "clipping", "echo", "shift"}


def test_real_copies_get_the_same_verdicts_from_stereo_files_at_48_khz(tmp_path, data):
    folder = data / "audio"
    for path in (folder / "clips").glob("*.wav"):
        clip = soxr.resample(soundfile.read(path)[0], RATE, 48_000)
        write(tmp_path / "stereo" / path.name, np.stack([clip, clip], 1), 48_000)
    reference = {"path": folder / "digits_a.onnx", "sample_rate": RATE}
    copies = folder / "digits_a_int8.onnx", folder / "digits_a_int8_quiet.onnx"
    for at, seeds in enumerate((folder / "clips", tmp_path / "stereo")):
        result = dxonnx.compare(reference, *copies, seeds=seeds, out=tmp_path / str(at))
        assert [each["verdict"] for each in result["candidates"]] == ["close", "differs"]

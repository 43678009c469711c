import base64
import io
import re
import shutil

import numpy as np
import pytest
import soundfile

import dxonnx
from dxonnx.inputs.audio import view
from dxonnx.inputs.audio.space import AudioSpace
from dxonnx.inputs.constraints.base import Push
from dxonnx.inputs.registry import make_constraint, make_domain
from tests.builders import cli, lines, session
from tests.forks import WITH_ONNXRUNTIME
from tests.inputs.audio.sounds import RATE, classifier, clips, detector, tone, write

SPACE = AudioSpace.of(1700, RATE, RATE)


def reproduced(folder, *models):
    return WITH_ONNXRUNTIME.run("-P", folder / "reproduce.py", 1, *models)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    models = [classifier(folder, "a.onnx"), classifier(folder, "b.onnx", (0, 2, -2, 1))]
    dxonnx.run(models, seeds=clips(folder / "clips"), constraints=["snr:min=6"], out=folder / "run")
    return folder / "run"


@pytest.mark.parametrize("spec", ["snr:min=30", "gain", "shift", "filter", "linf:eps=0.01"])
def test_any_point_keeps_the_length_and_survives_saving(tmp_path, spec):
    constraint, rng = make_constraint(spec, make_domain(SPACE)), np.random.default_rng(0)
    seeds = np.stack([SPACE.row(3.2 * tone(500, seconds)) for seconds in (0.1, 0.2)])
    points = constraint.sample(seeds, rng)
    points = constraint.step(seeds, points, Push(rng.normal(size=seeds.shape), 1.0), rng)
    for seed, point, value in zip(seeds, points, constraint.render(seeds, points), strict=True):
        (tmp_path / "a.wav").write_bytes(SPACE.files.save(value))
        saved = SPACE.files.load(tmp_path / "a.wav")
        assert np.array_equal(saved, value)
        assert saved[-1] == seed[-1]
        assert constraint.measure(seed, saved, constraint.parameters(point)) is not None


def test_a_louder_or_longer_change_is_outside_the_limit():
    constraint, clip = make_constraint("snr:min=20", make_domain(SPACE)), tone(500)
    assert constraint.measure(SPACE.row(clip), SPACE.row(clip * 1.09), []).size == pytest.approx(9)
    assert constraint.measure(SPACE.row(clip), SPACE.row(clip * 1.11), []) is None
    assert constraint.measure(SPACE.row(clip), SPACE.row(np.append(clip, 0)), []) is None


def test_findings_hold_from_their_files_alone_and_are_shrunk(run):
    findings = lines(run / "findings.jsonl")
    assert {finding["seed"] for finding in findings} == {0, 2}  # the others are out of reach
    for finding in findings:
        (seed, rate), (clip, _) = (
            soundfile.read(run / finding[key], dtype="float32") for key in ("seed_file", "file")
        )
        assert rate == RATE
        assert 10 * np.log10(np.sum(seed**2) / np.sum((clip - seed) ** 2)) > 6
        runs = (session(run.parent / name) for name in ("a.onnx", "b.onnx"))
        said = [each.run(None, {"waveform": clip[None]})[0].argmax() for each in runs]
        assert said == finding["predictions"]
        assert said[0] != said[1]
    assert min(finding["relative_size"] for finding in findings) < 0.8


def test_verify_and_reproduce_take_them(run):
    assert cli("verify", run).exit_code == 0
    assert "The models disagree." in reproduced(run).stdout


def test_a_shared_bundle_plays_and_reproduces_them(run, tmp_path):
    assert cli("share", run, "--for", "b", "--out", tmp_path / "b.zip").exit_code == 0
    shutil.unpack_archive(tmp_path / "b.zip", tmp_path)
    played = re.findall(r'<audio [^>]*src="([^"]+)"', (tmp_path / "report.html").read_text())
    assert played
    assert all((tmp_path / name).is_file() for name in played)
    assert reproduced(tmp_path, f"b={run.parent / 'b.onnx'}").returncode == 0


def test_the_page_plays_clips_and_keeps_to_its_room(run, monkeypatch):
    page = (run / "report.html").read_text()
    assert "media-src data:" in page
    embedded = re.findall(r'<audio [^>]*src="data:audio/wav;base64,([^"]+)"', page)
    assert len(embedded) >= 4
    assert soundfile.info(io.BytesIO(base64.b64decode(embedded[0]))).samplerate == RATE
    monkeypatch.setattr(view, "_EMBEDDED_BYTES", 6000)
    assert cli("report", run).exit_code == 0
    page = (run / "report.html").read_text()
    assert page.count("data:audio/wav") == 2
    assert re.search(r'<audio [^>]*src="./findings/', page)


def test_a_streaming_model_is_judged_frame_by_frame_with_its_state(tmp_path):
    models = [detector(tmp_path, "a.onnx"), detector(tmp_path, "b.onnx", memory=0.45)]
    for at in range(2):
        write(tmp_path / "clips" / f"{at}.wav", np.pad(1.3 * tone(500, 0.05), 160 + 80 * at))
    dxonnx.run(models, seeds=tmp_path / "clips", constraints=["gain"], out=tmp_path / "run")
    finding = lines(tmp_path / "run" / "findings.jsonl")[0]
    clip, _ = soundfile.read(tmp_path / "run" / finding["file"], dtype="float32")
    on = []
    for model in map(session, models):
        state, flags = np.zeros((1, 2), np.float32), []
        for chunk in clip.reshape(-1, 1, 80):
            speech, state = model.run(None, {"audio": chunk, "state": state})
            flags.append(speech.item() > 0.5)
        on.append(flags)
    assert on[0] != on[1]
    first = np.flatnonzero(on[0])
    assert finding["predictions"][0] == f"on in {first[0]}-{first[-1]}"
    assert cli("verify", tmp_path / "run").exit_code == 0
    assert "The models disagree." in reproduced(tmp_path / "run").stdout

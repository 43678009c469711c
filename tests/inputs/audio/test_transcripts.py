import itertools
import shutil

import numpy as np
import pytest

import dxonnx
from dxonnx.portable.decoders.transcript import Transcript
from dxonnx.portable.oracles.transcript import WordErrors, edits, words_of
from tests.builders import cli, lines
from tests.inputs.audio.sounds import recogniser, spoken, write
from tests.inputs.audio.test_search import reproduced

TEXTS = [" ".join(words) for words in itertools.product(("AB", "BA", "A_A", "B"), repeat=3)]


def test_edits_are_levenshtein_s():
    assert [edits(*pair) for pair in [("kitten", "sitting"), ("", "ab"), ("abc", "ac")]] == [
        3,
        2,
        1,
    ]
    assert edits(words_of("Don\u2019t stop, now!"), words_of("DON'T GO NOW")) == 1


def test_a_near_tie_counts_only_where_it_would_change_the_text():
    decoder = Transcript("logits", ("", "a", "b"), (-2, -1), 8)
    logits = np.array([[0, 9, 0], [4.9, 5, 0], [9, 0, 0], [9, 0, 0], [0, 6, 3]], np.float32)
    (answer,) = answers = decoder.decode(decoder.rows([logits[None]]))
    assert WordErrors().predictions(answers).tolist() == ["aa"]
    assert answer["lead"] == 3


def test_error_rates_are_against_the_reference_and_the_true_text(tmp_path):
    for at, text in enumerate(TEXTS):
        write(tmp_path / "clips" / f"{at}.wav", spoken(text, at))
    rows = (f'{at}.wav,"{text.replace("_", "").lower()}."\n' for at, text in enumerate(TEXTS))
    (tmp_path / "text.csv").write_text("file,text\n" + "".join(rows))
    biases = {"a": (0, 0, 0, 0), "near": (0, 0, 0.01, 0), "deaf": (3, 0, 0, -9)}
    models = [recogniser(tmp_path / name, bias) for name, bias in biases.items()]
    (tmp_path / "near" / "vocab.json").unlink()
    near, deaf = dxonnx.compare(
        *models, seeds=tmp_path / "clips", labels=tmp_path / "text.csv", out=tmp_path / "out"
    )["candidates"]
    assert (near["verdict"], near["measures"]["word_error_rate"]) == ("close", 0)
    assert deaf["verdict"] in ("differs", "broken")
    assert deaf["measures"]["reference_word_error_rate"] == 0
    assert deaf["measures"]["candidate_word_error_rate"] == pytest.approx(0.75)


def test_a_search_makes_two_recognisers_write_other_words(tmp_path):
    models = [recogniser(tmp_path / "a"), recogniser(tmp_path / "b", (1, 0, -1, 0))]
    write(tmp_path / "clips" / "one.wav", spoken("AB BA"))
    dxonnx.run(models, seeds=tmp_path / "clips", constraints=["snr:min=12"], out=tmp_path / "run")
    (finding,) = lines(tmp_path / "run" / "findings.jsonl")
    assert finding["seed_predictions"] == ["AB BA", "AB BA"]
    assert finding["predictions"][0] != finding["predictions"][1]
    assert cli("verify", tmp_path / "run").exit_code == 0
    name = "ab"[finding["predictions"][0] == "AB BA"]  # the one whose words changed
    assert cli("share", tmp_path / "run", "--for", name, "--out", tmp_path / "x.zip").exit_code == 0
    shutil.unpack_archive(tmp_path / "x.zip", tmp_path / "x")
    shown = reproduced(tmp_path / "x", f"{name}={tmp_path / name / 'model.onnx'}")
    assert shown.returncode == 0
    assert "expected: AB BA" in shown.stdout
    assert "The models disagree." in reproduced(tmp_path / "run").stdout

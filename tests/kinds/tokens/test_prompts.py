"""Prompts and chats as seeds, and the generators that are refused."""

import json

import numpy as np
import pytest

import dxonnx
from dxonnx.audit.compare.generators.rewording import REWORDING
from dxonnx.core.config import Config
from dxonnx.core.errors import DxonnxError
from dxonnx.inputs.text.space import text_batch
from dxonnx.setup.subjects import Subjects
from tests.kinds.tokens.decoders import PROMPTS, write_decoder, write_files

SYSTEM, USER = {"role": "system", "content": "Be brief."}, {"role": "user", "content": "Who?\nSay"}
CHAT = "system: Be brief.<end>user: Who?\nSay<end>assistant:"


def fed(folder, items, **entry):
    """The text that the model gets for each seed."""
    path = folder / "seeds.jsonl"
    path.write_text("\n".join(map(json.dumps, items)))
    entries = [{"path": folder / "reference.onnx", **entry}]
    subjects = Subjects.open(Config(models=entries, seeds={"path": path}))
    encoder = subjects.load_models()[0].encoder
    texts = subjects.seeds.read(0, len(subjects.seeds)).values[:, 0]
    return [encoder.text_of(encoder.ids(text)) for text in texts]


def test_chats_go_through_the_template_and_prompts_do_not(folder):
    parts = {"role": "user", "content": [{"type": "text", "text": USER["content"]}]}
    answered = [SYSTEM, USER, {"role": "assistant", "content": "Nobody"}]
    items = [{"messages": [SYSTEM, USER]}, [SYSTEM, parts], {"id": 1, "messages": answered}]
    assert fed(folder, [*items, {"prompt": "The old"}]) == [CHAT] * 3 + ["The old"]
    assert fed(folder, [SYSTEM, USER]) == [CHAT]


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
        ("{{ raise_exception('no system role') }}", "no system role"),
        ("{% if %}", "the chat template beside it fails"),
        ("", "no chat template"),
    ],
)
def test_a_template_runs_in_the_sandbox_and_its_failure_is_named(tmp_path, template, cause):
    write_files(tmp_path)
    write_decoder(tmp_path / "reference.onnx")
    (tmp_path / "chat_template.jinja").write_text(template)
    with pytest.raises(DxonnxError, match=cause):
        fed(tmp_path, [[SYSTEM, USER]])


def test_a_message_that_is_not_text_is_refused(folder):
    picture = {"role": "user", "content": [{"type": "image"}]}
    with pytest.raises(DxonnxError, match="entry 2 has a message that is not"):
        fed(folder, [[USER], [picture]])


def test_a_long_prompt_is_refused_unless_its_entry_says_how_to_cut_it(folder):
    prompts = [PROMPTS[0], " ".join(PROMPTS[:20])]
    with pytest.raises(DxonnxError, match=r"seed 1 has \d+ tokens.*sees 96.*max_length = 81"):
        fed(folder, prompts)
    short, cut = fed(folder, prompts, max_length=81)
    assert short == prompts[0]
    assert len(cut) < len(prompts[1])
    assert prompts[1].endswith(cut)


def test_rewording_spares_the_end_and_all_but_the_last_message():
    start = "<chat:system>\nAlways answer briefly\n<chat:user>\n"
    seeds = text_batch(start + each for each in PROMPTS)
    for (seed,), (text,) in zip(seeds, REWORDING.apply(seeds, np.arange(64))[0], strict=True):
        assert text != seed
        assert text.startswith(start)
        assert text.endswith(" " + " ".join(seed.split()[-2:]))


def test_an_encoder_decoder_is_refused(folder, tmp_path):
    path = write_decoder(folder / "t5.onnx", extra=", float[b,s,16] encoder_hidden_states")
    with pytest.raises(DxonnxError, match=r"t5\.onnx: is an encoder-decoder"):
        dxonnx.compare(path, path, seeds=PROMPTS, out=tmp_path / "out")


@pytest.mark.parametrize(("size", "cause"), [(180, "ids to other tokens"), (190, "190 tokens")])
def test_two_vocabularies_are_refused(folder, tmp_path, size, cause):
    write_files(tmp_path, [each[::-1] for each in PROMPTS])
    other = write_decoder(tmp_path / "other.onnx", size)
    with pytest.raises(DxonnxError, match=f"different vocabularies.*{cause}"):
        dxonnx.compare(folder / "reference.onnx", other, seeds=PROMPTS, out=tmp_path / "out")


def test_a_bare_graph_is_known_by_looking_back_alone(tmp_path):
    write_files(tmp_path, architectures=[])
    paths = [write_decoder(tmp_path / f"{n}.onnx", cache=False, noise=n / 9) for n in (0, 1)]
    found = dxonnx.compare(*paths, seeds=PROMPTS[:3], out=tmp_path / "out")
    assert found["candidates"][0]["measures"]["kl"] > 0

"""`blame` and `mend` on a tiny decoder, and a decoder in PyTorch as the reference."""

import json

import pytest

import dxonnx
from tests.builders import cli, session
from tests.kinds.tokens.decoders import PROMPTS, write_decoder


@pytest.fixture(scope="module")
def pair(folder):
    spoiled = write_decoder(folder / "spoiled.onnx", noise=1.0, noisy="to_logits")
    return folder / "reference.onnx", spoiled


def test_blame_finds_the_last_layer(folder, pair):
    result = cli("blame", *pair, "--seeds", folder / "prompts.txt", "--limit", 8, "--json")
    found = json.loads(result.stdout)
    assert found["verdict"] == "located"
    assert len(found["culprits"]) == 1
    assert "plain" in str(found["culprits"][0])


def test_a_module_is_read_as_the_graph_beside_it(folder, pair, tmp_path):
    torch = pytest.importorskip("torch")
    opened = session(write_decoder(tmp_path / "inner.onnx", cache=False))

    class Decoder(torch.nn.Module):
        def forward(self, input_ids, attention_mask, position_ids):
            fed = input_ids, attention_mask, position_ids
            fed = {port.name: t.numpy() for port, t in zip(opened.get_inputs(), fed, strict=True)}
            return {"logits": torch.from_numpy(opened.run(None, fed)[0])}

    found = dxonnx.compare(Decoder(), *pair, seeds=PROMPTS[::6], out=tmp_path / "out")
    same, spoiled = found["candidates"]
    assert same["verdict"] == "same"
    assert spoiled["measures"]["kl"] > 1

"""A pass rests on different seeds, on every value, and on no other candidate."""

import numpy as np
import pytest
from PIL import Image

import dxonnx
from dxonnx.core.config import Config, SeedsConfig
from dxonnx.inputs.base.hint import SeedHint
from dxonnx.inputs.registry import everyday_changes, make_domain
from dxonnx.inputs.sources import open_seeds
from dxonnx.store.reader import RunFolder
from tests.audit.compare.test_raw import ROWS, causes, compare, graph, one, verdicts  # noqa: F401
from tests.builders import proto


def test_a_repeated_seed_counts_once(compare):  # noqa: F811
    few = ROWS[[0, 1, 2] * 40]
    found = compare(one(), one(), one(noise=0.002), seeds=few, max_flips=0.5)
    assert [(each["verdict"], each["ok"]) for each in found] == [("unsure", False)] * 2
    assert "117 repeats" in found[0]["reason"]
    twin, near = compare(one(), one(), one(noise=0.002), seeds=np.tile(ROWS[:20], (4, 1)))
    assert verdicts([twin, near]) == ["same", "unsure"]
    assert near["seeds_needed"] == 40
    assert twin["possible_harm"] == pytest.approx(0.14, abs=0.01)


def test_one_far_off_value_in_a_large_output_fails_any_limit(compare):  # noqa: F811
    random = np.random.default_rng(0)
    wide, spike = np.float32(random.normal(size=(6, 40_000))), np.zeros((200, 200), np.float32)
    spike[7, 9] = 12

    def model(weights, added):
        body = "s = Constant<value_ints=[-1, 200, 200]>()\n t = MatMul(x, wide)\n"
        body += "r = Reshape(t, s)\n y = Add(r, k)"
        return graph("float[N,200,200] y", body, wide=weights, k=added)

    rounded = model(np.round(wide * 64) / 64, 0 * spike)
    far, near = compare(model(wide, 0 * spike), model(wide, spike), rounded, max_flips=0.01)
    assert [(e["verdict"], e["ok"]) for e in (far, near)] == [("differs", False), ("close", True)]
    assert "far off at [0, 7, 9]" in causes(far)["columns"]


def test_a_candidate_that_cannot_be_loaded_is_broken_and_stops_no_other(compare, tmp_path):  # noqa: F811
    unknown = one()
    unknown.graph.node[-1].op_type = "NoSuchOperator"
    bad, twin = compare(one(), unknown, one())
    assert [(e["verdict"], e["ok"]) for e in (bad, twin)] == [("broken", False), ("same", True)]
    assert bad["reason"].startswith("It cannot be loaded")
    assert "NoSuchOperator" in bad["reason"]
    assert bad["causes"] == []
    assert bad["flips"] is None and not any(each["nonfinite"] for each in bad["conditions"])
    checked = dxonnx.verify(compare.out)
    assert checked["ok"] and [each["outcome"] for each in checked["checks"]] == ["holds"]
    assert verdicts(compare(one(), unknown, max_drift=9)) == ["broken"]
    assert not compare.said["ok"]
    with pytest.raises(dxonnx.DxonnxError, match="NoSuchOperator"):
        compare(unknown, one())
    (tmp_path / "notes.onnx").write_text("no model")
    with pytest.raises(dxonnx.DxonnxError, match=r"notes\.onnx"):
        compare(one(), tmp_path / "notes.onnx", one())


def test_the_reference_alone_sizes_the_seeds(compare, tmp_path):  # noqa: F811
    def model(side):
        body = "p = GlobalAveragePool(x)\n f = Flatten(p)\n y = Softmax(f)"
        return proto(f"g (float[N,3,{side},{side}] x) => (float[N,3] y) {{ {body} }}")

    (folder := tmp_path / "photos").mkdir()
    for at, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (10, 40, 40, 3), "u1")):
        Image.fromarray(pixels[at:]).save(folder / f"{at}.png")
    compare(model(16), model(16), model(32), seeds=folder)
    assert RunFolder(compare.out).space.shape == (16, 16, 3)


@pytest.mark.parametrize("shape", [(28, 28, 1), (13, 21, 1), (16, 9, 3)])
def test_a_batch_changes_as_each_of_its_seeds_does_alone(shape, tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (260, *shape), np.uint8)
    np.save(tmp_path / "images.npy", images)
    seeds = open_seeds(SeedsConfig(path=tmp_path / "images.npy"), SeedHint())
    changes = everyday_changes(make_domain(seeds.space, Config().features), seeds)
    assert "jpeg" in [each.name for each in changes]
    for each in changes:
        together, _ = each.apply(images, np.arange(len(images)))
        for index in (0, 1, 255, 259):
            random = np.random.default_rng([index, *each.name.encode()])
            assert np.array_equal(together[index], each.change(images[index], random).value)

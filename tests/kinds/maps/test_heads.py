"""Models that give several maps."""

import numpy as np
import pytest

from dxonnx.core.records.findings import Finding
from dxonnx.setup.assembly import assemble
from dxonnx.store.reader import RunFolder
from tests.builders import proto, save, saved
from tests.kinds.maps.builders import pictures, succeeds
from tests.loading import load_all

SIZE = (24, 40)  # at which a map has as many rows as a YOLO has cells
BODY = """
    z = Conv<pads=[1,1,1,1]>(x, w, b) road = Softmax<axis=1>(z) labels = ArgMax<axis=1>(z)
    edge = Conv<pads=[1,1,1,1]>(x, v, c) lane = Sigmoid(edge) aux = Sigmoid(edge)
    joined = Add(z, edge) fused = Softmax<axis=1>(joined) clean = Conv(x, same)
    far = Exp(edge) depth = Add(far, far)
    pooled = GlobalAveragePool(z) flat = Flatten(pooled) weather = Softmax(flat)
"""


def driver(folder, outputs, noise=0.0):
    """`noise` changes only `lane`."""
    road = np.eye(3)[..., None, None] * np.full((3, 3), 8 / 9)
    lane = road[:1] + noise * np.random.default_rng(3).normal(size=(1, 3, 3, 3))
    weights = {"w": road, "b": -road.sum((1, 2, 3)) / 2, "v": lane, "c": -lane.sum((1, 2, 3)) / 2}
    weights["same"] = np.eye(3)[..., None, None]
    text = f"g (float[N, 3, {SIZE[0]}, {SIZE[1]}] x) => ({outputs}) {{ {BODY} }}"
    model = proto(text, **{name: np.float32(value) for name, value in weights.items()})
    return save(model, folder, f"{outputs.replace(', ', '-')}{noise}.onnx")


@pytest.mark.parametrize(
    ("outputs", "oracle", "compared", "unchecked"),
    [
        ("lane", {}, {"lane": "masks"}, []),
        ("road, lane, clean", {}, {"road": "masks", "lane": "masks", "clean": "psnr"}, []),
        ("road, lane", {"kind": "masks"}, {"road": "masks", "lane": "masks"}, []),
        ("road, labels", {}, {"road": "masks"}, []),
        ("labels, z, road", {}, {"road": "masks"}, []),
        ("aux, road", {}, {"road": "masks"}, ["aux"]),
        ("fused, lane", {}, {"fused": "masks"}, ["lane"]),
        ("depth, road", {}, {"road": "masks"}, ["depth"]),
        ("weather, lane", {}, {"weather": "argmax"}, ["lane"]),
        (
            "weather, lane",
            {"heads": {"lane": {"kind": "masks"}}},
            {"weather": "argmax", "lane": "masks"},
            [],
        ),
    ],
)
def test_each_map_is_compared_or_named_as_left_out(tmp_path, outputs, oracle, compared, unchecked):
    notes = []
    loaded = load_all([driver(tmp_path, outputs)], pictures(size=SIZE), **oracle)
    ensembles = assemble(*loaded, notes)
    assert {each.heads[0].decoder.output: each.rule.kind for each in ensembles} == compared
    assert [note.split("'")[1] for note in notes if note.startswith("Not checked")] == unchecked


def test_a_fault_in_the_second_map_is_found(tmp_path):
    models = driver(tmp_path, "road, lane"), driver(tmp_path, "lane, road", noise=0.3)
    seeds = saved(tmp_path / "seeds.npy", pictures(4, SIZE))
    flags = "--constraint", "linf:eps=16", "--no-shrink", "--no-amplify", "--effort", 0.3
    succeeds("run", *models, "--seeds", seeds, "--out", tmp_path / "run", *flags)
    assert {each.head for each in RunFolder(tmp_path / "run").records(Finding)} == {"lane"}

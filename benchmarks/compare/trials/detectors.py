"""A detector of coloured squares, laid out as Ultralytics exports one: with keypoints, or masks."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from benchmarks.compare.trials.conversions import static_int8
from benchmarks.compare.trials.family import CALIBRATION, Family, array_seeds, feeds_of, planes
from benchmarks.compare.trials.graphs import Source, without_output
from benchmarks.compare.trials.pictures import PURE, scenes

_SEEDS, _SIDE, _SQUARE, _STRIDES = 64, 64, 16, (8, 16, 32)
_ANCHORS = sum((_SIDE // stride) ** 2 for stride in _STRIDES)
_POINTS, _COEFFICIENTS, _BINS = 5, 32, 8
_POOLS = " ".join(
    f"""p{s} = AveragePool<kernel_shape=[{s}, {s}], strides=[{s}, {s}]>(images)
    f{s} = Reshape(p{s}, row)"""
    for s in _STRIDES
)
_BOXES = f"""{_POOLS} cells = Concat<axis=2>(f8, f16, f32) c = Conv(cells, pure) f = Relu(c)
    offsets = Conv(f, box_head) moved = Add(offsets, anchors) boxes = Mul(moved, strides)
    l = Conv(f, class_head) logits = Add(l, priors) scores = Sigmoid(logits)"""


def pose(rng: Generator, folder: Path) -> Family:
    weights = _weights(rng)
    spots = rng.uniform(-0.45, 0.45, (_POINTS, 2, 1)) + weights["anchors"][:2]
    net = _source(
        f"float[1, {7 + 3 * _POINTS}, {_ANCHORS}] output0",
        """k = Conv(f, point_head) pairs = Reshape(k, by_point) placed = Add(pairs, spots)
        xy = Mul(placed, strides) v = Conv(f, seen_head) column = Reshape(v, by_point)
        seen = Sigmoid(column) triples = Concat<axis=2>(xy, seen) points = Reshape(triples, rows)
        output0 = Concat<axis=1>(boxes, scores, points)""",
        {"task": "pose", "kpt_shape": f"[{_POINTS}, 3]"},
        **weights,
        point_head=rng.normal(0, 0.05, (2 * _POINTS, 3, 1)),
        seen_head=rng.choice([-5.0, 5.0], (_POINTS, 3, 1)),
        spots=spots,
        by_point=[1, _POINTS, -1, _ANCHORS],
        rows=[1, -1, _ANCHORS],
    )
    spare = _calibration(rng)
    bad = {
        "keypoints' x and y exchanged": net.model(spots=spots[:, ::-1]),
        "keypoints half a cell off": net.model(spots=spots - 0.5),
        "left and right exchanged": net.model(spots=spots[[0, 2, 1, 4, 3]]),
        "keypoints not scaled by the stride": net.but("Mul(placed, strides)", "Identity(placed)"),
        "visibility's sigmoid lost": net.but("Sigmoid(column)", "Identity(column)"),
        "boxes normalised": net.but(
            "Mul(moved, strides)", "Mul(moved, shares)", shares=weights["strides"] / _SIDE
        ),
        "scores' sigmoid lost": net.but("Sigmoid(logits)", "Identity(logits)"),
        "int8 with one scale for boxes and scores": static_int8(
            net.model(), spare, everything=True
        ),
    }
    return Family(net.model(), _seeds(rng, folder), bad, calibration=spare)


def instances(rng: Generator, folder: Path) -> Family:
    """The first three prototypes light up on the three colours, and the fourth is a threshold."""
    kernel = rng.normal(0, 0.02, (_COEFFICIENTS, 3, 4, 4))
    kernel[:3], kernel[3] = PURE[..., None, None] / 16, 0
    head = rng.normal(0, 0.2, (_COEFFICIENTS, 3, 1))
    head[:3, :, 0], head[3] = 12 * np.eye(3), -4
    side = _SIDE // 4
    net = _source(
        f"""float[1, {7 + _COEFFICIENTS}, {_ANCHORS}] output0,
        float[1, {_COEFFICIENTS}, {side}, {side}] output1""",
        """coefficients = Conv(f, mask_head) output0 = Concat<axis=1>(boxes, scores, coefficients)
        protos = Conv<strides=[4, 4]>(images, kernel, lift) output1 = Relu(protos)""",
        {"task": "segment"},
        **_weights(rng),
        mask_head=head,
        kernel=kernel,
        lift=np.float32(np.arange(_COEFFICIENTS) == 3),
    )
    bad = {
        "prototypes transposed": net.but(
            "Relu(protos)", "Relu(t) t = Transpose<perm=[0,1,3,2]>(protos)"
        ),
        "coefficients in another order": net.model(mask_head=head[::-1]),
        "masks fill their boxes or nothing": net.model(kernel=0 * kernel),
        "prototypes lost": without_output(net.model(), "output1"),
        "one class never found": net.model(class_head=(20 * np.diag([1, 1, 0.0]))[..., None]),
    }
    return Family(net.model(), _seeds(rng, folder), bad, calibration=_calibration(rng))


def unknown_detector(rng: Generator, folder: Path) -> Family:
    """Laid out as NanoDet's: class scores, and then a distribution for each side of the box."""
    sides = rng.normal(0, 2, (4 * _BINS, 3, 1))
    net = Source(
        f"""g (float[1, 3, {_SIDE}, {_SIDE}] images)
            => (float[1, {_ANCHORS}, {3 + 4 * _BINS}] out) {{
            {_BOXES} sides = Conv(f, side_head) both = Concat<axis=1>(scores, sides)
            out = Transpose<perm=[0, 2, 1]>(both) }}""",
        **_weights(rng),
        side_head=sides,
    )
    bad = {
        "scores' sigmoid lost": net.but("Sigmoid(logits)", "Identity(logits)"),
        "sides in another order": net.model(side_head=np.roll(sides, _BINS, axis=0)),
        "one class never found": net.model(class_head=(20 * np.diag([1, 1, 0.0]))[..., None]),
    }
    return Family(net.model(), _seeds(rng, folder), bad, calibration=_calibration(rng))


def _source(outputs: str, steps: str, metadata: dict[str, str], **weights: Any) -> Source:
    text = f"g (float[1, 3, {_SIDE}, {_SIDE}] images) => ({outputs}) {{ {_BOXES} {steps} }}"
    stated = {"names": "{0: 'red', 1: 'green', 2: 'blue'}", "stride": "32", "author": "Ultralytics"}
    return Source(text, stated | metadata | {"imgsz": str([_SIDE, _SIDE])}, **weights)


def _weights(rng: Generator) -> dict[str, Any]:
    """Only the cells of the squares' own size find anything."""
    cells = [
        (x + 0.5, y + 0.5, 1, 1, stride)
        for stride in _STRIDES
        for y, x in np.ndindex(_SIDE // stride, _SIDE // stride)
    ]
    *anchors, strides = np.transpose(cells)
    return {
        "row": [1, 3, -1],
        "pure": PURE[..., None],
        "box_head": rng.normal(0, 0.05, (4, 3, 1)),
        "class_head": 20 * np.eye(3)[..., None],
        "anchors": np.array(anchors),
        "strides": strides,
        "priors": np.where(strides == _SQUARE, -8.0, -24.0),
    }


def _seeds(rng: Generator, folder: Path) -> dict[str, str]:
    return array_seeds(folder, scenes(rng, _SEEDS, _SIDE, _SQUARE))


def _calibration(rng: Generator) -> list:
    return feeds_of("images", planes(scenes(rng, CALIBRATION, _SIDE, _SQUARE)))

"""The tiny detector with keypoints, masks, angles or further columns, and spoiled copies of it."""

import numpy as np
import onnx

from tests.builders import proto, save
from tests.kinds.boxes.builders import NAMES, SIDE, STRIDES, rewrapped, scene, tiny

CELLS = np.float32([(x, y, s) for s in STRIDES for y in range(SIDE // s) for x in range(SIDE // s)])
ROWS, POINTS, PROTOTYPES = len(CELLS), 5, 4
CENTRES = (CELLS[:, :2] + 0.5) * CELLS[:, 2:]
OFFSETS = np.float32([(-4, -4), (4, -4), (0, 0), (-3, 4), (3, 4)])
VISIBLE = np.float32([0.95, 0.9, 0.9, 0.1, 0.05])
EMPTY = CELLS[:, 2] != 16  # the rows that never hold an object

_V8 = "u = Transpose<perm = [0, 2, 1]>(tail) out = Concat<axis = 1>(y, u)"
_PROTOS = " m = ReduceMean<keepdims = 0>(image) z = Mul(m, nil) protos = Add(maps, z)"
_LISTED = "picked = Gather<axis = 1>(tail, rows) mine = Squeeze(picked, first)"
# The convention that each builds on, its outputs, how they are made, and its task.
KINDS = {
    "pose": ("yolov8", "out", _V8, "pose"),
    "obb": ("yolov8", "out", _V8, "obb"),
    "columns": ("yolov8", "out", _V8, None),
    "segment": ("yolov8", "out, protos", _V8 + _PROTOS, "segment"),
    "yolov5 segment": (
        "yolov5",
        "out, protos",
        "u = Concat<axis = 1>(tail, tail, tail) out = Concat<axis = 2>(y, u)" + _PROTOS,
        None,
    ),
    "yolov10 pose": (
        "yolov10",
        "out",
        "u = Gather<axis = 1>(tail, rows) out = Concat<axis = 2>(y, u)",
        "pose",
    ),
    "torchvision keypoints": (
        "torchvision",
        "boxes, labels, scores, keypoints",
        _LISTED + " keypoints = Reshape(mine, per_point)",
        None,
    ),
    "torchvision masks": (
        "torchvision",
        "boxes, labels, scores, masks",
        _LISTED + ' u = Einsum<equation = "nc,bchw->nbhw">(mine, maps) masks = Sigmoid(u)',
        None,
    ),
    "beside": ("yolov10", "y, depth", "depth = Gather<axis = 1>(tail, rows)", None),
    "skip": (
        "unknown",
        "out, kinds",
        "u = Gather<axis = 1>(tail, rows) out = Concat<axis = 2>(u, dets)",
        None,
    ),
    "yunet": (
        "yunet",
        "cls_8, cls_16, cls_32, obj_8, obj_16, obj_32, bbox_8, bbox_16, bbox_32, kps_8, kps_16, "
        "kps_32",
        "z = Mul(obj, nil) u = Add(tail, z) kps_8, kps_16, kps_32 = Split<axis = 1>(u, levels)",
        None,
    ),
}
SKIPPING = {
    "outputs": ["out", "kinds"],
    "columns": ["skip", "skip", "score", "x1", "y1", "w", "h", "class"],
}


def _tail(kind, fault):
    """What follows each cell's box. Its mask is the left half of each cell of stride 16."""
    if "pose" in kind or kind in ("torchvision keypoints", "yunet"):
        points = CENTRES[:, None] + OFFSETS + 6 * (fault == "moved")
        points = points[:, [1, 0, 2, 3, 4]] if fault == "swapped" else points
        if kind == "yunet":
            return points / CELLS[:, None, 2:] - CELLS[:, None, :2]
        visible = np.ones(POINTS) if fault == "visible" else VISIBLE
        return np.dstack([points, np.tile(visible, (ROWS, 1))])
    if "segment" in kind or "masks" in kind:
        return np.tile([-4 if fault == "inverted" else 4, -1, 1, 0], (ROWS, 1))
    if kind == "obb":
        return np.full(ROWS, 0.8 if fault == "turned" else 0.1)
    return (CENTRES - 20) * [1, -1 if fault == "negated" else 1]


def with_parts(folder, kind, fault="", gain=1.0):
    """The fault `garbage` changes only the rows that hold no object."""
    convention, outputs, body, task = KINDS[kind]
    model = rewrapped(tiny(0, gain), convention, names=NAMES)
    tail = _tail(kind, fault).reshape(ROWS, -1).astype(np.float32)
    if fault == "garbage":
        tail[EMPTY] = np.random.default_rng(0).normal(0, 1e4, tail[EMPTY].shape)
    side = SIDE if "torchvision" in kind else SIDE // 4
    maps = np.zeros((1, PROTOTYPES, side, side), np.float32)
    maps[0, 0] = np.where(np.arange(side) * SIDE // side % 16 < 8, 1, -1)
    if fault == "checkered":
        maps[0, 0] *= np.where(np.indices((side, side)).sum(0) % 2, -1, 1)
    weights = {"tail": tail[None], "maps": maps, "nil": 0.0, "per_point": [-1, POINTS, 3]}
    weights = {name: value for name, value in weights.items() if name in body}
    more = proto(f"g (float[1] unused) => ({outputs}) {{ {body} }}", **weights).graph
    model.graph.node.extend(more.node)
    model.graph.initializer.extend(more.initializer)
    del model.graph.output[:]
    model.graph.output.extend(more.output)
    stated = {"names": str(dict(enumerate(NAMES)))} | ({"task": task} if task else {})
    onnx.helper.set_model_props(
        model, stated | {"kpt_shape": "[5, 3]"} if task == "pose" else stated
    )
    return save(model, folder, f"{kind.replace(' ', '_')}-{fault}-{gain}.onnx")


def scenes(count):
    random = np.random.default_rng(0)
    images = np.stack([scene((at % 3, *random.integers(4, size=2), 0.6)) for at in range(count)])
    images[:, 0, 0, 0] = np.arange(count)  # only 48 scenes differ, and a repeat counts once
    return images

"""A tiny detector of coloured squares, and any YOLOX rewrapped in each family's convention."""

import json

import numpy as np
import onnx
from PIL import Image

from tests.builders import proto, save

SIDE, SQUARE, STRIDES = 64, 16, (8, 16, 32)
NAMES = ("red", "green", "blue")
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def tiny(seed=0, gain=1.0):
    """As YOLOX, it takes BGR in 0..255. It finds squares of one pure colour that fill a cell of
    stride 16. Each seed also responds to a faint texture of its own, by which it can be fooled."""
    text, weights = [], {"flat": [1, 8, -1], "parts": [4, 4]}
    texture = np.random.default_rng(seed).choice([-1, 1], (3, 3, SQUARE, SQUARE))
    texture = texture - texture.mean(axis=(2, 3), keepdims=True)
    for stride in STRIDES:
        colours = (np.eye(3)[:, ::-1] * 1.5 - 0.5)[..., None, None] * np.ones((stride, stride))
        kernel = gain * colours + 3 * texture if stride == SQUARE else 0 * colours
        weights[f"k{stride}"] = (kernel / 255 / stride**2).astype(np.float32)
        text.append(f"""
            c{stride} = Conv<strides = [{stride}, {stride}]>(x, k{stride}, lift)
            r{stride} = Relu(c{stride}) h{stride} = Conv(r{stride}, head, bias)
            b{stride}, l{stride} = Split<axis = 1>(h{stride}, parts) p{stride} = Sigmoid(l{stride})
            j{stride} = Concat<axis = 1>(b{stride}, p{stride}) f{stride} = Reshape(j{stride}, flat)
        """)
    head = np.concatenate([np.zeros((4, 3)), np.full((1, 3), 0.5), 10 * np.eye(3)])
    bias = np.array([0.5, 0.5, 0, 0, 2, -13, -13.1, -13.2], np.float32)
    return proto(
        f"""g (float[1, 3, {SIDE}, {SIDE}] x) => (float[1, 84, 8] raw) {{ {" ".join(text)}
            all = Concat<axis = 2>(f8, f16, f32) raw = Transpose<perm = [0, 2, 1]>(all)
        }}""",
        head=head.astype(np.float32)[..., None, None],
        bias=bias,
        lift=np.ones(3, np.float32),
        **weights,
    )


_UNIT = "scaled = Mul(image, full)"
_FEEDING = {
    "yolox": "{fed} = Identity(image)",
    "yunet": "{fed} = Identity(image)",
    "nhwc": "{fed} = Transpose<perm = [0, 3, 1, 2]>(image)",
    "detr": "wide = Mul(image, std) unit = Add(wide, mean) scaled = Mul(unit, full)",
    "ultraface": "wide = Mul(image, half_range) scaled = Add(wide, middle)",
    "tensorflow": "real = Cast<to = 1>(image) scaled = Transpose<perm = [0, 3, 1, 2]>(real)",
}
_DECODE = """
    offset, log_size, obj, cls = Split<axis = 2>({raw}, widths)
    shifted = Add(offset, cell) centre = Mul(shifted, stride)
    grown = Exp(log_size) size = Mul(grown, stride) reach = Mul(size, half)
    low = Sub(centre, reach) high = Add(centre, reach) all_scores = Mul(obj, cls)
    xywh = Concat<axis = 2>(centre, size) xyxy = Concat<axis = 2>(low, high)
    unit_xywh = Div(xywh, side) unit_xyxy = Div(xyxy, side)
"""
_TOP_K = """
    flat_scores = Flatten(all_scores) top, place = TopK(flat_scores, most)
    label = Mod(place, count) row = Div(place, count) rows = Squeeze(row, first)
    real_label = Cast<to = 1>(label) label_column = Unsqueeze(real_label, last)
    score_column = Unsqueeze(top, last)
"""
_NMS = """
    by_class = Transpose<perm = [0, 2, 1]>(all_scores)
    kept = NonMaxSuppression(xyxy, by_class, most, overlap, cutoff)
    rows = Gather<axis = 1>(kept, two) label = Gather<axis = 1>(kept, one)
    top = GatherND(by_class, kept) batch_of_boxes = Gather<axis = 1>(xyxy, rows)
    box = Squeeze(batch_of_boxes, first) real_label = Cast<to = 1>(label)
    label_column = Unsqueeze(real_label, last) score_column = Unsqueeze(top, last)
"""
_PAD = """
    table = Concat<axis = 1>(box, score_column, label_column)
    long = Concat<axis = 0>(table, blank) short = Slice(long, first, most, first)
    padded = Unsqueeze(short, first)
"""
_SIX = "box = Gather<axis = 1>({}, rows) y = Concat<axis = 2>(box, score_column, label_column)"

# The outputs of each convention, and how they are made.
CONVENTIONS = {
    "yolox": ("y", "y = Identity({raw})"),
    "nhwc": ("y", "y = Identity({raw})"),
    "yolov8": ("y", "t = Concat<axis = 2>(xywh, all_scores) y = Transpose<perm = [0, 2, 1]>(t)"),
    "yolov5": (
        "y",
        """t = Concat<axis = 2>(xywh, obj, cls) none = Mul(obj, zero)
        spare = Concat<axis = 2>(xywh, none, cls) y = Concat<axis = 1>(t, spare, spare)""",
    ),
    "yolov10": ("y", _TOP_K + _SIX.format("xyxy")),
    "yolo-nms": ("y", _NMS + _PAD + "y = Identity(padded)"),
    "ultralytics-rt-detr": ("y", _TOP_K + _SIX.format("unit_xywh")),
    "detr": (
        "logits, pred_boxes",
        """best = ReduceMax<axes = [2]>(all_scores) is_best = Equal(all_scores, best)
        own = Where(is_best, all_scores, least) rest = Sub(whole, best)
        shares = Concat<axis = 2>(own, rest) logits = Log(shares)
        pred_boxes = Identity(unit_xywh)""",
    ),
    "rt-detr": (
        "labels, boxes, scores",
        """sides = Cast<to = 1>(orig_target_sizes) frame = Concat<axis = 1>(sides, sides)
        framed = Mul(unit_xyxy, frame)"""
        + _TOP_K
        + "labels = Identity(label) boxes = Gather<axis = 1>(framed, rows) scores = Identity(top)",
    ),
    "torchvision": (
        "boxes, labels, scores",
        _NMS
        + """labels = Gather(ids, label) scores = Identity(top) n = Size(top) empty = Less(n, one)
        boxes = If<then_branch = a() => (float[N, 4] nothing) { nothing = Mul(box, zero) },
            else_branch = b() => (float[N, 4] same) { same = Identity(box) }>(empty)""",
    ),
    "tensorflow": (
        "detection_boxes, detection_classes, detection_scores",
        _NMS
        + _PAD
        + """corners = Gather<axis = 2>(padded, y_first) detection_boxes = Div(corners, side)
        detection_scores = Gather<axis = 2>(padded, four) found = Gather<axis = 2>(padded, five)
        index = Cast<to = 7>(found) id = Gather(ids, index) detection_classes = Cast<to = 1>(id)""",
    ),
    "yunet": (
        ", ".join(f"{role}_{stride}" for role in ("cls", "obj", "bbox") for stride in STRIDES),
        """cls2 = Mul(cls, cls) obj2 = Mul(obj, obj) codes = Concat<axis = 2>(offset, log_size)
        cls_8, cls_16, cls_32 = Split<axis = 1>(cls2, levels)
        obj_8, obj_16, obj_32 = Split<axis = 1>(obj2, levels)
        bbox_8, bbox_16, bbox_32 = Split<axis = 1>(codes, levels)""",
    ),
    "ultraface": (  # the first class alone
        "scores, boxes",
        """own = Gather<axis = 2>(all_scores, first) rest = Sub(whole, own)
        scores = Concat<axis = 2>(rest, own) boxes = Identity(unit_xyxy)""",
    ),
    "unknown": (
        "dets, kinds",
        _TOP_K
        + """corner = Concat<axis = 2>(low, size) box = Gather<axis = 1>(corner, rows)
        dets = Concat<axis = 2>(score_column, box) kinds = Identity(label)""",
    ),
}
UNKNOWN = {"outputs": ["dets", "kinds"], "columns": ["score", "x1", "y1", "w", "h", "class"]}


def rewrapped(core, convention, ids=(1, 2, 3), names=None):
    """`ids` are the labels of its classes in the families that count from 1."""
    side = core.graph.input[0].type.tensor_type.shape.dim[2].dim_value
    cells = [(x, y, s) for s in STRIDES for y in range(side // s) for x in range(side // s)]
    cells, (outputs, tail) = np.array(cells, np.float32), CONVENTIONS[convention]
    feeding = _FEEDING.get(convention, _UNIT)
    feeding += "" if "{fed}" in feeding else " {fed} = Gather<axis = 1>(scaled, to_bgr)"
    is_last = convention in ("nhwc", "tensorflow")
    inputs = "uint8" if convention == "tensorflow" else "float"
    inputs += f"[1, {side}, {side}, 3] image" if is_last else f"[1, 3, {side}, {side}] image"
    inputs += ", int64[1, 2] orig_target_sizes" * (convention == "rt-detr")
    ends = {"fed": core.graph.input[0].name, "raw": core.graph.output[0].name}
    body = f"{feeding} {_DECODE} {tail}".replace("{fed}", ends["fed"]).replace("{raw}", ends["raw"])
    numbers = {"full": 255.0, "half": 0.5, "side": float(side), "zero": 0.0, "whole": 1.0}
    numbers |= {"half_range": 128.0, "middle": 127.0, "least": 1e-12, "overlap": 0.45}
    numbers |= {"cutoff": 0.25, "one": 1, "two": 2, "four": 4, "five": 5, "count": len(ids)}
    numbers |= {"first": [0], "last": [-1], "most": [100], "ids": list(ids), "to_bgr": [2, 1, 0]}
    numbers |= {"widths": [2, 2, 1, len(ids)], "y_first": [1, 0, 3, 2]}
    numbers |= {"levels": [(side // stride) ** 2 for stride in STRIDES]}
    numbers |= {"cell": cells[:, :2], "stride": cells[:, 2:], "blank": np.zeros((100, 6), "f")}
    numbers |= {"mean": np.float32(MEAN)[:, None, None], "std": np.float32(STD)[:, None, None]}
    model = proto(f"g ({inputs}) => ({outputs}) {{ {body} }}", **numbers)
    nodes = list(model.graph.node)
    at = next(at for at, node in enumerate(nodes) if ends["fed"] in node.output) + 1
    ordered = [*nodes[:at], *core.graph.node, *nodes[at:]]
    weights = [*model.graph.initializer, *core.graph.initializer]
    graph = onnx.helper.make_graph(ordered, "g", model.graph.input, model.graph.output, weights)
    model.graph.CopyFrom(graph)
    if names:
        onnx.helper.set_model_props(model, {"names": str(dict(enumerate(names)))})
    return model


def detector(folder, convention="yolox", seed=0, names=None, gain=1.0):
    model = rewrapped(tiny(seed, gain), convention, names=names)
    return save(model, folder, f"{convention}-{seed}.onnx")


def scene(*squares, shape=(SIDE, SIDE)):
    """Each square is a class, a column and a row, and may end with its strength."""
    image = np.full((*shape, 3), 100, np.uint8)
    for label, column, row, *strength in squares:
        colour = 100 + (strength or [1])[0] * (np.eye(3)[label] * 255 - 100)
        image[row * SQUARE : (row + 1) * SQUARE, column * SQUARE : (column + 1) * SQUARE] = colour
    return image


SCENES = [
    [(0, 1, 0, 0.5), (2, 3, 2, 0.6)],
    [(1, 0, 3, 0.5)],
    [(0, 2, 1, 0.6), (1, 0, 0, 0.5), (2, 1, 3, 0.5)],
    [],
]


def photos(folder, scenes=SCENES):
    """The images' folder, and their annotations in COCO's format."""
    (folder / "photos").mkdir()
    content = {"images": [], "annotations": []}
    content["categories"] = [{"id": 7 + at, "name": name} for at, name in enumerate(NAMES)]
    for at, squares in enumerate(scenes):
        Image.fromarray(scene(*squares)).save(folder / "photos" / f"{at}.png")
        content["images"].append({"id": at, "file_name": f"{at}.png"})
        content["annotations"] += [
            {"image_id": at, "category_id": 7 + label, "bbox": [x * SQUARE, y * SQUARE, 16, 16]}
            for label, x, y, *_ in squares
        ]
    (folder / "boxes.json").write_text(json.dumps(content))
    return folder / "photos", folder / "boxes.json"


def objects(ensemble, one):
    """An answer's detections as rows of class, corners and logit, in a fixed order."""
    places = ensemble.oracle.objects(one)
    rows = np.column_stack([one[role][places] for role in ("classes", "boxes", "scores")])
    return rows[np.lexsort(rows[:, :3].round().T[::-1])]

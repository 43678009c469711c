"""Labels land on the right seed and the right class, or the file is refused."""

import json

import numpy as np
import pytest
from PIL import Image, ImageOps

import dxonnx
from dxonnx.core.errors import SeedError
from dxonnx.inputs.labels.classes import class_indices
from dxonnx.inputs.labels.coco import labelled_objects
from dxonnx.inputs.labels.names import read_class_names
from tests.builders import proto, save
from tests.inputs.support import opened
from tests.inputs.test_labels import NAMES, folder, labelled

COUNT = 24
CLASSES = np.random.default_rng(0).permutation(COUNT) % 3


@pytest.mark.parametrize(
    "content",
    [
        "img 2.png great white shark\nimg 10.png goldfish\nIMG 1.PNG   tench, Tinca tinca\n",
        "file label\nimg 1.png 0\nimg 2.png 2\nimg 10.png 1\n",
        "id,label\n1,0\n2,2\n10,1\n",
        "image_id;label\n10;1\n3;0\n02;2\n1;0\n",
    ],
)
def test_labels_find_their_files(tmp_path, content):
    seeds = labelled(tmp_path, content, ["img 1.png", "img 2.png", "img 10.png"])
    assert class_indices(seeds, NAMES, 3).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "data",
    [
        {"c.png": 1, "A.jpg": "2", "b": 0.0},
        {"val/b.png": "tench", "a": "n01484850", "c": "Goldfish"},
        [2, 0, 1],
    ],
)
def test_labels_in_json(tmp_path, data):
    (tmp_path / "labels.json").write_text(json.dumps(data), "utf-16")
    seeds = opened(folder(tmp_path), labels=tmp_path / "labels.json")
    assert class_indices(seeds, NAMES, 3).tolist() == [2, 0, 1]


@pytest.mark.parametrize(
    ("content", "names", "message"),
    [
        ("id,label\nx7,0\nx8,1\n", ["a.png", "b.png"], r"'x7' \(line 2\) do not pick out"),
        ("a.png,0\nbb.png,1\n", ["a.png", "b.png"], "'bb.png'.*'b.png' have no row"),
        ("1.png,0\n2.png,1\n", ["x/1.png", "y/1.png", "y/2.png"], "fits several seeds"),
    ],
)
def test_labels_that_land_nowhere_are_refused(tmp_path, content, names, message):
    with pytest.raises(SeedError, match=message):
        labelled(tmp_path, content, names)


@pytest.mark.parametrize(
    ("classes", "expected"), [(3, ("name", "date", "city")), (2, ("date", "city"))]
)
def test_the_number_of_classes_tells_a_heading_from_a_class(tmp_path, classes, expected):
    (tmp_path / "classes.txt").write_text("name\ndate\ncity\n")
    assert read_class_names(tmp_path / "classes.txt", classes) == expected


def test_a_first_label_that_looks_like_a_heading_is_kept(tmp_path):
    seeds = labelled(tmp_path, "name\ndate\nname\n")
    assert class_indices(seeds, ("date", "name"), 2).tolist() == [1, 0, 1]


def compared(tmp_path, labels, width=3, name="{:02}.png", **keys):
    """The model is right on every image: the brightest channel is the class."""
    for at, own in enumerate(CLASSES):
        path = tmp_path / "seeds" / name.format(at, own=labels and labels[own])
        path.parent.mkdir(exist_ok=True, parents=True)
        Image.fromarray(np.full((4, 4, 3), 50 + 150 * np.eye(3)[own], np.uint8)).save(path)
    text = f"""g (float[N, 3, 4, 4] x) => (float[N, {width}] y) {{
        m = ReduceMean<axes = [2, 3], keepdims = 0>(x) s = MatMul(m, w) y = Softmax(s) }}"""
    model = proto(text, w=9 * np.eye(3, width, dtype=np.float32))
    if "own" not in name:
        (tmp_path / "labels.txt").write_text(
            "\n".join(keys.pop("rows", [labels[c] for c in CLASSES]))
        )
        keys["labels"] = tmp_path / "labels.txt"
    paths = save(model, tmp_path, "a.onnx"), save(model, tmp_path, "b.onnx")
    return dxonnx.compare(*paths, seeds=tmp_path / "seeds", out=tmp_path / "out", **keys)


def accuracy(tmp_path):
    comparison = json.loads((tmp_path / "out" / "run.json").read_text())["comparison"]
    found = comparison["pairs"][0]["conditions"][0].get("accuracy")
    return found and found["reference"]


@pytest.mark.parametrize("name", ["{:02}.png", "{own}/{}.png"])
def test_sorted_order_is_kept_only_where_accuracy_bears_it_out(tmp_path, name):
    compared(tmp_path / "sorted", ["doch", "ja", "nein"], name=name)
    assert accuracy(tmp_path / "sorted") == 1
    with pytest.raises(SeedError, match=r"fit 8 of 24 answers, and 24 in another.*class_names"):
        compared(tmp_path / "other", ["doch", "nein", "ja"], name=name)


def test_a_label_in_another_case_is_the_same_label(tmp_path):
    names = [["cyclist", "Cyclist"], ["driver", "Driver"], ["walker", "WALKER"]]
    compared(tmp_path, "abc", rows=[names[own][at % 2] for at, own in enumerate(CLASSES)])
    assert accuracy(tmp_path) == 1


def test_labels_from_one_are_noticed_though_the_last_class_is_absent(tmp_path):
    with pytest.raises(SeedError, match=r"count from 1.*class_names"):
        compared(tmp_path, "123", width=4)


def test_a_list_of_labels_must_follow_the_order_of_the_paths(tmp_path):
    with pytest.raises(SeedError, match="each image's name beside its label"):
        compared(tmp_path / "counted", "012", name="{}.png")
    rows = [str(CLASSES[at]) for at in sorted(range(COUNT), key=lambda at: f"{at}.png")]
    compared(tmp_path / "sorted", "012", name="{}.png", rows=rows)
    assert accuracy(tmp_path / "sorted") == 1


def test_labels_of_no_use_are_refused(tmp_path):
    with pytest.raises(SeedError, match=r"labels\.txt.*cannot be compared with embedding"):
        compared(tmp_path, "012", settings={"oracle": {"kind": "cosine"}})


def coco(tmp_path, image, box, categories=({"id": "1", "name": "Cat"},), **keys):
    data = {"images": [{"id": "7", "file_name": "A.PNG", **image}], "categories": categories}
    data["annotations"] = [
        {"image_id": 7, "category_id": int(each["id"]), "bbox": box} for each in categories
    ]
    (tmp_path / "boxes.json").write_text(json.dumps(data))
    return opened(tmp_path / "seeds", labels=tmp_path / "boxes.json", **keys)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_boxes_turn_with_their_photo(tmp_path, orientation):
    stored, exif = np.zeros((20, 30), np.uint8), Image.Exif()
    stored[2:7, 3:11], exif[0x0112] = 255, orientation
    (tmp_path / "seeds").mkdir()
    Image.fromarray(stored).save(tmp_path / "seeds" / "a.png", exif=exif)
    upright = ImageOps.exif_transpose(Image.open(tmp_path / "seeds" / "a.png"))
    left, top, right, bottom = upright.getbbox()
    given = {
        "stored": ({"width": 30, "height": 20}, [3, 2, 8, 5]),
        "upright": (
            {"width": upright.width, "height": upright.height},
            [left, top, right - left, bottom - top],
        ),
    }
    for frame, (image, box) in given.items():
        is_open = orientation in (2, 3, 4)
        if is_open:
            with pytest.raises(SeedError, match=r"EXIF turns 'A\.PNG'.*box_frame"):
                coco(tmp_path, image, box)
        seeds = coco(tmp_path, image, box, box_frame=frame if is_open else None)
        (found,) = labelled_objects(seeds, ["dog", "cat"], 2)
        assert (found, found.boxes.tolist()) == ([1], [[left, top, right, bottom]])


def test_categories_go_by_the_number_in_their_ids_and_are_never_dropped_in_doubt(tmp_path):
    folder(tmp_path, ["a.png"])
    seeds = coco(
        tmp_path, {}, [0, 0, 2, 2], [{"id": "10", "name": "bike"}, {"id": "9", "name": "cat"}]
    )
    assert labelled_objects(seeds, (), 2)[0].classes.tolist() == [1, 0]
    assert labelled_objects(seeds, ["cat"], 1) == [[0]]
    with pytest.raises(SeedError, match=r"'bike' is no class.*'bicycle'"):
        labelled_objects(seeds, ["cat", "bicycle"], 2)
    with pytest.raises(SeedError, match="none of its categories is a class"):
        labelled_objects(seeds, ["face"], 1)

import numpy as np
import pytest
from PIL import Image

from dxonnx.core.errors import SeedError
from dxonnx.inputs.labels.classes import class_indices, numeric_labels
from dxonnx.inputs.labels.names import read_class_names
from dxonnx.inputs.labels.sets import class_sets
from dxonnx.inputs.labels.truth import class_labels
from tests.inputs.support import opened, pixels

NAMES = ("n01440764 tench, Tinca tinca", "n01443537 goldfish", "n01484850 great white shark")


def folder(tmp_path, names=("a.png", "b.png", "c.png")):
    for name in names:
        (tmp_path / "seeds" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels(4, 4)).save(tmp_path / "seeds" / name)
    return tmp_path / "seeds"


def labelled(tmp_path, content, names=("a.png", "b.png", "c.png"), **keys):
    (tmp_path / "labels.csv").write_text(content, "utf-8")
    return opened(folder(tmp_path, names), labels=tmp_path / "labels.csv", **keys)


@pytest.mark.parametrize(
    "content",
    [
        "2\n0\n1\n",
        "2,0,1",
        "2.0\r\n0.0\r\n1.0",
        "label\n2\n0\n1\n",
        "fish\ngreat white shark\ntench\ngoldfish\n",
        "n01484850\nn01440764\nn01443537\n",
        "index,digit\n1,0\n0,2\n2,1\n",
        "0,0,1\n1,0,0\n0,1,0\n",
        "file,class_index,name\nc.png,1,x\nz.png,2,x\nA.PNG,2,y\nb.png,0,z\n",
        "c;Goldfish\na;great_white_shark\nb;tinca tinca\n",
        "val\\c.png 1\nval\\a.png 2\nval\\b.png 0\n",
        "label,picture\n1,c.jpg\n2,a.jpg\n0,b.jpg\n",
    ],
)
def test_each_form_of_label_file(tmp_path, content):
    assert class_indices(labelled(tmp_path, content), NAMES, 3).tolist() == [2, 0, 1]


@pytest.mark.parametrize(
    "labels", [[2, 0, 1], [[2.0], [0], [1]], np.eye(3)[[2, 0, 1]], [b"c", b"a", b"b"], [3, 1, 2]]
)
def test_labels_in_an_array(tmp_path, labels):
    np.save(tmp_path / "labels.npy", labels)
    seeds = opened(folder(tmp_path), labels=tmp_path / "labels.npy")
    assert class_indices(seeds, None, 3).tolist() == [2, 0, 1]
    assert seeds.fingerprint() != opened(seeds.path).fingerprint()


def test_labels_that_look_like_file_names_are_not_taken_for_the_key(tmp_path):
    names = ["0.png", "1.png", "10.png", "2.png"]
    seeds = labelled(tmp_path, "1,0\n1,1\n0,2\n2,10\n", names)
    assert class_indices(seeds, None, 3).tolist() == [1, 1, 2, 0]


def test_a_seed_without_a_label_is_unknown(tmp_path):
    seeds = labelled(tmp_path, "frame;speed;turn\na;3;-0,25\nc;4;1,5\n", label_column="turn")
    np.testing.assert_array_equal(numeric_labels(seeds), [-0.25, np.nan, 1.5])
    assert seeds.notes == ["1 of 3 seeds have no label in labels.csv."]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0\n1\n", "2 labels, but there are 3 seeds"),
        ("0\n1\n7\n", "label 7 is not one of the models' 3 classes"),
        ("0\n1\n0.5\n", "label 0.5"),
        ("tench\n1\ntench\n", "'1' is not the name"),
        ("0\n#DIV/0!\n1\n", "#DIV/0!"),
        ("tench\ngoldfsh\ntench\n", "'goldfsh'.*Did you mean"),
        ("x.png,0\ny.png,1\nz.png,2\n", "do not pick out seeds"),
        ("a.png,0\nb.png,1\na.png,2\n", "line 3 gives 'a.png' a second label"),
        ("file,first,second\na,0,1\nb,1,1\nc,2,1\n", "--label-column: first, second"),
    ],
)
def test_labels_that_do_not_fit_are_refused(tmp_path, content, message):
    with pytest.raises(SeedError, match=f"labels.csv: .*{message}"):
        class_indices(labelled(tmp_path, content), NAMES, 3)


@pytest.mark.parametrize(
    ("files", "names", "expected", "note"),
    [
        (["2/a.png", "0/a.png"], None, [0, 2], None),
        (["n01484850/images/a.png", "n01440764/images/a.png"], NAMES, [0, 2], None),
        (["train/goldfish/a.png", "test/tench/a.png", "z.png"], NAMES, [0, 1, -1], None),
        (["owl/a.png", "cat/a.png", "dog/a.png"], None, [0, 1, 2], "sorted order"),
        (["monday/a.png", "tuesday/a.png"], None, None, "not used as labels"),
        (["photos/a.png", "photos/b.png"], None, None, None),
    ],
)
def test_class_folders(tmp_path, files, names, expected, note):
    seeds = opened(folder(tmp_path, files))
    found = class_indices(seeds, names, 3)
    assert (None if found is None else found.tolist()) == expected
    assert [note in each for each in filter(None, [*seeds.notes, seeds.guessed_numbering])] == (
        [True] if note else []
    )
    assert numeric_labels(seeds) is None


@pytest.mark.parametrize(
    "content",
    [
        "cat\ncafé\ndog, big\n\n",
        '\ufeffname\r\ncat\r\ncafé\r\n"dog, big"\r\n',
        "1 café\n0 cat\n2 dog, big\n",
        'Classes\nindex,name\n0,cat\n2,"dog, big"\n1,café\n',
        'cat,café,"dog, big"',
        '["cat", "café", "dog, big"]',
        "{0: 'cat',\n 1: 'café',\n 2: 'dog, big'}",
        '{"id2label": {"1": "café", "0": "cat", "2": "dog, big"}}',
        '{"dog, big": 2, "cat": 0, "café": 1}',
    ],
)
def test_each_form_of_class_names(tmp_path, content):
    (tmp_path / "names.txt").write_text(content, "utf-8")
    assert read_class_names(tmp_path / "names.txt") == ("cat", "café", "dog, big")


@pytest.mark.parametrize(
    "names",
    [("1 dollar", "2 euros", "3 yen"), ("0 stars", "1 star", "2 stars"), ("1,000", "2,000")],
)
def test_a_quantity_in_a_class_name_is_kept(tmp_path, names):
    (tmp_path / "names.txt").write_text("\n".join(names))
    assert read_class_names(tmp_path / "names.txt") == names


@pytest.mark.parametrize("form", ["index,name\n0,a\n%s,b", '{"0": "a", "%s": "b"}', "[0x%s]"])
def test_a_huge_class_number_is_refused(tmp_path, form):
    (tmp_path / "names.csv").write_text(form % ("9" * 5000))
    with pytest.raises(SeedError, match=r"names\.csv"):
        read_class_names(tmp_path / "names.csv")


@pytest.mark.parametrize("column", [None, "wnid", "name"])
def test_the_imagenet_labels(data, column):
    root = data / "imagenet"
    seeds = opened(root / "images", labels=root / "labels.csv", label_column=column)
    found = class_indices(seeds, read_class_names(root / "classes.txt"), 1000)
    expected = np.loadtxt(root / "labels.csv", int, delimiter=",", skiprows=1, usecols=1)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.json", "[[0, 0, 1], [1, 0, 0], [0, 1, 0]]"),
        ("labels.csv", 'label\n"[0.0, 0.0, 1.0]"\n"[1.0, 0.0, 0.0]"\n"[0.0, 1.0, 0.0]"\n'),
    ],
)
def test_listed_rows_of_0_and_1_are_not_lists_of_classes(tmp_path, name, text):
    np.save(tmp_path / "rows.npy", np.eye(3))
    (tmp_path / name).write_text(text)
    seeds = opened(tmp_path / "rows.npy", labels=tmp_path / name)
    assert class_labels(seeds, (), 3) == [2, 0, 1]
    assert class_sets(seeds, (), 3) == [[2], [0], [1]]

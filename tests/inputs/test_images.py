import hashlib
import json
import shutil
import struct
import zipfile
import zlib

import numpy as np
import pytest
from PIL import Image

from dxonnx.core.config import Config
from dxonnx.core.errors import SeedError
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.inputs.table.space import TableSpace
from dxonnx.io.images import decode
from dxonnx.setup.subjects import open_like
from tests.inputs.support import opened, pixels, preprocess, values

PHOTO = pixels(12, 10, 3)
GREY = PHOTO[..., 0]


def save(path, array, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(path, **options)


def test_every_mode_of_a_grey_image_reads_alike(tmp_path):
    image = Image.fromarray(GREY)
    for mode in ("L", "LA", "P"):
        image.convert(mode).save(tmp_path / f"{mode}.PNG")
    save(tmp_path / "16.png", GREY.astype(np.uint16) * 257)
    save(tmp_path / "shifted.tif", GREY.astype(np.uint16) << 8)
    save(tmp_path / "float.tiff", GREY / np.float32(255))
    np.testing.assert_array_equal(values(opened(tmp_path))[..., 0], [GREY] * 6)


def test_every_mode_and_orientation_of_a_photo_reads_alike(tmp_path):
    image = Image.fromarray(PHOTO)
    image.convert("RGBA").save(tmp_path / "alpha.png")
    image.convert("CMYK").save(tmp_path / "cmyk.tif")
    image.save(tmp_path / "misnamed.jpg", "BMP")
    exif = Image.Exif()
    exif[0x0112] = 6
    for name in ("turned.png", "turned.webp", "turned.tif"):
        save(tmp_path / name, np.rot90(PHOTO), exif=exif, lossless=True)
    seeds = opened(tmp_path)
    np.testing.assert_array_equal(values(seeds), [PHOTO] * 6)
    assert seeds.notes == []


def test_channels_follow_the_models(tmp_path):
    save(tmp_path / "a.png", PHOTO)
    assert opened(tmp_path / "a.png", (1, 1, 12, 10), (None, 120)).space.shape == (12, 10, 1)
    assert opened(tmp_path / "a.png", (1, 1, 12, 10), (1, 3, 8, 8)).space.shape == (12, 10, 3)


@pytest.mark.parametrize("zipped", [False, True])
def test_strays_are_not_seeds_and_an_unreadable_image_keeps_its_index(tmp_path, zipped):
    root = tmp_path / "all" / "photos"
    for name in ("dog/a.png", "cat/c.png", "cat/a.png", "cat/b.png", ".ipynb_checkpoints/a.png"):
        save(root / name, PHOTO)
    (root / "cat/b.png").write_bytes((root / "cat/a.png").read_bytes()[:200])
    (root / "__MACOSX").mkdir()
    for name in (".DS_Store", "labels.csv", "cat/._a.png", "__MACOSX/a.png", "Thumbs.db"):
        (root / name).write_text("stray")
    seeds = opened(shutil.make_archive(tmp_path / "z", "zip", root.parent) if zipped else root)
    batch = seeds.read(0, 9)
    assert batch.indices.tolist() == [0, 2, 3]
    assert len(batch.values) == 3
    [(index, message)] = batch.skipped
    assert index == 1
    assert "cat/b.png: " in message
    assert seeds.labels.tolist() == ["cat", "cat", "cat", "dog"]
    assert seeds.fingerprint() == opened(root).fingerprint()


def test_a_link_back_up_the_tree_is_not_followed(tmp_path):
    save(tmp_path / "seeds/a/1.png", PHOTO)
    save(tmp_path / "elsewhere/2.png", PHOTO)
    (tmp_path / "seeds/a/loop").symlink_to(tmp_path / "seeds")
    (tmp_path / "seeds/b").symlink_to(tmp_path / "elsewhere")
    assert opened(tmp_path / "seeds").names == ["a/1.png", "b/2.png"]


def test_mixed_sizes_match_the_usual_pipeline(tmp_path):
    photos = [pixels(50, 75, 3), pixels(90, 41, 3)]
    for index, photo in enumerate(photos):
        save(tmp_path / f"{index}.png", photo)
    keys = {"resize": 32, "crop": 28, "divide": 1}
    seeds = opened(tmp_path, (1, 28, 28, 3), model=keys)
    assert "32x32" in seeds.notes[0]
    result = preprocess(seeds.space, (1, 28, 28, 3), **keys)(values(seeds))["x"]
    for got, photo, size, (top, left) in zip(
        result, photos, [(48, 32), (32, 70)], [(2, 10), (21, 2)], strict=True
    ):
        usual = np.asarray(Image.fromarray(photo).resize(size, Image.Resampling.BILINEAR))
        np.testing.assert_allclose(got, usual[top : top + 28, left : left + 28], atol=1)
    assert opened(tmp_path, (1, 3, 8, 8), (1, 3, 20, 16)).space.shape == (20, 16, 3)
    assert opened(tmp_path, (1, 3, 8, 8), size=(5, 6)).space.shape == (5, 6, 3)


@pytest.mark.parametrize(
    ("model", "keys", "stretched"),
    [
        ({"preset": "keras"}, {}, True),
        ({"resize": (8, 8)}, {}, True),
        ({"preset": "caffe", "resize": 8}, {}, False),
        ({"preset": "keras"}, {"fit": "crop"}, False),
        ({}, {"fit": "stretch"}, True),
    ],
)
def test_mixed_sizes_are_stretched_for_models_that_stretch(tmp_path, model, keys, stretched):
    photos = [pixels(50, 75, 3), pixels(90, 41, 3)]
    for index, photo in enumerate(photos):
        save(tmp_path / f"{index}.png", photo)
    seeds = opened(tmp_path, (1, 8, 8, 3), model=model, **keys)
    whole = [Image.fromarray(photo).resize((8, 8), Image.Resampling.BILINEAR) for photo in photos]
    assert np.array_equal(values(seeds), whole) == stretched
    assert ("stretched" in seeds.notes[0]) == stretched
    assert seeds.page(1).size == (90, 41)
    assert (seeds.fingerprint() == files_alone(seeds)) != stretched


def files_alone(seeds):
    """The fingerprint that format 1 holds, which must match only if the pixels still do."""
    files = sorted(seeds.path.iterdir())
    start = json.dumps([len(files), seeds.space.shape]).encode()
    digests = b"".join(hashlib.sha256(file.read_bytes()).digest() for file in files)
    return hashlib.sha256(start + digests).hexdigest()


@pytest.mark.parametrize("side", [12, 24])
def test_other_data_takes_the_white_level_of_the_seeds(tmp_path, side):
    save(tmp_path / "seeds" / "a.png", np.full((12, 12), 4000, np.uint16))
    save(tmp_path / "dark" / "a.png", np.full((side, side), 800, np.uint16))
    recorded = json.dumps(opened(tmp_path / "seeds").space.to_json())
    dark = open_like(Config(), [], ImageSpace.from_json(json.loads(recorded)), tmp_path / "dark")
    assert (values(dark) == 800 // 16).all()
    assert "0..4095 was scaled to 0..255 as in the seeds" in dark.notes[0]


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_deep_images_share_one_white_level(tmp_path, bits):
    bright = GREY.astype(np.uint16) << (bits - 8)
    save(tmp_path / "a.png", bright)
    seeds = opened(tmp_path)
    assert (seeds.fingerprint() == files_alone(seeds)) == (bits == 16)
    dark = GREY.astype(np.uint16)
    save(tmp_path / "b.tif", dark)
    seeds = opened(tmp_path)
    np.testing.assert_array_equal(values(seeds)[..., 0], [GREY, dark >> (bits - 8)])
    assert f"0..{2**bits - 1} " in seeds.notes[0]
    assert seeds.fingerprint() != files_alone(seeds)
    given = values(opened(tmp_path, white_level=511))[..., 0]
    np.testing.assert_array_equal(given, [(bright // 2).clip(0, 255), dark // 2])


def test_float_images_share_one_white_level(tmp_path):
    save(tmp_path / "a.tif", GREY.astype(np.float32))
    save(tmp_path / "b.tif", np.ones_like(GREY, np.float32))
    np.testing.assert_array_equal(values(opened(tmp_path))[..., 0], [GREY, np.ones_like(GREY)])


def test_twelve_bit_colour(tmp_path):
    rows = b"".join(b"\0" + row.tobytes() for row in (PHOTO.astype(int) << 4).astype(">u2"))
    header = b"IHDR" + struct.pack(">IIBBBBB", 10, 12, 16, 2, 0, 0, 0)
    chunks = (
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in (header, b"IDAT" + zlib.compress(rows), b"IEND")
    )
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))
    np.testing.assert_array_equal(values(opened(tmp_path)), [PHOTO])


@pytest.mark.parametrize(
    ("ink", "keys", "expected"),
    [
        (0, {}, 255 - GREY),
        (255, {}, GREY),
        (0, {"background": "none"}, 0 * GREY),
        (255, {"background": "white"}, 0 * GREY + 255),
    ],
)
def test_ink_on_a_transparent_background_shows(tmp_path, ink, keys, expected):
    save(tmp_path / "a.png", np.dstack([np.full_like(PHOTO, ink), GREY]))
    save(tmp_path / "b.png", np.dstack([np.full_like(GREY, ink), GREY]))
    seeds = opened(tmp_path, **keys)
    np.testing.assert_array_equal(values(seeds)[..., 1], [expected] * 2)
    assert ["background" in note for note in seeds.notes] == ([] if keys else [True])
    assert (seeds.fingerprint() == files_alone(seeds)) == (keys == {"background": "none"})


@pytest.mark.parametrize(
    ("labels", "expected"),
    [("4\n5\n", "4445"), ("1\n2\n3\n4\n", "1234"), ("file,label\nb.png,5\na.tif,4\n", "4445")],
)
def test_each_page_of_a_tiff_is_a_seed(tmp_path, labels, expected):
    root, pages = tmp_path / "seeds", list(np.moveaxis(PHOTO, 2, 0))
    save(root / "a.tif", pages[0], save_all=True, append_images=map(Image.fromarray, pages[1:]))
    save(root / "b.png", GREY)
    (tmp_path / "labels.csv").write_text(labels)
    seeds = opened(root, labels=tmp_path / "labels.csv")
    np.testing.assert_array_equal(values(seeds)[..., 0], [*pages, GREY])
    np.testing.assert_array_equal(seeds.read(2, 3).values[..., 0], pages[2:])
    assert [seeds.name(at) for at in (0, 2, 3)] == ["a.tif", "a.tif (page 3)", "b.png"]
    assert "".join(seeds.labels) == expected
    assert "adds 2" in seeds.notes[0]
    assert len(opened(root, pages="first")) == 2


def test_an_image_past_the_limit_is_skipped(tmp_path, monkeypatch):
    monkeypatch.setattr(decode, "MAX_PIXELS", 200)
    save(tmp_path / "a.png", pixels(20, 20, 3))
    save(tmp_path / "b.png", PHOTO)
    assert opened(tmp_path).read(0, 2).skipped == [(0, "a.png: more than the limit of 200 pixels")]


def test_a_source_without_a_readable_image_is_refused(tmp_path):
    (tmp_path / "x.npy").touch()
    with pytest.raises(SeedError, match=r"no image files.*x\.npy"):
        opened(tmp_path)
    (tmp_path / "a.jpg").write_text("<html>")
    with pytest.raises(SeedError, match=r"a\.jpg: not an image"):
        opened(tmp_path)
    with zipfile.ZipFile(tmp_path / "cut.zip", "w") as archive:
        archive.write(tmp_path / "a.jpg")
    (tmp_path / "cut.zip").write_bytes((tmp_path / "cut.zip").read_bytes()[:-30])
    with pytest.raises(SeedError, match="cut off"):
        opened(tmp_path / "cut.zip")


TABLE = TableSpace((3,), np.dtype("f8"), np.zeros(3), np.full(3, 2e9), np.ones(3, bool))


@pytest.mark.parametrize(
    ("space", "value", "suffix"),
    [
        (ImageSpace.pixels(12, 10, 3), PHOTO, ".png"),
        (ImageSpace.pixels(12, 10, 1), GREY[..., None], ".png"),
        (ImageSpace.pixels(12, 10, 2), PHOTO[..., :2], ".npy"),
        (TABLE, np.array([1_262_304_001.0, 0, 2]), ".npy"),
    ],
)
def test_a_saved_input_comes_back_exactly_or_not_at_all(tmp_path, space, value, suffix):
    assert space.files.suffix == suffix
    path = tmp_path / f"input{suffix}"
    content = space.files.save(value.astype(space.real))
    path.write_bytes(content)
    np.testing.assert_array_equal(space.files.load(path), value, strict=True)
    other = ImageSpace.pixels(10, 12, 3).files.save(PHOTO.transpose(1, 0, 2))
    for wrong in (other, content[: len(content) // 2], content[:-1][:140], b""):
        path.write_bytes(wrong)
        with pytest.raises(ValueError, match=r"not a|mode"):
            space.files.load(path)


@pytest.mark.parametrize("value", [[1, np.nan, 2], np.float32([1, 2, 3]), [{}, 1, 2], [1.0, 2]])
def test_a_saved_array_of_another_kind_is_refused(tmp_path, value):
    np.save(tmp_path / "input.npy", np.array(value))
    with pytest.raises(ValueError, match=r"holds|not a NumPy array"):
        TABLE.files.load(tmp_path / "input.npy")

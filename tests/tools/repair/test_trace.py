import numpy as np
import pytest
from PIL import Image

from dxonnx.inputs.base.similarity import ScaledDistance
from dxonnx.inputs.image.similarity import Ssim
from dxonnx.inputs.image.space import ImageSpace
from tests.builders import cli, linear, lines
from tests.tools.repair.support import refusal, result_of, rows_of, search

pytestmark = pytest.mark.usefixtures("search_only")

MODELS = ("--trusted", "truth", "--suspect", "flawed")


def plain_ssim(a, b):
    values = []
    for row, column, channel in np.ndindex(3, 4, a.shape[2]):
        x, y = (v[4 * row :, 4 * column :, channel][:8, :8].ravel() / 1.0 for v in (a, b))
        covariance = np.cov(x, y, bias=True)[0, 1]
        light = (2 * x.mean() * y.mean() + 2.55**2) / (x.mean() ** 2 + y.mean() ** 2 + 2.55**2)
        values.append(light * (2 * covariance + 7.65**2) / (x.var() + y.var() + 7.65**2))
    return np.mean(values)


def test_ssim_follows_its_definition():
    rng = np.random.default_rng(0)
    first = rng.integers(0, 256, (3, 16, 20, 3), np.uint8)
    second = np.stack([first[0], first[1] // 2])
    ssim = Ssim(ImageSpace.pixels(16, 20, 3))
    expected = [[plain_ssim(a, b) for b in second] for a in first]
    assert np.allclose(ssim.compare(ssim.describe(first), ssim.describe(second)), expected, 0, 1e-5)


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 40, 2), (225, 301, 3)])
def test_ssim_takes_any_size(shape):
    ssim = Ssim(ImageSpace.pixels(*shape))
    described = ssim.describe(np.random.default_rng(0).integers(0, 256, (2, *shape), np.uint8))
    alike = ssim.compare(described, described)
    assert np.allclose(alike.diagonal(), 1, atol=1e-4) and alike[0, 1] < 0.99


def test_scaled_distance_ignores_units_and_constant_columns():
    rows = np.random.default_rng(0).normal(size=(50, 3))
    other = np.column_stack([rows * [1, 1e6, 1e-3] + [1e9, 0, 0], np.full(50, 7.0)])
    measure = ScaledDistance([other[:20], other[20:]])
    distances = np.sqrt((((rows[:, None] - rows[:2]) / rows.std(0)) ** 2).mean(2))
    alike = measure.compare(measure.describe(other), measure.describe(other[:2]))
    assert np.allclose(alike, 1 / (1 + distances), atol=1e-5)


def test_rejected_lists_exactly_the_changed_labels(audit, tmp_path):
    train = dict(np.load(audit / "train.npz"))
    changed = np.flatnonzero(train["y"] == 1)[::9]
    other = np.flatnonzero(train["y"] == 0)[-1]
    train["y"][changed] = 0
    train["y"][other] = 2
    np.savez(tmp_path / "polluted.npz", **train)
    command = ("trace", audit / "labelled", *MODELS, "--train", tmp_path / "polluted.npz")
    result = result_of(*command, "--out", tmp_path / "all")
    rows = rows_of(result["csv"])
    assert sorted(int(row["index"]) for row in rows) == sorted([*changed, other])
    assert rows == sorted(rows, key=lambda row: -float(row["score"]))
    assert result["groups"][0] == {"label": "0", "trusted": "1", "samples": len(changed)}
    assert Image.open(result["sheet"]).width > 1000
    result = result_of(*command, "--classes", 0, 2, "--out", tmp_path / "one")
    assert [row["index"] for row in rows_of(result["csv"])] == [str(other)]


def test_clean_data_gives_an_empty_list(audit, tmp_path):
    flags = ("--train", audit / "test.npz", "--out", tmp_path)
    assert "label of 0 of 400" in cli("trace", audit / "labelled", *MODELS, *flags).stdout
    assert rows_of(tmp_path / "samples.csv") == []


def test_similarity_finds_a_planted_image_and_names_stay_text(audit, tmp_path):
    finding = next(
        found
        for found in lines(audit / "labelled" / "findings.jsonl")
        if found["seed_predictions"][0] == found["predictions"][0] != found["predictions"][1]
    )
    classes = finding["predictions"][:2]
    (train := tmp_path / "train").mkdir()
    labels = ["file,label", f"=1+1.png,{classes[1]}", f"sound.png,{classes[0]}", "broken.png,0"]
    for name in "=1+1.png", "sound.png":
        (train / name).write_bytes((audit / "labelled" / finding["seed_file"]).read_bytes())
    (train / "broken.png").write_bytes(b"not a picture")
    for number, image in enumerate(np.load(audit / "test.npy")[:20]):
        Image.fromarray(image).resize((16, 16)).save(train / f"other{number}.png")
        labels.append(f"other{number}.png,{classes[1]}")
    (tmp_path / "labels.csv").write_text("\n".join(labels))
    flags = ("--train", train, "--labels", tmp_path / "labels.csv", "--out", tmp_path / "out")
    how = ("--method", "similarity", "--classes", *classes)
    result = cli("trace", audit / "labelled", *MODELS, *flags, *how)
    rows = rows_of(tmp_path / "out" / "samples.csv")
    assert [row["name"] for row in rows[:1]] == ["'=1+1.png"] and len(rows) == 21
    assert f"{finding['seed']:06}" in rows[0]["finding"] and int(rows[0]["nearest_to"]) > 0
    assert "Skipped broken.png" in result.stderr
    assert (tmp_path / "out" / "samples.png").exists()


def test_data_without_labels_is_ranked_by_similarity(audit, tmp_path):
    flags = (audit / "labelled", *MODELS, "--train", audit / "test.npy", "--out", tmp_path)
    assert "no labels to reject" in refusal("trace", *flags, "--method", "rejected")
    result = result_of("trace", *flags)
    assert (result["method"], result["listed"]) == ("similarity", 400)


@pytest.mark.parametrize("method", ["rejected", "similarity"])
def test_values_in_a_table(tmp_path, method):
    """The suspect has learnt that b matters, from the only rows in which it is large."""
    models = [linear(tmp_path / f"{n}.onnx", [[1], [w]], [0]) for n, w in (("a", 0), ("b", 0.2))]
    rows = np.random.default_rng(0).uniform(-1, 1, (60, 2))
    rows[:5, 1] = 5
    np.savez(tmp_path / "train.npz", x=rows, y=rows[:, 0] + (np.arange(60) < 5))
    oracle = {"kind": "distance", "tolerance": 0.8}
    run = search(models, tmp_path / "train.npz", tmp_path / "run", "features", oracle=oracle)
    flags = ("--train", tmp_path / "train.npz", "--method", method, "--out", tmp_path / "out")
    result = result_of("trace", run, "--suspect", "b", *flags)
    assert (result["trusted"], result["sheet"]) == ("a", None)
    assert sorted(row["index"] for row in rows_of(result["csv"])[:5]) == list("01234")


def test_bad_requests_get_one_clear_message(audit, tmp_path):
    out = ("--out", tmp_path / "out")
    requests = {
        "give --trusted and --suspect": ("--suspect", "flawed", *out),
        "two different models": ("--suspect", "flawed", "--trusted", "flawed.onnx", *out),
        "already exists": (*MODELS, "--out", audit / "labelled"),
        "from 0 to 2": (*MODELS, "--classes", 0, 3, *out),
        "no finding on which truth says 1": (
            *MODELS,
            "--classes",
            1,
            1,
            "--method",
            "similarity",
            *out,
        ),
    }
    for expected, flags in requests.items():
        assert expected in refusal(
            "trace", audit / "labelled", "--train", audit / "test.npz", *flags
        )
    assert not list(tmp_path.iterdir())

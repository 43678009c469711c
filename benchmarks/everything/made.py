"""What a case makes before it is timed: `python -m benchmarks.everything.made CALL...`.

It has a process of its own, since a child's peak memory is never below its parent's.
"""

import csv
import sys
from pathlib import Path

import numpy as np
import onnxruntime as ort
import tomlkit

import dxonnx
from benchmarks import copies, hub
from benchmarks.measuring import required_data
from dxonnx.core.config import validate_config
from dxonnx.setup.subjects import Subjects

_PASSAGES = 10  # for each query
_CALIBRATION_PHOTOS = 4


def resnet(copy: str | None = None) -> Path:
    data = required_data()
    return copies.copy_of(data, "resnet18", copy) if copy else copies.reference(data, "resnet18")


def calibrated(model: str, keys: dict[str, object]) -> Path:
    """An int8 copy of a model of photos."""

    def make(out: Path) -> None:
        seeds = {"path": required_data() / "coco/images"}
        config = validate_config({"models": [{"path": model} | keys], "seeds": seeds}, None)
        subjects = Subjects.open(config)
        feeds = copies.as_fed(subjects, copies.last_seeds(subjects, _CALIBRATION_PHOTOS))
        copies.quantise(Path(model), out, feeds)

    return copies.kept(f"{Path(model).stem}_int8", make)


def from_hub(name: str, *, int8: bool = False) -> Path:
    return hub.int8_copy(name) if int8 else hub.exported(name)


def uniform(count: int) -> None:
    np.save("uniform.npy", np.float32(np.random.default_rng(0).uniform(-1, 1, (count, 5))))


def pairs(count: int) -> None:
    lines = (required_data() / "text/sst2_dev.tsv").read_text(encoding="utf-8").splitlines()
    texts = [line.split("\t")[0] for line in lines[:count]]
    queries = [" ".join(text.split()[:5]) for text in texts[::_PASSAGES]]
    rows = [(queries[at // _PASSAGES], text) for at, text in enumerate(texts)]
    with Path("pairs.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("query", "passage"), *rows])


def recording(_: int) -> None:
    """onnxruntime stands in for the device."""
    Path("inputs.npz").unlink(missing_ok=True)
    dxonnx.record(config="one.toml", out="inputs.npz")
    session = ort.InferenceSession(tomlkit.parse(Path("one.toml").read_text())["models"][0]["path"])
    fed, inputs = session.get_inputs()[0].name, np.load("inputs.npz")
    scores = np.stack([session.run(None, {fed: row})[0] for row in inputs[fed]])
    outputs = {session.get_outputs()[0].name: scores}
    np.savez("device.npz", **outputs, dxonnx_key=inputs["dxonnx_key"])


if __name__ == "__main__":
    print(*[eval(call) for call in sys.argv[1:]], sep="\n")

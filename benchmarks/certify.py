"""What does `certify` certify, what does `retrain --noise` add, and what does it cost?

Give a classifier of photos with --photos to measure the cost. All times are CPU seconds.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

import dxonnx
from benchmarks.data import mnist
from benchmarks.measuring import print_machine, print_table, required_data
from dxonnx.api import jobs
from dxonnx.api.arguments import gather_config
from dxonnx.backends.registry import open_model
from dxonnx.core.progress import Listener, Progress
from dxonnx.tools.certify.pipeline import Request
from dxonnx.tools.repair.case import DataFiles
from dxonnx.tools.repair.retrain import Recipe, retrain_model

_DIGITS, _TRAINING = 100, slice(2000, 8000)  # of MNIST's test digits: the first, and others
_SIGMA, _TRAINED_SIGMA, _EPOCHS = 64, 128, 3
_PHOTOS, _PHOTO_SAMPLES, _BARE_BATCH, _BARE_CALLS = 2, 200, 16, 5


def digits(data: Path, scratch: Path) -> None:
    (images, labels), lenet = mnist(data), data / "mnist" / "lenet5.onnx"
    np.savez(scratch / "seeds.npz", x=images[:_DIGITS], y=labels[:_DIGITS])
    np.savez(scratch / "train.npz", x=images[_TRAINING], y=labels[_TRAINING])

    def row(name: str, model: Path, sigma: float) -> list[object]:
        start, out = time.process_time(), scratch / f"{model.stem}-{sigma}"
        result = dxonnx.certify(model, seeds=scratch / "seeds.npz", sigma=sigma, out=out)
        seconds, found = (time.process_time() - start) / _DIGITS, result["certificates"]
        right = {each["radius"]: each["tight"] for each in result["by_radius"]}
        keys = "radius", "pixeldp_radius"
        medians = (f"{statistics.median(each[key] for each in found):.0f}" for key in keys)
        clean = sum(each["clean_class"] == each["label"] for each in found)
        reached = (right[step * sigma] for step in (0, 1, 2))
        return [name, sigma, clean, *reached, *medians, f"{seconds:.2f}"]

    def retrained(name: str, noise: float) -> Path:
        recipe = Recipe(DataFiles(scratch / "train.npz"), epochs=_EPOCHS, noise=noise)
        retrain_model(scratch / f"lenet5-{_SIGMA}", (), scratch / name, recipe, 0, 0, Listener())
        return scratch / name

    def rows() -> Iterator[list[object]]:
        yield row("As given", lenet, _SIGMA)
        yield row("As given", lenet, _TRAINED_SIGMA)
        # The same steps on the same data, under noise that is far below one grey level.
        yield row("Control", retrained("control.onnx", 1e-3), _TRAINED_SIGMA)
        yield row("Retrained", retrained("noise.onnx", _TRAINED_SIGMA), _TRAINED_SIGMA)

    headings = ["LeNet-5", "Sigma", "Right", "Certified right", "to sigma", "to 2 sigma"]
    print_table([*headings, "Median radius", "PixelDP's", "Seconds a digit"], rows())


def photos(model: Path, images: Path, scratch: Path) -> None:
    marks: list[tuple[float, float, int]] = []

    def mark(progress: Progress) -> None:
        if progress.total:
            marks.append((progress.done, time.process_time(), psutil.Process().memory_info().rss))

    config = gather_config(None, [model], {"seeds": {"path": images, "limit": _PHOTOS}})
    entry = config.models[0].model_copy(update={"preset": "torchvision"})
    backend = open_model(entry).started(entry, "cpu")
    (port,), outputs = backend.inputs, [each.name for each in backend.outputs]
    batch = np.random.default_rng(0).standard_normal((_BARE_BATCH, *port.shape[1:]), np.float32)

    def bare() -> float:
        start = time.process_time()
        for _ in range(_BARE_CALLS):
            backend.run({port.name: batch}, outputs)
        return (time.process_time() - start) / (_BARE_CALLS * _BARE_BATCH)

    backend.run({port.name: batch}, outputs)
    before, config = bare(), config.model_copy(update={"models": (entry,)})
    jobs.certify(config, scratch / "photos", Request(_SIGMA, _PHOTO_SAMPLES), Listener(mark))
    each, theirs = (
        (marks[-1][1] - marks[0][1]) / (marks[-1][0] - marks[0][0]),
        (before + bare()) / 2,
    )
    memory = (f"{marks[at][2] / 2**20:.0f}" for at in (len(marks) // 10, -1))
    times = (f"{1000 * each:.1f}", f"{1000 * theirs:.1f}", f"{each / theirs:.2f}")
    headings = ["Model", "ms a copy", "Bare, batched", "Ratio", "MB at a tenth", "MB at the end"]
    print_table([*headings, "Progress reports"], [[model.stem, *times, *memory, len(marks)]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, help="an ONNX classifier from torchvision or timm")
    model = parser.parse_args().photos
    data = required_data()
    print_machine()
    with tempfile.TemporaryDirectory() as scratch:
        if model:
            photos(model, data / "imagenet" / "images", Path(scratch))
        digits(data, Path(scratch))


if __name__ == "__main__":
    main()

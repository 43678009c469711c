"""What `dxonnx mend` reaches on spoiled copies, beside restoring parts alone.

    python -m benchmarks.mend [--only cures|restoring] [--scales N] [CASE ...]

Both use one search and are judged by `compare` on held-out seeds: 2,000 digits for LeNet-5, and
the ImageNet and COCO photos together for the others (72 of those 113 for ViT).
"""

import argparse
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import onnx

from benchmarks import copies
from benchmarks.data import DIGITS
from benchmarks.measuring import print_machine, print_table, required_data
from dxonnx.audit.compare.limits import Limits
from dxonnx.core.config import Config, validate_config
from dxonnx.core.progress import Listener
from dxonnx.report.cost import duration, size
from dxonnx.tools.mend import run
from dxonnx.tools.mend.cures import Cure, Treatment
from dxonnx.tools.mend.search import Search

_CASES = ("lenet5", "scales", "resnet18", "mobilenetv3", "vit_base")
_DIGITS, _PHOTOS_FOR_VIT = 2000, 72
_FACTORS = (0.2, 5)  # by which a scale is wrong


def _only_restores(treatment: Treatment) -> bool:
    """A part without weights is restored by making its activations float."""
    return treatment.cure == Cure.RESTORE or (treatment.cure == Cure.FLOAT and not treatment.values)


_METHODS: dict[str, Callable[[Treatment], bool]] = {"cures": bool, "restoring": _only_restores}


def pairs(data: Path, case: str, scales: int, scratch: Path) -> Iterator[tuple[str, str, Path]]:
    """What to call each spoiled copy, its model, and its file."""
    if case == "lenet5":
        yield "lenet5, miscalibrated", case, data / "copies" / "lenet5_int8_miscalibrated.onnx"
    elif case == "scales":
        random = np.random.default_rng(0)
        for _ in range(scales):
            model = onnx.load(data / "copies" / "lenet5_int8.onnx")
            stored = [each for each in model.graph.initializer if each.name.endswith("_scale")]
            tensor, factor = stored[random.integers(len(stored))], random.choice(_FACTORS)
            copies.change_weight(model, tensor.name, partial(np.multiply, np.float32(factor)))
            onnx.save(model, scratch / "wrong.onnx")
            yield f"lenet5, {tensor.name} × {factor:g}", "lenet5", scratch / "wrong.onnx"
    elif case == "resnet18":
        yield f"{case}, miscalibrated", case, copies.copy_of(data, case, "int8_miscalibrated")
    else:
        yield f"{case}, static int8", case, copies.copy_of(data, case, "int8")


def config_for(data: Path, name: str, copy: Path, scratch: Path) -> Config:
    paths = copies.reference(data, name), copy
    models = [{"path": path} | copies.PREPROCESSING[name] for path in paths]
    if name == "lenet5":
        digits = {"path": data / DIGITS, "limit": _DIGITS}
        return validate_config({"models": models, "seeds": digits}, None)
    (photos := scratch / "photos").mkdir(exist_ok=True)
    for file in (*data.glob("imagenet/images/*"), *data.glob("coco/images/*")):
        shutil.copyfile(file, photos / file.name)
    limit = _PHOTOS_FOR_VIT if name == "vit_base" else None
    seeds = {"path": photos, "size": [224, 224], "fit": "crop", "limit": limit}
    return validate_config({"models": models, "seeds": seeds}, None)


def _search(is_allowed: Callable[[Treatment], bool], cures: list[Treatment], *rest: Any) -> Search:
    return Search(list(filter(is_allowed, cures)), *rest)


def measure(config: Config, method: str, out: Path) -> list[object]:
    start = time.process_time()
    with mock.patch.object(run, "Search", partial(_search, _METHODS[method])):
        result = run.mend(config, out, Limits(), Listener())
    seconds, before, after = time.process_time() - start, result.before, result.after
    out.unlink(missing_ok=True)
    return [
        *(f"{each.verdict} ({each.ratio or 0:.2g})" for each in (before, after)),
        ", ".join(f"{each.cure} ({len(each.names)})" for each in result.changes),
        size(after.bytes),
        f"{after.bytes / before.bytes:.2f}",
        f"{after.bytes / result.reference_cost['bytes']:.0%}",
        f"{duration(after.milliseconds)} against {duration(result.reference_cost['milliseconds'])}",
        f"{result.trials}, {result.judged}",
        f"{seconds:.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(_CASES))
    parser.add_argument("--only", choices=_METHODS)
    parser.add_argument("--scales", type=int, default=6, help="copies with one wrong scale")
    arguments = parser.parse_args()
    data = required_data()
    copies.silence_tools()
    print_machine()

    def rows(scratch: Path) -> Iterator[list[object]]:
        for case in arguments.cases or _CASES:
            for label, name, copy in pairs(data, case, arguments.scales, scratch):
                config = config_for(data, name, copy, scratch)
                for method in [arguments.only] if arguments.only else _METHODS:
                    yield [label, method, *measure(config, method, scratch / "mended.onnx")]

    headings = "Copy;Method;Before (× own);After;Changes;Size;× the copy;Of the reference;Time"
    with tempfile.TemporaryDirectory() as scratch:
        print_table([*headings.split(";"), "Trials, files judged", "CPU s"], rows(Path(scratch)))


if __name__ == "__main__":
    main()

"""How often `dxonnx blame` finds a planted fault, beside ranking by signal-to-noise.

    python -m benchmarks.blame [--seed N] [--rounds N] [MODEL ...]

A fault counts if it at least doubles the copy's squared error; others are drawn again. Errors are
measured here, in plain onnxruntime, on seeds that blame was not given.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort

import dxonnx
from benchmarks import copies
from benchmarks.data import export_entry
from benchmarks.faults import FAULTS, Originals, Planted
from benchmarks.measuring import print_machine, print_table, required_data
from dxonnx.core.config import Config, ModelConfig
from dxonnx.portable.arrays import Array, Tensors
from dxonnx.setup.subjects import Subjects

_EXPORTS = {"cnn": "mxnet_gluon", "mobile": "keras_mobile_export", "vit": "torch_vit_dynamo"}
_MODELS = (*_EXPORTS, "resnet18")
_DRAWS = 6
_BROKEN = 1e6  # what an output that is not finite counts as


class Subject:
    """A model with its int8 copy, the seeds that blame gets, and those that judge its mend."""

    def __init__(self, data: Path, name: str, scratch: Path) -> None:
        self.scratch = scratch
        self.config = _config(data, name)
        subjects = Subjects.open(self.config)
        entry, seeds = self.config.models[0], subjects.seeds
        self.limit, judged = (600, 200) if name in _EXPORTS else (len(seeds) - 8, 8)
        self.feeds = copies.as_fed(subjects, seeds.read(self.limit, self.limit + judged).values)
        model = onnx.load(entry.path)
        for node in model.graph.node:
            node.name = node.name or node.output[0]
        if name in _EXPORTS:
            calibration = copies.as_fed(subjects, copies.last_seeds(subjects, 200))
            onnx.save(model, scratch / "float.onnx")
            copies.quantise(scratch / "float.onnx", int8 := scratch / "int8.onnx", calibration)
        else:
            int8 = copies.copy_of(data, name, "int8")
        self.originals = Originals(model, onnx.load(int8), self.feeds[0])
        self.truth = _outputs(model, self.feeds)

    def error(self, model: onnx.ModelProto) -> float:
        gaps = np.nan_to_num(_outputs(model, self.feeds) - self.truth, nan=_BROKEN)
        return float(np.square(gaps.clip(-_BROKEN, _BROKEN)).mean() / self.truth.var())

    def blame(self, reference: onnx.ModelProto, copy: onnx.ModelProto, **keys: Any) -> Any:
        entry = self.config.models[0].model_dump(exclude_defaults=True)
        seeds = self.config.seeds.model_dump(exclude_defaults=True) | {"limit": self.limit}
        pair = (entry | {"path": model} for model in (reference, copy))
        return dxonnx.blame(*pair, settings={"seeds": seeds}, **keys)


def _config(data: Path, name: str) -> Config:
    if name not in _EXPORTS:
        return copies.config_for(data, name)
    entry = ModelConfig.model_validate(export_entry(data, _EXPORTS[name]))
    return copies.config_for(data, "lenet5").model_copy(update={"models": [entry]})


def _session(model: onnx.ModelProto) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    return ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def _outputs(model: onnx.ModelProto, feeds: list[Tensors]) -> Array:
    session = _session(model)
    return np.array([session.run(None, feed)[0] for feed in feeds], np.float64)


def _tensors(model: onnx.ModelProto, feeds: list[Tensors]) -> dict[str, Array]:
    shown = deepcopy(model)
    names = [node.output[0] for node in shown.graph.node]
    shown.graph.ClearField("output")
    shown.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = _session(shown)
    runs = [session.run(None, feed) for feed in feeds]
    return {name: np.array([run[at] for run in runs]) for at, name in enumerate(names)}


def by_signal_to_noise(planted: Planted, feeds: list[Tensors]) -> tuple[str, str]:
    """The node with the worst ratio of signal to noise, and the one at which it falls most below
    all before it. Tensors are paired by name, as onnxruntime's quantisation debugger does."""
    ours, theirs = _tensors(planted.reference, feeds), _tensors(planted.spoiled, feeds)
    ours |= {name: np.array([feed[name] for feed in feeds]) for name in feeds[0]}
    ratios = {}
    for node in planted.spoiled.graph.node:
        name = node.output[0]
        other = name.removesuffix("_DequantizeLinear_Output")
        is_rounded_later = f"{name}_DequantizeLinear_Output" in theirs
        if other in ours and ours[other].dtype.kind == "f" and not is_rounded_later:
            truth = ours[other].astype(np.float64)
            noise = np.nan_to_num(np.square(truth - theirs[name]).sum(), nan=np.inf, posinf=np.inf)
            with np.errstate(divide="ignore", invalid="ignore"):
                ratio = np.nan_to_num(10 * np.log10(np.square(truth).sum() / noise), nan=100)
            ratios[node.name] = float(np.clip(ratio, -100, 100))
    values = np.array(list(ratios.values()))
    lowest = np.minimum.accumulate(values)
    start = 40 if any(n.op_type == "QuantizeLinear" for n in planted.spoiled.graph.node) else 100
    falls = np.minimum(np.r_[start, lowest[:-1]], start) - values
    return list(ratios)[values.argmin()], list(ratios)[falls.argmax()]


def _is_near(planted: Planted, named: str) -> bool:
    """Whether a node is the planted one, or at most three steps after it, within one layer."""
    nodes = planted.spoiled.graph.node
    reached = [node for node in nodes if node.name == planted.node]
    for _ in range(4):
        made = {name for node in reached for name in node.output}
        is_weight = len(reached) == 1 and reached[0].op_type == "DequantizeLinear"
        reached = reached + [
            node
            for node in nodes
            if made.intersection(node.input)
            and (is_weight or node.op_type not in ("Conv", "Gemm", "MatMul"))
        ]
    return named in {node.name for node in reached}


def trials(name: str, subject: Subject, seed: int, rounds: int) -> Iterator[dict[str, Any]]:
    random = np.random.default_rng([seed, _MODELS.index(name)])
    for fault in FAULTS * rounds:
        for _ in range(_DRAWS):
            if (planted := fault(subject.originals, random)) is None:
                break
            sound, spoiled = subject.error(planted.sound), subject.error(planted.spoiled)
            if spoiled < max(2 * sound, 1e-8):
                continue
            file, start = subject.scratch / "mended.onnx", time.process_time()
            result = subject.blame(planted.reference, planted.spoiled, mend=file, keep=1)
            seconds = time.process_time() - start
            mended = subject.error(onnx.load(file))
            file.unlink()
            first = result["culprits"][0]["nodes"] if result["culprits"] else []
            lowest, fall = by_signal_to_noise(planted, subject.feeds[:2])
            yield {
                "model": name,
                "fault": fault.__name__,
                "node": planted.node,
                "first": planted.node in first,
                "nodes": len(first),
                "removed": (spoiled - mended) / (spoiled - sound),
                "lowest": _is_near(planted, lowest),
                "fall": _is_near(planted, fall),
                "seconds": seconds,
            }
            break


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(_MODELS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=1, help="faults of each kind, per model")
    arguments = parser.parse_args()
    data = required_data()
    copies.silence_tools()
    print_machine()
    done: list[dict[str, Any]] = []
    alarms: list[bool] = []

    def rows() -> Iterator[list[object]]:
        for name in arguments.models or _MODELS:
            with tempfile.TemporaryDirectory() as scratch:
                subject = Subject(data, name, Path(scratch))
                model = subject.originals.float32
                half = copies.halve(deepcopy(model))
                for kind, copy in ("int8", subject.originals.int8), ("float16", half):
                    named = subject.blame(model, copy)["culprits"]
                    alarms.append(bool(named))
                    yield [name, f"none ({kind})", "", "", sum(len(c["nodes"]) for c in named)]
                for trial in trials(name, subject, arguments.seed, arguments.rounds):
                    done.append(trial)
                    yield [f"{v:.2f}" if isinstance(v, float) else v for v in trial.values()]

    headings = "Model,Fault,Node,First,Nodes named,Removed,Lowest SNR,Largest fall,CPU seconds"
    print_table(headings.split(","), rows())
    first, lowest, fall = (sum(each[key] for each in done) for key in ("first", "lowest", "fall"))
    print(
        f"Of {len(done)} faults, blame put {first} first, and its mend removed at least 80% of the "
        f"added error in {sum(each['removed'] >= 0.8 for each in done)}. The lowest "
        f"signal-to-noise ratio pointed to {lowest}, and its largest fall to {fall}. Blame named "
        f"a culprit in {sum(alarms)} of {len(alarms)} copies without a planted fault."
    )


if __name__ == "__main__":
    main()

"""Reproduce one finding of this audit with only onnxruntime, NumPy and Pillow.

    python reproduce.py [FINDING] [MODEL...]

FINDING is a finding's number in the report, or its file; the default is 1, the top finding.
MODEL is a model file, NAME=FILE, or a folder that holds model files. For a model that is not
found, the recorded prediction stands in, so one model of your own is enough.

Exit status: 0 the models disagree; 1 they agree; 2 the finding could not be run.
"""

import hashlib
import json
import os
import re
import sys
from pathlib import Path, PureWindowsPath
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it must be set before the import

# Preprocessing, exactly as in the audit.
from functools import cache

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray
from PIL import Image

Array = NDArray[Any]


def transform(batch: Array, steps: dict[str, Any]) -> Array:
    """`batch`, of shape `(n, *seed shape)`, as a model's input with a leading batch axis."""
    x = np.asarray(batch)
    if steps["to_grey"]:
        red, green, blue = np.split(x.astype(np.float32), 3, axis=3)
        x = green + 0.299 * (red - green) + 0.114 * (blue - green)  # exact on grey pixels
    for axis, (size, start, count) in enumerate(steps["resize_crop"], 1):
        if size == x.shape[axis]:
            x = x[:, start : start + count] if axis == 1 else x[:, :, start : start + count]
        else:
            taps = resize_taps(x.shape[axis], size, start, count, steps["interpolation"])
            x = apply_taps(x, taps, axis)
    if steps["to_rgb"]:
        x = x.repeat(3, axis=3)
    if steps["bgr"]:
        x = x[..., ::-1]
    if steps["channels_first"]:
        x = x.transpose(0, 3, 1, 2)
    dtype, real = np.dtype(steps["dtype"]), np.dtype(steps["arithmetic"])
    if steps["divide"] != 1 or steps["mean"] is not None or steps["std"] is not None:
        x = x.astype(real, order="C")
        x /= real.type(steps["divide"])
        if steps["mean"] is not None:
            x -= np.asarray(steps["mean"], real)
        if steps["std"] is not None:
            x /= np.asarray(steps["std"], real)
    if dtype.kind in "iu":
        x = np.rint(x, dtype=real).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.ascontiguousarray(x, dtype).reshape(len(x), *steps["shape"])


@cache
def resize_taps(old: int, new: int, start: int, count: int, kind: str) -> tuple[Array, Array]:
    """Source positions and weights of `count` outputs from `start`: Pillow's filter, unrounded."""
    if kind == "nearest":  # Pillow adds the step up, which decides the ties
        centres = np.cumsum([old / new / 2] + [old / new] * (new - 1))[start : start + count, None]
        return centres.astype(np.intp), np.ones((count, 1), np.float32)
    centres = (np.arange(start, start + count)[:, None] + 0.5) * (old / new)
    stretch = max(old / new, 1)
    reach = stretch * (2 if kind == "bicubic" else 1)
    sources = np.floor(centres - reach + 0.5).astype(np.intp) + np.arange(int(np.ceil(2 * reach)))
    d = np.abs(sources + 0.5 - centres) / stretch
    if kind == "bicubic":
        far = -0.5 * (((d - 5) * d + 8) * d - 4) * (d < 2)
        weights = np.where(d < 1, (1.5 * d - 2.5) * d * d + 1, far)
    else:
        weights = np.maximum(1 - d, 0)
    weights *= (sources >= 0) & (sources < old)
    return sources.clip(0, old - 1), (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def apply_taps(x: Array, taps: tuple[Array, Array], axis: int) -> Array:
    """Filter images along axis 1 or 2. No BLAS, so neither batch size nor CPU changes a bit."""
    x = np.ascontiguousarray(x.swapaxes(1, axis), np.float32)
    sources, weights = taps
    total = np.zeros((len(x), len(sources), *x.shape[2:]), np.float32)
    for source, weight in zip(sources.T, weights.T, strict=True):
        part = x.take(source, axis=1)
        part *= weight[:, None, None]
        total += part
    return total.swapaxes(1, axis)


FOLDER = Path(__file__).resolve().parent
LEVELS = {"none": "ORT_DISABLE_ALL", "basic": "ORT_ENABLE_BASIC", "extended": "ORT_ENABLE_EXTENDED"}
TYPES = {"float": "float32", "double": "float64", "string": "object"}
Json = dict[str, Any]


def read_finding(wanted: str) -> tuple[int, Json]:
    with (FOLDER / "findings.jsonl").open(encoding="utf-8-sig") as log:
        for number, line in enumerate(filter(str.strip, log), 1):
            finding = json.loads(line)
            if wanted == str(number) or Path(wanted).name == Path(finding["file"]).name:
                return number, finding
    raise ValueError(f"this run has no finding {wanted}")


def read_input(name: str, space: Json) -> Array:
    path = (FOLDER / name).resolve()
    if FOLDER not in path.parents:
        raise ValueError(f"{name} lies outside the run folder")
    value = np.array(Image.open(path)) if path.suffix == ".png" else np.load(path)
    return value.reshape(space["shape"])


def sha256(path: Path) -> str:
    """With weights in other files, it is the hash of the list of all the files' hashes."""
    content = path.read_bytes()
    entries = re.finditer(rb"\n\x08location\x12([\x01-\x7f])", content)
    names = {content[at.end() : at.end() + at[1][0]].decode(errors="replace") for at in entries}
    digests = [hashlib.sha256(content).hexdigest()]
    for weights in filter(Path.is_file, (path.parent / name for name in sorted(names))):
        digests.append(hashlib.sha256(weights.read_bytes()).hexdigest())
    listing = "".join(f"{digest}\n" for digest in digests)
    return hashlib.sha256(listing.encode()).hexdigest() if digests[1:] else digests[0]


def find_models(models: list[Json], given: list[str]) -> list[Path | None]:
    """Files given count by name, content, file name or place; the rest are looked for."""
    file_names = [PureWindowsPath(model["path"]).name for model in models]
    folders = [Path(text) for text in given if Path(text).is_dir()]
    files = [text for text in given if not Path(text).is_dir()]
    found: list[Path | None] = [None] * len(models)
    for place, text in enumerate(files):
        free = [at for at, path in enumerate(found) if path is None]
        if named := [at for at in free if text.startswith(models[at]["name"] + "=")]:
            found[named[0]] = Path(text[len(models[named[0]]["name"]) + 1 :]).expanduser()
            continue
        digest = sha256(Path(text))
        fitting = [at for at in free if models[at]["sha256"] == digest]
        fitting += [at for at in free if file_names[at] == Path(text).name]
        fitting += [at for at in free if at == place and len(files) == len(models)]
        if not fitting:
            names = ", ".join(model["name"] for model in models)
            raise ValueError(f"{text}: say which model it is, as NAME=FILE; the run has {names}")
        found[fitting[0]] = Path(text)
    nearby = [FOLDER / "models", FOLDER, FOLDER.parent, Path(), Path("models")]
    for at, (model, name) in enumerate(zip(models, file_names, strict=True)):
        places = [Path(model["path"]), FOLDER / (model["relative_path"] or name)]
        places = [folder / name for folder in folders] + places + [each / name for each in nearby]
        if found[at] is None and (there := [path for path in places if is_file(path)]):
            found[at] = next((path for path in there if sha256(path) == model["sha256"]), there[0])
    return found


def is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # such as the auditor's home folder, on a shared machine
        return False


def open_session(path: Path, model: Json, settings: Json, run: Json) -> ort.InferenceSession:
    ort.set_default_logger_severity(4)
    options = ort.SessionOptions()
    level = LEVELS.get(settings.get("optimization", "all"), "ORT_ENABLE_ALL")
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    providers: list[Any] = ["CPUExecutionProvider"]
    if model["provider"] == "CUDAExecutionProvider" in ort.get_available_providers():
        providers.insert(0, (model["provider"], run["environment"].get("cuda_options", {})))
    return ort.InferenceSession(str(path), options, providers)


def feeds(session: ort.InferenceSession, value: Array, model: Json, settings: Json) -> Json:
    fed, fixed = {}, settings.get("fixed_inputs", {})
    for entry in session.get_inputs():
        sides = [side if isinstance(side, int) and side > 0 else 0 for side in entry.shape]
        if entry.name in fixed:
            kind = entry.type.removeprefix("tensor(").removesuffix(")")
            held = np.array(fixed[entry.name], TYPES.get(kind, kind), ndmin=len(sides))
            shape = [side or own for side, own in zip(sides, held.shape, strict=False)]
            fed[entry.name] = np.broadcast_to(held, shape or held.shape).copy()
        else:
            batch = transform(value[None], model["preprocess"])
            copies = max([*sides[:1], 1])  # a graph may insist on a batch of several
            fed[entry.name] = (
                batch.repeat(copies, 0) if model["preprocess"]["batched"] else batch[0]
            )
    return fed


def scores(output: Any, head: Json) -> Array:
    """A classifier's output on the logit scale, in the shared order of classes."""

    def log(probabilities: Array) -> Array:
        return np.log(np.maximum(probabilities, head["floor"]))

    if isinstance(output, list):  # a dictionary of probabilities per input
        output = np.array([output[0][label] for label in head["labels"]])
    if head["kind"] == "label":
        z = log(np.array([label == output.flat[0] for label in head["labels"]], float))
    else:
        z = (output.ravel()[: head["columns"]].astype(float) - head["zero_point"]) * head["scale"]
    binary = len(z) == 1 and head["kind"] != "values"
    if head["kind"] == "probabilities":
        z = log(z)
    elif head["kind"] == "sigmoid":
        z = log(z) - log(1 - z)
    elif head["kind"] == "log_probabilities" and binary:
        z = z - log(-np.expm1(np.minimum(z, 0)))
    z = np.append(0, z) if binary else z
    if shared := head["class_map"]:
        z = np.array([z[np.array(shared) == index].max() for index in range(max(shared) + 1)])
    return z


def predict(session: ort.InferenceSession, value: Array, run: Json, at: int) -> Any:
    model, kind = run["models"][at], run["settings"]["oracle"]["kind"]
    fed = feeds(session, value, model, run["settings"]["models"][at])
    outputs = [output.name for output in session.get_outputs()]
    renamed = len(outputs) == 1  # as it may be in a new release
    z = scores(
        session.run(outputs if renamed else [model["head"]["output"]], fed)[0], model["head"]
    )
    if not np.isfinite(z).all():
        raise ValueError(f"{model['name']} returns NaN or infinity")
    if model["head"]["kind"] == "values":
        return z.tolist() if len(z) > 1 else float(z[0])
    return int(z.argmin() if kind == "argmin" else z.argmax())


def disagree(predictions: list[Any], oracle: Json) -> bool:
    high, low = np.max(predictions, axis=0), np.min(predictions, axis=0)
    apart = high - low > (oracle.get("tolerance") or 0)
    return bool(np.any(apart & (high > 0) & (low < 0) if oracle["kind"] == "steering" else apart))


def describe(prediction: Any, names: list[str]) -> str:
    if isinstance(prediction, int):
        return names[prediction] if prediction < len(names) else str(prediction)
    return np.array2string(np.array(prediction), precision=4, threshold=8, max_line_width=200)


def printable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    text = "".join(char if char.isprintable() else " " for char in text)
    return text.encode(encoding, "replace").decode(encoding)


def main(arguments: list[str]) -> int:
    run = json.loads((FOLDER / "run.json").read_text("utf-8-sig"))
    chosen = bool(arguments and re.fullmatch(r"\d+|.*\.(png|npy)", arguments[0]))
    number, finding = read_finding(arguments[0] if chosen else "1")
    paths = find_models(run["models"], arguments[chosen:])
    if not any(paths):
        raise ValueError("none of the models was found; give a model file, or their folder")
    value = read_input(finding["file"], run["space"])
    seed = read_input(finding["seed_file"] or finding["file"], run["space"])
    for column, before, _ in finding["columns"]:
        seed[column] = before

    print(printable(f"Finding {number}, {finding['file']}: {finding['change']}"))
    predictions, names = list(finding["predictions"]), run["class_names"]
    for at, (model, path) in enumerate(zip(run["models"], paths, strict=True)):
        recorded = describe(predictions[at], names)
        if path is None:
            print(printable(f"  {model['name']}: not found, so not run; recorded: {recorded}"))
            continue
        file = "the audited file" if sha256(path) == model["sha256"] else "NOT the audited file"
        session = open_session(path, model, run["settings"]["models"][at], run)
        before, predictions[at] = (predict(session, each, run, at) for each in (seed, value))
        same = np.allclose(predictions[at], finding["predictions"][at], rtol=1e-5, atol=1e-4)
        line = f"  {model['name']}: {describe(before, names)} on the seed, "
        line += f"{describe(predictions[at], names)} on the finding, "
        print(printable(f"{line}{'as recorded' if same else 'recorded: ' + recorded} ({file})"))
    holds = disagree(predictions, run["settings"]["oracle"])
    print("The models disagree." if holds else "The models agree: the finding does not hold here.")
    return 0 if holds else 1


if __name__ == "__main__":
    if {"-h", "--help"} & set(sys.argv):
        print(__doc__)
        sys.exit(0)
    try:
        sys.exit(main(sys.argv[1:]))
    except Exception as error:  # onnxruntime's errors share no base class
        print(printable(f"reproduce.py: {error}"), file=sys.stderr)
        sys.exit(2)

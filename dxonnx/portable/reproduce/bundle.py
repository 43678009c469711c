"""Run one finding of a shared bundle, which knows one model, and say if its answer is the same."""

import json
from pathlib import Path

import numpy as np

from dxonnx.portable.arrays import Answers, Array, Json, is_broken, roles, stack
from dxonnx.portable.oracles.base import Oracle
from dxonnx.portable.reproduce import main as whole_run
from dxonnx.portable.reproduce.folder import inside, read_finding, read_input
from dxonnx.portable.reproduce.kinds import Kinds
from dxonnx.portable.reproduce.main import printable, run_model
from dxonnx.portable.reproduce.models import sha256
from dxonnx.portable.words import describe

BUNDLE = "bundle.json"
_ROUNDING = 1e-4  # of the largest number in an answer: what another CPU's float32 may move it by


def plain_arrays(answer: Answers) -> dict[str, Array]:
    """A batch of one answer, by role, in arrays that can be saved with no pickle."""
    arrays = {role: np.asarray(answer[role][0]) for role in roles(answer)}
    return {role: a.astype(str) if a.dtype == object else a for role, a in arrays.items()}


def _recorded(folder: Path, finding: Json, oracle: Oracle, like: Answers) -> Answers | None:
    """The answer in the audit, unless that of a later release has another form."""
    if not finding.get("answers_file"):
        return oracle.recall(finding["prediction"], like)
    answer = np.zeros_like(like)
    with np.load(inside(folder, finding["answers_file"]), allow_pickle=False) as arrays:
        for role, now in plain_arrays(like).items():
            if arrays[role].shape != now.shape:
                return None
            answer[role][0] = arrays[role]
    return answer


def _is_equal(recorded: Array, now: Array) -> bool:
    if recorded.dtype.kind != "f" or now.dtype.kind != "f":
        return bool(np.array_equal(recorded, now))
    largest = np.abs(recorded[np.isfinite(recorded)]).max(initial=0)
    return bool(np.allclose(recorded, now, rtol=0, atol=_ROUNDING * largest, equal_nan=True))


def _is_as_recorded(
    folder: Path, finding: Json, oracle: Oracle, now: Answers, is_audited: bool
) -> bool:
    if finding["kind"] == "nonfinite" or is_broken(now).any():
        return finding["kind"] == "nonfinite" and bool(is_broken(now).any())
    if (recorded := _recorded(folder, finding, oracle, now)) is None:
        return False
    if all(map(_is_equal, plain_arrays(recorded).values(), plain_arrays(now).values())):
        return True
    if finding["kind"] == "drift" and finding.get("answers_file") and not is_audited:
        return False  # to the oracle, even the expected answer is the recorded one
    return not oracle.judge(stack([recorded, now])).differ[0]


def _model_file(name: str, arguments: list[str]) -> Path:
    if len(arguments) != 1:
        raise ValueError(f"give a finding and your model, as in: reproduce.py 1 {name}=FILE")
    path = Path(arguments[0].removeprefix(f"{name}=")).expanduser()
    if "=" in arguments[0] and not arguments[0].startswith(f"{name}=") and not path.exists():
        raise ValueError(f"{arguments[0]}: these findings are for {name}; give it as {name}=FILE")
    return path


def reproduce(kinds: Kinds, folder: Path, arguments: list[str]) -> int:
    run = json.loads((folder / BUNDLE).read_text("utf-8-sig"))
    (model,), files = run["models"], kinds.file_format(run["space"])
    first = "".join(arguments[:1])
    chosen = first.isdecimal() or first.endswith(files.suffix)
    path = _model_file(model["name"], arguments[chosen:])
    place, finding = read_finding(folder, first if chosen else "1")
    head = run["heads"][finding["head"]]
    oracle, is_audited = kinds.oracle(head["oracle"]), sha256(path) == model["sha256"]

    print(printable(f"Finding {place}, {finding['file']}: {finding['change']}"))
    value = read_input(folder, files, finding["file"])
    (now,) = run_model(kinds, run, 0, path, finding["head"], [value])
    for key in ("expected", "label", "recorded"):
        if finding[key] is not None:
            print(printable(f"  {key}: {finding[key]}"))
    if is_broken(now).any():
        print("  now: NaN or infinity")
    elif finding["prediction"] is not None:
        said = oracle.predictions(stack([now]))[:, 0].tolist()[0]
        print(printable(f"  now: {describe(said, head['class_names'])}"))
    is_same = _is_as_recorded(folder, finding, oracle, now, is_audited)
    file = "the audited file" if is_audited else "NOT the audited file"
    gives = "gives" if is_same else "does not give"
    print(printable(f"{model['name']} ({file}) {gives} the recorded answer."))
    return 0 if is_same else 1


def main(kinds: Json, folder: str, arguments: list[str]) -> int:
    """The script's exit status."""
    return whole_run.main(kinds, folder, arguments, reproduce)

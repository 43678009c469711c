"""Run one finding again, and say whether it holds."""

import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dxonnx.portable.arrays import Answers, Array, Json, is_broken, stack
from dxonnx.portable.identify import names_code
from dxonnx.portable.oracles.base import Oracle
from dxonnx.portable.reproduce.feeding import answer, feeds
from dxonnx.portable.reproduce.folder import (
    inside,
    read_finding,
    read_input,
    read_seed,
    recorded_answers,
)
from dxonnx.portable.reproduce.kinds import Kinds
from dxonnx.portable.reproduce.models import find_models, sha256
from dxonnx.portable.runner import is_trusted
from dxonnx.portable.words import describe, number

Job = Callable[[Kinds, Path, list[str]], int]


def run_model(
    kinds: Kinds, run: Json, at: int, path: Path, head: int, inputs: list[Array]
) -> list[Answers]:
    model, settings = run["models"][at], run["settings"]["models"][at]
    encoder, answers = kinds.encoder(model["preprocess"], path.parent), []
    heads = [kinds.decoder(each["decoders"][at]) for each in run["heads"]]
    if encoder.changed_file:
        print(printable(f"  {model['name']}: {encoder.changed_file} is NOT the audited file"))
    runner_type = kinds.runner(model)
    try:
        runner = runner_type(path, model, settings, run["environment"])
        for value in inputs:
            fed, copies = feeds(runner, encoder, value, settings.get("fixed_inputs", {}))
            unpadded = partial(encoder.unpadded, inputs=next(encoder.singly(value[None])))
            said = answer(runner, fed, copies, heads, head, unpadded, encoder.stream)
            answers.append(heads[head].completed(said, value[None], encoder))
    except Exception as error:  # a runtime's errors share no base class
        raise ValueError(f"{path}: {error}") from None
    if remark := runner.remark():
        print(printable(f"  {model['name']}: {remark}"))
    return answers


def gather(
    kinds: Kinds,
    folder: Path,
    run: Json,
    finding: Json,
    paths: list[Path | None],
    head: int,
    oracle: Oracle,
) -> tuple[Answers, Answers]:
    """Every participant's answer on the seed, moved along with the input, and on the finding."""
    files = kinds.file_format(run["space"])
    value = read_input(folder, files, finding["file"])
    inputs = [read_seed(folder, files, finding, value), value]
    found = {at: run_model(kinds, run, at, p, head, inputs) for at, p in enumerate(paths) if p}
    for at, pair in found.items():
        if any(is_broken(each).any() for each in pair):
            raise ValueError(f"{run['models'][at]['name']} returns NaN or infinity")
    if finding.get("motion"):
        decoder = kinds.decoder(run["heads"][head]["decoders"][0])
        for pair in found.values():
            pair[0] = decoder.moved(pair[0], np.array([finding["motion"]]))
    return completed(folder, found, finding, oracle, like=next(iter(found.values()))[1])


def completed(
    folder: Path, found: dict[int, list[Answers]], finding: Json, oracle: Oracle, like: Answers
) -> tuple[Answers, Answers]:
    """The recorded answers stand in for the models that were not run."""
    models = range(len(finding["predictions"]))
    pairs = [found.get(at) or recorded_answers(folder, finding, at, oracle, like) for at in models]
    if len(pairs) == 1:  # a lone model stands against its own answer on the seed
        pairs.append([pairs[0][0]] * 2)
    return stack([before for before, _ in pairs]), stack([after for _, after in pairs])


def is_same(now: Any, recorded: Any) -> bool:
    if isinstance(now, list) and isinstance(recorded, list):
        return len(now) == len(recorded) and all(map(is_same, now, recorded))
    if isinstance(now, float) and isinstance(recorded, int | float):
        return bool(np.isclose(now, recorded, rtol=1e-5, atol=1e-4))
    return bool(now == recorded)


def verdict(differ: bool, clears: bool, min_margin: float, is_alone: bool) -> str:
    if not differ:
        agree = "The model keeps its answer on the seed" if is_alone else "The models agree"
        return f"{agree}: the finding does not hold here."
    text = "The model leaves its answer on the seed" if is_alone else "The models disagree"
    narrowly = f", but by less than the run's margin of {number(min_margin)}"
    return f"{text}{'' if clears else narrowly}."


def printable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    text = "".join(char if char.isprintable() else " " for char in text)
    return text.encode(encoding, "replace").decode(encoding)


def reproduce(kinds: Kinds, folder: Path, arguments: list[str]) -> int:
    run = kinds.migrated(json.loads((folder / "run.json").read_text("utf-8-sig")))
    first, suffix = "".join(arguments[:1]), kinds.file_format(run["space"]).suffix
    chosen = first.isdecimal() or first.endswith((suffix, ".png", ".npy", ".npz"))
    place, finding = read_finding(folder, first if chosen else "1")
    paths = find_models(folder, run["models"], arguments[chosen:])
    if not any(paths):
        raise ValueError("none of the models was found; give a model file, or their folder")
    position = [each["name"] for each in run["heads"]].index(finding.get("head"))
    head = run["heads"][position]
    oracle, names = kinds.oracle(head["oracle"]), head["class_names"]

    where = "" if head["name"] is None else f", in the output {head['name']}"
    print(printable(f"Finding {place}{where}, {finding['file']}: {finding['change']}"))
    on_seed, answers = gather(kinds, folder, run, finding, paths, position, oracle)
    before, after = (oracle.predictions(each)[:, 0].tolist() for each in (on_seed, answers))
    audited = finding["predictions"]
    if finding.get("answers_file") and inside(folder, finding["answers_file"]).exists():
        # The record may hold only a part.
        whole = completed(folder, {}, finding, oracle, answers[0])[1]
        audited = oracle.predictions(whole)[:, 0].tolist()
    for at, (model, path) in enumerate(zip(run["models"], paths, strict=True)):
        recorded = "recorded: " + describe(audited[at], names)
        if path is None:
            is_barred = names_code(Path(model["path"])) and not is_trusted()
            cause = "it is code and --trust was not given" if is_barred else "not found"
            print(printable(f"  {model['name']}: {cause}, so not run; {recorded}"))
            continue
        digest = sha256(path, run["settings"]["models"][at].get("weights"))
        file = "the audited file" if digest == model["sha256"] else "NOT the audited file"
        same = is_same(after[at], audited[at])
        line = f"  {model['name']}: {describe(before[at], names)} on the seed, "
        line += f"{describe(after[at], names)} on the finding, "
        print(printable(f"{line}{'as recorded' if same else recorded} ({file})"))
    judgement = oracle.judge(answers, on_seed)
    differ, clears = judgement.differ[0], judgement.clears(head["min_margin"])[0]
    print(verdict(differ, clears, head["min_margin"], is_alone=len(paths) == 1))
    return 0 if differ else 1


def main(kinds: Json, folder: str, arguments: list[str], job: Job = reproduce) -> int:
    """The script's exit status."""
    arguments = [each for each in arguments if each != "--trust"]  # `is_trusted` looks for it
    try:
        return job(Kinds(**kinds), Path(folder), arguments)
    except Exception as error:  # a damaged folder can fail in many ways
        cause = f"the run's record lacks {error}" if isinstance(error, KeyError) else error
        print(printable(f"reproduce.py: {cause}"), file=sys.stderr)
        return 2

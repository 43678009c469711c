"""`dxonnx compare` on generators, beside a plain script that generates one prompt at a time.

    python -m benchmarks.generators REFERENCE.onnx COPY.onnx ... [--prompts N]

The graphs have optimum's names, with tokenizer.json and config.json one folder up. The first copy
is compared alone and timed, in CPU seconds that include loading, and then the others together.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime as ort
from scipy.special import log_softmax
from tokenizers import Tokenizer

import dxonnx
from benchmarks.measuring import measured, print_machine, print_table, required_data
from dxonnx.backends.threads import thread_count
from dxonnx.portable.arrays import Array

_TOKENS, _OPENING = 16, 8  # of a continuation, and the words of a review that make a prompt


class Plain:
    """A model in onnxruntime, with nothing of dxonnx."""

    def __init__(self, path: Path) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads = thread_count()
        self.session = ort.InferenceSession(path, options)
        self.empty = {
            each.name: np.zeros((1, each.shape[1], 0, each.shape[3]), np.float32)
            for each in self.session.get_inputs()
            if each.name.startswith("past")
        }
        self.end = json.loads((path.parent.parent / "config.json").read_text())["eos_token_id"]

    def call(self, ids: Sequence[int], past: int, cache: dict[str, Array]) -> list[Array]:
        fed = {
            "input_ids": np.array([ids]),
            "attention_mask": np.ones((1, past + len(ids)), int),
            "position_ids": np.arange(past, past + len(ids))[None],
        }
        return list(self.session.run(None, fed | cache))

    def generate(self, prompt: list[int], text: Sequence[int] = ()) -> tuple[list[int], Array]:
        """Along `text` if it is given, which costs the same."""
        ids, past, cache = prompt, 0, self.empty
        said, steps = [], []
        for step in range(len(text) or _TOKENS):
            logits, *presents = self.call(ids, past, cache)
            steps.append(logits[0, -1])
            said.append(text[step] if text else int(steps[-1].argmax()))
            if said[-1] == self.end:
                break
            ids, past, cache = said[-1:], past + len(ids), dict(zip(cache, presents, strict=True))
        return said, np.array(steps)


def prompts_of(data: Path, count: int) -> list[str]:
    reviews = (data / "text" / "sst2_dev.tsv").read_text().splitlines()[1:]
    sentences = [max(line.split("\t"), key=len).split() for line in reviews]
    openings = [" ".join(words[:_OPENING]) for words in sentences if len(words) > _OPENING]
    return [*(data / "text" / "prompts.txt").read_text().splitlines(), *openings][:count]


def apart(reference: Sequence[Array], copy: Sequence[Array]) -> tuple[float, float]:
    """The mean KL divergence, and the share of equal top tokens."""
    divergences, same = [], []
    for pair in zip(reference, copy, strict=True):
        first, second = (log_softmax(each.astype(np.float64), axis=1) for each in pair)
        divergences += list((np.exp(first) * (first - second)).sum(axis=1))
        same += list(first.argmax(axis=1) == second.argmax(axis=1))
    return float(np.mean(divergences)), float(np.mean(same))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path)
    parser.add_argument("copies", type=Path, nargs="+")
    parser.add_argument("--prompts", type=int, default=64)
    arguments = parser.parse_args()
    data = required_data()
    reference, copies = arguments.reference, arguments.copies
    texts = prompts_of(data, arguments.prompts)
    print_machine()

    found, seconds = [], []
    with tempfile.TemporaryDirectory() as scratch:
        for group in filter(None, [copies[:1], copies[1:]]):
            out = Path(scratch) / str(len(found))
            with measured() as cost:
                found += dxonnx.compare(reference, *group, seeds=texts, out=out)["candidates"]
            seconds.append((cost.seconds, cost.peak_bytes))

    tokenizer = Tokenizer.from_file(str(reference.parent.parent / "tokenizer.json"))
    prompts, start = [tokenizer.encode(text).ids for text in texts], time.process_time()
    said, steps = zip(*map(Plain(reference).generate, prompts), strict=True)
    rows, plain_seconds = [], 0.0
    for path, candidate in zip(copies, found, strict=True):
        copy, pairs = Plain(path), zip(prompts, said, strict=True)
        if not rows or b"DynamicQuantizeLinear" in path.read_bytes():
            own = [copy.generate(*pair)[1] for pair in pairs]
        else:
            own = [copy.call(p + t[:-1], 0, copy.empty)[0][0, -len(t) :] for p, t in pairs]
        plain_seconds = plain_seconds or time.process_time() - start
        (kl, same), ours = apart(steps, own), candidate["measures"]
        figures = [f"{ours['kl']:.4g}", f"{kl:.4g}", f"{ours['same_top_token']:.1%}", f"{same:.1%}"]
        causes = ", ".join(each["kind"] for each in candidate["causes"])
        rows.append([path.stem, candidate["verdict"], *figures, causes, candidate["reason"]])
    headings = ["Copy", "Verdict", "KL", "Plain", "Same top", "Plain", "Causes", "Reason"]
    print_table(headings, rows)
    (taken, peak), speed = seconds[0], plain_seconds / seconds[0][0]
    print(f"compare {taken:.1f} s and {peak / 2**30:.2f} GiB, plain {plain_seconds:.1f} s")
    print(f"compare is {speed:.1f} times as fast")


if __name__ == "__main__":
    main()

"""How many digits does `prove` leave open, beside plain CROWN with the search?

It trains a 784-256-256-10 ReLU network on the last 8,000 of MNIST's test digits, and proves it
against its own answers on the first ones. All times, and `--seed-time`, are CPU seconds.
"""

import argparse
import gzip
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import torch

import dxonnx
from benchmarks.measuring import print_machine, print_table, required_data
from dxonnx.tools.prove import branching, clock, prover

_HELD_OUT, _EPOCHS, _BATCH = 2000, 12, 32
_GRAPH = """<ir_version: 8, opset_import: ["": 17]>
dense (float[N, 1, 28, 28] x) => (float[N, 10] y) {
    flat = Flatten(x)
    z0 = Gemm<transB=1>(flat, w0, w1)  h0 = Relu(z0)
    z1 = Gemm<transB=1>(h0, w2, w3)  h1 = Relu(z1)
    y = Gemm<transB=1>(h1, w4, w5)
}"""


def train(mnist: Path, path: Path) -> None:

    def read(name: str, header: int) -> torch.Tensor:
        content = gzip.decompress((mnist / f"t10k-{name}-ubyte.gz").read_bytes())
        return torch.tensor(np.frombuffer(content, np.uint8, offset=header))

    images = read("images-idx3", 16).reshape(-1, 784)[_HELD_OUT:] / 255
    labels = read("labels-idx1", 8).long()[_HELD_OUT:]
    torch.manual_seed(0)
    dense, relu = torch.nn.Linear, torch.nn.ReLU()
    network = torch.nn.Sequential(dense(784, 256), relu, dense(256, 256), relu, dense(256, 10))
    optimiser = torch.optim.Adam(network.parameters())
    for _ in range(_EPOCHS):
        for rows in torch.randperm(len(images)).split(_BATCH):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(network(images[rows]), labels[rows]).backward()
            optimiser.step()
    model = onnx.parser.parse_model(_GRAPH)
    for at, weights in enumerate(network.parameters()):
        tensor = onnx.numpy_helper.from_array(weights.detach().numpy(), f"w{at}")
        model.graph.initializer.append(tensor)
    onnx.save(model, path)


def measure(name: str, models: list[Path], out: Path, **arguments: object) -> list[object]:
    """A row of the table. Its time is that of the stages after the search."""
    spent, decide = [], prover.Prover.decide

    def timed(*given: object) -> object:
        start = time.process_time()
        verdict = decide(*given)
        spent.append(time.process_time() - start)
        return verdict

    with mock.patch.object(prover.Prover, "decide", timed):
        result = dxonnx.prove(models, out=out, **arguments)
    ends = Counter((each["outcome"], each["method"]) for each in result["outcomes"])
    late = result["counts"]["found"] - ends["found", "search"]
    mean = f"{np.mean(spent):.3f}" if spent else "–"
    return [name, *result["counts"].values(), ends["proved", "branching"], late, mean]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--eps", type=int, default=10)
    parser.add_argument("--offset", type=int, default=0)
    parser.add_argument("--limit", type=int, default=200)
    parser.add_argument("--seed-time", type=float, default=10)
    options = parser.parse_args()
    data = required_data()
    print_machine()
    mnist = data / "mnist"
    window = {"offset": options.offset, "limit": options.limit}
    settings = {"seeds": window, "search": {"shrink": False, "amplify": False}}
    shared = {"seeds": mnist / "t10k-images-idx3-ubyte.gz", "settings": settings}
    linf = shared | {"constraints": f"linf:eps={options.eps}"}
    with tempfile.TemporaryDirectory() as name, mock.patch.object(clock, "now", time.process_time):
        folder = Path(name)
        train(mnist, dense := folder / "dense.onnx")
        with mock.patch.object(branching, "_FIRST_STEPS", 0):
            rows = [measure("Plain CROWN", [dense], folder / "a", seed_time=0, **linf)]
        rows.append(measure("Optimised slopes", [dense], folder / "b", seed_time=0, **linf))
        rows.append(
            measure("All stages", [dense], folder / "c", seed_time=options.seed_time, **linf)
        )
        lenets = [mnist / f"lenet{number}.onnx" for number in (1, 4, 5)]
        rows.append(measure("LeNets", lenets, folder / "d", constraints="light:max=96", **shared))
    headings = "Proved", "Found", "Natural", "Open", "Proved by branching", "Found after the search"
    print_table(("Stages", *headings, "CPU seconds a seed"), rows)


if __name__ == "__main__":
    main()

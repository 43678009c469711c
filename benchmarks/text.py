"""The search for typos against random typos, on DistilBERT for SST-2 and its own answers.

    python -m benchmarks.text [--sentences N] [--offset N]

Random typos get as many evaluations as the search used, on all the sentences together, and five
more per sentence for its gradient. Each of their tries makes both typos, and they too stop at a
sentence's first finding. Neither side shrinks or amplifies. The model is downloaded and exported on
first use.
"""

import argparse
import time
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from benchmarks.hub import exported
from benchmarks.measuring import print_machine, print_table, required_data
from dxonnx.core.config import Config, ModelConfig, SearchConfig, SeedsConfig
from dxonnx.inputs.registry import make_constraints
from dxonnx.model.ensemble import Ensemble
from dxonnx.portable.arrays import stack
from dxonnx.search import CoverageGuide, Evaluator, OutOfTime, SearchState, search
from dxonnx.setup.assembly import assemble
from dxonnx.setup.subjects import Subjects
from dxonnx.store.confirm import Seed

_GRADIENT_COST = 6  # in forward passes; the search takes one gradient per sentence


@dataclass
class CappedEvaluator(Evaluator):
    most: float = np.inf

    def check_time(self) -> None:
        if self.evaluations >= self.most:
            raise OutOfTime


def trial(
    config: Config, ensemble: Ensemble, seeds: list[Seed], most: float = np.inf
) -> tuple[int, int, float]:
    """The confirmed findings, the evaluations and the CPU seconds of one search."""
    space, start, findings = ensemble.models[0].space, time.process_time(), 0
    evaluator = CappedEvaluator(space, most=most)
    state = SearchState(
        evaluator,
        ensemble,
        make_constraints(config, space)[0],
        config.search,
        CoverageGuide([], []),
        np.stack([seed.value for seed in seeds]),
        stack([seed.answers for seed in seeds]).T,
        np.random.default_rng(0),
    )
    with suppress(OutOfTime):
        for results in search(state, seeds, "typo"):
            findings += len(results)
    return findings, evaluator.evaluations, time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sentences", type=int, default=200)
    parser.add_argument("--offset", type=int, default=0)
    arguments = parser.parse_args()
    data = required_data()
    settings = SearchConfig(constraints=("typo:max=2",), shrink=False, amplify=False, device="cpu")
    config = Config(
        models=(ModelConfig(path=exported("text")),),
        seeds=SeedsConfig(path=data / "text" / "sst2_dev.tsv"),
        search=settings,
    )
    subjects = Subjects.open(config)
    (ensemble,) = assemble(config, subjects.load_models(), [])
    batch = subjects.seeds.read(arguments.offset, arguments.offset + arguments.sentences)
    answers = ensemble.verdict(batch.values)
    seeds = [
        Seed(index, batch.values[row], answers[:, row])
        for row, index in enumerate(batch.indices.tolist())
    ]
    print_machine()
    ours = trial(config, ensemble, seeds)
    budget = ours[1] + (_GRADIENT_COST - 1) * len(seeds)
    chance = settings.model_copy(update={"strategy": "random", "effort": 100})
    theirs = trial(config.model_copy(update={"search": chance}), ensemble, seeds, most=budget)
    print_table(
        ["Search", f"Findings on {len(seeds)} sentences", "Evaluations", "CPU seconds"],
        [
            (name, findings, f"{evaluations:,}", f"{seconds:.0f}")
            for name, (findings, evaluations, seconds) in (("greedy", ours), ("random", theirs))
        ],
    )
    print(f"The search gives {ours[0] / max(theirs[0], 1):.2f} times the findings of random typos.")


if __name__ == "__main__":
    main()

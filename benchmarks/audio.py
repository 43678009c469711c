"""On how many clips the search splits two classifiers of spoken digits, beside plain PGD.

    DXONNX_DATA=... python -m benchmarks.audio [--clips 120] [--offset 0] [--snr 30 40]

Both get the same gradients and the same clips, and onnxruntime judges both. Times are CPU seconds
without loading. PGD runs once with its usual 40 steps on each model, and once with as many
restarts as fit into the time that the search took.
"""

import argparse
import time

import numpy as np

from benchmarks.measuring import required_data
from dxonnx.core.config import Config, ModelConfig, SearchConfig, SeedsConfig
from dxonnx.inputs.constraints.ball import Ball, norms
from dxonnx.inputs.registry import make_constraint, make_domain
from dxonnx.model.ensemble import Ensemble
from dxonnx.portable.arrays import Array
from dxonnx.search import CoverageGuide, Evaluator, SearchState, search
from dxonnx.setup.assembly import assemble
from dxonnx.setup.subjects import Subjects
from dxonnx.store.confirm import Seed

STEPS = 40


def state_of(ensemble: Ensemble, ball: Ball, clips: Array) -> SearchState[Ball]:
    settings = SearchConfig(shrink=False, amplify=False, device="cpu")
    guide, answers = CoverageGuide([], []), ensemble.verdict(clips)
    rng = np.random.default_rng(0)
    return SearchState(Evaluator(ball.space), ensemble, ball, settings, guide, clips, answers, rng)


def ours(state: SearchState[Ball]) -> int:
    seeds = [Seed(at, clip, state.on_seeds[:, at]) for at, clip in enumerate(state.seeds)]
    return sum(map(len, search(state, seeds, "snr")))


def pgd(state: SearchState[Ball], *, from_noise: bool = False, until: float = np.inf) -> int:
    """Steps of 2.5 radii in all along the unit gradient (Madry et al., ICLR 2018). A clip leaves
    as soon as the models differ on it."""
    ball = state.constraint
    for model in state.groups:
        rows = state.without_hit()
        inputs = state.seeds[rows]
        if from_noise:
            inputs = ball.render(inputs, ball.sample(inputs, state.rng))
        for _ in range(STEPS):
            if not len(rows) or time.process_time() > until:
                break
            seeds, goals = state.seeds[rows], state.targets.goals[model, 0, rows]
            loss, gradient = state.gradient([model], rows, goals, inputs)
            if (loss <= 0).any():
                state.judge(rows[loss <= 0], inputs[loss <= 0])
            strides = 2.5 / STEPS * ball.radii(seeds) / np.maximum(norms(gradient), 1e-30)
            inputs = ball.render(seeds, inputs - strides[:, None].astype("f4") * gradient)
            rows, inputs = rows[~state.hit[rows]], inputs[~state.hit[rows]]
    return int(state.hit.sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, default=120)
    parser.add_argument("--offset", type=int, default=0)
    parser.add_argument("--snr", type=float, nargs="+", default=[30, 40])
    given = parser.parse_args()
    data = required_data()
    config = Config(
        models=tuple(ModelConfig(path=data / "audio" / f"digits_{n}.onnx") for n in "ab"),
        seeds=SeedsConfig(path=data / "audio" / "clips"),
        search=SearchConfig(device="cpu"),
    )
    subjects = Subjects.open(config)
    (ensemble,) = assemble(subjects.config, subjects.load_models(), [])
    clips = subjects.seeds.read(0, len(subjects.seeds)).values
    clips = clips[given.offset :: max(len(clips) // given.clips, 1)][: given.clips]
    clips = clips[~ensemble.oracle.judge(ensemble.verdict(clips)).differ]
    assert all(head.gradient and head.batching for head in ensemble.heads)
    print(f"Of {len(clips)} clips on which the models agree:")
    print("| SNR | dxonnx | PGD in that time | PGD, 40 steps |\n|--:|--:|--:|--:|")
    for decibels in given.snr:
        ball = make_constraint(f"snr:min={decibels}", make_domain(subjects.seeds.space))
        assert isinstance(ball, Ball)
        own, timed, usual = (state_of(ensemble, ball, clips) for _ in range(3))
        start = time.process_time()
        found, seconds = ours(own), time.process_time() - start
        until = time.process_time() + seconds
        in_time = pgd(timed, until=until)
        while time.process_time() < until and not timed.hit.all():
            in_time = pgd(timed, from_noise=True, until=until)
        start = time.process_time()
        whole = f"{pgd(usual)} in {time.process_time() - start:.1f} s"
        print(f"| {decibels:g} dB | {found} in {seconds:.1f} s | {in_time} | {whole} |")


if __name__ == "__main__":
    main()

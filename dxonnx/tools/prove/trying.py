"""Try every setting of a constraint on the untouched files, which is exact for any model."""

import hashlib
from collections.abc import Iterator
from itertools import chain, combinations, islice

import numpy as np

from dxonnx.inputs.constraints.base import Constraint
from dxonnx.model.ensemble import Ensemble
from dxonnx.portable.arrays import Answers, Array, is_broken
from dxonnx.portable.oracles.argmax import Argmax
from dxonnx.portable.oracles.base import Judgement
from dxonnx.portable.oracles.labels import MultiLabel
from dxonnx.store.confirm import Seed, confirm, confirm_nonfinite
from dxonnx.tools.prove.allowed import Settings
from dxonnx.tools.prove.clock import Deadline
from dxonnx.tools.prove.verdict import UNCONFIRMED, Verdict

_AT_ONCE, _VALUES_AT_ONCE = 512, 2**21  # the clock is read between batches of at most this size


def try_all(
    ensemble: Ensemble,
    constraint: Constraint,
    settings: Settings,
    seed: Seed,
    margin: float,
    tag: str,
    deadline: Deadline,
) -> Verdict:
    space, tried, doubt = constraint.space, 0, None
    on_seed, seen = ensemble.verdict(seed.value[None]), set[bytes]()
    for points in _batches(constraint, settings, seed):
        if tried and deadline.has_passed:
            reason = f"--seed-time ran out after {tried:,} of {settings.count:,} settings"
            return Verdict("open", reason=reason)
        tried += len(points)
        seeds = np.repeat(seed.value[None], len(points), axis=0).astype(space.real)
        inputs = constraint.render(seeds, points).astype(space.dtype)
        if constraint.motion(points) is None:
            rows = [row for row, each in enumerate(inputs) if _is_new(each, seen)]
            if not rows:
                continue
            points, inputs = points[rows], inputs[rows]
        on_seeds = ensemble.moved(on_seed.repeat(len(points), axis=1), constraint.motion(points))
        answers = ensemble.verdict(inputs, on_seeds)
        broken = np.asarray(is_broken(answers).any(axis=0))
        for row in np.flatnonzero(broken | _splits(ensemble, answers, on_seeds, margin)):
            parameters = constraint.parameters(points[row])
            is_seed = inputs[row].tobytes() == seed.value.tobytes()
            if not is_seed and constraint.measure(seed.value, inputs[row], parameters) is None:
                continue
            if broken[row]:
                records = confirm_nonfinite(ensemble, seed, inputs[row], constraint.spec, tag)
                reason = "an allowed change brings about NaN or infinity"
                doubt = Verdict("open", reason=reason, results=records)
            elif result := confirm(ensemble, constraint, tag, [seed], points[[row]])[0]:
                return Verdict("found", "enumeration", results=[result])
            else:
                doubt = doubt or Verdict("open", reason=UNCONFIRMED)
    return doubt or Verdict("proved", "enumeration")


def _batches(constraint: Constraint, settings: Settings, seed: Seed) -> Iterator[Array]:
    size = max(1, min(_AT_ONCE, _VALUES_AT_ONCE // seed.value.size))
    points = chain(
        constraint.start(seed.value[None].astype(constraint.space.real)), settings.points
    )
    while batch := list(islice(points, size)):
        yield np.stack(batch)


def _is_new(value: Array, seen: set[bytes]) -> bool:
    before = len(seen)
    seen.add(hashlib.blake2b(value.tobytes(), digest_size=16).digest())
    return len(seen) > before


def _splits(ensemble: Ensemble, answers: Answers, on_seeds: Answers, margin: float) -> Array:
    """This is wider than a finding, which needs every participant to be sure. A third model that
    is tied excuses no split of two others, nor does a tie on the seed excuse a lone model."""
    oracle = ensemble.oracle
    found = [oracle.judge(answers, on_seeds)]
    for pair in map(list, combinations(range(len(answers)), 2)):
        found.append(oracle.judge(answers[pair], on_seeds[pair]))
    if len(ensemble.heads) == 1 and isinstance(oracle, Argmax):
        found.append(Judgement(found[0].differ, oracle.judge(answers[:1]).margin))
    elif len(ensemble.heads) == 1 and isinstance(oracle, MultiLabel):
        now, before = oracle.leads(answers)
        lead = np.where((now > 0) != (before > 0), np.abs(now), 0).max(axis=-1)
        found.append(Judgement(found[0].differ, lead))
    return np.any([each.differ & ~(each.margin < margin) for each in found], axis=0)

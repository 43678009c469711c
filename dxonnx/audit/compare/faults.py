"""Faults that no worst seed shows, such as a lost output. A few seeds are kept that do show them,
and `verify` compares the models on those again."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from dxonnx.audit.compare.generators.survey import whole_survey
from dxonnx.core.config import Config
from dxonnx.core.errors import ModelError, SeedError
from dxonnx.core.records.comparison import UNCHANGED, Fault, Pair
from dxonnx.core.records.findings import Check, Outcome
from dxonnx.core.space import Space
from dxonnx.inputs.base.seeds import SeedBatch, Seeds
from dxonnx.model.model import Model, providers_of
from dxonnx.portable.arrays import Array
from dxonnx.setup.pairing import assemble_pairs
from dxonnx.store.accounts import file_name
from dxonnx.store.locate import Located
from dxonnx.store.reader import RunFolder

_FOLDER = "faults"
_BROKEN = "broken"  # the kind of a pair's `fault`, beside those of its causes
# Seeds to try. One shows a lost output, while a way of calling may need as many as it is tried on.
_SAMPLES = (1, 8, 64)


class _Sample(Seeds):
    def __init__(self, space: Space, values: Array) -> None:
        super().__init__(Path(_FOLDER), space, len(values))
        self._values = values

    def _read(self, start: int, stop: int) -> SeedBatch:
        return SeedBatch(np.arange(start, stop), self._values[start:stop])

    def _content(self) -> Iterator[bytes]:
        return map(self.space.files.save, self._values)


def find_faults(
    pairs: Iterable[Pair], config: Config, models: Sequence[Model], seeds: Seeds, window: range
) -> tuple[list[Fault], dict[str, Array]]:
    """The pairs' faults that the first few seeds show, and these seeds by their files' names."""
    faults: list[Fault] = []
    inputs: dict[str, Array] = {}
    for (reference, candidate), wanted in _unshown(pairs).items():
        both = models[reference], models[candidate]
        for size in sorted({min(each, len(window)) for each in _SAMPLES}):
            batch = seeds.read(window.start, window.start + size)
            indices = batch.indices.tolist()
            files = [file_name(_FOLDER, at, "", seeds.space.files.suffix) for at in indices]
            shown = wanted & _kinds(config, both, batch.values) if indices else set()
            for kind in sorted(shown):
                pair = {"reference": reference, "candidate": candidate}
                faults.append(Fault(**pair, kind=kind, seed=indices[0], files=files))
                inputs |= dict(zip(files, batch.values, strict=True))
            if not (wanted := wanted - shown):
                break
    return faults, inputs


def _unshown(pairs: Iterable[Pair]) -> dict[tuple[int, int], set[str]]:
    """By reference and candidate, the kinds of fault that running the worst seeds leaves out."""
    kinds: dict[tuple[int, int], set[str]] = {}
    for pair in pairs:
        own = set() if pair.worst else {cause.kind for cause in pair.causes}
        if pair.fault and not any(each.nonfinite for each in pair.conditions):  # NaN has a log
            own.add(_BROKEN)
        if own:
            kinds.setdefault((pair.reference, pair.candidate), set()).update(own)
    return kinds


def check_fault(
    folder: RunFolder, located: Sequence[Located], models: Sequence[Model], fault: Fault
) -> Check:
    both = models[fault.reference], models[fault.candidate]
    is_replaced = not (located[fault.reference].original and located[fault.candidate].original)
    outcome, problem = _run(folder, both, fault, is_replaced)
    return Check.on_one_provider(
        "fault", fault.seed, UNCHANGED, fault.files[0], providers_of(both), outcome, problem
    )


def _run(
    folder: RunFolder, both: Sequence[Model], fault: Fault, is_replaced: bool
) -> tuple[Outcome, str | None]:
    try:
        kinds = _kinds(folder.config, both, np.stack([folder.input(at) for at in fault.files]))
    except (SeedError, ModelError) as error:
        return "not checkable", str(error)
    if fault.kind in kinds:
        return "holds", None
    if kinds and is_replaced:  # one fault can hide another
        return "holds", f"there is now another fault: {', '.join(sorted(kinds))}"
    return "fixed" if is_replaced else "not reproduced", f"the fault ({fault.kind}) is gone"


def _kinds(config: Config, both: Sequence[Model], values: Array) -> set[str]:
    """Of the faults that a comparison of a reference and a candidate finds on these seeds."""
    seeds = _Sample(both[0].space, values)
    decoded = assemble_pairs(config, both, 0, None, [])
    survey = whole_survey(config, both, decoded, seeds, [None] * len(decoded))
    survey.add(seeds.read(0, len(seeds)))
    pairs = survey.comparison(len(seeds)).pairs
    kinds = {cause.kind for pair in pairs for cause in pair.causes}
    return kinds | {_BROKEN for pair in pairs if pair.fault}

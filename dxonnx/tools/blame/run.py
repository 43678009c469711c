"""The whole job: load a pair, divide it, search it, and mend the candidate."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np

from dxonnx.core.config import Config
from dxonnx.core.destinations import check_new_file
from dxonnx.core.errors import ConfigError, ModelError, SeedError
from dxonnx.core.progress import Listener, Progress
from dxonnx.core.words import percent
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Array
from dxonnx.setup.assembly import assemble
from dxonnx.setup.subjects import Subjects
from dxonnx.tools.blame.describe import describe, describe_overflow, first_overflow
from dxonnx.tools.blame.graph import Graph
from dxonnx.tools.blame.hybrid import hybrid
from dxonnx.tools.blame.measure import Yardstick, shared_outputs
from dxonnx.tools.blame.parting import find_parting, has_graphs
from dxonnx.tools.blame.parts import Division, Part, divide
from dxonnx.tools.blame.reading import read_pair
from dxonnx.tools.blame.restore import restore
from dxonnx.tools.blame.result import Blame
from dxonnx.tools.blame.search import Restored, Search
from dxonnx.tools.blame.writing import check_weights_file

# Each trial runs every seed, so a model gets as many as fit this many bytes of tensors.
_BYTES_PER_TRIAL, _FEWEST_SEEDS, _MOST_SEEDS = 2**28, 6, 256
_SEEDS_PER_PROBE, _MOST_PROBES = 4, 4
_EXPLAINED = 0.5  # of the error, that restoring every part should remove at least


def blame(
    config: Config, listener: Listener, *, mend: Path | None = None, keep: int | None = None
) -> Blame:
    """The first model of `config` is the reference. `keep` parts are restored in `mend`: by
    default those that stand out, or else the worst one."""
    _check(config, mend, keep)
    listener.progress(Progress("Loading models"))
    subjects = Subjects.open(config)
    if mend is not None:
        check_weights_file(mend, subjects.model_bytes, "--mend")
    models = subjects.load_models()
    if mend is None and not has_graphs(models):
        for note in subjects.notes(models):
            listener.note(note)
        return find_parting(models, _choose_seeds(subjects, models[0], False, listener)[0])
    decided: list[str] = []
    ensembles = assemble(config, models, decided)
    reference, candidate = read_pair(*models)
    seeds, held_out = _choose_seeds(subjects, models[0], mend is not None, listener)
    for note in (*subjects.notes(models), *decided):
        listener.note(note)
    yardstick = Yardstick(ensembles, reference, candidate, seeds)
    result = Blame(
        models[0].name,
        models[1].name,
        "same",
        int(yardstick.is_sound.sum()),
        [each.heads[0].decoder.outputs[0] for each in ensembles],
        yardstick.drift(yardstick.untouched),
    )
    if yardstick.is_same():
        return result

    listener.progress(Progress("Matching parts"))
    errors = yardstick.errors(yardstick.untouched, ())
    worst_first = seeds[np.argsort(-errors, kind="stable")][: result.seeds]
    division, overflow = divide_on(reference, candidate, worst_first, shared_outputs(ensembles))
    if not division.is_related:
        if mend is not None:
            raise unrelated(division)
        return replace(result, verdict="unrelated")

    trials = count(1)

    def measure(restored: Restored) -> float:
        listener.progress(Progress("Restoring parts", next(trials)))
        proto = hybrid(division, restored)
        inputs = [each.name for each in proto.graph.input]
        outputs = yardstick.run(candidate.open(proto), inputs)
        return yardstick.error(outputs, division.selected)

    search = Search([part for part in division.parts if part.nodes], measure)
    culprits = search.culprits()
    wanted = keep or len(culprits) or 1
    largest = search.next_worst(culprits, wanted - len(culprits))
    result = replace(
        result,
        verdict="located" if culprits else "spread",
        parts=sum(bool(part.nodes) for part in division.parts),
        culprits=[describe(division, part, search.share([part])) for part in culprits],
        together=round(search.share(culprits), 4) if culprits else None,
        largest=[describe(division, part, search.share([part])) for part in largest],
        overflow=describe_overflow(division, overflow) if overflow else None,
        notes=_notes(division, [*culprits, *largest], search.share(search.parts), overflow),
        trials=search.trials,
    )
    if mend is None:
        return result
    chosen = [*culprits, *largest][:wanted]
    if keep is None:  # an overflow that this provider hides would still show on another
        chosen += [part for part in division.parts if overflow in part.nodes and part not in chosen]
    if not chosen:
        raise ModelError(f"{models[1].file.path}: has no part that the reference could replace.")
    listener.progress(Progress("Mending"))
    unseen = Yardstick(ensembles, reference, candidate, held_out)
    return replace(result, mended=restore(division, chosen, unseen, mend))


def divide_on(
    reference: Graph, candidate: Graph, worst_first: Array, outputs: dict[str, str]
) -> tuple[Division, str | None]:
    """The parts, and the first node that overflows float16 on one of the seeds."""
    # The worst seed shows a fault that few seeds meet, and the others keep that in proportion.
    probes = worst_first[:: max(_SEEDS_PER_PROBE, -(-len(worst_first) // _MOST_PROBES))]
    overflow, overflowing = first_overflow(candidate, worst_first)
    shared = {name: reference.prefix + ours for name, ours in outputs.items()}
    return divide(reference, candidate, np.concatenate([probes, overflowing]), shared), overflow


def unrelated(division: Division) -> ModelError:
    ours, theirs = (each.model.file.path for each in (division.reference, division.candidate))
    return ModelError(
        f"{theirs}: cannot be mended from {ours}, because the two are unrelated: few of their "
        "layers compute the same."
    )


def _check(config: Config, mend: Path | None, keep: int | None) -> None:
    if len(config.models) != 2:
        raise ConfigError(
            f"blame takes two models, a reference and a candidate, not {len(config.models)}"
        )
    if keep is not None and keep < 1:
        raise ConfigError(f"--keep must be at least 1, not {keep}")
    if mend is not None:
        check_new_file(mend, "--mend")


def _choose_seeds(
    subjects: Subjects, model: Model, holds_out: bool, listener: Listener
) -> tuple[Array, Array]:
    """Seeds to blame on and others to measure a mend on, both spread over all the chosen ones,
    which may be sorted by class."""
    window = subjects.window
    most = int(
        np.clip(_BYTES_PER_TRIAL // model.network.bytes_per_input, _FEWEST_SEEDS, _MOST_SEEDS)
    )
    places = np.linspace(window[0], window[-1], min(len(window), 2 * most)).round().astype(int)
    found = []
    for place in places.tolist():
        batch = subjects.seeds.read(place, place + 1)
        found += [batch.values] * len(batch.values)
        for _, cause in batch.skipped:
            listener.note(f"Skipped {cause}")
    seeds = np.concatenate(found or [subjects.samples])
    if not holds_out and len(seeds) <= most:
        return seeds, seeds[:0]
    if len(seeds) < 2:
        raise SeedError(
            f"{subjects.seeds.path}: --mend needs at least two seeds, since it is measured on "
            "others than those that blame uses"
        )
    return seeds[::2], seeds[1::2]


def _notes(
    division: Division, named: Sequence[Part], explained: float, overflow: str | None
) -> list[str]:
    notes = []
    reference, candidate = division.reference, division.candidate
    if any(
        not reference.unnamed.isdisjoint(part.reference_nodes)
        or (not candidate.unnamed.isdisjoint(part.nodes) and part.precision == "float32")
        for part in named
    ):
        notes.append(
            "Nodes that have no name are listed by their first output. A quantiser or converter "
            "needs them named so first: `for node in model.graph.node: node.name = node.name or "
            "node.output[0]`."
        )
    matched = {cut.reference for part in division.parts for cut in part.cuts}
    if set(reference.inputs) - matched - division.transposed.keys():
        notes.append(
            "The two models are fed different values, so a difference in their preprocessing "
            "counts as part of the first layer."
        )
    if overflow:
        notes.append(
            "onnxruntime's float16 converter leaves casts to float16 between blocked nodes, where "
            "values overflow again. `OnnxModel.remove_cascaded_cast_nodes` removes them."
        )
    if explained < _EXPLAINED:
        notes.append(
            f"Restoring every part that could be matched removes only {percent(max(explained, 0))} "
            "of the error. The rest comes from nodes that have no counterpart in the reference, or "
            "from inputs and outputs of another precision."
        )
    return notes

"""The comparison with which a run opens, on a bounded sample of its seeds."""

import math
import time
from collections.abc import Sequence

import numpy as np

from dxonnx.audit.compare.generators.survey import survey_type
from dxonnx.audit.shard import Shards
from dxonnx.core.errors import ModelError
from dxonnx.core.progress import Listener, Progress
from dxonnx.core.records.comparison import Comparison
from dxonnx.inputs.registry import make_domain
from dxonnx.model.ensemble import Ensemble
from dxonnx.setup.ranking import sample_size
from dxonnx.setup.subjects import Subjects

_FEWEST_SEEDS, _MOST_SEEDS = 32, 512
_MODEL_BYTES = 2**34  # times the seeds of the sample, since large models are slow
_BLOCKS = 16  # of neighbouring seeds, spread over all of them, which may be sorted by class
_TIME_SHARE = 0.2  # of a time limit


def opening_comparison(
    subjects: Subjects,
    ensembles: Sequence[Ensemble],
    shards: Shards,
    listener: Listener,
    notes: list[str],
) -> Comparison | None:
    """`None` for one model, or where it cannot be made, which is then added to `notes`."""
    config, seeds = subjects.config, subjects.seeds
    reference = ensembles[0].position(config.search.reference, "--reference")
    if len(ensembles[0].heads) < 2:
        return None
    deadline = time.monotonic() + (config.search.time_limit or math.inf) * _TIME_SHARE
    domain, blocks = make_domain(seeds.space, config.features), _blocks(subjects, shards.size)
    whole = [each for each in ensembles if each.is_complete]
    survey = survey_type(ensembles)(
        ensembles, domain, seeds, shards.labels, reference, keeps_examples=False, searched=whole
    )
    try:
        for block in blocks:
            listener.progress(Progress("Comparing", survey.count, sum(map(len, blocks))))
            survey.add(seeds.read(block.start, block.stop))
            if survey.count and time.monotonic() > deadline:
                break
        return survey.comparison(len(subjects.window)) if survey.count else None
    except ModelError as error:  # the search may never meet such an input
        notes.append(f"The models could not be compared under everyday changes. {error}")
        return None


def _blocks(subjects: Subjects, shard_size: int) -> list[range]:
    """In an order that leaves them spread out if time runs short."""
    window = subjects.window
    wanted = min(sample_size(subjects.seeds.space), _MODEL_BYTES // subjects.model_bytes)
    wanted = min(int(np.clip(wanted, _FEWEST_SEEDS, _MOST_SEEDS)), len(window))
    size = math.ceil(wanted / _BLOCKS)
    if subjects.config.search.time_limit is None and wanted == len(window):
        size = shard_size
    blocks = [window[at : at + size] for at in range(0, len(window), size)]
    chosen = np.linspace(0, len(blocks), math.ceil(wanted / size), endpoint=False).astype(int)
    return [blocks[at] for at in np.random.default_rng(0).permutation(chosen).tolist()]

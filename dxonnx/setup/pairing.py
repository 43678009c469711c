"""Decide how each candidate is read beside the reference, with no regard to other candidates."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dxonnx.core.config import Config
from dxonnx.core.errors import ConfigError, ModelError, SeedError
from dxonnx.kinds.base.matching import OtherClassesError
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.head_raw import among
from dxonnx.model.model import Model
from dxonnx.model.outputs import NoOracleError
from dxonnx.portable.arrays import Array
from dxonnx.setup.assembly import assemble

_SATURATED = 30  # a lead in logits, from which no probability shows a difference
# A candidate that sets one of these may be unreadable by the user's mistake, not by its own.
_READING_KEYS = (
    "output",
    "output_kind",
    "class_map",
    "pooling",
    "detector",
    "masks",
    "output_range",
    "output_channel_order",
)


def assemble_pairs(
    config: Config, models: Sequence[Model], reference: int, labels: Array | None, notes: list[str]
) -> list[Ensemble]:
    """The decoded heads of a comparison, which may be none. Candidates that are read alike share
    an ensemble, in which the others are absent. What was decided is added to `notes`."""
    ensembles: list[Ensemble] = []
    for at, model in enumerate(models):
        if at == reference:
            continue
        own: list[str] = []
        for pair in _decoded(config, models[reference], model, labels, own):
            shared = next((e for e in ensembles if _reads_alike(e, reference, pair)), None)
            if shared is None:
                name = pair.name
                if any(each.name == name for each in ensembles):
                    name = f"{pair.heads[0].decoder.outputs[0]}, for {model.name}"
                heads = among(list(models), {reference: pair.heads[0], at: pair.heads[1]})
                ensembles.append(replace(pair, heads=heads, name=name))
            else:
                heads = [*shared.heads[:at], pair.heads[1], *shared.heads[at + 1 :]]
                ensembles = [replace(e, heads=heads) if e is shared else e for e in ensembles]
        notes += [note for note in own if note not in notes]
    return sorted(ensembles, key=lambda each: not each.is_complete)


def _decoded(
    config: Config, reference: Model, model: Model, labels: Array | None, notes: list[str]
) -> list[Ensemble]:
    oracle = config.oracle
    raw = {name for name, rule in oracle.heads.items() if rule.kind == "raw"}
    if oracle.kind == "raw":
        return []
    heads = {name: rule for name, rule in oracle.heads.items() if name not in raw}
    config = config.model_copy(update={"oracle": oracle.model_copy(update={"heads": heads})})
    try:
        found = assemble(config, [reference, model], notes, reads_rest=True)
        kept = [each for each in found if not _holds_values(each, labels)]
        if not kept:
            notes.clear()
        return [each for each in kept if each.heads[0].decoder.outputs[0] not in raw]
    except (ModelError, ConfigError, SeedError) as error:
        failure = error
    notes.clear()
    try:
        assemble(config, [reference], [], reads_rest=True)
    except NoOracleError:
        if oracle.kind or heads:
            raise
        return []
    given = [key for key in _READING_KEYS if key not in (model.config.sources or {})]
    is_set = any(getattr(model.config, key) is not None for key in given)
    if isinstance(failure, OtherClassesError) or (is_set and isinstance(failure, ConfigError)):
        raise failure
    notes.append(f"{model.name} is compared by its raw outputs. {str(failure).rstrip('.')}.")
    return []


def _holds_values(ensemble: Ensemble, labels: Array | None) -> bool:
    """Whether numbers that were guessed to be class scores make no sense as such, so that only
    their raw values are compared: their labels are fractions, or they give one sure class."""
    if not (ensemble.is_guess and ensemble.oracle.reads == "classes"):
        return False
    head = ensemble.heads[0]
    if labels is not None and ensemble.name is None:
        if labels.dtype.kind == "f" and (labels[np.isfinite(labels)] % 1).any():
            return True
        if len(set(labels.ravel().tolist())) <= head.decoder.width:
            return False
    scores = head.decode(head.model.probed, head.model.network.samples)["scores"]
    best, second = np.sort(scores, axis=1)[:, :-3:-1].T
    is_one = head.decoder.width == 2 or len(set(scores.argmax(axis=1).tolist())) == 1
    return is_one and bool(np.median(best - second) > _SATURATED)


def _reads_alike(ensemble: Ensemble, reference: int, pair: Ensemble) -> bool:
    own = replace(ensemble, heads=[], name=pair.name) == replace(pair, heads=[])
    return own and ensemble.heads[reference].decoder == pair.heads[0].decoder

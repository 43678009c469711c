"""Any output can be read as it is. How is settled by its values on the probes alone."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dxonnx.kinds.base.recogniser import Lineup, Recogniser
from dxonnx.model.counterparts import axes_like, raw_reader
from dxonnx.model.model import Model
from dxonnx.model.outputs import NoOracleError
from dxonnx.portable.arrays import Array
from dxonnx.portable.decoders.base import Decoder
from dxonnx.portable.decoders.raw import Raw, as_array

_SHORTEST_RANKING = 3  # values; fewer are often in order by chance


class RawRecogniser(Recogniser):
    decoder_type = Raw

    def heads(self, model: Model) -> list[str]:
        raise only_for_compare(model)

    def decoder(self, model: Model, head: str, oracle_kind: str) -> Raw:
        plain = replace(raw_reader(model, head), holds_labels=True)
        arrays = [plain.read(each[head]) for each in model.probed]
        is_finite = np.concatenate([np.isfinite(a) if _is_float(a) else True for a in arrays], None)
        return replace(
            plain,
            holds_labels=not _is_quantity(arrays[0]),
            entry=_entry(model, arrays),
            has_blanks=bool(is_finite.any() and not is_finite.all()),
        )

    def check(self, model: Model, decoder: Decoder) -> None:
        decoder.decode(decoder.rows([model.probed[0][decoder.outputs[0]]]))

    def align(self, decoders: list[Raw], lineup: Lineup) -> list[Raw]:
        own, like = list(decoders), decoders[lineup.guide]
        for at, model in enumerate(lineup.models):
            if at != lineup.guide and not lineup.recorded[at] and not like.axes:
                axes = axes_like(lineup.models[lineup.guide], like.output, model, own[at].output)
                own[at] = replace(own[at], axes=axes)
        return [
            replace(
                each, holds_labels=like.holds_labels, entry=like.entry, has_blanks=like.has_blanks
            )
            for each in own
        ]


def only_for_compare(model: Model) -> NoOracleError:
    return NoOracleError(
        f'{model.file.path}: kind = "raw" is for `dxonnx compare`, and cannot be searched. For '
        'an output of a fixed size, set kind = "distance" and a tolerance under [oracle].'
    )


def _is_float(values: Array) -> bool:
    return values.dtype.kind == "f"


def _is_quantity(values: Array) -> bool:
    """Narrow integers are pixels or sound. Wide ones are classes, tokens or indices."""
    return _is_float(values) or (values.dtype.kind in "iu" and values.dtype.itemsize <= 2)


def _entry(model: Model, arrays: Sequence[Array]) -> int:
    """The values per entry, if the output is a list of the best results, or goes with one.

    Such a list is sorted by a score, or has a length that follows the input's values.
    """
    lengths = {_ranked_length([each[name] for each in model.probed]) for name in model.probed[0]}
    shapes = {each.shape for each in arrays}
    if len(shapes) > 1 and not model.encoder.is_ragged:
        first, second, *_ = sorted(shapes)
        axis = next((at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), 0)
        return int(np.prod(second[axis + 1 :]))
    sides = [side for side in arrays[0].shape if side != 1]
    return arrays[0].size // sides[0] if sides and sides[0] in lengths - {0} else 0


def _ranked_length(results: Sequence[Any]) -> int:
    """The length of an output's first axis, if some column falls along it for every input."""
    arrays = [np.squeeze(as_array(each)) for each in results]
    if len({a.shape for a in arrays}) > 1 or arrays[0].ndim not in (1, 2):
        return 0
    if not _is_float(arrays[0]) or len(arrays[0]) < _SHORTEST_RANKING:
        return 0
    with np.errstate(all="ignore"):
        steps = np.diff(np.stack(arrays), axis=1)
    falls = (steps <= 0).all(axis=(0, 1)) & (steps < 0).any(axis=(0, 1))
    return len(arrays[0]) if falls.any() else 0

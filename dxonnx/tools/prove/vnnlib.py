"""A seed's claim in VNN-LIB, for another verifier to check or continue.

Each model gets a file about its own input and output, which describes a counterexample. If those of
all models are unsatisfiable, the seed's claim holds. Versions 1.0 and 2.0 each have parsers that
refuse the other, so each file is written in both.
"""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from dxonnx.audit.searcher import Searcher
from dxonnx.core.errors import ConfigError
from dxonnx.model.ensemble import Ensemble
from dxonnx.model.head import Head
from dxonnx.model.model import Model
from dxonnx.portable.arrays import Array
from dxonnx.portable.decoders.classes import Classes
from dxonnx.portable.decoders.columns import ColumnDecoder
from dxonnx.portable.decoders.labels import LabelScores
from dxonnx.portable.decoders.values import Values
from dxonnx.portable.oracles.argmax import Argmax, Argmin
from dxonnx.portable.oracles.distance import Distance
from dxonnx.portable.oracles.labels import MultiLabel
from dxonnx.store.confirm import Seed
from dxonnx.store.writer import Store
from dxonnx.tools.prove.allowed import boxes_of
from dxonnx.tools.prove.circuit import NotCovered
from dxonnx.tools.prove.encoding import linear_maps

FOLDER = "vnnlib"
_TIMEOUT = 300  # seconds, for the last column of instances.csv; VNN-COMP's usual


class Properties:
    def __init__(self, searcher: Searcher, margin: float) -> None:
        (self._constraint, *more), self._margin = searcher.constraints, margin
        self._ensemble: Ensemble = searcher.ensembles[0]
        self._listed: list[tuple[str, str, int]] = []
        boxes = boxes_of(self._constraint, searcher.models[0].network.samples[0])
        if more or boxes is None or len(list(islice(boxes, 2))) != 1:
            raise ConfigError(
                "--vnnlib needs one constraint that is one box, such as linf, or occlusion with at="
            )
        self._maps = []
        for head in self._ensemble.heads:
            file, decoder = head.model.file, head.decoder
            try:
                if searcher.ensembles[1:] or len(file.outputs) > 1 or len(file.inputs) > 1:
                    raise NotCovered("it has several inputs or outputs")
                if not _is_plain(self._ensemble, head) or file.outputs[0].dtype is None:
                    raise NotCovered(f"its {decoder.answer} are no plain row of numbers")
                (own,) = linear_maps(head.model).values()
            except NotCovered as error:
                raise ConfigError(f"{file.path}: --vnnlib cannot describe it: {error}") from None
            self._maps.append(own)

    def write(self, store: Store, seeds: Sequence[Seed]) -> None:
        (seed,) = seeds
        box = next(boxes_of(self._constraint, seed.value) or iter(()))
        low, high = (each.ravel() for each in box)
        for at, head in enumerate(self._ensemble.heads):
            matrix, offset = self._maps[at]
            middle, radius = (
                matrix @ (low + high) / 2 + offset.ravel(),
                abs(matrix) @ (high - low) / 2,
            )
            name = f"{seed.index:06}-{at + 1}.vnnlib"
            for folder, declared, x, y in _versions(head.model):
                lines = [f"; Seed {seed.index} under {self._constraint.name}.", *declared]
                for own, least, most in zip(x, middle - radius, middle + radius, strict=True):
                    lines.append(f"(assert (>= {own} {_number(least)}))")
                    lines.append(f"(assert (<= {own} {_number(most)}))")
                splits = (f"  (and {each})" for each in self._splits(head, seed, y))
                text = "\n".join([*lines, "(assert (or", *splits, "))", ""])
                store.save_file(f"{FOLDER}/{folder}{name}", text.encode())
            self._listed.append((str(head.model.file.path.absolute()), name, _TIMEOUT))

    def save_list(self, store: Store) -> None:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(self._listed)
        store.save_file(f"{FOLDER}/instances.csv", text.getvalue().encode(errors="surrogateescape"))

    def _splits(self, head: Head, seed: Seed, y: list[str]) -> Iterator[str]:
        """Parsers of 1.0 take no sums, so a margin between two outputs is left out."""
        oracle, decoder = self._ensemble.oracle, head.decoder
        assert isinstance(decoder, ColumnDecoder)
        columns = decoder.sources[:, 0].tolist()
        if isinstance(oracle, Distance):
            values, reach = seed.answers["values"], oracle.tolerance + self._margin
            reach /= min(2, len(self._ensemble.heads))  # half each, around their middle
            for at, middle in zip(columns, (values.min(0) + values.max(0)) / 2, strict=True):
                yield f"(>= {y[at]} {_number(middle + reach)})"
                yield f"(<= {y[at]} {_number(middle - reach)})"
            return
        scores: Array = seed.answers["scores"][0]
        if isinstance(oracle, MultiLabel):
            level = _number(oracle.cut if decoder.kind == "logits" else oracle.threshold)
            for at, score in zip(columns, scores, strict=True):
                yield f"({'<=' if score > oracle.cut else '>='} {y[at]} {level})"
        elif decoder.columns == 1:
            level = "0.0" if decoder.kind == "logits" else "0.5"
            yield f"({'<=' if scores[1] > scores[0] else '>='} {y[0]} {level})"
        else:
            assert isinstance(oracle, Argmax)
            usual = columns[oracle.predictions(seed.answers[:1])[0]]
            beats = "<=" if isinstance(oracle, Argmin) else ">="
            yield from (f"({beats} {y[at]} {y[usual]})" for at in columns if at != usual)


def _versions(model: Model) -> Iterator[tuple[str, list[str], list[str], list[str]]]:
    """For each its folder, its declarations, and its names for the inputs and the outputs."""
    (fed,), (output,) = model.network.probes[0].values(), model.network.probe_outputs[0]
    tensors = {"X": model.network.one_run({"": fed})[""], "Y": np.asarray(output)}
    x, y = ([f"{name}_{at}" for at in range(each.size)] for name, each in tensors.items())
    yield "", [f"(declare-const {each} Real)" for each in x + y], x, y
    x, y = (
        [f"{name}{list(at) or ''}" for at in np.ndindex(each.shape)]
        for name, each in tensors.items()
    )
    sizes = [list(each.shape) for each in tensors.values()]
    network = "(declare-network f (declare-input X real {}) (declare-output Y real {}))"
    yield "2.0/", ["(vnnlib-version <2.0>)", network.format(*sizes)], x, y


def _is_plain(ensemble: Ensemble, head: Head) -> bool:
    decoder = head.decoder
    if not isinstance(decoder, Classes | LabelScores | Values):
        return False
    if isinstance(decoder, Classes) and decoder.columns > 1:
        is_read = decoder.kind != "label" and decoder.reading == "plain"
    else:
        is_read = isinstance(decoder, Values) or decoder.kind in ("logits", "sigmoid")
        is_read &= getattr(decoder, "reading", "plain") == "plain"
        is_read &= (decoder.scale, decoder.zero_point) == (1, 0)
        is_read &= decoder.columns > 1 or decoder.class_map is None
    return (
        is_read
        and isinstance(ensemble.oracle, Argmax | Distance | MultiLabel)
        and decoder.sources.shape[1] == 1
        and head.model.network.inputs_per_run == 1
        and all(fed.dtype.kind == "f" for fed in head.model.network.probes[0].values())
    )


def _number(value: float) -> str:
    """Without an exponent, which SMT-LIB lacks."""
    return np.format_float_positional(value, trim="0")

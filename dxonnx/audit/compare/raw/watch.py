"""Follow one output of a pair of models through all the inputs. It needs only their values."""

from collections.abc import Sequence

import numpy as np

from dxonnx.audit.compare.raw.branches import Branches
from dxonnx.audit.compare.raw.columns import Columns
from dxonnx.audit.compare.raw.scales import other_scale
from dxonnx.core.records.comparison import Cause
from dxonnx.core.words import counted, rounded
from dxonnx.portable.arrays import Array, Outputs
from dxonnx.portable.decoders.raw import Raw
from dxonnx.portable.oracles.raw import gaps

_ROUNDING = 1e-4  # of the output's largest value: float32 stays under it, and float16 does not
_SAMPLE_INPUTS, _SAMPLE_VALUES = 32, 2**19  # that are kept, to look for causes
_SHOWN = 4  # columns in a message


class Watch:
    """`is_list` is whether rounding may reorder its entries or change their number."""

    def __init__(
        self, reference: Raw, candidate: Raw, is_list: bool, columns: Columns | None
    ) -> None:
        self.readers, self.is_list, self._columns = (reference, candidate), is_list, columns
        self.inputs = self.nonfinite = 0
        self.branches: Branches | None = None  # for a pair that could have lost one
        self.other_shape: tuple[tuple[int, ...], ...] | None = None  # the first that was seen
        self.samples: tuple[list[Array], list[Array]] = [], []
        self._largest = self._largest_gap = 0.0
        self._on_seeds: list[Array] = []

    def add(self, condition: int, reference: Outputs, candidate: Outputs) -> None:
        """Each batch comes unchanged first, as condition 0."""
        own, other = (
            [reader.read(each[reader.output]) for each in outputs]
            for reader, outputs in zip(self.readers, (reference, candidate), strict=True)
        )
        self.inputs += len(own)
        unlike = [(a.shape, b.shape) for a, b in zip(own, other, strict=True) if a.shape != b.shape]
        resized = [shapes for shapes in unlike if _sides(shapes[0]) != _sides(shapes[1])]
        self.other_shape = self.other_shape or next(iter(resized), None)
        values = np.concatenate(other, None)
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            self.nonfinite += sum(map(self._is_nonfinite_alone, own, other))
        if not self.other_shape and values.size:
            self._note_gaps(np.concatenate(own, None), values)
        if self.branches:
            self.branches.add(own, other)
        if not condition:
            self._keep(own, other)
        if self._columns and not self.other_shape and own[0].dtype.kind == values.dtype.kind == "f":
            if condition:
                self._columns.add_own(condition, self._on_seeds, self._ordered(own))
            else:
                self._on_seeds = self._ordered(own)
                self._columns.add(self._on_seeds, self._ordered(other))

    @property
    def name(self) -> str:
        return self.readers[1].output

    @property
    def is_apart(self) -> bool:
        """Whether some value differs by more than rounding."""
        is_off = self._columns is not None and self._columns.is_apart()
        return bool(self.other_shape) or self._largest_gap > _ROUNDING * self._largest or is_off

    @property
    def is_equal(self) -> bool:
        return not (self.other_shape or self._largest_gap)

    def other_scale(self) -> Cause | None:
        own, other = self.samples
        if self.other_shape or not own or not own[0].dtype.kind == other[0].dtype.kind == "f":
            return None
        if not (found := other_scale(own, other)):
            return None
        text = (
            f"Its output {self.name!r} is on another scale: it {found}. Code that reads the "
            "values would go wrong."
        )
        return Cause(kind="scale", text=text)

    def wrong_columns(self) -> Cause | None:
        if not (wrong := self._columns and self._columns.wrong()):
            return self._far_off()
        places = ", ".join(map(str, sorted(wrong.places[:_SHOWN])))
        if (more := len(wrong.places) - _SHOWN) > 0:
            places += f" and {more:,} more"
        noun = "columns" if wrong.places[1:] else "column"
        text = (
            f"Its output {self.name!r} is wrong in {noun} {places} of axis "
            f"{self._on_seeds[0].ndim + wrong.axis}: the error there reaches {rounded(wrong.error)}"
            f", where the reference's values deviate by {rounded(wrong.deviation)}."
        )
        return Cause(kind="columns", text=text)

    def _far_off(self) -> Cause | None:
        if not (far := self._columns and self._columns.places.far_off()):
            return None
        others = f" and in {counted(far.others, 'other place')}" if far.others else ""
        text = (
            f"Its output {self.name!r} is far off at {far.place}{others}: the mean error there is "
            f"{rounded(far.error)}, where the reference's largest value is about "
            f"{rounded(far.largest)}."
        )
        return Cause(kind="columns", text=text)

    def _is_nonfinite_alone(self, own: Array, other: Array) -> bool:
        if own.dtype.kind != "f" or np.isfinite(own).all():
            return not np.isfinite(other).all()
        if self.is_list or own.size != other.size or not self.readers[0].has_blanks:
            return False
        return bool((np.isfinite(own).ravel() & ~np.isfinite(other).ravel()).any())

    def _note_gaps(self, own: Array, other: Array) -> None:
        if self._largest_gap > _ROUNDING * self._largest:
            return
        if not np.array_equal(own, other):
            self._largest_gap = max(self._largest_gap, float(gaps(own, other).max()))
        if own.dtype.kind == "f":
            largest = max(own.max(), -own.min())
            if not np.isfinite(largest):
                largest = np.abs(own[np.isfinite(own)]).max(initial=0)
            self._largest = max(self._largest, float(largest))

    def _keep(self, own: Sequence[Array], other: Sequence[Array]) -> None:
        kept = self.samples[0]
        for a, b in zip(own, other, strict=True):
            if len(kept) >= _SAMPLE_INPUTS or sum(each.size for each in kept) > _SAMPLE_VALUES:
                return
            kept.append(a.copy())
            self.samples[1].append(b.copy())

    def _ordered(self, arrays: list[Array]) -> list[Array]:
        """A list's columns are compared in the order of their own values."""
        if not (entry := self.readers[0].entry):
            return arrays
        return [np.sort(a.reshape(-1, 1 if a.size % entry else entry), axis=0) for a in arrays]


def _sides(shape: tuple[int, ...]) -> list[int]:
    return [side for side in shape if side != 1]

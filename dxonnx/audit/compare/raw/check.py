"""What the raw outputs of one pair of models show, whatever a decoder makes of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dxonnx.audit.compare.raw.branches import Branches
from dxonnx.audit.compare.raw.columns import Columns
from dxonnx.audit.compare.raw.plan import Output
from dxonnx.audit.compare.raw.scales import is_rather
from dxonnx.audit.compare.raw.watch import Watch
from dxonnx.core.records.comparison import Cause
from dxonnx.portable.arrays import Outputs


@dataclass
class Shown:
    """By the outputs of one head."""

    fault: str | None = None  # why the candidate is broken
    causes: list[Cause] = field(default_factory=list)
    lesser_causes: list[Cause] = field(default_factory=list)  # that another cause may explain
    columns: Cause | None = None  # of use only where the drift does not show it
    remarks: list[str] = field(default_factory=list)  # sentences on differences that do no harm
    is_apart: bool = False  # some value differs by more than rounding
    is_equal: bool = True
    is_unmeasured: bool = False  # the candidate could not be loaded or run
    is_step: bool = False  # as in `Output`


class RawCheck:
    """`is_copy` is whether the candidate is meant to take the reference's place. Models that are
    only peers may each have their own outputs, on their own scales."""

    def __init__(self, outputs: Sequence[Output], is_copy: bool) -> None:
        self.outputs, self._is_copy = outputs, is_copy
        self.failure: str | None = None  # a sentence, if the candidate cannot be loaded or run
        self._watches = {
            each.name: Watch(
                each.reference,
                each.candidate,
                each.is_list,
                Columns(each.is_ragged) if each.by_columns else None,
            )
            for each in outputs
            if each.candidate is not None
        }
        for each in outputs:
            if each.may_branch:
                self._watches[each.name].branches = Branches()

    def add(self, condition: int, reference: Outputs, candidate: Outputs) -> None:
        with np.errstate(all="ignore"):
            for watch in self._watches.values():
                watch.add(condition, reference, candidate)

    def shown(self, names: Sequence[str], is_first: bool) -> Shown:
        """For the reference's outputs of these names. The first head also answers for the file."""
        shown = Shown()
        for output in self.outputs:
            if output.name in names and (watch := self._watches.get(output.name)):
                self._add(shown, output, watch)
            elif output.name in names:
                shown.is_apart = True
        lost = [repr(each.name) for each in self.outputs if each.is_lost and self._is_copy]
        if is_first and lost:
            noun = "outputs" if lost[1:] else "output"
            shown.fault = f"It lacks the reference's {noun} {', '.join(lost)}."
        places = [each.place for each in self.outputs if each.candidate is not None]
        if is_first and self._is_copy and places != sorted(places):
            shown.remarks.append("Its outputs come in another order, so take them by name.")
        if self.failure:
            shown.fault, shown.is_unmeasured = self.failure, True
        return shown

    def _add(self, shown: Shown, output: Output, watch: Watch) -> None:
        if watch.nonfinite:
            shown.fault = (
                f"It gives NaN or infinity in {watch.name!r} on {watch.nonfinite:,} of "
                f"{watch.inputs:,} inputs, where the reference does not."
            )
        shown.is_step = output.is_step
        if not output.is_mapped:
            shown.is_apart |= watch.is_apart
            shown.is_equal &= watch.is_equal
        own, other = map(_form, output.first)
        if not self._is_copy:
            return
        is_resized = watch.other_shape is not None and not watch.is_list
        if cause := self._swapped(output, watch):
            shown.causes.append(cause)
        elif (is_resized or not _is_one_kind(output, watch)) and output.must_fit:
            if watch.other_shape and is_resized:
                own, other = (f"of the shape {list(each)}" for each in watch.other_shape)
            text = f"Its output {watch.name!r} is {other}, and the reference's is {own}."
            shown.causes.append(Cause(kind="shape" if is_resized else "type", text=text))
        elif watch.branches and (cause := watch.branches.cause(watch.name)):
            shown.causes.append(cause)
        elif output.keeps_scale and (cause := watch.other_scale()):
            advice = (
                " If that is meant, state each model's output_kind." if output.is_scores else ""
            )
            shown.lesser_causes.append(cause.model_copy(update={"text": cause.text + advice}))
        elif cause := watch.wrong_columns():
            shown.columns = cause
        elif own != other and not (watch.is_list or _is_only_quantised(output, watch)):
            shown.remarks.append(f"Its {watch.name!r} is {other}, and the reference's is {own}.")

    def _swapped(self, output: Output, watch: Watch) -> Cause | None:
        if not watch.is_apart:
            return None
        for name, other in self._watches.items():
            count = min(len(watch.samples[0]), len(other.samples[0]))
            wanted, found, rather = (each[:count] for each in (*watch.samples, other.samples[0]))
            if other is watch or not (count and is_rather(found, wanted, rather)):
                continue
            is_exchange = is_rather(other.samples[1][:count], rather, wanted)
            text = (
                f"Its output {watch.name!r} holds the reference's {name!r}, not its {output.name!r}"
            )
            text += ": the two outputs have changed places." if is_exchange else "."
            return Cause(kind="outputs swapped", text=text)
        return None


def _form(result: Any) -> str:
    if isinstance(result, np.ndarray):
        return f"{'text' if result.dtype.hasobject else result.dtype.name} {list(result.shape)}"
    if result and isinstance(result[0], dict):
        return f"a map with the keys {sorted(result[0])!r:.80}"
    return "a sequence"


def _is_only_quantised(output: Output, watch: Watch) -> bool:
    is_scaled = any((each.scale, each.zero_point) != (1, 0) for each in watch.readers)
    return is_scaled and np.shape(output.first[0]) == np.shape(output.first[1])


def _is_one_kind(output: Output, watch: Watch) -> bool:
    """Numbers of another width mean the same, and so do integers that state their scale, unlike
    text, plain integers, or maps of other keys."""
    first, second = output.first
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        kinds = {
            "f" if (reader.scale, reader.zero_point) != (1, 0) else own.dtype.kind.replace("u", "i")
            for reader, own in zip(watch.readers, output.first, strict=True)
        }
        return len(kinds) == 1
    return _form(first) == _form(second)

"""Find the tensors at which the candidate can be cut and joined to the reference.

The candidate is run a layer at a time, each on the reference's own tensors. A fault therefore
spoils the values of one layer alone, and those after it are still recognised.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import starmap

import numpy as np

from dxonnx.core.likeness import correlation, likeness, powers, sketch
from dxonnx.portable.arrays import Array, Tensors
from dxonnx.tools.blame.graph import Graph
from dxonnx.tools.blame.structure import Structure

BROKEN = 4.0  # the relative error of a tensor that is not finite; no finite one has more
_SAME_VALUES = 0.98  # a likeness that makes a match even where the structure differs
_SAME_WEIGHTS = 0.7  # correlation; the channels of separately trained models are in another order
_HEADROOM = 2  # other seeds give larger values than the probes do
_HINT = 0.1  # what each agreement in structure or name is worth, beside a likeness of up to 1
_CANCELS = 4  # by how many times an error must shrink in the next layer to have been none
_ROUNDING = 1e-9


@dataclass(eq=False)
class Cut:
    """A tensor of the reference, and the candidate's forms of it, such as one that is rounded."""

    reference: str
    dtype: np.dtype[np.generic]
    forms: dict[str, np.dtype[np.generic]] = field(default_factory=dict)
    error: float = 0.0  # the relative squared error that its own layer adds


class Matcher:
    def __init__(self, reference: Graph, candidate: Graph, probes: Array) -> None:
        self.reference, self.candidate = reference, candidate
        self._ours, self._theirs = Structure(reference), Structure(candidate)
        self._truth = list(reference.every_tensor([reference.feed(seed) for seed in probes]))
        self._own = [candidate.feed(seed) for seed in probes]
        self._forced = [dict(feed) for feed in self._own]  # the reference's values at every cut
        self._cut_of: dict[str, Cut] = {}  # by the candidate's root
        self._bit = {name: 1 << at for at, name in enumerate(reference.producer)}
        self._ancestors = _ancestors(reference, self._bit)
        self._matched, self._behind = 0, dict.fromkeys(candidate.inputs, 0)
        self._by_shape: dict[tuple[int, ...], list[str]] = {}
        for name, tensor in self._truth[0].items():
            if name in self._bit and tensor.dtype.kind == "f" and name not in self._ours.selected:
                self._by_shape.setdefault(tensor.shape, []).append(name)
        self.cuts: list[Cut] = []
        self.alike: set[str] = set()  # the nodes whose weights the reference has too
        self.selected = self._theirs.selected | self._ours.selected

    def match(self, inputs: dict[str, str], barred: Collection[str]) -> list[Cut]:
        """`inputs` gives the reference's input for each of the candidate's that is fed the same.
        The `barred` tensors mean something else than any of the reference."""
        for name, theirs in inputs.items():
            self._cut_of[name] = cut = Cut(theirs, self._truth[0][theirs].dtype)
            cut.forms[name] = self._own[0][name].dtype
            self.cuts.append(cut)
        graph = self.candidate
        for key, node in graph.nodes.items():
            behind = 0
            for name in graph.reads[key] if key in graph.varying else ():
                behind |= self._behind.get(name, 0)
            for name in node.output:
                self._behind[name] = behind
                if name in self._theirs.exits:
                    self._step(name, name in barred)
        return self.cuts

    def _step(self, name: str, is_barred: bool) -> None:
        session, fed = self.candidate.piece([name], self._forced[0])

        def run(sources: Sequence[Tensors]) -> list[Array]:
            return [session.run({each: given[each] for each in fed})[0] for given in sources]

        values = run(self._forced)
        if not isinstance(values[0], np.ndarray):
            return
        graph, cut_at = self.candidate, {form: cut for cut in self.cuts for form in cut.forms}
        inner = graph.cone([name], cut_at, shapes=False)
        sources = {cut_at[each] for key in inner for each in graph.reads[key] if each in cut_at}
        doubted = [each for each in sources if each.error > _ROUNDING]
        unforced = run(self._own) if doubted else values
        cut = None if is_barred else self._cut(name, values, unforced, len(graph.weighted(inner)))
        if cut is None:
            forced, own = values, unforced
        else:
            truth = [each[cut.reference] for each in self._truth]
            errors = _relative_error(truth, values), _relative_error(truth, unforced)
            is_rejoined = self._rejoin([each for each in doubted if each is not cut], *errors)
            own = unforced if is_rejoined else values
            forced = [each.astype(own[0].dtype) for each in truth]
            cut.forms[name], cut.error = own[0].dtype, max(cut.error, errors[is_rejoined])
            self._matched |= self._bit.get(cut.reference, 0)
            self._behind[name] |= self._bit.get(cut.reference, 0)
            if correlation(_sketch(truth), _sketch(own)) >= _SAME_WEIGHTS:
                stops = {form for each in self.cuts if each is not cut for form in each.forms}
                self.alike |= graph.weighted(graph.cone([name], stops, shapes=False))
        for at in range(len(values)):
            self._own[at][name], self._forced[at][name] = own[at], forced[at]

    def _cut(self, name: str, values: list[Array], unforced: list[Array], work: int) -> Cut | None:
        if values[0].dtype.kind != "f" or not values[0].size:
            return None
        root = self._theirs.root(name)
        if root not in self._cut_of and (theirs := self._choose(name, values, unforced, work)):
            self._cut_of[root] = Cut(theirs, self._truth[0][theirs].dtype)
            self.cuts.append(self._cut_of[root])
        return cut if (cut := self._cut_of.get(root)) in self.cuts else None

    def _rejoin(self, doubted: Sequence[Cut], forced: float, unforced: float) -> bool:
        """Takes back cuts whose difference the next layer undoes, as when channels have been
        rescaled or reordered between two layers. Neither layer could be restored alone."""
        worst = max((cut.error for cut in doubted), default=0)
        is_undone = unforced * _CANCELS < min(forced, worst)
        if not (is_undone or (worst >= BROKEN and forced > 1)):
            return False
        for cut in doubted:
            if cut.error * _CANCELS >= worst and cut.reference in self._bit:
                self.cuts.remove(cut)
                for own, given in zip(self._own, self._forced, strict=True):
                    given.update({name: own[name] for name in cut.forms})
        return True

    def _choose(
        self, name: str, values: list[Array], unforced: list[Array], work: int
    ) -> str | None:
        """The reference's tensor that follows from the same cuts, and is most like this one.
        `work` is the number of nodes with weights since those cuts."""
        ours, theirs, graph = self._ours, self._theirs, self.reference
        sketches, stops = (_sketch(values), _sketch(unforced)), {c.reference for c in self.cuts}
        largest = float(np.finfo(values[0].dtype).max) / _HEADROOM
        scores = {}
        for option in self._by_shape.get(values[0].shape, ()):
            if (
                self._bit[option] & self._matched
                or self._ancestors[option] & self._matched != self._behind[name]
                or option not in ours.head
            ):
                continue
            truth = [each[option] for each in self._truth]
            if any(a.shape != b.shape for a, b in zip(truth, values, strict=True)):
                continue
            other, hints = _sketch(truth), 0
            own = max(
                (each for each in sketches if each.shape == other.shape),
                key=partial(likeness, other),
            )
            if option in ours.exits and work == len(
                graph.weighted(graph.cone([option], stops, shapes=False))
            ):
                hints += ours.family(option) == theirs.family(name)
                hints += ours.exits[option] == theirs.exits[name]
                hints += ours.root(option) == graph.prefix + theirs.root(name)
            if hints or likeness(own, other) >= _SAME_VALUES:
                scores[option] = likeness(own, other) + correlation(own, other) + _HINT * hints
        if not scores:
            return None
        best = max(scores, key=scores.__getitem__)
        # Where the reference's values do not fit, a restored part would overflow in its cast.
        is_narrower = values[0].itemsize < self._truth[0][best].itemsize
        return None if is_narrower and max(_peak(t[best]) for t in self._truth) > largest else best


def _ancestors(graph: Graph, bit: dict[str, int]) -> dict[str, int]:
    """For each tensor, the bits of those whose values it depends on."""
    found: dict[str, int] = {}
    for key, node in graph.nodes.items():
        bits = 0
        for name in graph.reads[key] if key in graph.varying else ():
            bits |= found.get(name, 0) | bit.get(name, 0)
        found |= dict.fromkeys(node.output, bits)
    return found


def _peak(tensor: Array) -> float:
    return float(np.abs(tensor).max(initial=0, where=np.isfinite(tensor)))


def _sketch(tensors: Sequence[Array]) -> Array:
    return np.concatenate([sketch(each) for each in tensors])


def _relative_error(truth: Sequence[Array], values: Sequence[Array]) -> float:
    pairs = list(zip(truth, values, strict=True))
    if any(a.shape != b.shape or (np.isfinite(a) & ~np.isfinite(b)).any() for a, b in pairs):
        return BROKEN
    errors = [noise / (signal or 1) for signal, noise in starmap(powers, pairs)]
    # The median ignores one probe beyond the calibrated range, unless no other differs at all.
    typical = float(np.median(errors))
    return typical if typical > _ROUNDING else max(errors)

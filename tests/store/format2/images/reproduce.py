"""Reproduce one finding of this audit, without dxonnx.

    python reproduce.py [FINDING] [MODEL...]

FINDING is a finding's number in the report, or its file; the default is 1, the top finding.
MODEL is a model file, NAME=FILE, or a folder that holds model files. For a model that is not
found, the recorded prediction stands in, so one model of your own is enough.

It needs onnxruntime, NumPy and whatever else is imported below, such as Pillow for images.

Exit status: 0 the models disagree; 1 they agree; 2 the finding could not be run.
"""

import contextlib
import hashlib
import io
import json
import os
import re
import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property, partial
from itertools import combinations
from pathlib import Path, PureWindowsPath
from typing import Any, Any as Self, ClassVar, Literal, NamedTuple, TypeVar

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it must be set before the import

import numpy as np
import onnxruntime as ort
from PIL import Image
from numpy.typing import NDArray


# ---- From dxonnx.types ---------------------------------------------------------------------------


Array = NDArray[Any]
Json = dict[str, Any]

# A model's inputs or outputs by their names in the graph. The first axis runs over the batch.
Tensors = dict[str, Array]

# What models say, as a NumPy structured array with one element per answer. Its fields are the
# roles of its kind of answer, such as "scores" or "boxes", and all hold floats. Answers therefore
# index and stack like any array: an ensemble's have the shape (participants, inputs).
Answers = NDArray[np.void]

T = TypeVar("T")


def count_of(tensors: Tensors) -> int:
    return len(next(iter(tensors.values())))


def rows_of(tensors: Tensors, rows: slice) -> Tensors:
    return {name: tensor[rows] for name, tensor in tensors.items()}


def stack(batches: list[Answers]) -> Answers:
    """As `np.stack`, which is slow to match up the fields of structured arrays."""
    dtype = batches[0].dtype
    if any(batch.dtype != dtype for batch in batches):
        # Field by field: for whole answers, NumPy widens the fields but not the size of an item,
        # and filling an array of that type writes past its end.
        wider = {role: np.result_type(*(b[role] for b in batches)) for role in roles(batches[0])}
        dtype = np.dtype([(role, real, dtype[role].shape) for role, real in wider.items()])
    stacked = np.empty((len(batches), *batches[0].shape), dtype)
    for at, batch in enumerate(batches):
        stacked[at] = batch
    return stacked


def roles(answers: Answers) -> tuple[str, ...]:
    return answers.dtype.names or ()


def is_broken(answers: Answers) -> Array:
    """Where a model gave NaN or infinity. Decoders mark that with NaN in all of the first role."""
    first = answers[roles(answers)[0]]
    corner: Any = (..., *[0] * (first.ndim - answers.ndim))
    return np.isnan(first[corner])


def one_by_one(tensors: Tensors) -> list[Tensors]:
    """A batch as batches of one."""
    return [rows_of(tensors, slice(at, at + 1)) for at in range(count_of(tensors))]


# ---- From dxonnx.spaces.formats ------------------------------------------------------------------


class FileFormat(ABC):
    """It is made from a space as run.json holds it, because reproduce.py has no more than that."""

    suffix: ClassVar[str]

    def __init__(self, space: Json) -> None:
        self.shape, self.dtype = tuple(space["shape"]), np.dtype(space["dtype"])

    @abstractmethod
    def load(self, path: Path) -> Array:
        """Raises OSError, or ValueError with the cause. The file may come from anyone."""


class Png(FileFormat):
    suffix = ".png"

    def load(self, path: Path) -> Array:
        wanted = (*self.shape[:2], "L" if self.shape[2] == 1 else "RGB")
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # `action` is too new for reproduce.py's Python 3.10
            try:
                image = Image.open(file, formats=["PNG"])
                if (found := (image.height, image.width, image.mode)) == wanted:
                    return np.array(image).reshape(self.shape)
            except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
                raise ValueError("not a readable PNG file") from None
        raise ValueError("a {}x{} image of mode {}, not {}x{} of mode {}".format(*found, *wanted))


# ---- From dxonnx.preprocessing.base --------------------------------------------------------------


_VALUES_AT_ONCE = 2**18


class Encoder(ABC):
    """Turns inputs in the user's units into the inputs of one model.

    It is made from plain data and uses no part of dxonnx that needs more than NumPy, because
    reproduce.py is assembled from it.
    """

    name: ClassVar[str]  # as in `ENCODERS`, and under "encoder" in run.json
    reads_files: ClassVar[bool] = False  # whether `from_json` needs a file that goes with the model

    changed_file: Path | None = None  # a file that `from_json` found to differ from the record
    is_ragged: bool = False  # whether the shapes of the graph's inputs depend on the input
    batched: bool = True  # whether the graph's inputs have a batch axis
    resizes: bool = False  # whether it changes the seeds' size without having been asked to
    differentiable: Sequence[str] = ()  # the graph's inputs from which `pullback` leads back

    def __init__(self, steps: Json) -> None:
        self.steps = steps

    @abstractmethod
    def __call__(self, batch: Array) -> Tensors:
        """The graph's inputs by name, each with a leading batch axis even if the graph has none."""

    def singly(self, batch: Array) -> Iterator[Tensors]:
        """Batches of one, as verdicts need. An encoder that pads must not pad to the others."""
        size = max(1, _VALUES_AT_ONCE * len(batch) // max(1, batch.size))
        for start in range(0, len(batch), size):
            yield from one_by_one(self(batch[start : start + size]))

    def unpadded(self, outputs: Sequence[Any], inputs: Tensors) -> list[Any]:
        """The graph's outputs for these encoded inputs, with zeros for any padding tokens."""
        return list(outputs)

    @classmethod
    def from_json(cls, data: Json, folder: Path = Path()) -> Self:
        """`folder` holds the model, for steps that name a file beside it."""
        return cls(data)


# ---- From dxonnx.preprocessing.layout ------------------------------------------------------------


Shape = tuple[int, ...]


# ---- From dxonnx.preprocessing.transform ---------------------------------------------------------


def transform(batch: Array, steps: Json) -> Array:
    """`batch`, of shape `(n, *seed shape)`, as a model's input with a leading batch axis."""
    x = np.asarray(batch)
    if steps["to_grey"]:
        red, green, blue = np.split(x.astype(np.float32), 3, axis=3)
        x = green + 0.299 * (red - green) + 0.114 * (blue - green)  # exact on grey pixels
    for axis, (size, start, count) in enumerate(steps["resize_crop"], 1):
        if size == x.shape[axis]:
            x = x[:, start : start + count] if axis == 1 else x[:, :, start : start + count]
        else:
            taps = resize_taps(x.shape[axis], size, start, count, steps["interpolation"])
            x = apply_taps(x, taps, axis)
    if border := steps.get("pad"):
        x = np.pad(x, [(0, 0), *border, (0, 0)], constant_values=steps["fill"])
    if steps["to_rgb"]:
        x = x.repeat(3, axis=3)
    if steps["bgr"]:
        x = x[..., ::-1]
    if steps["channels_first"]:
        x = x.transpose(0, 3, 1, 2)
    if order := steps.get("transpose"):  # only clips and volumes have this step
        x = x.transpose(order)
    dtype, real = np.dtype(steps["dtype"]), np.dtype(steps["arithmetic"])
    if steps["divide"] != 1 or steps["mean"] is not None or steps["std"] is not None:
        x = x.astype(real, order="C")
        x /= real.type(steps["divide"])
        if steps["mean"] is not None:
            x -= np.asarray(steps["mean"], real)
        if steps["std"] is not None:
            x /= np.asarray(steps["std"], real)
    if dtype.kind in "iu":
        limits = np.iinfo(steps["dtype"])
        x = np.rint(x, dtype=real).clip(limits.min, limits.max)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.ascontiguousarray(x, dtype).reshape(len(x), *steps["shape"])


@cache
def resize_taps(old: int, new: int, start: int, count: int, kind: str) -> tuple[Array, Array]:
    """Source positions and weights of `count` outputs from `start`: Pillow's filter, unrounded."""
    if kind == "nearest":  # Pillow adds the step up, which decides the ties
        centres = np.cumsum([old / new / 2] + [old / new] * (new - 1))[start : start + count, None]
        return centres.astype(np.intp), np.ones((count, 1), np.float32)
    centres = (np.arange(start, start + count)[:, None] + 0.5) * (old / new)
    stretch = max(old / new, 1)
    reach = stretch * (2 if kind == "bicubic" else 1)
    sources = np.floor(centres - reach + 0.5).astype(np.intp) + np.arange(int(np.ceil(2 * reach)))
    d = np.abs(sources + 0.5 - centres) / stretch
    if kind == "bicubic":
        far = -0.5 * (((d - 5) * d + 8) * d - 4) * (d < 2)
        weights = np.where(d < 1, (1.5 * d - 2.5) * d * d + 1, far)
    else:
        weights = np.maximum(1 - d, 0)
    weights *= (sources >= 0) & (sources < old)
    return sources.clip(0, old - 1), (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def apply_taps(x: Array, taps: tuple[Array, Array], axis: int) -> Array:
    """Filter images along axis 1 or 2. No BLAS, so neither batch size nor CPU changes a bit."""
    x = np.ascontiguousarray(x.swapaxes(1, axis), np.float32)
    sources, weights = taps
    total = np.zeros((len(x), len(sources), *x.shape[2:]), np.float32)
    for source, weight in zip(sources.T, weights.T, strict=True):
        part = x.take(source, axis=1)
        part *= weight[:, None, None]
        total += part
    return total.swapaxes(1, axis)


# ---- From dxonnx.preprocessing.affine ------------------------------------------------------------


class Affine(Encoder):
    """An affine map (apart from the final cast), so `pullback` is its exact adjoint.

    `seen` is the shape of a seed, and `arranged` that of one input just before the last reshape.
    Only the pullback needs them.
    """

    name = "affine"

    def __init__(self, steps: Json, seen: Shape = (), arranged: Shape = ()) -> None:
        super().__init__(steps)
        self.batched, self.differentiable = steps["batched"], [steps["input"]]
        self._seen, self._arranged = seen, arranged
        real = np.dtype(steps["arithmetic"])
        self._ready = steps | {key: _spread(steps[key], arranged, real) for key in ("mean", "std")}

    def __call__(self, batch: Array) -> Tensors:
        feeds = {self.steps["input"]: transform(batch, self._ready)}
        for name, size in self.steps.get("sizes", {}).items():
            feeds[name] = np.full((len(batch), *size["shape"]), size["value"], size["dtype"])
        return feeds


def _spread(values: Any, arranged: Shape, real: np.dtype[Any]) -> Array | None:
    """`values` as an array. NumPy is slow to broadcast over a short last axis, so fill it out."""
    if values is None:
        return None
    array = np.array(values, real)
    return array if array.size == 1 or not arranged else np.broadcast_to(array, arranged).copy()


# ---- From dxonnx.model.decoders.base -------------------------------------------------------------


@dataclass(frozen=True)
class Decoder(ABC):
    """Turns one model's raw outputs into answers, in the seed's coordinates and shared classes.

    It does so in two steps, so that batched runs can be checked on the model's own numbers. Its
    fields are plain data, and it uses only NumPy, because reproduce.py is assembled from it.
    """

    answer: ClassVar[str]  # the kind of answer, as in `RECOGNISERS`

    @property
    @abstractmethod
    def outputs(self) -> list[str]:
        """The outputs of the graph that `rows` takes. The head goes by the name of the first."""

    @property
    @abstractmethod
    def dtype(self) -> np.dtype[np.void]:
        """The roles of its answers. Models can be compared if theirs are the same."""

    @abstractmethod
    def rows(self, outputs: Sequence[Any], runs: int = 1) -> Array:
        """A row of numbers per input, always of one length, from what onnxruntime returned.

        `outputs` hold the results of `runs` runs of the graph, one after another. Raises
        ValueError if they are not of the expected form.
        """

    @abstractmethod
    def decode(self, rows: Array) -> Answers:
        """An answer per row. That of a row that is not finite is NaN throughout its first role."""

    @property
    def width(self) -> int:
        """The number of shared classes, or of whatever else `class_map` and labels refer to."""
        return 0

    @property
    def class_names(self) -> tuple[str, ...]:
        """What the file calls the shared classes, if it says."""
        return ()

    def moved(self, answers: Answers, motion: Array) -> Answers:
        """The answers for images that were moved as `Constraint.motion` says."""
        return answers

    def add_inputs(self, answers: Answers, inputs: Array) -> Answers:
        """Fills in any role that comes from the inputs, which are in the user's units."""
        return answers

    @classmethod
    def from_json(cls, data: Json) -> Self:
        given = {each.name: data[each.name] for each in fields(cls) if each.name in data}
        return cls(**{key: tuple(v) if isinstance(v, list) else v for key, v in given.items()})


def shared_names(names: Sequence[str], class_map: Sequence[int] | None) -> tuple[str, ...]:
    """The name of each shared class. Classes that are merged have their names joined."""
    if class_map is None or not names:
        return tuple(names)
    groups: list[list[str]] = [[] for _ in range(max(class_map) + 1)]
    for name, place in zip(names, class_map, strict=False):
        if place >= 0:
            groups[place].append(name)
    return tuple(" or ".join(dict.fromkeys(group)) for group in groups)


# ---- From dxonnx.model.decoders.columns ----------------------------------------------------------


@dataclass(frozen=True)
class ColumnDecoder(Decoder):
    role: ClassVar[str]  # the one role of its answers

    output: str
    kind: str  # what the numbers are, such as "logits"
    columns: int  # numbers per input in the output; for a label, the number of classes
    class_map: tuple[int, ...] | None = None  # the shared place of each class; -1 drops it
    labels: tuple[int | str, ...] = ()  # the label of each column, for a ZipMap or a label
    scale: float = 1.0  # a quantised output means (value - zero_point) * scale
    zero_point: float = 0.0
    names: tuple[str, ...] = ()  # what the file calls each class, before `class_map`
    outer: int = 1  # the product of the output's axes ahead of its batch axis

    @property
    def outputs(self) -> list[str]:
        return [self.output]

    @cached_property
    def dtype(self) -> np.dtype[np.void]:
        return np.dtype([(self.role, np.float64, (self.width,))])

    @property
    def numbers(self) -> int:
        """Per input, in what `read` gives."""
        return self.columns

    @property
    def classes(self) -> int:
        """The number of classes before `class_map`."""
        return self.columns

    @property
    def width(self) -> int:
        return len(self.sources)

    @property
    def class_names(self) -> tuple[str, ...]:
        return shared_names(self.names, self.class_map)

    @cached_property
    def sources(self) -> Array:
        """For each shared class, the classes that map to it, repeated to an equal number."""
        if self.class_map is None:
            return np.arange(self.classes)[:, None]
        shared = np.array(self.class_map)
        groups = [np.flatnonzero(shared == index) for index in range(shared.max() + 1)]
        most = max(map(len, groups))
        return np.stack([np.resize(group, most) for group in groups])

    def read(self, output: Any) -> Array:
        """What onnxruntime returned for the output, as numbers."""
        if isinstance(output, list):  # a ZipMap
            return np.array([[row[label] for label in self.labels] for row in output])
        return output

    def rows(self, outputs: Sequence[Any], runs: int = 1) -> Array:
        rows = self.read(outputs[0])
        if self.outer > 1:
            rows = rows.reshape(runs, self.outer, -1, self.numbers // self.outer).swapaxes(1, 2)
        return rows.reshape(-1, self.numbers)

    def decode(self, rows: Array) -> Answers:
        numbers = rows.astype(np.float64)
        broken = ~np.isfinite(numbers).all(1)
        numbers[broken] = 0
        raw = numbers[:, : self.numbers]
        if (self.scale, self.zero_point) != (1, 0):
            raw = (raw - self.zero_point) * self.scale
        values = self.by_class(raw, numbers[:, self.numbers :])
        if self.class_map is not None:
            values = values[:, self.sources].max(2)
        values[broken] = np.nan
        answers = np.empty(len(rows), self.dtype)
        answers[self.role] = values
        return answers

    def by_class(self, raw: Array, decisions: Array) -> Array:
        """A number per class of the model, from the output's values and the `exact` numbers."""
        return raw


# ---- From dxonnx.model.decoders.classes ----------------------------------------------------------


Kind = Literal["logits", "probabilities", "log_probabilities", "sigmoid", "label"]
Reading = Literal["plain", "negated", "pairs"]

FLOOR = 1e-38  # what a probability of 0 counts as; about the smallest normal float32
_MOST_LEAD, _LEAST_LEAD = 0.1, 1e-6  # of a label over the scores that it overrules


@dataclass(frozen=True)
class Classes(ColumnDecoder):
    """By the `kind` of the output:

    - `logits` and `log_probabilities` are taken as they are.
    - `probabilities` become `log(p)`.
    - `sigmoid` is an independent probability per column, and becomes `log(p) - log(1 - p)`.
    - `label` names a class. It scores 0, and every other class `log(FLOOR)`.

    A single column `z` becomes the two scores `(0, z)`. With the reading `negated` the lowest
    column wins. With `pairs` there is a column for each pair of classes, as in a one-against-one
    SVM, and a class scores what it gets against its strongest rival.
    """

    answer, role = "classes", "scores"
    floor = FLOOR

    kind: Kind
    reading: Reading = "plain"
    label_output: str | None = None  # an output beside the scores, which decides the class
    choices: tuple[int | str, ...] = ()  # its value for each class, then any that have no score

    @property
    def outputs(self) -> list[str]:
        return [self.output] if self.label_output is None else [self.output, self.label_output]

    @property
    def numbers(self) -> int:
        return 1 if self.kind == "label" else self.columns

    @property
    def is_binary(self) -> bool:
        return self.columns == 1

    @property
    def scored(self) -> int:
        """The number of classes that have a score."""
        if self.reading == "pairs":
            return round((1 + (1 + 8 * self.columns) ** 0.5) / 2)
        return self.columns + self.is_binary

    @property
    def classes(self) -> int:
        return max(self.scored, len(self.choices))

    @cached_property
    def contests(self) -> tuple[Array, Array]:
        """For each class of `pairs`: the columns that it takes part in, and its sign in each."""
        first, second = np.triu_indices(self.scored, 1)
        own = np.arange(self.scored)[:, None]
        columns = np.nonzero((first == own) | (second == own))[1].reshape(self.scored, -1)
        return columns, np.where(first[columns] == own, 1, -1)

    def read(self, output: Any) -> Array:
        """A label becomes the position of its class."""
        return _positions(output, self.labels) if self.kind == "label" else super().read(output)

    def rows(self, outputs: Sequence[Any], runs: int = 1) -> Array:
        """The position of a deciding label follows the scores."""
        rows = super().rows(outputs, runs)
        if self.label_output is None:
            return rows
        return np.column_stack([rows, _positions(outputs[1], self.choices)])

    def by_class(self, raw: Array, decisions: Array) -> Array:
        scores = self._on_logit_scale(raw)
        if self.is_binary:
            scores = np.concatenate([np.zeros_like(scores), scores], axis=1)
        if self.reading == "negated":
            scores = -scores
        elif self.reading == "pairs":
            columns, signs = self.contests
            scores = (scores[:, columns] * signs).min(2)
        if unscored := self.classes - self.scored:
            lowest = scores.max(1, keepdims=True) + np.log(FLOOR)
            scores = np.concatenate([scores, lowest.repeat(unscored, axis=1)], axis=1)
        return scores if self.label_output is None else _led_by(decisions[:, 0].astype(int), scores)

    def _on_logit_scale(self, raw: Array) -> Array:
        if self.kind == "label":
            return np.where(raw == np.arange(self.columns), 0, np.log(FLOOR))
        if self.kind == "probabilities":
            return floored_log(raw)
        if self.kind == "sigmoid":
            return logit_of(raw)
        if self.kind == "log_probabilities" and self.is_binary:
            return logit_of_log(raw)
        return raw


def floored_log(probabilities: Array) -> Array:
    return np.log(np.maximum(probabilities, FLOOR))


def logit_of(probabilities: Array) -> Array:
    return floored_log(probabilities) - floored_log(1 - probabilities)


def logit_of_log(logarithms: Array) -> Array:
    return logarithms - floored_log(-np.expm1(np.minimum(logarithms, 0)))


def _led_by(chosen: Array, scores: Array) -> Array:
    """Puts each label's class first. It leads narrowly, since the scores do not back it."""
    rows = np.flatnonzero(scores.argmax(1) != chosen)
    best, chosen = scores[rows].max(1), chosen[rows]
    lead = np.minimum(best - scores[rows, chosen], _MOST_LEAD)
    scores[rows, chosen] = best + np.maximum(lead, _LEAST_LEAD * (1 + abs(best)))
    return scores


def _positions(output: Array, labels: Sequence[int | str]) -> Array:
    positions = {label: position for position, label in enumerate(labels)}
    return np.array([positions.get(label, np.nan) for label in output.ravel().tolist()])


# ---- From dxonnx.oracles.base --------------------------------------------------------------------


class Judgement(NamedTuple):
    """Both arrays have one entry per input."""

    differ: Array  # whether the answers conflict at all, even if only by rounding
    margin: Array  # the distance to the border between agreeing and differing, from either side

    @property
    def signed(self) -> Array:
        """The margin, negative where the answers agree."""
        return np.where(self.differ, self.margin, -self.margin)

    @property
    def widest(self) -> float:
        """The margin of the answers that are furthest apart. It is negative if they agree."""
        return float(np.fmax.reduce(self.signed, initial=-np.inf))

    def clears(self, min_margin: float) -> Array:
        """Whether the answers conflict by more than rounding. A broken answer never does."""
        return self.differ & (self.margin >= min_margin) & (self.margin > 0)


@dataclass(frozen=True)
class Oracle(ABC):
    """The rule by which answers disagree. Its dataclass fields are its keys under `[oracle]`.

    Answers have the shape `(participants, inputs)` unless a method says otherwise. Oracles use
    only NumPy, because reproduce.py is assembled from them.
    """

    reads: ClassVar[str]  # the kind of answer that it judges, as in `RECOGNISERS`
    uses_seeds: ClassVar[bool] = False  # whether `judge` reads its `on_seeds`
    has_accuracy: ClassVar[bool] = True  # whether a label makes a whole answer right or wrong

    @abstractmethod
    def judge(self, answers: Answers, on_seeds: Answers | None = None) -> Judgement:
        """`on_seeds` holds the answers on each input's seed, unless the inputs are the seeds.

        The margin is NaN where an answer is broken.
        """

    @abstractmethod
    def predictions(self, answers: Answers) -> Array:
        """What each answer says, for the record: a number or a short list of numbers."""

    def conflicts(self, answers: Answers, on_seeds: Answers | None = None) -> Array:
        """Which pairs of participants differ, as `(participants, participants, inputs)`."""
        found = np.zeros((len(answers), *answers.shape), bool)
        for pair in map(list, combinations(range(len(answers)), 2)):
            judgement = self.judge(answers[pair], None if on_seeds is None else on_seeds[pair])
            found[pair, pair[::-1]] = judgement.differ
        return found

    def recall(self, prediction: Any, like: Answers) -> Answers:
        """One answer, of the same form as `like`, that gives a recorded prediction. It stands in
        for a model that is not at hand, in findings that keep no file of their answers."""
        raise NotImplementedError


# ---- From dxonnx.oracles.argmax ------------------------------------------------------------------


class Argmax(Oracle):
    """The highest score wins. The margin is the least lead of any model's class, in logits."""

    reads = "classes"
    sign: ClassVar[int] = 1

    def judge(self, answers: Answers, on_seeds: Answers | None = None) -> Judgement:
        logits = self.logits(answers)
        classes, best_two = logits.argmax(axis=-1), np.partition(logits, -2, axis=-1)[..., -2:]
        leads = best_two[..., 1] - best_two[..., 0]
        return Judgement((classes != classes[0]).any(axis=0), leads.min(axis=0))

    def predictions(self, answers: Answers) -> Array:
        return self.logits(answers).argmax(axis=-1)

    def recall(self, prediction: Any, like: Answers) -> Answers:
        answer = np.zeros_like(like)
        answer["scores"][..., prediction] = self.sign
        return answer

    def logits(self, answers: Answers) -> Array:
        """The scores, signed so that the highest wins."""
        return self.sign * answers["scores"]

    def probabilities(self, answers: Answers) -> Array:
        return softmax(self.logits(answers))


def softmax(logits: Array) -> Array:
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


# ---- From dxonnx.report.reproduce.folder ---------------------------------------------------------


FOLDER = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Kinds:
    """The classes that the run used, by their names in run.json."""

    files: type[FileFormat]
    encoders: Mapping[str, type[Encoder]]
    decoders: Mapping[str, type[Decoder]]
    oracles: Mapping[str, type[Oracle]]
    migrate: Callable[[Json], Json] = dict  # for a run.json of an older format

    def encoder(self, data: Json, folder: Path) -> Encoder:
        return known(self.encoders, data["encoder"]).from_json(data, folder)

    def decoder(self, data: Json) -> Decoder:
        return known(self.decoders, data["answer"]).from_json(data)

    def oracle(self, data: Json) -> Oracle:
        kind = known(self.oracles, data["kind"])
        keys = [each.name for each in fields(kind) if data.get(each.name) is not None]
        return kind(**{key: data[key] for key in keys})


def known(kinds: Mapping[str, T], name: str) -> T:
    if name not in kinds:
        raise ValueError(f"run.json names the kind {name!r}, which this script was not made for")
    return kinds[name]


def inside(name: str) -> Path:
    path = (FOLDER / name).resolve()
    if FOLDER not in path.parents:
        raise ValueError(f"{name} lies outside the run folder")
    return path


def read_finding(wanted: str) -> tuple[int, Json]:
    """By its number or by one of its files. A file's folder counts only where it fits."""
    parts, by_name = PureWindowsPath(wanted).parts, None
    with (FOLDER / "findings.jsonl").open(encoding="utf-8-sig") as log:
        for number, line in enumerate(filter(str.strip, log), 1):
            if wanted.isdecimal() and int(wanted) != number:
                continue
            finding = json.loads(line)
            if wanted.isdecimal():
                return number, finding
            for name, variant in files_of(finding):
                if Path(name).parts[-2:] == parts[-2:]:
                    return number, variant
                if Path(name).name == parts[-1]:
                    by_name = by_name or (number, variant)
    if by_name is None:
        raise ValueError(f"this run has no finding {wanted}")
    return by_name


def files_of(finding: Json) -> list[tuple[str, Json]]:
    """Each file that a finding has, with the record of the input to run for it."""
    files = [(finding.get(key), finding) for key in ("file", "seed_file", "answers_file")]
    if strongest := finding.get("strongest"):
        of_the_first = {"change": "its strongest input", "answers_file": None, "motion": None}
        record = finding | of_the_first | {"conflicts": None} | strongest
        files += [(strongest["file"], record), (strongest.get("answers_file"), record)]
    return [(name, record) for name, record in files if name]


def read_input(files: FileFormat, name: str) -> Array:
    path = inside(name)
    try:
        return files.load(path)
    except ValueError as cause:
        raise ValueError(f"{name}: {cause}") from None


def read_seed(files: FileFormat, finding: Json, value: Array) -> Array:
    """A table's seed may be on record as its non-zero entries, or as the columns that changed."""
    if finding.get("seed_file"):
        return read_input(files, finding["seed_file"])
    is_sparse = finding.get("seed_row") is not None
    seed = np.zeros_like(value) if is_sparse else value.copy()
    for column, before, *_ in finding["seed_row" if is_sparse else "columns"]:
        seed[column] = before
    return seed


def recorded_answers(finding: Json, at: int, oracle: Oracle, like: Answers) -> list[Answers]:
    """What one model answered in the audit, on the seed and on the finding."""
    if not finding.get("answers_file"):
        try:
            keys = ("seed_predictions", "predictions")
            return [oracle.recall(finding[key][at], like) for key in keys]
        except NotImplementedError:
            raise ValueError("this input's answers are not on record; give every model") from None
    before, after = np.zeros_like(like), np.zeros_like(like)
    with np.load(inside(finding["answers_file"]), allow_pickle=False) as arrays:
        for role in roles(like):
            before[role], after[role] = arrays[f"seed_{role}"][at], arrays[role][at]
    return [before, after]


# ---- From dxonnx.report.reproduce.models ---------------------------------------------------------


def sha256(path: Path) -> str:
    """With weights in other files, it is the hash of the list of all the files' hashes."""
    content = path.read_bytes()
    entries = re.finditer(rb"\n\x08location\x12([\x01-\x7f])", content)
    names = {content[at.end() : at.end() + at[1][0]].decode(errors="replace") for at in entries}
    digests = [hashlib.sha256(content).hexdigest()]
    for weights in filter(Path.is_file, (path.parent / name for name in sorted(names))):
        digests.append(hashlib.sha256(weights.read_bytes()).hexdigest())
    listing = "".join(f"{digest}\n" for digest in digests)
    return hashlib.sha256(listing.encode()).hexdigest() if digests[1:] else digests[0]


def find_models(models: list[Json], given: list[str]) -> list[Path | None]:
    """Files given count by name, content, file name or place; the rest are looked for."""
    file_names = [PureWindowsPath(model["path"]).name for model in models]
    folders = [Path(text) for text in given if Path(text).is_dir()]
    files = [text for text in given if not Path(text).is_dir()]
    found: list[Path | None] = [None] * len(models)
    for place, text in enumerate(files):
        free = [at for at, path in enumerate(found) if path is None]
        if named := [at for at in free if text.startswith(models[at]["name"] + "=")]:
            found[named[0]] = Path(text[len(models[named[0]]["name"]) + 1 :]).expanduser()
            continue
        digest = sha256(Path(text))
        fitting = [at for at in free if models[at]["sha256"] == digest]
        fitting += [at for at in free if file_names[at] == Path(text).name]
        fitting += [at for at in free if at == place and len(files) == len(models)]
        if not fitting:
            names = ", ".join(model["name"] for model in models)
            raise ValueError(f"{text}: say which model it is, as NAME=FILE; the run has {names}")
        found[fitting[0]] = Path(text)
    nearby = [FOLDER / "models", FOLDER, FOLDER.parent, Path(), Path("models")]
    for at, (model, name) in enumerate(zip(models, file_names, strict=True)):
        places = [Path(model["path"]), FOLDER / (model["relative_path"] or name)]
        places = [folder / name for folder in folders] + places + [each / name for each in nearby]
        if found[at] is None and (there := [path for path in places if is_file(path)]):
            found[at] = next((path for path in there if sha256(path) == model["sha256"]), there[0])
    return found


def is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # such as the auditor's home folder, on a shared machine
        return False


# ---- From dxonnx.runtime.session -----------------------------------------------------------------


CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"

_LEVELS = {
    "none": ort.GraphOptimizationLevel.ORT_DISABLE_ALL,
    "basic": ort.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    "extended": ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED,
    "all": ort.GraphOptimizationLevel.ORT_ENABLE_ALL,
}


# ---- From dxonnx.report.reproduce.sessions -------------------------------------------------------


TYPES = {"float": "float32", "double": "float64", "string": "object"}


def open_session(path: Path, provider: str, settings: Json, environment: Json) -> Any:
    ort.set_default_logger_severity(4)
    options = ort.SessionOptions()
    options.graph_optimization_level = _LEVELS[settings.get("optimization", "all")]
    if settings.get("exact_int8"):
        options.add_session_config_entry("session.x64quantprecision", "1")
    with path.open("rb") as file:  # onnxruntime would go by the file's name
        is_ort = file.read(8)[4:] == b"ORTM"
    options.add_session_config_entry("session.load_model_format", "ORT" if is_ort else "ONNX")
    if provider == CUDA and CUDA in ort.get_available_providers():
        providers = [(CUDA, environment.get("cuda_options", {})), CPU]
        # CUDA can fail to start in many ways, and the caller says so if it has.
        with contextlib.suppress(Exception), contextlib.redirect_stdout(io.StringIO()):
            if hasattr(ort, "preload_dlls"):  # it finds the CUDA and cuDNN that pip installed
                ort.preload_dlls()
            return ort.InferenceSession(str(path), options, providers)
    return ort.InferenceSession(str(path), options, [CPU])


def is_off_its_device(session: Any, provider: str) -> bool:
    """onnxruntime can fall back to the CPU in any call, so ask after the last."""
    return provider == CUDA and CUDA not in session.get_providers()


def matched(recorded: Sequence[str], present: Sequence[str], what: str) -> dict[str, str]:
    """The present name of each recorded input or output. Renamed ones are matched in order."""
    gone = [name for name in recorded if name not in present]
    new = [name for name in present if name not in recorded]
    if gone and len(gone) != len(new):
        raise ValueError(f"its {what}s are {list(present)}, but the audit used {list(recorded)}")
    return {name: name for name in recorded} | dict(zip(gone, new, strict=False))


def feeds(session: Any, encoder: Encoder, value: Array, fixed: Json) -> tuple[Tensors, int]:
    """What the graph is fed for one input, and how many copies of the input that holds."""
    entries = {entry.name: entry for entry in session.get_inputs()}
    sides = {
        name: [side if isinstance(side, int) and side > 0 else 0 for side in entry.shape]
        for name, entry in entries.items()
    }
    encoded, free = next(encoder.singly(value[None])), [n for n in entries if n not in fixed]
    if set(free) <= set(encoded):  # a new release may have dropped an input
        encoded = {name: tensor for name, tensor in encoded.items() if name in free}
    fed, copies = {}, 1
    for recorded, name in matched(list(encoded), free, "input").items():
        if encoder.batched:
            copies = max([*sides[name][:1], copies])  # a graph may insist on a batch of several
        batch = encoded[recorded]
        fed[name] = batch.repeat(copies, 0) if encoder.batched else batch[0, ...]
    axes = {pair for n in fed for pair in zip(entries[n].shape, fed[n].shape, strict=False)}
    shared = {a: n for a, n in axes if a and all(n == m for b, m in axes if a == b)}
    for name in fixed.keys() & entries.keys():
        entry, wanted = entries[name], sides[name]
        kind = entry.type.removeprefix("tensor(").removesuffix(")")
        held = np.array(fixed[name], TYPES.get(kind, kind), ndmin=len(wanted))
        if np.ndim(fixed[name]) == 0:  # one number fills the axes that it shares with the seeds
            wanted = [n or shared.get(a, 0) for n, a in zip(wanted, entry.shape, strict=True)]
        shape = [side or own for side, own in zip(wanted, held.shape, strict=False)]
        fed[name] = np.broadcast_to(held, shape or held.shape).copy()
    return fed, copies


def without_dropped(decoder: Decoder, present: Sequence[str]) -> Decoder:
    """A new release may have dropped an output that the decoder can do without."""
    gone = [name for name in decoder.outputs if name not in present]
    optional = [each.name for each in fields(decoder) if each.default is None]
    return replace(decoder, **{key: None for key in optional if vars(decoder)[key] in gone})


def answer(
    session: Any,
    fed: Tensors,
    copies: int,
    heads: Sequence[Decoder],
    at: int,
    unpadded: Callable[[Any], Any],
) -> Answers:
    """The answer of one of the model's heads, as a batch of one."""
    present = [output.name for output in session.get_outputs()]
    heads = [without_dropped(decoder, present) for decoder in heads]
    outputs = heads[at].outputs
    if not set(outputs) <= set(present):
        recorded = dict.fromkeys(name for decoder in heads for name in decoder.outputs)
        names = matched(list(recorded), present, "output")
        outputs = [names[name] for name in outputs]
    results = unpadded(session.run(outputs, fed))
    try:
        rows = heads[at].rows(results)
    except (ValueError, LookupError):
        rows = np.empty(0)
    if len(rows) not in (1, copies):
        raise ValueError(f"its output {outputs[0]!r} is not of the form that the audit read")
    return heads[at].decode(rows[:1])


# ---- From dxonnx.words ---------------------------------------------------------------------------


_SHOWN_VALUES = 5


def describe(prediction: Any, class_names: Sequence[str]) -> str:
    """A prediction or a label. A whole number is a class, and has its name where there is one."""
    if isinstance(prediction, list):
        shown = ", ".join(describe(each, class_names) for each in prediction[:_SHOWN_VALUES])
        return f"({shown or 'none'}{', …' * (len(prediction) > _SHOWN_VALUES)})"
    if isinstance(prediction, float):
        return f"{prediction:.4g}"
    named = isinstance(prediction, int) and 0 <= prediction < len(class_names)
    return class_names[prediction] if named else str(prediction)


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


# ---- From dxonnx.report.reproduce.main -----------------------------------------------------------


def run_model(
    kinds: Kinds, run: Json, at: int, path: Path, head: int, inputs: list[Array]
) -> list[Answers]:
    model, settings = run["models"][at], run["settings"]["models"][at]
    encoder, answers = kinds.encoder(model["preprocess"], path.parent), []
    heads = [kinds.decoder(each["decoders"][at]) for each in run["heads"]]
    if encoder.changed_file:
        print(printable(f"  {model['name']}: {encoder.changed_file} is NOT the audited file"))
    try:
        session = open_session(path, model["provider"], settings, run["environment"])
        for value in inputs:
            fed, copies = feeds(session, encoder, value, settings.get("fixed_inputs", {}))
            unpadded = partial(encoder.unpadded, inputs=next(encoder.singly(value[None])))
            said = answer(session, fed, copies, heads, head, unpadded)
            answers.append(heads[head].add_inputs(said, value[None]))
    except Exception as error:  # onnxruntime's errors share no base class
        raise ValueError(f"{path}: {error}") from None
    if is_off_its_device(session, model["provider"]):
        where = "ran on CUDA in the audit, but on the CPU here, so its answers may differ"
        print(printable(f"  {model['name']}: {where}"))
    if any(is_broken(each).any() for each in answers):
        raise ValueError(f"{model['name']} returns NaN or infinity")
    return answers


def gather(
    kinds: Kinds, run: Json, finding: Json, paths: list[Path | None], head: int, oracle: Oracle
) -> tuple[Answers, Answers]:
    """Every participant's answer on the seed, moved along with the input, and on the finding."""
    files = kinds.files(run["space"])
    value = read_input(files, finding["file"])
    inputs = [read_seed(files, finding, value), value]
    found = {at: run_model(kinds, run, at, p, head, inputs) for at, p in enumerate(paths) if p}
    if finding.get("motion"):
        decoder = kinds.decoder(run["heads"][head]["decoders"][0])
        for pair in found.values():
            pair[0] = decoder.moved(pair[0], np.array([finding["motion"]]))
    return completed(found, finding, oracle, like=next(iter(found.values()))[1])


def completed(
    found: dict[int, list[Answers]], finding: Json, oracle: Oracle, like: Answers
) -> tuple[Answers, Answers]:
    """The recorded answers stand in for the models that were not run."""
    models = range(len(finding["predictions"]))
    pairs = [found.get(at) or recorded_answers(finding, at, oracle, like) for at in models]
    if len(pairs) == 1:  # a lone model stands against its own answer on the seed
        pairs.append([pairs[0][0]] * 2)
    return stack([before for before, _ in pairs]), stack([after for _, after in pairs])


def is_same(now: Any, recorded: Any) -> bool:
    if isinstance(now, list) and isinstance(recorded, list):
        return len(now) == len(recorded) and all(map(is_same, now, recorded))
    if isinstance(now, float) and isinstance(recorded, int | float):
        return bool(np.isclose(now, recorded, rtol=1e-5, atol=1e-4))
    return bool(now == recorded)


def verdict(differ: bool, clears: bool, min_margin: float, is_alone: bool) -> str:
    if not differ:
        agree = "The model keeps its answer on the seed" if is_alone else "The models agree"
        return f"{agree}: the finding does not hold here."
    text = "The model leaves its answer on the seed" if is_alone else "The models disagree"
    narrowly = f", but by less than the run's margin of {number(min_margin)}"
    return f"{text}{'' if clears else narrowly}."


def printable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    text = "".join(char if char.isprintable() else " " for char in text)
    return text.encode(encoding, "replace").decode(encoding)


def reproduce(kinds: Kinds, arguments: list[str]) -> int:
    run = kinds.migrate(json.loads((FOLDER / "run.json").read_text("utf-8-sig")))
    first, suffixes = "".join(arguments[:1]), (kinds.files.suffix, ".png", ".npy", ".npz")
    chosen = first.isdecimal() or first.endswith(suffixes)
    place, finding = read_finding(first if chosen else "1")
    paths = find_models(run["models"], arguments[chosen:])
    if not any(paths):
        raise ValueError("none of the models was found; give a model file, or their folder")
    position = [each["name"] for each in run["heads"]].index(finding.get("head"))
    head = run["heads"][position]
    oracle, names = kinds.oracle(head["oracle"]), head["class_names"]

    where = "" if head["name"] is None else f", in the output {head['name']}"
    print(printable(f"Finding {place}{where}, {finding['file']}: {finding['change']}"))
    on_seed, answers = gather(kinds, run, finding, paths, position, oracle)
    before, after = (oracle.predictions(each)[:, 0].tolist() for each in (on_seed, answers))
    audited = finding["predictions"]
    if finding.get("answers_file") and inside(finding["answers_file"]).exists():
        whole = completed({}, finding, oracle, answers[0])[1]  # the record may hold only a part
        audited = oracle.predictions(whole)[:, 0].tolist()
    for at, (model, path) in enumerate(zip(run["models"], paths, strict=True)):
        recorded = "recorded: " + describe(audited[at], names)
        if path is None:
            print(printable(f"  {model['name']}: not found, so not run; {recorded}"))
            continue
        file = "the audited file" if sha256(path) == model["sha256"] else "NOT the audited file"
        same = is_same(after[at], audited[at])
        line = f"  {model['name']}: {describe(before[at], names)} on the seed, "
        line += f"{describe(after[at], names)} on the finding, "
        print(printable(f"{line}{'as recorded' if same else recorded} ({file})"))
    judgement = oracle.judge(answers, on_seed)
    differ, clears = judgement.differ[0], judgement.clears(head["min_margin"])[0]
    print(verdict(differ, clears, head["min_margin"], is_alone=len(paths) == 1))
    return 0 if differ else 1


def start(kinds: Kinds) -> None:
    if {"-h", "--help"} & set(sys.argv):
        print(__doc__)
        sys.exit(0)
    try:
        sys.exit(reproduce(kinds, sys.argv[1:]))
    except Exception as error:  # a damaged folder can fail in many ways
        cause = f"the run's record lacks {error}" if isinstance(error, KeyError) else error
        print(printable(f"reproduce.py: {cause}"), file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    start(
        Kinds(
            files=Png,
            encoders={"affine": Affine},
            decoders={"classes": Classes},
            oracles={"argmax": Argmax},
        )
    )

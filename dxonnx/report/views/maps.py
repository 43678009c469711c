"""Masks, and the difference between two pictures, laid over the seed and the finding."""

from itertools import combinations
from typing import Any, ClassVar, cast

import numpy as np
from PIL import Image

from dxonnx.errors import SeedError
from dxonnx.oracles.grids import MapOracle, in_view, warped
from dxonnx.oracles.psnr import PeakSignalToNoise
from dxonnx.presenters.maps import MaskPresenter
from dxonnx.report.views.base import AnswerView
from dxonnx.report.views.evidence import Evidence
from dxonnx.report.views.exhibits import Exhibit, Figure, Span, Strip
from dxonnx.report.views.pictures import preview
from dxonnx.types import Answers, Array, pack, stack

_SIDE = 256  # the longest side of a picture, which is as large as the page shows it
_DISPUTED, _SHARED = np.array([[255, 110, 20], [40, 120, 255]], np.float32)
_OPACITY = 0.65
_DETAIL = 48  # pixels of a picture along each side of a close-up


class MapView(AnswerView):
    """It shows the two answers that are furthest apart."""

    roles: ClassVar[tuple[str, ...]]

    def pair(self, evidence: Evidence) -> tuple[list[str], Answers, Answers]:
        """Their names, and their answers on the seed and on the finding."""
        before, after = (self._answers(evidence, prefix) for prefix in ("seed_", ""))
        if before.dtype != after.dtype:
            raise _damaged(evidence)
        if len(after) == 1:
            return ["on the seed", "on the finding"], before, stack([before[0], after[0]])
        apart = cast(MapOracle, self.presenter.oracle).distances(after[:, None], before[:, None])
        chosen = list(max(combinations(range(len(after)), 2), key=lambda pair: apart[pair][0]))
        return [evidence.names[at] for at in chosen], before[chosen], after[chosen]

    def _answers(self, evidence: Evidence, prefix: str) -> Answers:
        try:
            maps = {role: evidence.answers[prefix + role] for role in (*self.roles, "frame")}
            maps = {role: np.nan_to_num(each.astype(np.float32)) for role, each in maps.items()}
        except (KeyError, ValueError, TypeError):
            raise _damaged(evidence) from None
        first, *others, frame = maps.values()
        if frame.shape[1:] != (2, 3) or not all(
            each.ndim == 4 and each.size and each.shape[1] == first.shape[1]
            for each in (first, *others)
        ):
            raise _damaged(evidence)
        return pack(**maps)

    def backdrop(self, evidence: Evidence, value: Array, frame: Array | None = None) -> Array:
        """The part of an input that the answers cover, in pale grey, and moved as they are."""
        top, left, height, width = evidence.decoder.get("window") or (0, 0, *value.shape[:2])
        canvas, scale = self.inputs.canvas(value), _SIDE / max(height, width)
        if canvas is None:
            raise _damaged(evidence)
        down, across = canvas.height / value.shape[0], canvas.width / value.shape[1]
        box = np.array([left, top, left + width, top + height]) * [across, down, across, down]
        box = box.clip(0, [canvas.width, canvas.height] * 2)
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        grey = np.asarray(canvas.convert("L").resize(size, box=tuple(box.tolist())), np.float32)
        if frame is not None and frame.any():
            grey = warped(grey[None], frame)[0]
        return 60 + 0.75 * grey


class MaskView(MapView):
    roles = ("masks",)
    legend = (
        Span("A mask is drawn for the class at issue, with pixels that "),
        Span("both have", "lowered"),
        Span(" and that "),
        Span("only this one has", "raised"),
        Span("."),
    )

    def exhibits(self, evidence: Evidence) -> list[Exhibit]:
        finding = evidence.finding
        if not evidence.answers or not finding.outputs:
            return []
        (names, before, after), label = self.pair(evidence), finding.outputs[0]
        if label not in range(after["masks"].shape[1]):
            raise _damaged(evidence)
        what = cast(MaskPresenter, self.presenter).name(label)
        seed = self.backdrop(evidence, evidence.seed, before["frame"][0])
        value = self.backdrop(evidence, evidence.value)
        if len(before) == 1:
            pictures = _masks(after, label, (seed, value))
            figures = [
                Figure(p, name, f"{what} {name}") for p, name in zip(pictures, names, strict=True)
            ]
            return [Strip(figures, what)]
        by_model = zip(
            _masks(before, label, (seed, seed)), _masks(after, label, (value, value)), strict=True
        )
        return [
            Strip(
                [
                    Figure(picture, f"on the {where}", f"{name}'s mask of {what} on the {where}")
                    for picture, where in zip(own, ("seed", "finding"), strict=True)
                ],
                name,
            )
            for name, own in zip(names, by_model, strict=True)
        ]


def _masks(pair: Answers, label: int, backdrops: tuple[Array, Array]) -> list[Image.Image]:
    on = pair["masks"][:, label] > 0
    if (seen := in_view(pair[0], pair[1], on.shape[1:])) is not None:
        on &= seen
    return [
        _overlaid(backdrop, [(own & other, _SHARED), (own & ~other, _DISPUTED)], _OPACITY)
        for backdrop, own, other in zip(backdrops, on, on[::-1], strict=True)
    ]


class PictureView(MapView):
    roles = ("picture", "input")
    legend = (
        Span("An overlay shows "),
        Span("where two pictures differ", "raised"),
        Span(", and a close-up the place where they differ most."),
    )

    def exhibits(self, evidence: Evidence) -> list[Exhibit]:
        if not evidence.answers:
            return []
        names, _, pair = self.pair(evidence)
        errors = cast(PeakSignalToNoise, self.presenter.oracle).errors(pair[0], pair[1])
        squares = np.square(errors).mean(axis=0)
        if (seen := in_view(pair[0], pair[1], squares.shape)) is not None:
            squares *= seen
        backdrop = self.backdrop(evidence, evidence.value)
        heat = np.sqrt(_scaled(squares, backdrop.shape).clip(0))
        overlay = _overlaid(backdrop, [((heat / (heat.max() or 1)) ** 1.5, _DISPUTED)], 1)
        images = [np.moveaxis(each, 0, 2) for each in pair["picture"]]
        whole = [
            Figure(preview(image, 0, 1).resize(overlay.size), name, f"The picture: {name}")
            for image, name in zip(images, names, strict=True)
        ]
        largest = f"difference ≤\u00a0{float(np.sqrt(squares.max())):.1%}"
        strips: list[Exhibit] = [
            Strip([*whole, Figure(overlay, largest, "Where they differ")], "Output")
        ]
        if min(squares.shape) >= 2 * _DETAIL:
            place = _worst_place(squares)
            close = [preview(image[place], 0, 1) for image in images]
            figures = [
                Figure(c, name, f"A close-up: {name}") for c, name in zip(close, names, strict=True)
            ]
            heat = np.sqrt(squares[place] / (squares.max() or 1))
            blank = np.full(heat.shape, 255, np.float32)
            figures.append(Figure(_overlaid(blank, [(heat, _DISPUTED)], 1), "difference"))
            strips.append(Strip(figures, "Close-up"))
        return strips


def _worst_place(squares: Array) -> tuple[slice, slice]:
    step = _DETAIL // 2
    rows, columns = (side // step for side in squares.shape)
    blocks = squares[: rows * step, : columns * step].reshape(rows, step, columns, step).sum((1, 3))
    sums = blocks[:-1, :-1] + blocks[1:, :-1] + blocks[:-1, 1:] + blocks[1:, 1:]
    top, left = (step * int(at) for at in np.unravel_index(sums.argmax(), sums.shape))
    return slice(top, top + _DETAIL), slice(left, left + _DETAIL)


def _scaled(values: Array, shape: tuple[int, ...]) -> Array:
    picture = Image.fromarray(values.astype(np.float32))
    return np.asarray(picture.resize((shape[1], shape[0]), Image.Resampling.BILINEAR))


def _overlaid(grey: Array, layers: list[tuple[Array, Any]], opacity: float) -> Image.Image:
    picture = np.repeat(grey[..., None], 3, axis=2)
    for cover, colour in layers:
        picture += opacity * _scaled(cover, grey.shape)[..., None] * (colour - picture)
    return Image.fromarray(picture.clip(0, 255).astype(np.uint8))


def _damaged(evidence: Evidence) -> SeedError:
    return SeedError(f"{evidence.finding.answers_file}: it does not hold the run's kind of answers")

"""Two models' pictures, and where they differ."""

from typing import cast

import numpy as np

from dxonnx.inputs.base.exhibits import Exhibit, Figure, Span, Strip
from dxonnx.inputs.base.pictures import preview
from dxonnx.inputs.base.view import Evidence
from dxonnx.kinds.maps.view import DISPUTED, MapView, overlaid, scaled
from dxonnx.portable.arrays import Array
from dxonnx.portable.oracles.grids import in_view
from dxonnx.portable.oracles.psnr import PeakSignalToNoise

_DETAIL = 48  # pixels of a picture along each side of a close-up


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
        heat = np.sqrt(scaled(squares, backdrop.shape).clip(0))
        overlay = overlaid(backdrop, [((heat / (heat.max() or 1)) ** 1.5, DISPUTED)], 1)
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
            figures.append(Figure(overlaid(blank, [(heat, DISPUTED)], 1), "difference"))
            strips.append(Strip(figures, "Close-up"))
        return strips


def _worst_place(squares: Array) -> tuple[slice, slice]:
    step = _DETAIL // 2
    rows, columns = (side // step for side in squares.shape)
    blocks = squares[: rows * step, : columns * step].reshape(rows, step, columns, step).sum((1, 3))
    sums = blocks[:-1, :-1] + blocks[1:, :-1] + blocks[:-1, 1:] + blocks[1:, 1:]
    top, left = (step * int(at) for at in np.unravel_index(sums.argmax(), sums.shape))
    return slice(top, top + _DETAIL), slice(left, left + _DETAIL)

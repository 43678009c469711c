"""The disputed masks, laid over the seed and the finding."""

from typing import cast

from PIL import Image

from dxonnx.inputs.base.exhibits import Exhibit, Figure, Span, Strip
from dxonnx.inputs.base.view import Evidence
from dxonnx.kinds.maps.view import DISPUTED, SHARED, MapView, damaged, overlaid
from dxonnx.kinds.masks.wording import MaskPresenter
from dxonnx.portable.arrays import Answers, Array
from dxonnx.portable.oracles.grids import in_view

_OPACITY = 0.65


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
            raise damaged(evidence)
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
        overlaid(backdrop, [(own & other, SHARED), (own & ~other, DISPUTED)], _OPACITY)
        for backdrop, own, other in zip(backdrops, on, on[::-1], strict=True)
    ]

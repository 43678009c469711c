"""An image is shown beside its seed and their difference."""

import math
import re

from PIL import Image

from dxonnx.core.records.findings import Finding
from dxonnx.inputs.base.exhibits import Exhibit
from dxonnx.inputs.base.pictures import LEGEND, compare, preview, range_of
from dxonnx.inputs.base.view import Evidence, InputView
from dxonnx.inputs.image.space import ImageSpace
from dxonnx.portable.arrays import Array

_RECTANGLE = re.compile(r"(\d{1,9})x(\d{1,9}) at row (\d{1,9}), column (\d{1,9})")
_FORMAT_1_PLACE = re.compile(r"(?<=\d) at (\d+)x(\d+)")
_NINTHS = (
    ("top left", "top", "top right"),
    ("left", "centre", "right"),
    ("bottom left", "bottom", "bottom right"),
)


class ImageView(InputView[ImageSpace]):
    legend = LEGEND
    place = "Place"

    def caption(self, finding: Finding) -> str:
        return _FORMAT_1_PLACE.sub(r" at row \1, column \2", finding.change)

    def change(self, finding: Finding) -> str:
        return self.caption(finding)

    def places(self, finding: Finding) -> list[str]:
        """The ninth of the image that holds the middle of each rectangle."""
        rows, columns = self.space.shape[:2]
        ninths = []
        for rectangle in _RECTANGLE.findall(self.caption(finding)):
            height, width, top, left = map(int, rectangle)
            down, across = (top + height / 2) / rows, (left + width / 2) / columns
            ninths.append(_NINTHS[min(int(3 * down), 2)][min(int(3 * across), 2)])
        return [*dict.fromkeys(ninths)]

    def exhibits(self, evidence: Evidence) -> list[Exhibit]:
        seed, value = evidence.seed, evidence.value
        return [compare(seed, value, *self._range(seed, value))]

    def canvas(self, value: Array) -> Image.Image:
        return preview(value, *self._range(value))

    def _range(self, *images: Array) -> tuple[float, float]:
        """The values that show as black and white."""
        low, high = float(self.space.low.min()), float(self.space.high.max())
        return (low, high) if 0 < high - low < math.inf else range_of(*images)

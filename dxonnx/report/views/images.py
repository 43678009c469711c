"""An image is shown beside its seed and their difference."""

import math

from PIL import Image

from dxonnx.report.views.base import InputView
from dxonnx.report.views.evidence import Evidence
from dxonnx.report.views.exhibits import Exhibit
from dxonnx.report.views.pictures import LEGEND, compare, preview, range_of
from dxonnx.spaces import ImageSpace
from dxonnx.types import Array


class ImageView(InputView[ImageSpace]):
    legend = LEGEND

    def exhibits(self, evidence: Evidence) -> list[Exhibit]:
        seed, value = evidence.seed, evidence.value
        return [compare(seed, value, *self._range(seed, value))]

    def canvas(self, value: Array) -> Image.Image:
        return preview(value, *self._range(value))

    def _range(self, *images: Array) -> tuple[float, float]:
        """The values that show as black and white."""
        low, high = float(self.space.low.min()), float(self.space.high.max())
        return (low, high) if 0 < high - low < math.inf else range_of(*images)

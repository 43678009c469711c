"""A quantised input shows the range of values that its model was calibrated on.

That is no proof of how the original is fed, since calibrating on unscaled pixels is a common
mistake. So it only explains a difference, and never changes how any model is fed.
"""

import numpy as np

from dxonnx.inputs.image.space import ImageSpace
from dxonnx.model.model import Model

_GREYS = np.linspace(0, 255, 16).round()
_FEWEST_LEVELS = 4  # of those greys; with fewer the picture is lost, by rounding or by clipping


def range_notes(model: Model) -> list[str]:
    space, scaled = model.space, model.config.input_quantisation
    if not (scaled and isinstance(space, ImageSpace) and space.is_8bit):
        return []
    name = model.network.interface.names[0]
    fed = [model.encoder(np.full((1, *space.shape), grey, space.dtype))[name] for grey in _GREYS]
    if fed[0].dtype.kind not in "iu" or len({each.tobytes() for each in fed}) >= _FEWEST_LEVELS:
        return []
    (scale, zero_point), limits = scaled, np.iinfo(fed[0].dtype)
    low, high = ((end - zero_point) * scale for end in (limits.min, limits.max))
    keys = f"divide = {255 / (high - low):.4g}"
    if abs(low) > scale:
        keys += f" and mean = {-low:.3g}"
    return [
        f"{model.name}: Its quantised input spans {low:.4g} to {high:.4g}, and the pixels as they "
        f"are fed lose nearly all their greys there. If the models take that range, set {keys} "
        "in the reference's [[models]] entry. If not, it was calibrated on the wrong range."
    ]

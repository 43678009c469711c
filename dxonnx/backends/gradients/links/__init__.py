"""From tensors of the torch view to answers on the same scale as verdicts."""

from dxonnx.backends.gradients.links.base import Link
from dxonnx.backends.gradients.links.boxes import BoxLink
from dxonnx.backends.gradients.links.columns import ClassLink, ColumnLink
from dxonnx.backends.gradients.links.labels import LabelLink
from dxonnx.backends.gradients.links.maps import MapLink, MaskLink
from dxonnx.backends.gradients.links.transcript import TranscriptLink

__all__ = ["LINKS", "Link"]

# By kind of answer. A kind that has no link is searched without a gradient.
LINKS: dict[str, type[Link]] = {
    "classes": ClassLink,
    "values": ColumnLink,
    "labels": LabelLink,
    "embedding": ColumnLink,
    "boxes": BoxLink,
    "masks": MaskLink,
    "picture": MapLink,
    "transcript": TranscriptLink,
}

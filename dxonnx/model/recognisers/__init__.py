"""Work out from a graph, its metadata and its values what kind of answer it gives."""

from dxonnx.model.recognisers.base import Recogniser, Suggestion
from dxonnx.model.recognisers.boxes import BoxRecogniser
from dxonnx.model.recognisers.classes import ClassRecogniser
from dxonnx.model.recognisers.embedding import EmbeddingRecogniser
from dxonnx.model.recognisers.labels import LabelRecogniser
from dxonnx.model.recognisers.masks import MaskRecogniser
from dxonnx.model.recognisers.picture import PictureRecogniser
from dxonnx.model.recognisers.raw import RawRecogniser
from dxonnx.model.recognisers.values import ValueRecogniser

__all__ = ["RECOGNISERS", "Recogniser", "Suggestion"]

# By kind of answer. Where several suggest an oracle for one output, the first has its way.
RECOGNISERS: dict[str, Recogniser] = {
    "boxes": BoxRecogniser(),
    "values": ValueRecogniser(),
    "picture": PictureRecogniser(),
    "masks": MaskRecogniser(),
    "labels": LabelRecogniser(),
    "embedding": EmbeddingRecogniser(),
    "classes": ClassRecogniser(),
    "raw": RawRecogniser(),
}

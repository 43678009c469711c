"""Work out from a graph, its metadata and its values what kind of answer it gives."""

from dxonnx.kinds.base.recogniser import Recogniser
from dxonnx.kinds.boxes.recogniser import BoxRecogniser
from dxonnx.kinds.classes.recogniser import ClassRecogniser
from dxonnx.kinds.embeddings.recogniser import EmbeddingRecogniser
from dxonnx.kinds.labels.recogniser import LabelRecogniser
from dxonnx.kinds.masks.recogniser import MaskRecogniser
from dxonnx.kinds.pictures.recogniser import PictureRecogniser
from dxonnx.kinds.raw.recogniser import RawRecogniser
from dxonnx.kinds.values.recogniser import ValueRecogniser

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

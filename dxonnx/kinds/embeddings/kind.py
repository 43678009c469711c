"""The record of embeddings."""

from dxonnx.kinds.base.kind import AnswerKind
from dxonnx.kinds.embeddings.objective import ChordLength
from dxonnx.kinds.embeddings.recogniser import EmbeddingRecogniser
from dxonnx.kinds.embeddings.wording import EmbeddingPresenter
from dxonnx.portable.oracles.cosine import Cosine

COSINE = AnswerKind(EmbeddingRecogniser(), Cosine, ChordLength, EmbeddingPresenter)

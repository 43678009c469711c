"""The record of transcripts."""

from collections.abc import Sequence

from dxonnx.inputs.base.seeds import Seeds
from dxonnx.inputs.labels.truth import Labels
from dxonnx.kinds.base.kind import AnswerKind
from dxonnx.kinds.base.setup import AnswerSetup, Measure
from dxonnx.kinds.transcripts.objective import WeakestFrame
from dxonnx.kinds.transcripts.recogniser import TranscriptRecogniser
from dxonnx.kinds.transcripts.tally import TranscriptTally, counts
from dxonnx.kinds.transcripts.wording import TranscriptPresenter, TranscriptView
from dxonnx.portable.arrays import Answers, Array
from dxonnx.portable.oracles.transcript import WordErrors


class TranscriptSetup(AnswerSetup[WordErrors]):
    def by_labels(self) -> Measure:
        """Few long sentences are right in every word, whatever the convention."""

        def share_right(answers: Answers, labels: Array) -> float:
            pairs = zip(labels, self.oracle.predictions(answers), strict=True)
            errors, total = map(sum, zip(*(counts(*pair)[:, 1] for pair in pairs), strict=True))
            return 1 - errors / max(total, 1)

        return Measure("characters right", share_right, 0.004, labelled=True)


def _true_texts(seeds: Seeds, class_names: Sequence[str], width: int) -> Labels | None:
    """The names of folders are more likely speakers or chapters."""
    if seeds.labels is None or seeds.labels_path is None:
        return None
    return [str(text).strip() or None for text in seeds.labels.tolist()]


TRANSCRIPT = AnswerKind(
    TranscriptRecogniser(),
    WordErrors,
    WeakestFrame,
    TranscriptPresenter,
    TranscriptView,
    TranscriptTally,
    TranscriptSetup,
    labels=_true_texts,
)

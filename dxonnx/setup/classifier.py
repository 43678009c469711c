"""The one classifying head that `backdoor` and `certify` work on."""

from collections.abc import Sequence

from dxonnx.core.errors import ModelError
from dxonnx.model.ensemble import Ensemble
from dxonnx.portable.oracles.argmax import Argmax


def only_classifier(ensembles: Sequence[Ensemble], command: str, otherwise: str = "") -> Ensemble:
    """`otherwise` ends the message for models that classify nothing."""
    suitable = [each for each in ensembles if isinstance(each.oracle, Argmax)]
    path = ensembles[0].models[-1].file.path
    if not suitable:
        answers = " and ".join(dict.fromkeys(each.oracle.reads for each in ensembles))
        raise ModelError(
            f"{path}: {command} needs a classifier, and this model's answers are read as "
            f'{answers}. If it does pick one class, set kind = "argmax" under [oracle] in a config '
            f"file{otherwise}"
        )
    if len(suitable) > 1:
        names = ", ".join(str(each.name) for each in suitable)
        raise ModelError(
            f"{path}: has several classifying outputs ({names}), and {command} takes one at a "
            "time. Choose it with output under [[models]] in a config file"
        )
    return suitable[0]

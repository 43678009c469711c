"""Which two columns of a file are a pair of texts, and which models were trained on pairs."""

import re
from collections.abc import Sequence

from dxonnx.core.config import ModelConfig
from dxonnx.core.errors import SeedError
from dxonnx.io.tables.names import fold
from dxonnx.model.stated_files import transformers_config

_QUERIES = "query|question|premise|anchor"
_DOCUMENTS = "passage|document|doc|context|hypothesis|answer|sentence|text|paragraph|positive"
# In order of preference: the names of a first and a second text, with \1 for a shared stem.
_NAMES = (
    (r"(text|sentence|sent|question)_?[1a]?", r"\1_?(2|b|pair)"),
    (f"({_QUERIES})(_?text)?", f"({_DOCUMENTS})(_?text)?"),
)


def named_pair(header: Sequence[str], free: Sequence[int]) -> tuple[int, int] | None:
    """The query comes first, wherever its column stands."""
    names = {at: fold(header[at]) for at in free if header}
    for first, second in _NAMES:
        for at, name in names.items():
            for other, partner in names.items():
                if re.fullmatch(f"{first}\n{second}", f"{name}\n{partner}"):
                    return at, other
    return None


def sign_of_pairs(config: ModelConfig) -> str | None:
    """What shows that a model reads pairs, to follow its name. A `task` says that one score is
    something else than a reranker's."""
    if "entailment" in map(str.casefold, config.class_names or ()):
        return "has the class 'entailment'"
    stated = transformers_config(config.path)
    architectures, labels = str(stated.get("architectures")), stated.get("id2label")
    if "ForQuestionAnswering" in architectures:
        return "answers questions"
    if "ForSequenceClassification" not in architectures or _is_users(config, "task"):
        return None
    if stated.get("sbert_ce_default_activation_function") or stated.get("sentence_transformers"):
        return "is a cross-encoder"
    if labels == {"0": "LABEL_0"} and not stated.get("problem_type"):
        return "gives one unnamed score, as rerankers do (a `task` in its entry says otherwise)"
    return None


def no_pairs(config: ModelConfig, why: str) -> SeedError:
    return SeedError(
        f"{config.path}: {why}, but the seeds are pairs of texts. Name one column of them, as in "
        '[seeds] columns = ["NAME"].'
    )


def _is_users(config: ModelConfig, key: str) -> bool:
    return getattr(config, key) is not None and key not in (config.sources or {})

"""What the config.json of transformers or timm says of a model's answers."""

import re
from typing import Any

from dxonnx.model.stated_files import SideFile
from dxonnx.portable.arrays import Json

_TASKS = {
    "single_label_classification": "single_label",
    "multi_label_classification": "multi_label",
    "regression": "regression",
}
_CLASSIFIER = re.compile(r"For(Sequence|Image|Audio|Video)Classification")


def class_names(config: SideFile) -> tuple[str, ...]:
    """LABEL_0, LABEL_1 and so on are no names."""
    names = _labels(config)
    texts = [name for name in names if isinstance(name, str) and name]
    if len(texts) != len(names) or all(re.fullmatch(r"LABEL_\d+", text) for text in texts):
        return ()
    return tuple(text.encode(errors="replace").decode() for text in texts)


def answer_keys(config: SideFile, widths: set[int | None], has_task: bool) -> Json:
    """`widths` are those of the graph's outputs that are one row. A graph with none as wide as
    the classes has been cut off ahead of its classifier, and the file does not describe it."""
    keys: Json = {"class_names": names} if (names := class_names(config)) else {}
    count = len(_labels(config)) or config.get("num_labels") or config.get("num_classes")
    if config.get("pretrained_cfg") and count == 0:
        return {"task": "embedding"} if widths else {}
    if has_task or not widths or (count and widths.isdisjoint({count, None})):
        return keys
    if (problem := config.get("problem_type")) is not None:
        if problem not in _TASKS:
            raise config.refusal(f"its problem_type is {problem!r:.60}", "a `task`")
        return keys | {"task": _TASKS[problem]}
    classifies = config.get("pretrained_cfg") or _CLASSIFIER.search(
        str(config.get("architectures"))
    )
    if classifies and count in widths - {None, 1}:
        keys["task"] = "single_label"
    return keys


def _labels(config: SideFile) -> list[Any]:
    labels = config.get("id2label") or config.get("label_names")
    if isinstance(labels, dict):
        return [labels.get(str(number)) for number in range(len(labels))]
    return labels if isinstance(labels, list) else []

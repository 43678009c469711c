"""What models are called in results."""

from collections import Counter
from collections.abc import Sequence

from dxonnx.core.config import ModelConfig


def model_names(configs: Sequence[ModelConfig]) -> list[str]:
    """Each model's `name` or file stem. Equal ones get their folder's name, or else a number."""
    names = [config.name or config.path.stem for config in configs]
    for name, count in Counter(names).items():
        sharing = [i for i, config in enumerate(configs) if names[i] == name and not config.name]
        folders = [configs[i].path.absolute().parent.name for i in sharing]
        if count > 1 and len(set(folders)) == count:
            for i, folder in zip(sharing, folders, strict=True):
                names[i] = f"{folder}-{name}"
    unique: list[str] = []
    for name in names:
        candidate, number = name, 1
        while candidate in unique or (number > 1 and candidate in names):
            number += 1
            candidate = f"{name}-{number}"
        unique.append(candidate)
    return unique
